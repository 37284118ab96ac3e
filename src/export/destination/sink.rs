use opentelemetry_sdk::trace::SpanData;

/// Batches that together hold whole runs.
pub(crate) type Batches<'a> = &'a mut dyn Iterator<Item = Vec<SpanData>>;

/// An open destination. The worker calls it from its own thread, and may be blocked.
pub(crate) trait Sink: Send {
    /// Sends the batches in order, up to the first that fails.
    fn send(&mut self, batches: Batches<'_>) -> Result<(), SendError>;

    fn flush(&mut self) -> Result<(), String> {
        Ok(())
    }

    fn close(&mut self) -> Result<(), String> {
        Ok(())
    }
}

/// Why a batch did not arrive whole.
#[derive(Debug)]
pub(crate) enum SendError {
    /// The collector refused this many spans, and would again.
    Rejected {
        spans: u64,
        why: String,
    },
    Undelivered(String),
    /// Shutdown timed out.
    Abandoned,
}
