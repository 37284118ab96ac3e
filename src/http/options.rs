//! The settings that a recording layer shares with its services and their futures.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::HeaderName;
use http::request::Parts;

use crate::record::Recorder;

type Predicate = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;

#[derive(Clone)]
pub(super) struct Options {
    pub(super) recorder: Recorder,
    pub(super) skips: Vec<Predicate>,
    pub(super) trace_id_header: Option<HeaderName>,
    has_warned: Arc<AtomicBool>,
}

impl Options {
    pub(super) fn new(recorder: Recorder) -> Self {
        Self { recorder, skips: Vec::new(), trace_id_header: None, has_warned: Arc::default() }
    }

    #[inline]
    pub(super) fn skips(&self, request: &Parts) -> bool {
        self.skips.iter().any(|skips| skips(request))
    }

    #[cold]
    pub(super) fn warn_of_compression(&self) {
        if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                target: "tower_replay::http",
                "a response that is compressed with Brotli or the like passed the recording layer, and cannot be \
                 inspected or compared; put the recording layer inside the compression layer, by adding it to the router first"
            );
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("recorder", &self.recorder)
            .field("trace_id_header", &self.trace_id_header)
            .finish_non_exhaustive()
    }
}
