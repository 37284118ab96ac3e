use std::time::Duration;

use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;

/// The size of the largest batch. A Collector refuses a gRPC message of more than 4 MiB.
pub(super) const MAX_BATCH_BYTES: usize = 3 << 20;

/// How much a batch should weigh.
///
/// One that fits in the processor's cache is the cheapest to encode. But batches are sent one at a time, so they grow
/// for as long as most of a send is spent waiting for the destination.
pub(super) struct Pace {
    weight: usize,
    limit: usize,
}

impl Pace {
    const LEAST: usize = 96 << 10;

    /// Several times what encoding takes.
    const NANOS_A_BYTE: u128 = 10;

    pub(super) fn new(limit: usize) -> Self {
        Self { weight: limit, limit }
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn observe(&mut self, sent: usize, took: Duration) {
        let has_waited = took.as_nanos() > Self::NANOS_A_BYTE * sent as u128;
        self.weight = if has_waited { self.weight * 2 } else { self.weight / 2 }.max(Self::LEAST).min(self.limit);
    }
}

/// The memory that a span takes, which is more than it takes in OTLP's protobuf.
pub(super) fn weight(span: &SpanData) -> usize {
    let attribute = |attribute: &KeyValue| {
        let text = match &attribute.value {
            Value::String(text) => text.as_str().len(),
            Value::Array(array) => array.to_string().len() * 2,
            _ => 0,
        };
        size_of::<KeyValue>() + attribute.key.as_str().len() + text
    };
    let status = match &span.status {
        opentelemetry::trace::Status::Error { description } => description.len(),
        _ => 0,
    };
    // Every span repeats the `tracestate` that the client sent.
    let trace_state = span.span_context.trace_state().into_iter().map(|(key, value)| key.len() + value.len() + 64);
    size_of::<SpanData>()
        + span.name.len()
        + status
        + trace_state.sum::<usize>()
        + span.attributes.iter().map(attribute).sum::<usize>()
}

/// Cuts `spans` into batches that weigh at most `limit`. A span that weighs more is a batch of its own.
pub(super) fn split(spans: Vec<SpanData>, limit: usize) -> impl Iterator<Item = Vec<SpanData>> {
    let mut spans = spans.into_iter().peekable();
    std::iter::from_fn(move || {
        let first = spans.next()?;
        let mut total = weight(&first);
        let mut batch = vec![first];
        batch.extend(std::iter::from_fn(|| {
            spans.next_if(|span| {
                total += weight(span);
                total <= limit
            })
        }));
        Some(batch)
    })
}
