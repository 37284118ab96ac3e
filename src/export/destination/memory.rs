use std::sync::{Arc, OnceLock};

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use parking_lot::Mutex;

use super::sink::{Batches, SendError, Sink};

/// Exported spans, kept for a test to read. They count against no budget.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {
    spans: Arc<Mutex<Vec<SpanData>>>,
    resource: Arc<OnceLock<Resource>>,
}

impl Memory {
    /// Every span that has been exported so far.
    pub(crate) fn spans(&self) -> Vec<SpanData> {
        self.spans.lock().clone()
    }

    /// A resource attribute such as `service.version`, which `SpanData` does not carry.
    #[cfg(feature = "import")]
    pub(crate) fn resource(&self, key: &'static str) -> Option<String> {
        Some(self.resource.get()?.get_ref(&key.into())?.to_string())
    }

    pub(super) fn describe(self, resource: &Resource) -> Self {
        self.resource.get_or_init(|| resource.clone());
        self
    }
}

impl Sink for Memory {
    fn send(&mut self, batches: Batches<'_, '_>) -> Result<(), SendError> {
        self.spans.lock().extend(batches.flat_map(|batch| batch.data));
        Ok(())
    }
}
