//! A span as the writer hands it over: it borrows all of its text, and knows no encoding.

use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Link, SpanContext, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{InstrumentationScope, Key, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};

use crate::run::{Name, RunId, TraceId};

/// The name of the instrumentation scope of every span.
pub(super) const SCOPE: &str = env!("CARGO_PKG_NAME");

/// Takes the spans that a [`Writer`](super::Writer) makes.
pub(crate) trait Spans {
    /// So many spans will follow, with about so many bytes of values.
    fn expect(&mut self, spans: usize, bytes: usize);

    fn add(&mut self, head: &Head<'_>, attributes: &[Attribute<'_>]);

    /// Offers the memory that a value was in, once its span is added.
    fn done_with(&mut self, _buffer: Vec<u8>) {}
}

/// What the spans of a run have in common.
pub(crate) struct Trace {
    pub(super) id: TraceId,
    pub(super) state: TraceState,
    /// `state` as text.
    pub(super) state_header: String,
}

/// All of a span but its attributes.
pub(crate) struct Head<'a> {
    pub(super) trace: &'a Trace,
    pub(super) id: u64,
    /// 0 if it has none.
    pub(super) parent: u64,
    pub(super) is_parent_remote: bool,
    pub(super) kind: SpanKind,
    pub(super) name: Name,
    /// In nanoseconds since 1970, as is `end`.
    pub(super) start: u64,
    pub(super) end: u64,
    /// Never `Ok`.
    pub(super) status: Status,
    pub(super) link: Option<(TraceId, RunId)>,
}

pub(crate) struct Attribute<'a> {
    pub(super) key: &'a Key,
    pub(super) content: Content<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    /// UTF-8.
    Text(&'a [u8]),
    Other(&'a Value),
}

impl<'a> Attribute<'a> {
    #[inline]
    pub(super) fn text(key: &'a Key, text: &'a [u8]) -> Self {
        Self { key, content: Content::Text(text) }
    }

    #[inline]
    pub(super) fn of(KeyValue { key, value, .. }: &'a KeyValue) -> Self {
        match value {
            Value::String(text) => Self::text(key, text.as_str().as_bytes()),
            other => Self { key, content: Content::Other(other) },
        }
    }
}

/// `bytes` as text. Checking and then copying is several times quicker than a lossy conversion.
pub(super) fn as_text(bytes: &[u8]) -> &str {
    simdutf8::basic::from_utf8(bytes).unwrap_or_default()
}

impl Spans for Vec<SpanData> {
    fn expect(&mut self, spans: usize, _: usize) {
        self.reserve(spans);
    }

    fn add(&mut self, head: &Head<'_>, attributes: &[Attribute<'_>]) {
        let context = |trace_id: TraceId, id: u64, state| {
            SpanContext::new(trace_id.0.into(), id.into(), TraceFlags::SAMPLED, false, state)
        };
        let attributes = attributes.iter().map(|&Attribute { key, content }| match content {
            Content::Text(text) => KeyValue::new(key.clone(), as_text(text).to_owned()),
            Content::Other(value) => KeyValue::new(key.clone(), value.clone()),
        });
        let mut links = SpanLinks::default();
        links
            .links
            .extend(head.link.map(|(trace_id, id)| Link::with_context(context(trace_id, id.0, TraceState::NONE))));
        self.push(SpanData {
            span_context: context(head.trace.id, head.id, head.trace.state.clone()),
            parent_span_id: head.parent.into(),
            parent_span_is_remote: head.is_parent_remote,
            span_kind: head.kind.clone(),
            name: head.name.clone(),
            start_time: SystemTime::UNIX_EPOCH + Duration::from_nanos(head.start),
            end_time: SystemTime::UNIX_EPOCH + Duration::from_nanos(head.end),
            attributes: attributes.collect(),
            dropped_attributes_count: 0,
            events: SpanEvents::default(),
            links,
            status: head.status.clone(),
            instrumentation_scope: InstrumentationScope::builder(SCOPE).build(),
        });
    }
}
