use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;

use super::destination::Rotation;
use super::error::SetupError;
use super::variables::Variables;
use crate::redact::Redaction;

/// How a [`Queue`](super::Queue) treats its runs.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) redaction: Redaction,
    /// Resource attributes, which win over those of the variables.
    pub(crate) resource: Vec<KeyValue>,
    /// The longest attribute value, in bytes, if the user has set it.
    pub(crate) piece_size: Option<usize>,
    /// The most spans in a batch.
    pub(crate) batch_spans: usize,
    /// How long a flush, a shutdown or a drop may take.
    pub(crate) shutdown_timeout: Duration,
    /// How long one batch is tried before it is given up.
    pub(crate) retry_for: Duration,
    pub(crate) rotation: Rotation,
    /// Where the stats are reported as metrics.
    pub(crate) meter: Option<Meter>,
    #[cfg(feature = "otlp")]
    pub(crate) http_client: Option<std::sync::Arc<dyn opentelemetry_http::HttpClient>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            redaction: Redaction::default(),
            resource: Vec::new(),
            piece_size: None,
            batch_spans: usize::MAX,
            shutdown_timeout: Duration::from_secs(10),
            retry_for: Duration::from_secs(15 * 60),
            rotation: Rotation::default(),
            meter: None,
            #[cfg(feature = "otlp")]
            http_client: None,
        }
    }
}

impl Settings {
    /// Takes from the variables what no setter has set.
    pub(super) fn read(&mut self, variables: &Variables) -> Result<(), SetupError> {
        let positive = |name| Ok(variables.get(name)?.and_then(|it| it.number("a number above 0", |n: &usize| *n > 0)));
        for name in ["OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"] {
            self.piece_size = self.piece_size.or(positive(name)?);
        }
        self.batch_spans = positive("OTEL_BSP_MAX_EXPORT_BATCH_SIZE")?.unwrap_or(self.batch_spans);
        Ok(())
    }

    pub(super) fn piece_size(&self) -> usize {
        // Tempo cuts a value at 2,048 bytes.
        self.piece_size.unwrap_or(2_000)
    }
}
