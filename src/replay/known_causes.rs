//! What the recordings of one folder have failed for so far.
//!
//! Finding out why a replay fails may run the flow dozens of times. When hundreds of recordings fail for one cause,
//! only the first needs that. "First" goes by the folder's order and not by which thread was faster, so that a report
//! always has the same example.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

/// One recording's view of the causes. Each cause has the number of the first recording that is known to fail for it.
#[derive(Clone, Debug, Default)]
pub(super) struct KnownCauses {
    causes: Arc<Mutex<HashMap<String, usize>>>,
    recording: usize,
}

impl KnownCauses {
    pub(super) fn for_recording(&self, recording: usize) -> Self {
        Self { causes: self.causes.clone(), recording }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.causes.lock().is_empty()
    }

    /// Whether an earlier recording fails for this cause.
    pub(super) fn has(&self, cause: &str) -> bool {
        self.causes.lock().get(cause).is_some_and(|&first| first < self.recording)
    }

    pub(super) fn add(&self, cause: &str) {
        let mut causes = self.causes.lock();
        let first = causes.entry(cause.to_owned()).or_insert(self.recording);
        *first = self.recording.min(*first);
    }
}
