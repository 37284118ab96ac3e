use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;

use super::destination::{Destination, Rotation};
use super::variables::Variables;
use crate::redact::Redaction;

/// Everything that a [`Queue`](super::Queue) starts from.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) destination: Destination,
    pub(crate) redaction: Redaction,
    /// Where the `OTEL_*` variables are looked up.
    pub(crate) variables: Variables,
    /// Resource attributes, which win over those of the variables.
    pub(crate) resource: Vec<KeyValue>,
    /// The longest attribute value, in bytes.
    pub(crate) piece_size: usize,
    /// The memory for runs in flight, queued runs and the worker together.
    pub(crate) budget_bytes: usize,
    /// How long a flush, a shutdown or a drop may take.
    pub(crate) shutdown_timeout: Duration,
    /// How long one batch is tried before it is given up.
    pub(crate) retry_for: Duration,
    pub(crate) rotation: Rotation,
    /// Where the stats are reported as metrics.
    pub(crate) meter: Option<Meter>,
}

impl Settings {
    pub(crate) fn new(destination: Destination) -> Self {
        Self {
            destination,
            redaction: Redaction::default(),
            variables: Variables::default(),
            resource: Vec::new(),
            piece_size: 2_000,
            budget_bytes: 128 << 20,
            shutdown_timeout: Duration::from_secs(10),
            retry_for: Duration::from_secs(15 * 60),
            rotation: Rotation::default(),
            meter: None,
        }
    }
}
