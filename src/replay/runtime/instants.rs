//! What a replayed flow does with std's `Instant`, which is real and so follows no recording.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::replay::sandbox::{Stopwatch, unguarded};

pub(crate) struct Instants {
    stopwatch: Stopwatch,
    /// `None` if `Instant` races, to show what follows it.
    began: Option<Instant>,
    reads_before_poll: AtomicU64,
}

impl Instants {
    pub(crate) fn new(is_racing: bool) -> Self {
        let stopwatch = if is_racing { Stopwatch::racing() } else { Stopwatch::new() };
        Self { stopwatch, began: (!is_racing).then(Instant::now), reads_before_poll: AtomicU64::new(0) }
    }

    /// Watches one poll of the flow. The runtime's own reads, between polls, do not count.
    pub(crate) fn during<R>(&self, poll: impl FnOnce() -> R) -> R {
        self.reads_before_poll.store(self.stopwatch.reads(), Relaxed);
        self.stopwatch.during(poll)
    }

    pub(crate) fn were_read(&self) -> bool {
        self.stopwatch.reads() > 0
    }

    /// The most that the flow can have measured in this try, if it has read `Instant` in this poll.
    pub(crate) fn measured(&self) -> Option<Duration> {
        let is_fresh = self.stopwatch.reads() > self.reads_before_poll.load(Relaxed);
        is_fresh.then(|| self.began.map_or(Duration::MAX, |began| unguarded(|| began.elapsed())))
    }
}
