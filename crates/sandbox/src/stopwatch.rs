//! Notices, and can speed up, the monotonic clock that `Instant` reads.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

/// How far behind a racing clock starts, in seconds. It is never ahead, since a timed wait would then overshoot.
const HEAD_START: i64 = 24 * 60 * 60;

/// Counts how often some code reads the monotonic clock. Clones share the count.
#[derive(Clone, Debug, Default)]
pub struct Stopwatch {
    reads: Arc<AtomicU64>,
    /// If it races: the second at which it starts, once it has been read.
    start: Option<Arc<OnceLock<i64>>>,
}

impl Stopwatch {
    /// One that leaves the clock as it is.
    pub fn new() -> Self {
        Self::default()
    }

    /// One under which each read is exactly a second later than the last, to find out what follows this clock.
    pub fn racing() -> Self {
        Self { start: Some(Arc::default()), ..Self::default() }
    }

    /// How often the clock was read so far.
    pub fn reads(&self) -> u64 {
        self.reads.load(SeqCst)
    }

    /// Counts a read in the second `real`. If the clock races, gives the second to read in its place.
    pub(crate) fn read(&self, real: i64) -> Option<i64> {
        let earlier = self.reads.fetch_add(1, SeqCst);
        let start = self.start.as_ref()?.get_or_init(|| real - HEAD_START);
        Some(start.saturating_add_unsigned(earlier)).filter(|&second| second < real)
    }
}
