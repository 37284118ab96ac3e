//! A run's steps as the request's thread writes them: flat entries, and one text that holds their values.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::lasting_failure::has_lasting_failure;
use crate::driver::{StepEnd, StepId, StepRequest};
use crate::export::{POOLED_BYTES, Pool};
use crate::run::{Answer, Marks, Moment, Name, Path, Place, RunId, Site, Step, StepKind, span_id};
use crate::value::{Probe, Storage, Value};

/// Outputs from this size up get a buffer of their own, so that growing the buffer does not copy them.
const LARGE: usize = *POOLED_BYTES.start();

#[derive(Clone, Default)]
pub(super) struct Steps {
    entries: Vec<Entry>,
    text: Vec<u8>,
    /// The bytes of names and answers that are not in `text`.
    boxed_bytes: usize,
    /// What the buffers of large outputs hold beyond those.
    slack: usize,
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
    answer: BufferedAnswer,
    probe: Option<Probe>,
    instant: bool,
    begin: Moment,
    start: Option<Box<Moment>>,
    end: Moment,
}

#[derive(Clone)]
enum BufferedAnswer {
    InFlight,
    Text(Range<usize>),
    Large(Vec<u8>),
    Done,
    Other(Box<Answer>),
}

/// What tells which step it was, without its values.
pub(super) struct Label {
    name: Name,
    pub(super) kind: StepKind,
    site: Site,
    began: Duration,
}

impl Label {
    pub(super) fn new(request: &StepRequest<'_>, began: Duration) -> Self {
        let StepRequest { name, kind, location, .. } = *request;
        Self { name: name.clone(), kind, site: location.into(), began }
    }
}

