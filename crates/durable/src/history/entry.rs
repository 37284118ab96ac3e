//! One step, and its row.
//!
//! Values are nested as JSON strings, because their white space counts.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower_replay::resume::span_id;
use tower_replay::run::{Answer, Builtin, Marks, Moment, Name, Place, Probe, RunId, Site, Step, StepKind};
use tower_replay::{Fault, Value};
use uuid::Uuid;

use super::own_step::{OwnStep, Verb};
use crate::error::{Cause, Error};
use crate::journal::StepRow;

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) request: StoredRequest,
    /// A command has its answer before the flow sees it, and so before it has an [end](Events::end).
    pub(crate) answer: Option<Answer>,
    /// The number of the message that it took.
    pub(crate) message: Option<u64>,
    /// The secrets in its answer that another run has marked.
    pub(crate) secrets: Vec<String>,
    /// On the flow's saga: the status and the result that the flow gave, if the run has ended with others.
    pub(crate) conclusion: Option<(String, String)>,
    /// On one of this crate's steps whose effect must not be repeated: its idempotency key. A later attempt of a
    /// retried block has the same.
    pub(crate) once: Option<Uuid>,
    /// On the task that undoes a saga: the numbers of the undos that failed.
    pub(crate) failed_undos: BTreeSet<u32>,
    pub(crate) probe: Option<Probe>,
    pub(crate) events: Events,
}

/// What the flow asked for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredRequest {
    pub(crate) kind: StepKind,
    pub(crate) name: Name,
    pub(crate) path: String,
    /// The journal holds it as the end of the path.
    #[serde(skip)]
    pub(crate) place: Place,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) parent: Option<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) args: Option<String>,
    /// Line and column.
    pub(crate) site: (u32, u32),
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) marks: Marks,
    /// How long a timer waits from its beginning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) wait: Option<Duration>,
    /// It is inside a command.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) detail: bool,
    /// It is one of this crate's own steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) builtin: bool,
    /// On a step right under the task that undoes a saga: the number of its undo, and its position within that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) undo: Option<(u32, u32)>,
    /// The key that it had before the run was [rewound](super::rewind).
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) key: Option<Uuid>,
}

impl StoredRequest {
    pub(crate) fn is(&self, step: Builtin) -> bool {
        Builtin::of(self.kind, &self.name) == Some(step)
    }

    pub(super) fn own_step(&self) -> Option<OwnStep<'_>> {
        OwnStep::named(&self.name).filter(|_| self.builtin)
    }

    /// Whether the journal must have it before it starts, and its answer before the flow does.
    pub(crate) fn is_guarded(&self) -> bool {
        self.kind == StepKind::Command && !self.detail
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Events {
    pub(crate) begin: At,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) start: Option<At>,
    /// When the flow saw its answer, or dropped it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) end: Option<At>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) instant: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) dropped: bool,
}

/// A [`Moment`]: its order, its poll and its microseconds.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct At(pub(crate) u32, pub(crate) u32, pub(crate) u64);

