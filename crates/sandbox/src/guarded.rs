//! One thread's part in a guard.
//!
//! Two sorts of thread outlive a guard, and they need opposite treatment. A pool that the guarded code was the first to
//! use goes on to serve the whole process, so it must be let go. A thread that sleeps and then deletes a file
//! must not be. They are told apart by what they are doing when the guard ends: a thread that waits for work is
//! released, and one that runs or sleeps is *held* until it next waits for work.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::call::Call;
use crate::hurry::Hurry;

/// How many of one thread's sleeps are cut short. A thread that ticks for ever must come to rest.
const SKIPS: u32 = 32;

/// Decides for a [`Guard`](crate::Guard).
pub trait Watcher: Send + Sync + 'static {
    /// Whether the call may go ahead. If not, it fails with `EPERM`.
    ///
    /// This runs inside the call, so the thread may hold any lock. It must not panic. Its own calls are not guarded.
    fn allows(&self, call: &Call) -> bool;

    /// Runs first on each thread that a guarded thread starts.
    fn thread_started(self: Arc<Self>, _thread: Arc<Thread>) {}
}

/// A thread under a [`Guard`](crate::Guard).
#[derive(Debug, Default)]
pub struct Thread {
    /// The kernel's number for it, or 0 until it has started.
    pub(crate) id: AtomicU64,
    pub(crate) is_asleep: AtomicBool,
    /// Whether its latest sleep is so long that waiting for its end would only slow the tests down.
    pub(crate) sleeps_long: AtomicBool,
    /// Whether it, or a thread that led to it, was started after [`Guard::follow`](crate::Guard::follow).
    pub(crate) is_followed: AtomicBool,
    /// How many of its sleeps were cut short.
    pub(crate) skipped: AtomicU32,
    /// If it is followed and in a wait that times out: when, in microseconds since the guard began. Otherwise 0.
    pub(crate) times_out: AtomicU64,
    pub(crate) is_ending: AtomicBool,
    pub(crate) is_held: AtomicBool,
    pub(crate) is_released: AtomicBool,
}

impl Thread {
    /// Whether only the destructors of its thread-locals are left to run. A panic in those aborts the process.
    pub fn is_ending(&self) -> bool {
        self.is_ending.load(SeqCst)
    }

    /// Whether it is an ordinary thread again.
    pub fn is_released(&self) -> bool {
        self.is_released.load(SeqCst)
    }
}

/// What all the threads of a guard share.
pub(crate) struct Shared {
    pub(crate) watcher: Arc<dyn Watcher>,
    pub(crate) hurry: Hurry,
    began: Instant,
    /// The threads that were started under the guard. `None` once it has ended.
    children: Mutex<Option<Vec<Arc<Thread>>>>,
}

impl Shared {
    /// The time that is `length` from now, as [`Thread::times_out`] has it.
    pub(crate) fn after(&self, length: Duration) -> u64 {
        self.began.elapsed().saturating_add(length).as_micros().try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn children(&self) -> MutexGuard<'_, Option<Vec<Arc<Thread>>>> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Guarded {
    pub(crate) shared: Arc<Shared>,
    pub(crate) thread: Arc<Thread>,
}

impl Guarded {
    pub(crate) fn new(watcher: Arc<dyn Watcher>) -> Self {
        let (began, children) = (Instant::now(), Mutex::new(Some(Vec::new())));
        Self { shared: Arc::new(Shared { watcher, hurry: Hurry::default(), began, children }), thread: Arc::default() }
    }

    /// The thread's part, if it is followed. The guard's own thread, which has no number, never is.
    pub(crate) fn followed(&self) -> Option<(Arc<Shared>, Arc<Thread>)> {
        let Self { shared, thread } = self;
        let is_followed = thread.is_followed.load(SeqCst) && thread.id.load(SeqCst) != 0 && !thread.is_released();
        (is_followed && thread.skipped.load(SeqCst) < SKIPS).then(|| (shared.clone(), thread.clone()))
    }

    pub(crate) fn child(&self) -> Option<Self> {
        let (mut children, thread) = (self.shared.children(), Arc::new(Thread::default()));
        thread.is_followed.store(self.thread.is_followed.load(SeqCst), SeqCst);
        match &mut *children {
            Some(children) => children.push(thread.clone()),
            None if self.thread.is_released() => return None,
            None => thread.is_held.store(true, SeqCst),
        }
        Some(Self { shared: self.shared.clone(), thread })
    }

    /// The watcher, unless the thread has been released.
    pub(crate) fn watcher(&self) -> Option<Arc<dyn Watcher>> {
        (!self.thread.is_released()).then(|| self.shared.watcher.clone())
    }

    /// The thread is about to wait for work, so it is done with what it was doing when the guard ended.
    pub(crate) fn rest(&self) {
        if self.thread.is_held.load(SeqCst) {
            self.thread.is_released.store(true, SeqCst);
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.thread.is_released.store(true, SeqCst);
    }
}
