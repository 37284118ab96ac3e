//! Entering and leaving a guard.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use crate::guarded::{Guarded, Shared, Thread, Watcher};
use crate::marks::{Marks, is_forbidden};

/// Asks a [`Watcher`] about each call that would change the machine, on one thread and the threads that it starts.
///
/// Dropping it releases its own thread and those that wait for work, such as a pool's. A thread that is running or
/// asleep at that moment stays guarded until it next waits for something other than time.
#[must_use = "the guard ends when this is dropped"]
pub struct Guard {
    shared: Arc<Shared>,
    thread: Arc<Thread>,
    earlier: Option<Guarded>,
    on_this_thread: PhantomData<*const ()>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    /// It has ended, or waits for something other than time.
    Idle,
    LongAsleep,
    Asleep,
    Running,
}

impl Guard {
    /// Guards this thread, unless it is under [`forbid`](crate::forbid).
    ///
    /// It has an effect only where [`self_test`](crate::self_test()) passes.
    pub fn enter(watcher: Arc<dyn Watcher>) -> Option<Self> {
        if is_forbidden() {
            return None;
        }
        let guarded = Guarded::new(watcher);
        let (shared, thread) = (guarded.shared.clone(), guarded.thread.clone());
        let earlier = Marks::with(|marks| marks.guarded.replace(guarded));
        Some(Self { shared, thread, earlier, on_this_thread: PhantomData })
    }

    /// Follows the threads that this thread starts from now on, and those that they start, for [`hurry`](Self::hurry).
    pub fn follow(&self) {
        self.thread.is_followed.store(true, SeqCst);
    }

    /// Cuts short the sleeps of the threads that are [followed](Self::follow), up to 32 for each, until the guard ends.
    ///
    /// A wait with a timeout cannot be cut short, since its caller looks at the clock and waits again. So on Linux,
    /// [`settle`](Self::settle) now counts such a thread as running, for one wait that ends within its limit.
    pub fn hurry(&self) {
        self.shared.hurry.switch(true);
    }

    /// Lets the threads that were started under the guard finish what they are doing, so that the watcher hears of it.
    ///
    /// It waits for those that are `running` and those that are `asleep` for at most so long. It does not wait for a
    /// sleep of a second or more.
    pub fn settle(&self, running: Duration, asleep: Duration) {
        let (started, mut was_settled) = (Instant::now(), false);
        let (limit, mut first_waits) = (self.shared.hurry.is_on().then(|| self.shared.after(running)), BTreeMap::new());
        let mut activity = |(number, child): (usize, &Arc<Thread>)| {
            // The wait is read last, so that a thread which has only just begun one does not seem asleep.
            let (activity, end) = (activity(child), child.times_out.load(SeqCst));
            let is_due = end != 0 && Some(end) <= limit && *first_waits.entry(number).or_insert(end) == end;
            if is_due { Activity::Running } else { activity }
        };
        loop {
            let children = self.shared.children().clone().unwrap_or_default();
            let is_settled = match children.iter().enumerate().map(&mut activity).max() {
                None => return,
                Some(Activity::Idle | Activity::LongAsleep) => true,
                Some(Activity::Asleep) => started.elapsed() >= asleep,
                Some(Activity::Running) => started.elapsed() >= running,
            };
            // One look can miss a thread that another wakes meanwhile.
            if is_settled && was_settled {
                return;
            } else if !is_settled {
                thread::sleep(Duration::from_micros(200));
            }
            was_settled = is_settled;
        }
    }
}

fn activity(thread: &Thread) -> Activity {
    let is_asleep = || thread.is_asleep.load(SeqCst);
    if thread.is_released() {
        return Activity::Idle;
    }
    // The flag is read on both sides of the kernel's answer, since the thread may fall asleep or wake in between.
    let was_asleep = is_asleep();
    if is_running(thread.id.load(SeqCst)) {
        Activity::Running
    } else if was_asleep || is_asleep() {
        if thread.sleeps_long.load(SeqCst) { Activity::LongAsleep } else { Activity::Asleep }
    } else {
        Activity::Idle
    }
}

#[cfg(interposed)]
fn is_running(id: u64) -> bool {
    id == 0 || crate::kernel::is_running(id)
}

#[cfg(not(interposed))]
fn is_running(_: u64) -> bool {
    false
}

impl Drop for Guard {
    fn drop(&mut self) {
        Marks::with(|marks| mem::replace(&mut marks.guarded, self.earlier.take()));
        self.shared.hurry.switch(false);
        // A thread that waits for the lock would seem idle, so they are looked at before it is taken.
        let children = self.shared.children().clone().unwrap_or_default();
        for idle in children.iter().filter(|child| activity(child) == Activity::Idle) {
            idle.is_released.store(true, SeqCst);
        }
        self.shared.children().take().iter().flatten().for_each(|child| child.is_held.store(true, SeqCst));
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").finish_non_exhaustive()
    }
}