impl From<At> for Moment {
    fn from(At(order, poll, micros): At) -> Self {
        Self { order, poll, at: Duration::from_micros(micros) }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredAnswer {
    Output(String),
    Fault(String),
    Veto(String),
    Panic(String),
    Done(()),
    Failed(()),
}

#[derive(Serialize, Deserialize)]
struct Reply {
    #[serde(flatten)]
    answer: StoredAnswer,
    #[serde(default, skip_serializing_if = "is_default")]
    message: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    secrets: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    conclusion: Option<(String, String)>,
    #[serde(default, skip_serializing_if = "is_default")]
    once: Option<Uuid>,
    #[serde(default, skip_serializing_if = "is_default")]
    failed_undos: BTreeSet<u32>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the journal's own types have only text, numbers and flags")
}

impl Entry {
    pub(super) fn new(request: StoredRequest, events: Events) -> Self {
        let (answer, message, secrets, conclusion, once, failed_undos, probe) = Default::default();
        Self { request, answer, message, secrets, conclusion, once, failed_undos, probe, events }
    }

    pub(super) fn read(row: &StepRow) -> Result<Self, Error> {
        let unreadable = |error: &dyn std::error::Error| {
            Cause::Unreadable("the journal", format!("step number {} is damaged: {error}", row.step))
        };
        let fault = |text: String| Fault::from_value(&Value::from_encoded(text)).map_err(|error| unreadable(&error));
        let request = serde_json::from_str(row.request.as_deref().unwrap_or_default());
        let (request, events) = request
            .and_then(|request| Ok((request, serde_json::from_str(&row.events)?)))
            .map_err(|error| unreadable(&error))?;
        let mut entry = Self::new(request, events);
        if let Some(text) = &row.answer {
            let reply: Reply = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
            (entry.message, entry.secrets, entry.conclusion) = (reply.message, reply.secrets, reply.conclusion);
            (entry.once, entry.failed_undos) = (reply.once, reply.failed_undos);
            entry.answer = Some(match reply.answer {
                StoredAnswer::Output(text) => Answer::Output(Value::from_encoded(text)),
                StoredAnswer::Fault(text) => Answer::Fault(fault(text)?),
                StoredAnswer::Veto(text) => Answer::Veto(fault(text)?),
                StoredAnswer::Panic(message) => Answer::Panic(message),
                StoredAnswer::Done(()) => Answer::Done,
                StoredAnswer::Failed(()) => Answer::Failed,
            });
        }
        Ok(entry)
    }

    pub(super) fn row(&self, step: usize, with_request: bool, with_answer: bool) -> StepRow {
        let text = |value: &Value| value.as_str().to_owned();
        let answer = self.answer.as_ref().filter(|_| with_answer).and_then(|answer| match answer {
            Answer::Output(output) => Some(StoredAnswer::Output(text(output))),
            Answer::Fault(fault) => Some(StoredAnswer::Fault(text(&fault.to_value()))),
            Answer::Veto(fault) => Some(StoredAnswer::Veto(text(&fault.to_value()))),
            Answer::Panic(message) => Some(StoredAnswer::Panic(message.clone())),
            Answer::Done => Some(StoredAnswer::Done(())),
            Answer::Failed => Some(StoredAnswer::Failed(())),
            _ => None,
        });
        StepRow {
            step: step as u32,
            request: with_request.then(|| to_json(&self.request)),
            answer: answer.map(|answer| {
                to_json(&Reply {
                    answer,
                    message: self.message,
                    secrets: self.secrets.clone(),
                    conclusion: self.conclusion.clone(),
                    once: self.once,
                    failed_undos: self.failed_undos.clone(),
                })
            }),
            events: to_json(&self.events),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.events.end.is_none()
    }

    /// The child that it has started, if it is such a step.
    pub(crate) fn child(&self) -> Option<RunId> {
        match &self.answer {
            Some(Answer::Output(id)) if self.starts_child() => id.to().ok(),
            _ => None,
        }
    }

    pub(crate) fn starts_child(&self) -> bool {
        matches!(self.request.own_step(), Some(OwnStep(Verb::StartChild, _)))
    }

    /// When a timer is up, as the time since the run began.
    pub(crate) fn deadline(&self) -> Option<Duration> {
        Some(Moment::from(self.events.begin).at.saturating_add(self.request.wait?))
    }

    /// The entry as a recorded step. One that has not ended gets its beginning as its end.
    pub(super) fn step(&self, run: RunId, index: usize) -> Step {
        let Self { request, events, .. } = self;
        let mut step = Step::new(span_id(run, index as u32), request.kind, request.name.clone(), events.begin.into());
        (step.parent, step.path, step.marks) = (request.parent, request.path.clone().into(), request.marks);
        step.place = request.place;
        step.args = request.args.as_deref().map(Value::from_encoded);
        step.site = Site { line: request.site.0, column: request.site.1 };
        step.answer = self.answer.clone().filter(|_| !events.dropped).unwrap_or(Answer::Dropped);
        (step.start, step.end) = (events.start.map(Moment::from), events.end.unwrap_or(events.begin).into());
        (step.instant, step.probe) = (events.instant, self.probe);
        // The first revision answered a message of the wrong type with an error, which quotes the payload.
        step.marks.secret |= self.message.is_some()
            && matches!(&self.answer, Some(Answer::Fault(fault)) if fault.code() == Some("Invalid"));
        step
    }
}
