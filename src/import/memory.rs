//! Spans that never left the process.

use std::time::SystemTime;

use opentelemetry_sdk::trace::SpanData;

use crate::spans::{FieldKey, Span};

pub(super) fn span(data: &SpanData) -> Span {
    let attributes = data.attributes.iter();
    let attributes =
        attributes.filter_map(|pair| Some((FieldKey::of(pair.key.as_str())?, pair.value.as_str().into_owned())));
    let start = data.start_time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Span {
        trace_id: u128::from_be_bytes(data.span_context.trace_id().to_bytes()),
        id: u64::from_be_bytes(data.span_context.span_id().to_bytes()),
        parent: u64::from_be_bytes(data.parent_span_id.to_bytes()),
        name: data.name.to_string(),
        start_micros: start.as_micros().try_into().unwrap_or(u64::MAX),
        trace_state: data.span_context.trace_state().header(),
        attributes: attributes.collect(),
        origin: Default::default(),
    }
}