impl Steps {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The bytes of their values.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.text.len() + self.boxed_bytes
    }

    /// The most bytes that one step holds.
    pub(super) fn largest(&self) -> usize {
        let answer = |entry: &Entry| match &entry.answer {
            BufferedAnswer::Text(text) => text.len(),
            BufferedAnswer::Large(text) => text.len(),
            BufferedAnswer::Other(answer) => answer_size(answer),
            BufferedAnswer::InFlight | BufferedAnswer::Done => 0,
        };
        self.entries.iter().map(|entry| entry.args.len() + answer(entry)).max().unwrap_or(0)
    }

    /// The memory that stays when they are cleared.
    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.text.capacity()
    }

    /// How much of that is in use.
    #[inline]
    pub(super) fn filled(&self) -> usize {
        self.entries.len() * size_of::<Entry>() + self.text.len()
    }

    #[inline]
    pub(super) fn footprint(&self) -> usize {
        self.capacity() + self.boxed_bytes + self.slack
    }

    #[inline]
    pub(super) fn clear(&mut self, pool: &Pool) {
        for entry in self.entries.drain(..) {
            if let BufferedAnswer::Large(buffer) = entry.answer {
                pool.keep_bytes(buffer);
            }
        }
        self.text.clear();
        (self.boxed_bytes, self.slack) = (0, 0);
    }

    /// Moves large outputs to buffers of just their size.
    pub(super) fn shrink(&mut self, pool: &Pool) {
        if mem::take(&mut self.slack) > 0 {
            for entry in &mut self.entries {
                if let BufferedAnswer::Large(buffer) = &mut entry.answer {
                    pool.keep_bytes(mem::replace(buffer, buffer.clone()));
                }
            }
        }
    }

    /// Moves the steps to memory of just their size, with `tail` behind their text.
    #[inline]
    pub(super) fn pack(&mut self, tail: [&[u8]; 2]) -> Self {
        let mut entries = Vec::with_capacity(self.entries.len());
        entries.append(&mut self.entries);
        Self { entries, text: [&self.text, tail[0], tail[1]].concat(), ..*self }
    }

    pub(super) fn tail(&self, length: usize) -> &[u8] {
        &self.text[self.text.len() - length..]
    }

    #[inline]
    fn append(&mut self, text: &[u8]) -> Range<usize> {
        let start = self.text.len();
        self.text.extend_from_slice(text);
        start..self.text.len()
    }

    #[inline]
    pub(super) fn begin(&mut self, request: &StepRequest<'_>, begin: Moment) {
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
            answer: BufferedAnswer::InFlight,
            probe: None,
            instant: false,
            begin,
            start: None,
            end: begin,
        });
    }

    /// Adds a step of which nothing is known but its label and how it ended.
    pub(super) fn add_ended(&mut self, label: Label, ending: StepEnd<'_>, [begin, end]: [Moment; 2], pool: &Pool) {
        let (Label { name, kind, site, began }, index) = (label, self.len());
        self.entries.push(Entry {
            name,
            kind,
            parent: None,
            place: Place { position: Some(index as u32), ..Place::default() },
            site,
            marks: Marks::default(),
            args: 0..0,
            answer: BufferedAnswer::InFlight,
            probe: None,
            instant: false,
            begin: Moment { at: began, ..begin },
            start: None,
            end,
        });
        self.end(index, ending, false, end, pool);
    }

    pub(super) fn in_flight(&self) -> impl Iterator<Item = (StepId, Label)> {
        let going = self.entries.iter().zip(0..).filter(|(entry, _)| matches!(entry.answer, BufferedAnswer::InFlight));
        going.map(|(&Entry { ref name, kind, site, begin, .. }, step)| {
            (StepId(step), Label { name: name.clone(), kind, site, began: begin.at })
        })
    }

    pub(super) fn start(&mut self, step: usize, start: Moment) {
        self.entries[step].start = Some(Box::new(start));
    }

    #[inline]
    pub(super) fn end(&mut self, step: usize, ending: StepEnd<'_>, instant: bool, end: Moment, pool: &Pool) {
        let size = ending_size(&ending);
        let (answer, probe) = match ending {
            StepEnd::Output(output) if size < LARGE => (BufferedAnswer::Text(self.append(output.text)), output.probe),
            StepEnd::Output(output) => {
                let mut buffer = pool.take_bytes(size);
                buffer.extend_from_slice(output.text);
                self.slack += buffer.capacity() - size;
                (BufferedAnswer::Large(buffer), output.probe)
            }
            StepEnd::Other(Answer::Done) => (BufferedAnswer::Done, None),
            StepEnd::Other(answer) => (BufferedAnswer::Other(Box::new(answer)), None),
        };
        if !matches!(answer, BufferedAnswer::Text(_)) {
            self.boxed_bytes += size;
        }
        let entry = &mut self.entries[step];
        (entry.answer, entry.probe, entry.instant, entry.end) = (answer, probe, instant, end);
    }

    /// Ends the steps still in flight, innermost first: commands with `omitted` if it is given, all else as dropped.
    pub(super) fn end_all(&mut self, omitted: Option<&str>, mut next: impl FnMut() -> Moment) {
        for entry in self.entries.iter_mut().rev().filter(|entry| matches!(entry.answer, BufferedAnswer::InFlight)) {
            let omitted = omitted.filter(|_| entry.kind.is_command()).map(Value::omitted);
            (entry.answer, entry.end) =
                (BufferedAnswer::Other(Box::new(omitted.map_or(Answer::Dropped, Answer::Output))), next());
        }
    }

    pub(super) fn has_command_in_flight(&self) -> bool {
        self.in_flight().any(|(_, label)| label.kind.is_command())
    }

    /// Names the first few steps in flight. A name that was built at run time may hold a secret, so it is not given.
    pub(super) fn list_in_flight(&self) -> String {
        const LISTED: usize = 5;
        let mut going = self.in_flight();
        let name = |(_, label): (_, Label)| {
            if let Name::Borrowed(name) = label.name { format!("`{name}`") } else { "a step".to_owned() }
        };
        let mut names: Vec<_> = going.by_ref().take(LISTED).map(name).collect();
        names.extend(Some(going.count()).filter(|more| *more > 0).map(|more| format!("{more} more")));
        names.join(", ")
    }

    /// The step, and those that hold it within its task: all that its panic would unwind through.
    pub(super) fn enclosing(&self, step: u32) -> Vec<u32> {
        let open = |step: &u32| {
            self.entries.get(*step as usize).filter(|entry| matches!(entry.answer, BufferedAnswer::InFlight))
        };
        let outward =
            std::iter::successors(Some(step), |step| open(step).filter(|entry| entry.kind != StepKind::Task)?.parent);
        outward.filter(|step| open(step).is_some()).collect()
    }

    pub(super) fn has_lasting_failure(&self) -> bool {
        has_lasting_failure(self.entries.iter().map(|entry| {
            let answer = if let BufferedAnswer::Other(answer) = &entry.answer { Some(&**answer) } else { None };
            (entry.parent.map(|parent| parent as usize), entry.place, answer)
        }))
    }

    /// The steps get a copy of the text, so that its memory is free at once.
    pub(super) fn take_steps(&mut self, run: RunId) -> Vec<Step> {
        let text = Arc::<[u8]>::from(&self.text[..]);
        let (mut steps, top) = (Vec::<Step>::with_capacity(self.entries.len()), Path::default());
        for (index, entry) in self.entries.drain(..).enumerate() {
            let value = |range: Range<usize>| Value(Storage::Part(Arc::clone(&text), range));
            let parent = entry.parent.map(|parent| parent as usize);
            steps.push(Step {
                span_id: span_id(run, index as u32),
                parent,
                path: parent.map_or(&top, |parent| &steps[parent].path).join(entry.place),
                place: entry.place,
                kind: entry.kind,
                name: entry.name,
                args: (!entry.args.is_empty()).then(|| value(entry.args)),
                answer: match entry.answer {
                    BufferedAnswer::Text(range) => Answer::Output(value(range)),
                    BufferedAnswer::Large(text) => Answer::Output(Value(Storage::Written(text))),
                    BufferedAnswer::Done => Answer::Done,
                    BufferedAnswer::Other(answer) => *answer,
                    BufferedAnswer::InFlight => Answer::Dropped,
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
pub(super) fn ending_size(ending: &StepEnd<'_>) -> usize {
    match ending {
        StepEnd::Output(output) => output.text.len(),
        StepEnd::Other(answer) => answer_size(answer),
    }
}

pub(super) fn answer_size(answer: &Answer) -> usize {
    match answer {
        Answer::Output(output) => output.as_str().len(),
        Answer::Fault(fault) | Answer::Veto(fault) => fault.size(),
        Answer::Panic(message) => message.len(),
        _ => 0,
    }
}
