//! A run as the request's thread writes it: appended bytes and flat entries. The worker makes it a [`Run`].

use std::hash::BuildHasher;
use std::time::{Duration, SystemTime};

use foldhash::fast::FixedState;

use super::pages::Pages;
use super::read_back;
use super::side_bytes::SideBytes;
use super::steps::answer_size;
use crate::driver::context_log::ContextLog;
use crate::export::{Pool, Queued};
use crate::run::{
    Answer, Input, Moment, Name, Omission, Outcome, Output, Parent, Part, Run, RunId, Startup, Step, TraceId,
};
use crate::value::{Probe, Value};

/// How many times a run's input and output count against the budget. Small bodies that grow side by side leave holes
/// in the heap, and a large one is copied several times on its way into a span.
pub(super) const SIDE_FACTOR: usize = 4;

/// A failure's error is stored up to this size even when the budget has no room. The queue evicts other runs for it.
pub(super) const SMALL_ERROR: usize = 2 << 10;

/// How to read the bytes that a run's owner writes as its input and its output: those of a job, or of a request.
pub(crate) struct SideCodec {
    /// Whether the run is a start-up, which has neither.
    pub(crate) is_startup: bool,
    /// Turns the input and the output into those fields of the run.
    pub(crate) describe: fn(&[u8], &[u8], &mut Run),
    /// What in the input names the route, if the name of the flow may not.
    pub(crate) route: fn(&[u8]) -> [&[u8]; 2],
    /// Either side with its body left out for this reason, if it has one.
    pub(crate) without_body: fn(&[u8], &str) -> Option<SideBytes>,
    /// Either side with only the few bytes that tell which request it was.
    pub(crate) outline: fn(&[u8], &str) -> SideBytes,
}

#[derive(Clone)]
pub(crate) struct Buffer {
    pub(super) trace_id: TraceId,
    pub(super) id: RunId,
    pub(super) parent: Option<Parent>,
    pub(super) link: Option<(TraceId, RunId)>,
    pub(super) startup: Option<RunId>,
    pub(super) flow: Name,
    pub(super) started: SystemTime,
    pub(super) duration: Duration,
    pub(super) outcome: Outcome,
    pub(super) status: Option<u16>,
    pub(super) codec: &'static SideCodec,
    pub(super) input_probe: Option<Probe>,
    /// The fault or panic that came in place of an output, or after part of one.
    pub(super) failure: Option<Output>,
    pub(super) cut: Option<Moment>,
    pub(super) omitted: Vec<Omission>,
    pub(super) context: ContextLog,
    pub(super) pages: Box<Pages>,
}

impl Buffer {
    /// The memory that it holds.
    #[inline]
    pub(super) fn footprint(&self) -> usize {
        let side = |side: &SideBytes| SIDE_FACTOR * side.footprint() + side.surplus();
        size_of::<Self>()
            + size_of::<Pages>()
            + side(&self.pages.input)
            + side(&self.pages.output)
            + self.failure.as_ref().map_or(0, failure_size)
            + self.context.bytes()
            + self.pages.steps.footprint()
            + spans_size(self.pages.steps.len())
    }

    pub(super) fn group(&self) -> u64 {
        let route = (self.codec.route)(self.pages.sides().0);
        FixedState::default().hash_one((&self.flow, route, self.status, self.outcome))
    }

    /// A buffer for what happens after this one was ended early. It is a run of its own, linked to this one.
    pub(super) fn sequel(&self, why: &str) -> Self {
        let outline = self.outline(why, format!("the recording ended as run {}: {why}", self.id));
        Self { id: RunId(rand::random::<u64>().max(1)), link: Some((self.trace_id, self.id)), ..outline }
    }

    /// The same run, with only its name, its status and the type of its error.
    fn stub(&self, why: &str) -> Self {
        Self { failure: self.failure.as_ref().map(without_words), ..self.outline(why, why.to_owned()) }
    }

    /// A copy with no steps and no values. `why` is given for its input and output, and `reason` for its steps.
    fn outline(&self, why: &str, reason: String) -> Self {
        let outline =
            |side: &[u8]| if side.is_empty() { SideBytes::default() } else { (self.codec.outline)(side, why) };
        let (input, output) = self.pages.sides();
        Self {
            parent: self.parent.clone(),
            flow: self.flow.clone(),
            failure: None,
            cut: None,
            omitted: vec![Omission { place: Part::LaterSteps, reason }],
            context: ContextLog::default(),
            pages: Pages::of_sides(outline(input), outline(output)),
            ..*self
        }
    }

    /// Also gives the pages, for another run to use. Reading its outputs back takes at most `room` bytes.
    pub(super) fn into_run(mut self, room: usize) -> (Run, Box<Pages>) {
        let input = Input::Value(Value::from_encoded(Vec::new()));
        let mut run = Run::new(self.trace_id, self.id, self.flow, self.started, input);
        (run.parent, run.link, run.cut) = (self.parent, self.link, self.cut);
        // The worker knows which trace has the latest copy.
        run.startup = self.startup.map(|id| Startup { trace_id: TraceId(0), id, run: None });
        (run.duration, run.outcome, run.omitted) = (self.duration, self.outcome, self.omitted);
        (run.context, run.input_probe) = (self.context.into_entries(), self.input_probe);
        run.output = self.failure.unwrap_or(Output::None);
        let (input, output) = self.pages.sides();
        (self.codec.describe)(input, output, &mut run);
        run.steps = self.pages.steps.take_steps(self.id);
        list_omitted_values(&mut run);
        read_back::check(&mut run, room);
        (run, self.pages)
    }

