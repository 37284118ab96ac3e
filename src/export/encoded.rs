//! A run's spans, in the form that its destination takes.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use opentelemetry::trace::Status;
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;
use smallvec::SmallVec;

use super::pool::Pool;
use crate::spans::otlp::{json, protobuf};
use crate::spans::{Attribute, Head, Spans};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    #[cfg_attr(not(feature = "otlp"), expect(dead_code))]
    Protobuf,
    Json,
    /// OpenTelemetry's `SpanData`.
    Data,
}

/// Spans that are sent together. Their [`Encoding`] says which of the two lists has them.
#[derive(Default)]
pub(crate) struct Batch<'a> {
    pub(crate) bytes: Vec<&'a [u8]>,
    pub(crate) data: Vec<SpanData>,
}

impl Batch<'_> {
    #[cfg(feature = "otlp")]
    pub(crate) fn byte_count(&self) -> usize {
        self.bytes.iter().map(|bytes| bytes.len()).sum()
    }
}

pub(super) struct Encoded {
    encoding: Encoding,
    pool: Arc<Pool>,
    bytes: Vec<u8>,
    pub(super) data: Vec<SpanData>,
    /// The memory that each span takes, which is no less than it takes in protobuf.
    weights: SmallVec<[usize; 8]>,
    /// How many spans have arrived, and their bytes.
    sent: (usize, usize),
}

impl Encoded {
    pub(super) fn new(encoding: Encoding, pool: Arc<Pool>) -> Self {
        Self { encoding, pool, bytes: Vec::new(), data: Vec::new(), weights: SmallVec::new(), sent: (0, 0) }
    }

    /// No spans, for the same destination.
    pub(super) fn emptied(&self) -> Self {
        Self::new(self.encoding, Arc::clone(&self.pool))
    }

    /// Those of the spans that have yet to arrive.
    pub(super) fn weights(&self) -> &[usize] {
        &self.weights[self.sent.0..]
    }

    /// Adds a range of those spans to `batch`. As `SpanData`, they are copied, unless they were taken out before.
    pub(super) fn add_to<'a>(&'a self, batch: &mut Batch<'a>, spans: Range<usize>) {
        if self.encoding == Encoding::Data {
            let spans = self.sent.0 + spans.start..self.sent.0 + spans.end;
            return batch.data.extend_from_slice(self.data.get(spans).unwrap_or_default());
        }
        let [skipped, length] = [0..spans.start, spans].map(|spans| self.weights()[spans].iter().sum::<usize>());
        batch.bytes.push(&self.bytes[self.sent.1 + skipped..][..length]);
    }

    /// The next `count` spans, which weigh `weight`, have arrived.
    pub(super) fn advance(&mut self, count: usize, weight: usize) {
        self.sent = (self.sent.0 + count, self.sent.1 + weight);
    }
}

impl Drop for Encoded {
    fn drop(&mut self) {
        self.pool.keep_bytes(mem::take(&mut self.bytes));
    }
}

impl Spans for Encoded {
    fn expect(&mut self, spans: usize, bytes: usize) {
        self.weights.reserve(spans);
        match self.encoding {
            // The extra room is for the keys of long values' pieces, each span's fixed fields and the request's head.
            Encoding::Protobuf => self.bytes = self.pool.take_bytes(bytes + bytes / 32 + 256 * spans + 1024),
            Encoding::Json => self.bytes = self.pool.take_bytes(bytes + bytes / 4 + 512 * spans + 1536),
            Encoding::Data => self.data.expect(spans, bytes),
        }
    }

    fn done_with(&mut self, buffer: Vec<u8>) {
        self.pool.keep_bytes(buffer);
    }

    fn add(&mut self, head: &Head<'_>, attributes: &[Attribute<'_>]) {
        let before = self.bytes.len();
        match self.encoding {
            Encoding::Protobuf => protobuf::write(head, attributes, &mut self.bytes),
            Encoding::Json => json::write(head, attributes, &mut self.bytes),
            Encoding::Data => self.data.add(head, attributes),
        }
        self.weights.push(self.data.last().map_or(self.bytes.len() - before, weight));
    }
}

fn weight(span: &SpanData) -> usize {
    let attribute = |attribute: &KeyValue| {
        let text = match &attribute.value {
            Value::String(text) => text.as_str().len(),
            Value::Array(array) => array.to_string().len() * 2,
            _ => 0,
        };
        size_of::<KeyValue>() + attribute.key.as_str().len() + text
    };
    let status = match &span.status {
        Status::Error { description } => description.len(),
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
