use std::mem;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanKind, TraceState};
use opentelemetry::{Key, KeyValue};

use super::attributes::{Attributes, Layout};
use super::field::{Digest, Field};
use super::span::{Head, Spans, Trace};
use super::{FORMAT, conventions, run, step};
use crate::run::{Answer, Input, Output, Run, Step};
use crate::value::{Storage, Value};

/// W3C Trace Context lets a longer `tracestate` be dropped.
const MAX_TRACE_STATE_BYTES: usize = 512;

static RUN: Key = Key::from_static_str(Field::Run.key());
static CHECKSUM: Key = Key::from_static_str(Field::Checksum.key());

/// Turns runs into spans. Its lists are used again for each span.
#[derive(Debug)]
pub(crate) struct Writer {
    layout: Layout,
    /// The attributes of the span in hand that are no fields.
    others: Vec<KeyValue>,
    span_ids: Vec<u64>,
}

impl Writer {
    /// A value longer than `piece_size` bytes continues in further attributes.
    pub(crate) fn new(piece_size: usize) -> Self {
        Self { layout: Layout::new(piece_size), others: Vec::new(), span_ids: Vec::new() }
    }

    /// Leaves out of later spans what would make them larger than `bytes`, for a receiver that takes no more.
    #[cfg(feature = "record")]
    pub(crate) fn limit_spans(mut self, bytes: usize) -> Self {
        self.layout.limit_span(bytes);
        self
    }

    /// Adds a span for each step, and then the span of the run. Each fits in a batch of 3 MiB.
    #[cfg(feature = "import")]
    pub(crate) fn write(&mut self, run: Run, out: &mut impl Spans) {
        self.write_marked(run, false, out);
    }

    /// The same, with a mark on each span if the run `is_kept`: it must not be sampled away.
    pub(crate) fn write_marked(&mut self, mut run: Run, is_kept: bool, out: &mut impl Spans) {
        let state = run.parent.as_ref().map(|parent| parent.trace_state.as_str());
        let state = state.filter(|state| (1..=MAX_TRACE_STATE_BYTES).contains(&state.len()));
        let state: TraceState = state.and_then(|state| state.parse().ok()).unwrap_or_default();
        let trace = Trace { id: run.trace_id, state_header: state.header(), state };
        let mut steps = mem::take(&mut run.steps);
        out.expect(steps.len() + 1, size(&run, &steps));

        let (run_id, mut checksum) = (hex(run.id.0), 0_u64);
        let started = nanos(run.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
        self.span_ids.clear();
        for step in &mut steps {
            let parent = step.parent.and_then(|index| self.span_ids.get(index).copied()).unwrap_or(run.id.0);
            self.span_ids.push(step.span_id);
            let (kind, status) = conventions::describe_step(step, &mut self.others);
            let mut fields = Attributes::new(&mut self.layout);
            let name = step::write(step, &mut fields, &mut run.omitted);
            checksum = checksum.wrapping_add(fields.digest(Digest::of_step(step.span_id, parent, &name)));
            let (start, end) = times(started, step.begin.at, step.end.at);
            let (id, is_parent_remote, link) = (step.span_id, false, None);
            let head = Head { trace: &trace, id, parent, is_parent_remote, kind, name, start, end, status, link };
            finish(&head, &mut fields, &mut self.others, (&RUN, &run_id), is_kept, out);
            drop(fields);
            if let Answer::Output(Value(Storage::Written(buffer))) = &mut step.answer {
                out.done_with(mem::take(buffer));
            }
        }

        let (start, end) = times(started, Duration::ZERO, run.duration);
        let head = Head {
            trace: &trace,
            id: run.id.0,
            parent: run.parent.as_ref().map_or(0, |parent| parent.span_id),
            is_parent_remote: run.parent.as_ref().is_some_and(|parent| parent.remote),
            kind: if let Input::Request(_) = run.input { SpanKind::Server } else { SpanKind::Internal },
            name: conventions::substitute_name(&run.flow).unwrap_or_else(|| run.flow.clone()),
            start,
            end,
            status: conventions::run_status(&run),
            link: run.link,
        };
        self.others.push(KeyValue::new(Field::Format.key(), FORMAT));
        self.others.push(KeyValue::new(Field::Steps.key(), steps.len() as i64));
        conventions::describe_run(&run, &mut self.others);
        let mut fields = Attributes::new(&mut self.layout);
        run::write(&mut run, &mut fields);
        let checksum = checksum.wrapping_add(fields.digest(Digest::of_run(run.id.0)));
        finish(&head, &mut fields, &mut self.others, (&CHECKSUM, &hex(checksum)), is_kept, out);
    }
}

/// Hands a span over. `tie` is the attribute that binds it to its run: the run's id on a step's span, and the checksum
/// on the run's own.
#[inline]
fn finish(
    head: &Head<'_>,
    fields: &mut Attributes<'_>,
    others: &mut Vec<KeyValue>,
    tie: (&Key, &[u8]),
    is_kept: bool,
    out: &mut impl Spans,
) {
    conventions::shorten(others, fields.piece_size());
    if is_kept {
        others.push(conventions::kept());
    }
    fields.finish(head, others, tie, out);
    others.clear();
}

/// About how many bytes the values of a run take.
fn size(run: &Run, steps: &[Step]) -> usize {
    let output = |step: &Step| if let Answer::Output(output) = &step.answer { output.0.len() } else { 0 };
    let request = if let Input::Request(request) = &run.input { request.body.bytes.len() } else { 0 };
    let response = if let Output::Response(response) = &run.output { response.body.bytes.len() } else { 0 };
    request
        + response
        + steps.iter().map(|it| output(it) + it.args.as_ref().map_or(0, |args| args.0.len())).sum::<usize>()
}

/// Jaeger counts in microseconds, and needs an end later than the start.
#[inline]
fn times(started: u64, begin: Duration, end: Duration) -> (u64, u64) {
    let [begin, end] = [begin, end].map(|offset| started.saturating_add(nanos(offset)));
    (begin, end.max(begin.saturating_add(1000)))
}

#[inline]
fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Sixteen hex digits, without the cost of a formatter.
fn hex(number: u64) -> [u8; 16] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (60 - 4 * place)) as usize % 16])
}
