use std::mem;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};

use super::attributes::Attributes;
use super::field::{Digest, Field};
use super::order::OrderWriter;
use super::{FORMAT, conventions, run, step};
use crate::run::{Input, Name, Run};

/// W3C Trace Context lets a longer `tracestate` be dropped.
const MAX_TRACE_STATE_BYTES: usize = 512;

/// Turns runs into spans.
#[derive(Debug)]
pub(crate) struct Writer {
    attributes: Attributes,
    order: OrderWriter,
    scope: InstrumentationScope,
    span_ids: Vec<u64>,
}

/// What the spans of a run have in common.
struct Trace {
    id: opentelemetry::TraceId,
    state: TraceState,
    started: SystemTime,
}

impl Writer {
    /// A value longer than `piece_size` bytes continues in further attributes.
    pub(crate) fn new(piece_size: usize) -> Self {
        Self {
            attributes: Attributes::new(piece_size),
            order: OrderWriter::default(),
            scope: InstrumentationScope::builder(env!("CARGO_PKG_NAME")).build(),
            span_ids: Vec::new(),
        }
    }

    /// Leaves out of later spans what would make them larger than `bytes`, for a receiver that takes no more.
    pub(crate) fn limit_spans(mut self, bytes: usize) -> Self {
        self.attributes.limit_span(bytes);
        self
    }

    /// Appends a span for each step, and then the span of the run. Each fits in a batch of 3 MiB.
    pub(crate) fn write(&mut self, mut run: Run, out: &mut Vec<SpanData>) {
        let state = run.parent.as_ref().map(|parent| parent.trace_state.as_str());
        let state = state.filter(|state| (1..=MAX_TRACE_STATE_BYTES).contains(&state.len()));
        let trace = Trace {
            id: run.trace_id.0.into(),
            state: state.and_then(|state| state.parse().ok()).unwrap_or_default(),
            started: run.started,
        };
        out.reserve(run.steps.len() + 1);
        let steps = run.steps.len();
        let checksum = self.write_steps(&mut run, &trace, out);
        out.push(self.run_span(run, &trace, steps, checksum));
    }

    /// Gives the steps' share of the checksum.
    fn write_steps(&mut self, run: &mut Run, trace: &Trace, out: &mut Vec<SpanData>) -> u64 {
        let run_id = Arc::<str>::from(hex(run.id.0, &mut [0; 16]));
        let mut checksum = 0_u64;
        self.span_ids.clear();
        for mut step in mem::take(&mut run.steps) {
            let parent = step.parent.and_then(|index| self.span_ids.get(index).copied()).unwrap_or(run.id.0);
            self.span_ids.push(step.span_id);
            let (kind, status, mut attributes) = conventions::describe_step(&step);
            conventions::shorten(&mut attributes, self.attributes.piece_size());
            let name = step::write(&mut step, &mut self.order, &mut self.attributes, &mut run.omitted);
            checksum = checksum.wrapping_add(self.attributes.digest(Digest::of_step(step.span_id, parent, &name)));

            // One more, for the mark of a run that is kept.
            attributes.reserve_exact(2 + self.attributes.len());
            attributes.push(KeyValue::new(Field::Run.key(), run_id.clone()));
            self.attributes.drain_into(&mut attributes);
            let mut span = self.span(trace, step.span_id, name, step.begin.at, step.end.at);
            span.parent_span_id = parent.into();
            span.attributes = attributes;
            (span.span_kind, span.status) = (kind, status);
            out.push(span);
        }
        checksum
    }

    fn run_span(&mut self, mut run: Run, trace: &Trace, steps: usize, checksum: u64) -> SpanData {
        let name = conventions::substitute_name(&run.flow).unwrap_or_else(|| run.flow.clone());
        let mut span = self.span(trace, run.id.0, name, Duration::ZERO, run.duration);
        span.status = conventions::run_status(&run);
        if let Input::Request(_) = run.input {
            span.span_kind = SpanKind::Server;
        }
        if let Some(parent) = &run.parent {
            span.parent_span_id = parent.span_id.into();
            span.parent_span_is_remote = parent.remote;
        }
        if let Some((trace_id, id)) = run.link {
            let context =
                SpanContext::new(trace_id.0.into(), id.0.into(), TraceFlags::SAMPLED, false, TraceState::NONE);
            span.links.links.push(Link::with_context(context));
        }

        let attributes = &mut span.attributes;
        attributes.reserve(20);
        attributes.push(KeyValue::new(Field::Format.key(), FORMAT));
        attributes.push(KeyValue::new(Field::Steps.key(), steps as i64));
        conventions::describe_run(&run, attributes);
        conventions::shorten(attributes, self.attributes.piece_size());
        run::write(&mut run, &mut self.order, &mut self.attributes);
        let checksum = checksum.wrapping_add(self.attributes.digest(Digest::of_run(run.id.0)));
        attributes.push(KeyValue::new(Field::Checksum.key(), hex(checksum, &mut [0; 16]).to_owned()));
        self.attributes.drain_into(attributes);
        span
    }

    fn span(&self, trace: &Trace, id: u64, name: Name, begin: Duration, end: Duration) -> SpanData {
        // Jaeger counts in microseconds, and needs an end later than the start.
        let end = end.max(begin.saturating_add(Duration::from_micros(1)));
        let time = |offset| trace.started.checked_add(offset).unwrap_or(trace.started);
        SpanData {
            span_context: SpanContext::new(trace.id, id.into(), TraceFlags::SAMPLED, false, trace.state.clone()),
            parent_span_id: SpanId::INVALID,
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name,
            start_time: time(begin),
            end_time: time(end),
            attributes: Vec::new(),
            dropped_attributes_count: 0,
            events: SpanEvents::default(),
            links: SpanLinks::default(),
            status: Status::Unset,
            instrumentation_scope: self.scope.clone(),
        }
    }
}

/// Sixteen hex digits, without the cost of a formatter.
fn hex(number: u64, digits: &mut [u8; 16]) -> &str {
    for (place, digit) in digits.iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * place)) as usize % 16];
    }
    str::from_utf8(digits).expect("hex digits are ASCII")
}
