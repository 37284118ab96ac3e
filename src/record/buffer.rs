//! A run as the request's thread writes it: appended bytes and flat entries. The worker makes it a [`Run`].

use std::mem;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use crate::flow::{Encoded, Ending, Request};
use crate::run::{
    Answer, ContextEntry, Input, Marks, Moment, Name, Omission, Outcome, Output, Parent, Path, Place, Probe, Run,
    RunId, Site, Step, StepKind, Suffix, TraceId, Value,
};

/// Turns the bytes that were written as a run's input and output into those fields of the run.
pub(crate) type Describe = fn(Vec<u8>, Vec<u8>, &mut Run);

/// Outputs from this size up get an allocation of their own, so that growing the buffer does not copy them.
const LARGE: usize = 4096;

#[derive(Clone)]
pub(crate) struct Buffer {
    pub(super) trace_id: TraceId,
    pub(super) id: RunId,
    pub(super) parent: Option<Parent>,
    pub(super) link: Option<(TraceId, RunId)>,
    pub(super) flow: Name,
    pub(super) started: SystemTime,
    pub(super) duration: Duration,
    pub(super) outcome: Outcome,
    pub(super) describe: Describe,
    pub(super) input: Vec<u8>,
    pub(super) input_probe: Option<Probe>,
    pub(super) output: Vec<u8>,
    /// The fault or panic that came in place of an output, or after part of one.
    pub(super) failure: Option<Output>,
    pub(super) cut: Option<Moment>,
    pub(super) omitted: Vec<Omission>,
    pub(super) context: Context,
    pub(super) steps: Steps,
}

impl Buffer {
    /// The memory that it costs the process.
    #[inline]
    pub(super) fn footprint(&self) -> usize {
        let Steps { entries, text, boxed_bytes } = &self.steps;
        let steps = entries.capacity() * size_of::<Entry>() + text.capacity() + boxed_bytes;
        // Bodies that grow side by side leave holes, which each thread's heap keeps. Counted once each, a full budget of
        // uploads takes nearly twice the budget in resident memory.
        let sides = 4 * (self.input.capacity() + self.output.capacity());
        size_of::<Self>() + sides + self.context.bytes + steps
    }

    /// The bytes of values and bodies in it.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.input.len() + self.output.len() + self.context.bytes + self.steps.text.len() + self.steps.boxed_bytes
    }
}

/// A run in the export queue.
#[expect(clippy::large_enum_variant, reason = "nearly all are buffers, and a box would cost each an allocation")]
pub(crate) enum Finished {
    Buffer(Buffer),
    /// One that another driver made.
    Run(Box<Run>),
}

impl From<Finished> for Run {
    fn from(finished: Finished) -> Self {
        match finished {
            Finished::Buffer(buffer) => buffer.into(),
            Finished::Run(run) => *run,
        }
    }
}

impl From<Buffer> for Run {
    fn from(buffer: Buffer) -> Self {
        let input = Input::Value(Value::from_encoded(Vec::new()));
        let mut run = Self::new(buffer.trace_id, buffer.id, buffer.flow, buffer.started, input);
        (run.parent, run.link, run.cut) = (buffer.parent, buffer.link, buffer.cut);
        (run.duration, run.outcome, run.omitted) = (buffer.duration, buffer.outcome, buffer.omitted);
        (run.context, run.input_probe) = (buffer.context.entries, buffer.input_probe);
        run.output = buffer.failure.unwrap_or(Output::None);
        (buffer.describe)(buffer.input, buffer.output, &mut run);
        run.steps = buffer.steps.into_steps(buffer.id);
        list_omitted_values(&mut run);
        run
    }
}

fn list_omitted_values(run: &mut Run) {
    let mut check = |value: &Value, place: &dyn Fn() -> String| {
        run.omitted.extend(value.omission().map(|reason| Omission { place: place(), reason }));
    };
    // The encoder leaves out a whole output or none of it, so there is no need to search one.
    let is_omitted = |value: &Value| value.as_str().starts_with("{\"$omitted\"");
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
        if let Answer::Output(output) = &step.answer
            && (step.marks.http || is_omitted(output))
        {
            check(output, &|| format!("step {} output", step.path));
        }
    }
}

