//! A thread's *marks* say how the stand-ins for libc treat it, such as under a guard or in a seeded world. The threads
//! that it starts inherit all but its stopwatch.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};

use crate::guarded::Guarded;
use crate::seeded::Seeded;
use crate::stopwatch::Stopwatch;

thread_local! {
    // libc is called until a thread's very end, so this has no destructor. Whoever sets a mark takes it away again.
    static MARKS: RefCell<ManuallyDrop<Marks>> = const { RefCell::new(ManuallyDrop::new(Marks::NONE)) };
}

pub(crate) struct Marks {
    pub(crate) seeded: Option<Box<Seeded>>,
    pub(crate) guarded: Option<Guarded>,
    pub(crate) stopwatch: Option<Stopwatch>,
    pub(crate) is_forbidden: bool,
}

impl Marks {
    pub(crate) const NONE: Self = Self { seeded: None, guarded: None, stopwatch: None, is_forbidden: false };

    /// Gives access to this thread's marks. A call that libc gets meanwhile, as from the allocator or a signal
    /// handler, finds none, and so goes to the real function.
    pub(crate) fn with<R>(access: impl FnOnce(&mut Self) -> Option<R>) -> Option<R> {
        MARKS.with(|marks| access(&mut **marks.try_borrow_mut().ok()?))
    }

    /// The marks of a thread that this one starts, if it has any.
    pub(crate) fn child(&mut self) -> Option<Self> {
        let seeded = self.seeded.as_mut().and_then(|seeded| seeded.child()).map(Box::new);
        let (guarded, is_forbidden) = (self.guarded.as_ref().and_then(Guarded::child), self.is_forbidden);
        (seeded.is_some() || guarded.is_some() || is_forbidden).then_some(Self {
            seeded,
            guarded,
            stopwatch: None,
            is_forbidden,
        })
    }

    /// Seeds this thread, and gives what seeded it before.
    pub(crate) fn seed(seeded: Box<Seeded>) -> Option<Box<Seeded>> {
        let earlier = Self::with(|marks| marks.seeded.replace(seeded));
        Seeded::draw_hash_keys();
        Self::with(|marks| marks.seeded.as_mut().map(|seeded| seeded.start_entropy()));
        earlier
    }

    /// Runs `body` with these marks in place of the thread's.
    fn during<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<Marks>);
        impl Drop for Restore {
            fn drop(&mut self) {
                Marks::with(|marks| self.0.take().map(|earlier| mem::replace(marks, earlier)));
            }
        }
        let _restore = Restore(Self::with(|marks| Some(mem::replace(marks, self))));
        body()
    }
}

impl Stopwatch {
    /// Watches `body` on this thread. The threads that it starts are left alone.
    pub fn during<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<Stopwatch>);
        impl Drop for Restore {
            fn drop(&mut self) {
                Marks::with(|marks| mem::replace(&mut marks.stopwatch, self.0.take()));
            }
        }
        let _restore = Restore(Marks::with(|marks| marks.stopwatch.replace(self.clone())));
        body()
    }
}

/// Runs `body` as on any other thread. The threads that it starts are ordinary ones for good.
pub fn outside<R>(body: impl FnOnce() -> R) -> R {
    Marks { is_forbidden: is_forbidden(), ..Marks::NONE }.during(body)
}

/// Runs `body`, and the threads that it starts, where nothing of this crate can be entered.
///
/// It is for replays inside a live server. A key or a pool that such a replay is the first to use would otherwise be
/// made from seeded entropy, and then serve real requests.
pub fn forbid<R>(body: impl FnOnce() -> R) -> R {
    Marks { is_forbidden: true, ..Marks::NONE }.during(body)
}

/// Whether this thread is under [`forbid`].
pub(crate) fn is_forbidden() -> bool {
    Marks::with(|marks| Some(marks.is_forbidden)).unwrap_or(false)
}
