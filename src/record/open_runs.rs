//! The runs in flight, so that none can hold the budget or keep a failure back for long.
//!
//! A run that is *ended early* is submitted as far as it has got, and its request goes on unrecorded. That happens when
//! it is over its time, soon after it has failed, at shutdown, and when a newer run needs its memory.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use slab::Slab;

use crate::export::{THREADS, Unfinished, thread_number};

/// How long a failed run waits for its tasks and its response's body. With the time between sweeps, it is within 5 s.
const GRACE: Duration = Duration::from_millis(4500);

/// A run of this age is no longer an ordinary request that will soon free its memory.
const SLOW: Duration = Duration::from_secs(1);

/// How long after a fruitless search for memory there is no other.
const SEARCH_PAUSE: Duration = Duration::from_millis(50);

pub(super) trait OpenRun: Send + Sync {
    /// `None` if it has failed, or is being written to just now.
    fn holding(&self) -> Option<Holding>;

    /// Gives the budget back what it holds and does not use, unless it is being written to just now.
    fn give_up_spare_memory(&self);

    /// Leaves out its bodies, and gives the bytes that this has freed.
    fn give_up_bodies(&self, why: &str) -> usize;

    /// Gives the bytes that it held, or 0 if it was still being written to after `patience`.
    fn end_early(self: Arc<Self>, why: &str, ending: Ending, patience: Duration) -> usize;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// A command that is still waited for counts as one that hangs, so the run is kept.
    OutOfTime,
    /// Its memory is needed, which says nothing against the run.
    GivingWay,
}

/// What tells how readily a run should give way.
pub(super) struct Holding {
    /// The bytes of its messages, if they are large enough to be worth taking.
    pub(super) bodies: usize,
    pub(super) age: Duration,
    /// It has given a response or a result that is no failure, and only a stream or a task keeps it open.
    pub(super) is_answered: bool,
    pub(super) saw_failure: bool,
}

pub(super) struct OpenRuns {
    /// Each thread adds to one, so that threads rarely wait for each other.
    shards: [Shard; THREADS],
    run_time: Duration,
    /// Held during a search for memory. Holds the time of the last, if it found nothing.
    search: Mutex<Option<Instant>>,
}

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Slab<Slot>>);

struct Slot {
    run: Weak<dyn OpenRun>,
    /// When a sweep first found it. Going by that spares each request a reading of the clock.
    seen: Option<Instant>,
    failed: Option<Instant>,
}

/// Where a run is listed.
#[derive(Clone, Copy)]
pub(super) struct Key {
    shard: usize,
    index: usize,
}

impl OpenRuns {
    pub(super) fn new(run_time: Duration) -> Self {
        Self { shards: Default::default(), run_time, search: Mutex::new(None) }
    }

    #[inline]
    pub(super) fn add(&self, run: Weak<dyn OpenRun>) -> Key {
        let shard = thread_number();
        Key { shard, index: self.shards[shard].0.lock().insert(Slot { run, seen: None, failed: None }) }
    }

    #[inline]
    pub(super) fn remove(&self, key: Key) {
        self.shards[key.shard].0.lock().remove(key.index);
    }

    pub(super) fn note_failure(&self, key: Key) {
        self.shards[key.shard].0.lock()[key.index].failed.get_or_insert_with(Instant::now);
    }

    /// The runs for which `choose` gives something. No lock is held once it returns, so they can be called.
    fn find<T>(&self, mut choose: impl FnMut(&mut Slot) -> Option<T>) -> Vec<(T, Arc<dyn OpenRun>)> {
        let mut found = Vec::new();
        for shard in &self.shards {
            found.extend(shard.0.lock().iter_mut().filter_map(|(_, slot)| Some((choose(slot)?, slot.run.upgrade()?))));
        }
        found
    }

    /// Frees about `wanted` bytes for a run that has `own_bodies` and may yet fail. `has_room` says whether another
    /// thread's search has made this one needless.
    ///
    /// Spare memory goes first. Bodies are next, since a run without them still shows what it did. Then whole runs are
    /// ended early. A young run that has not answered gives up only bodies that are larger than the asker's, or a crowd
    /// of requests would take memory from each other until none was whole.
    #[cold]
    pub(super) fn reclaim(&self, wanted: usize, own_bodies: usize, why: &str, has_room: impl Fn() -> bool) -> bool {
        let mut fruitless = self.search.lock();
        if has_room() {
            return true;
        }
        if fruitless.is_some_and(|at| at.elapsed() < SEARCH_PAUSE) {
            return false;
        }
        let runs = self.find(|_| Some(()));
        runs.iter().for_each(|((), run)| run.give_up_spare_memory());
        if has_room() {
            return true;
        }
        let is_idle = |holding: &Holding| holding.is_answered || holding.age >= SLOW;
        let runs = runs.into_iter().filter_map(|((), run)| Some((run.holding()?, run)));
        let mut runs: Vec<_> = runs.filter(|(holding, _)| is_idle(holding) || holding.bodies > 0).collect();
        *fruitless = runs.is_empty().then(Instant::now);
        runs.sort_by_key(|(holding, _)| (holding.saw_failure, !holding.is_answered, Reverse(holding.age)));

        let bodies = runs.iter().filter(|(holding, _)| holding.bodies > if is_idle(holding) { 0 } else { own_bodies });
        let whole = runs.iter().filter(|(holding, _)| is_idle(holding));
        let steps = bodies.map(|(_, run)| run.give_up_bodies(why));
        let mut freed = 0;
        // Stops as soon as there is enough.
        _ = steps.chain(whole.map(|(_, run)| run.clone().end_early(why, Ending::GivingWay, Duration::ZERO))).any(
            |bytes| {
                freed += bytes;
                freed >= wanted
            },
        );
        has_room()
    }
}

impl Unfinished for OpenRuns {
    fn end_overdue(&self) {
        let now = Instant::now();
        let overdue = self.find(|slot| match (*slot.seen.get_or_insert(now), slot.failed) {
            (_, Some(failed)) if now - failed >= GRACE => {
                Some("a run that has failed is exported within 5s".to_owned())
            }
            (seen, _) => (now - seen >= self.run_time).then(|| over_time(self.run_time)),
        });
        overdue.into_iter().for_each(|(why, run)| _ = run.end_early(&why, Ending::OutOfTime, Duration::ZERO));
    }

    fn end_all(&self) {
        // There is a limit to the wait, because a panic may have come from this very thread as it wrote to the run.
        let runs = self.find(|_| Some(()));
        runs.into_iter().for_each(|((), run)| {
            _ = run.end_early("the recorder was shut down", Ending::OutOfTime, Duration::from_secs(1))
        });
    }

    fn give_way(&self, bytes: usize, has_room: &dyn Fn() -> bool) -> bool {
        self.reclaim(bytes, 0, "the recorder was at its limit over all runs, and a failure needed the memory", has_room)
    }
}

pub(super) fn over_time(limit: Duration) -> String {
    format!("the run is over the limit of {limit:?}")
}
