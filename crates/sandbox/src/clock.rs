//! A wall clock that stands still until it is set.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The wall clock of a [`World`](crate::World). Clones are the same clock, and any thread may set it.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    nanos: Arc<AtomicU64>,
}

impl Clock {
    /// Sets what the world's threads read from now on. A time outside the years 1970 to 2554 reads as the nearer end.
    pub fn set(&self, time: SystemTime) {
        let nanos = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        self.nanos.store(nanos.try_into().unwrap_or(u64::MAX), SeqCst);
    }

    pub(crate) fn since_epoch(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(SeqCst))
    }
}