/// The id of the span of step number `step`: the SplitMix64 sequence that starts at the run's random id.
#[inline]
pub fn span_id(run: RunId, step: u32) -> u64 {
    let mut id = run.0.wrapping_add((u64::from(step) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    id = (id ^ (id >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    id = (id ^ (id >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    (id ^ (id >> 31)).max(1)
}

#[derive(Clone, Default)]
pub(super) struct Context {
    entries: Vec<ContextEntry>,
    missed: Vec<&'static str>,
    bytes: usize,
}

impl Context {
    pub(super) fn note(&mut self, name: &'static str, set: Option<Encoded<'_>>) {
        match (self.entries.iter_mut().find(|entry| entry.name == name), set) {
            (Some(entry), Some(set)) => entry.varied |= entry.value.as_str().as_bytes() != set.text,
            (Some(entry), None) => entry.missed = true,
            (None, Some(Encoded { text, probe })) => {
                let (value, missed) = (Value::from_encoded(text), self.missed.contains(&name));
                self.entries.push(ContextEntry { name: name.into(), value, missed, varied: false, probe });
                self.bytes += text.len();
            }
            (None, None) if self.missed.contains(&name) => {}
            (None, None) => self.missed.push(name),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Steps {
    entries: Vec<Entry>,
    text: Vec<u8>,
    /// The bytes of names and answers that are not in `text`.
    boxed_bytes: usize,
}

#[derive(Clone)]
struct Entry {
    name: Name,
    kind: StepKind,
    parent: Option<u32>,
    place: Place,
    site: Site,
    marks: Marks,
    args: Range<usize>,
    answer: Stored,
    probe: Option<Probe>,
    instant: bool,
    begin: Moment,
    start: Option<Box<Moment>>,
    end: Moment,
}

#[derive(Clone)]
enum Stored {
    InFlight,
    Text(Range<usize>),
    Large(Box<[u8]>),
    Done,
    Other(Box<Answer>),
}

impl Steps {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    fn append(&mut self, text: &[u8]) -> Range<usize> {
        let start = self.text.len();
        self.text.extend_from_slice(text);
        start..self.text.len()
    }

    #[inline]
    pub(super) fn begin(&mut self, request: &Request<'_>, begin: Moment) {
        if self.entries.is_empty() {
            self.entries.reserve(6);
            self.text.reserve(2048);
        }
        if let Name::Owned(name) = request.name {
            self.boxed_bytes += name.len();
        }
        let args = self.append(request.args);
        self.entries.push(Entry {
            name: request.name.clone(),
            kind: request.kind,
            parent: request.parent.map(|parent| parent.0),
            place: request.place,
            site: request.location.into(),
            marks: request.marks,
            args,
            answer: Stored::InFlight,
            probe: None,
            instant: false,
            begin,
            start: None,
            end: begin,
        });
    }

    pub(super) fn start(&mut self, step: usize, start: Moment) {
        self.entries[step].start = Some(Box::new(start));
    }

    #[inline]
    pub(super) fn end(&mut self, step: usize, ending: Ending<'_>, instant: bool, end: Moment) {
        let size = ending_size(&ending);
        let (answer, probe) = match ending {
            Ending::Output(output) if size < LARGE => (Stored::Text(self.append(output.text)), output.probe),
            Ending::Output(output) => (Stored::Large(output.text.into()), output.probe),
            Ending::Other(Answer::Done) => (Stored::Done, None),
            Ending::Other(answer) => (Stored::Other(Box::new(answer)), None),
        };
        if !matches!(answer, Stored::Text(_)) {
            self.boxed_bytes += size;
        }
        let entry = &mut self.entries[step];
        (entry.answer, entry.probe, entry.instant, entry.end) = (answer, probe, instant, end);
    }

    /// Ends the steps still in flight, innermost first: commands with `omitted` if it is given, all else as dropped.
    pub(super) fn end_all(&mut self, omitted: Option<&str>, mut next: impl FnMut() -> Moment) {
        for entry in self.entries.iter_mut().rev().filter(|entry| matches!(entry.answer, Stored::InFlight)) {
            let omitted = omitted.filter(|_| entry.kind.is_command()).map(Value::omitted);
            (entry.answer, entry.end) =
                (Stored::Other(Box::new(omitted.map_or(Answer::Dropped, Answer::Output))), next());
        }
    }

    pub(super) fn has_command_in_flight(&self) -> bool {
        self.entries.iter().any(|entry| entry.kind.is_command() && matches!(entry.answer, Stored::InFlight))
    }

    /// Whether a step panicked, or a command broke and neither it nor a block around it was tried again.
    pub(super) fn has_lasting_failure(&self) -> bool {
        let mut last_attempts = HashMap::default();
        for entry in &self.entries {
            if let Suffix::Attempt(number) = entry.place.suffix {
                last_attempts.insert((entry.parent, entry.place.position), number);
            }
        }
        let mut retried = Vec::with_capacity(self.entries.len());
        self.entries.iter().any(|entry| {
            let last = last_attempts.get(&(entry.parent, entry.place.position));
            let itself = matches!(entry.place.suffix, Suffix::Attempt(number) if Some(&number) != last);
            let is_retried = itself || entry.parent.is_some_and(|parent| retried[parent as usize]);
            retried.push(is_retried);
            let Stored::Other(answer) = &entry.answer else { return false };
            matches!((&**answer, is_retried), (Answer::Panic(_), _) | (Answer::Fault(_), false))
        })
    }

    fn into_steps(mut self, run: RunId) -> Vec<Step> {
        let (mut steps, top) = (Vec::<Step>::with_capacity(self.entries.len()), Path::default());
        for (index, entry) in mem::take(&mut self.entries).into_iter().enumerate() {
            let value = |range: Range<usize>| Value::from_encoded(&self.text[range]);
            let parent = entry.parent.map(|parent| parent as usize);
            steps.push(Step {
                span_id: span_id(run, index as u32),
                parent,
                path: parent.map_or(&top, |parent| &steps[parent].path).join(entry.place),
                kind: entry.kind,
                name: entry.name,
                args: (!entry.args.is_empty()).then(|| value(entry.args)),
                answer: match entry.answer {
                    Stored::Text(range) => Answer::Output(value(range)),
                    Stored::Large(text) => Answer::Output(Value::from_encoded(text)),
                    Stored::Done => Answer::Done,
                    Stored::Other(answer) => *answer,
                    Stored::InFlight => Answer::Dropped,
                },
                begin: entry.begin,
                start: entry.start.map(|start| *start),
                end: entry.end,
                instant: entry.instant,
                site: entry.site,
                marks: entry.marks,
                probe: entry.probe,
            });
        }
        steps
    }
}

/// The bytes that storing `ending` takes.
#[inline]
pub(super) fn ending_size(ending: &Ending<'_>) -> usize {
    match ending {
        Ending::Output(output) => output.text.len(),
        Ending::Other(Answer::Fault(fault) | Answer::Veto(fault)) => fault.to_value().as_str().len(),
        Ending::Other(Answer::Panic(message)) => message.len(),
        Ending::Other(_) => 0,
    }
}