    /// The bytes of values and bodies in it.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.pages.input.len() + self.pages.output.len() + self.context.bytes() + self.pages.steps.size()
    }
}

/// Takes the place of an error's message where the run's values are gone. The message may quote a password or a name
/// from them, which redaction could no longer recognise.
pub(super) const NO_WORDS: &str = "the message is left out with the run's values";

pub(super) fn without_words(failure: &Output) -> Output {
    match failure {
        Output::Fault(fault) => Output::Fault(fault.reworded(NO_WORDS)),
        _ => Output::Panic(NO_WORDS.to_owned()),
    }
}

pub(super) fn failure_size(failure: &Output) -> usize {
    match failure {
        Output::Fault(fault) => fault.size(),
        Output::Panic(message) => message.len(),
        _ => 0,
    }
}

/// What the spans of a run with this many `steps` will take, beyond what the worker's share of the budget covers. A run
/// sets that aside as it goes, so that the worker need not refuse it later.
#[inline]
pub(super) fn spans_size(steps: usize) -> usize {
    const COVERED_STEPS: usize = 128;
    const SPAN_BYTES: usize = 1536;
    steps.saturating_sub(COVERED_STEPS) * SPAN_BYTES
}

/// The [group](Queued::group) of a run that another driver made.
pub(super) fn group_of(run: &Run) -> u64 {
    FixedState::default().hash_one((&run.flow, run.outcome))
}

/// The [size](Queued::size) of such a run.
pub(super) fn size_of_run(run: &Run) -> usize {
    spans_of(run).sum()
}

/// Such a run with only its name, its outcome and the type of its error.
fn stub_of(run: &Run, why: &str) -> Run {
    let mut stub = Run::new(run.trace_id, run.id, run.flow.clone(), run.started, Input::Value(Value::omitted(why)));
    (stub.parent, stub.link, stub.duration, stub.outcome) = (run.parent.clone(), run.link, run.duration, run.outcome);
    if let Output::Fault(_) | Output::Panic(_) = run.output {
        stub.output = without_words(&run.output);
    }
    stub.omitted = ["input".into(), Part::LaterSteps].map(|place| Omission { place, reason: why.to_owned() }).into();
    stub
}

/// The bytes that go into each of its spans.
fn spans_of(run: &Run) -> impl Iterator<Item = usize> {
    let size = |value: &Value| value.as_str().len();
    let step = move |step: &Step| {
        size_of::<Step>() + step.name.len() + step.args.as_ref().map_or(0, size) + answer_size(&step.answer)
    };
    let input = if let Input::Value(input) = &run.input { size(input) } else { 0 };
    let output = if let Output::Value(output) = &run.output { size(output) } else { 0 };
    run.steps.iter().map(step).chain([input + output])
}

/// A run in the export queue.
#[expect(clippy::large_enum_variant, reason = "nearly all are buffers, and a box would cost each an allocation")]
pub(crate) enum Finished {
    Buffer(Buffer),
    /// One that another driver made.
    Run(Box<Run>),
}

impl Queued for Finished {
    fn into_run(self, pool: &Pool, room: usize) -> Run {
        match self {
            Self::Buffer(buffer) => {
                let (run, pages) = buffer.into_run(room);
                pages.recycle(pool);
                run
            }
            Self::Run(run) => *run,
        }
    }

    fn group(&self) -> u64 {
        match self {
            Self::Buffer(buffer) => buffer.group(),
            Self::Run(run) => group_of(run),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Buffer(buffer) => buffer.size(),
            Self::Run(run) => size_of_run(run),
        }
    }

    fn largest_span(&self) -> usize {
        match self {
            Self::Buffer(buffer) => buffer.pages.steps.largest().max(buffer.size() - buffer.pages.steps.size()),
            Self::Run(run) => spans_of(run).max().unwrap_or(0),
        }
    }

    fn stub(&self) -> (Self, usize) {
        const WHY: &str = "the recorder's limit over all runs left no room to queue or to redact it";
        match self {
            Self::Buffer(buffer) => {
                let stub = buffer.stub(WHY);
                let bytes = stub.footprint();
                (Self::Buffer(stub), bytes)
            }
            Self::Run(run) => (Self::Run(Box::new(stub_of(run, WHY))), size_of::<Run>() + SMALL_ERROR),
        }
    }
}

fn list_omitted_values(run: &mut Run) {
    let mut check = |value: &Value, place: &dyn Fn() -> String| {
        run.omitted.extend(value.omission().map(|reason| Omission { place: place().into(), reason }));
    };
    if let Input::Value(input) = &run.input {
        check(input, &|| "input".to_owned());
    }
    if let Output::Value(output) = &run.output {
        check(output, &|| "output".to_owned());
    }
    for entry in &run.context {
        check(&entry.value, &|| format!("context {}", entry.name));
    }
    for step in &run.steps {
        if let Some(args) = &step.args {
            check(args, &|| format!("step {} args", step.path));
        }
        // The encoder leaves out a whole output or none of it, so there is no need to search one.
        if let Answer::Output(output) = &step.answer
            && (step.marks.http || output.is_omitted())
        {
            check(output, &|| format!("step {} output", step.path));
        }
    }
}
