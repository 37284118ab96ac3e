use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;

use super::destination::Rotation;
use crate::redact::Redaction;

/// How a [`Queue`](super::Queue) treats its runs.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) redaction: Redaction,
    /// Resource attributes, which win over those of the variables.
    pub(crate) resource: Vec<KeyValue>,
    /// The longest attribute value, in bytes.
    pub(crate) piece_size: usize,
    /// How long a flush, a shutdown or a drop may take.
    pub(crate) shutdown_timeout: Duration,
    /// How long one batch is tried before it is given up.
    pub(crate) retry_for: Duration,
    pub(crate) rotation: Rotation,
    /// Where the stats are reported as metrics.
    pub(crate) meter: Option<Meter>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            redaction: Redaction::default(),
            resource: Vec::new(),
            piece_size: 2_000,
            shutdown_timeout: Duration::from_secs(10),
            retry_for: Duration::from_secs(15 * 60),
            rotation: Rotation::default(),
            meter: None,
        }
    }
}
