//! A wall clock that stands still until it is set.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The wall clock of a [`World`](crate::World). Clones are the same clock, and any thread may set it.
#[derive(Clone, Debug, Default)]
pub struct Clock(Arc<Hands>);

#[derive(Debug, Default)]
struct Hands {
    nanos: AtomicU64,
    /// How many seconds each read gains.
    gain: AtomicU64,
    gained: AtomicU64,
}

impl Clock {
    /// Sets what the world's threads read from now on. A time outside the years 1970 to 2554 reads as the nearer end.
    pub fn set(&self, time: SystemTime) {
        let nanos = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        self.0.nanos.store(nanos.try_into().unwrap_or(u64::MAX), SeqCst);
    }

    /// Makes each read from now on gain a second, to find out what follows the time between two reads.
    pub fn race(&self) {
        self.0.gain.store(1, SeqCst);
    }

    pub(crate) fn since_epoch(&self) -> Duration {
        let gained = self.0.gained.fetch_add(self.0.gain.load(SeqCst), SeqCst);
        Duration::from_nanos(self.0.nanos.load(SeqCst)) + Duration::from_secs(gained)
    }
}
