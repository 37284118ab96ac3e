use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;

/// The size of the largest batch. A Collector refuses a gRPC message of more than 4 MiB.
pub(super) const MAX_BATCH_BYTES: usize = 3 << 20;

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
