use std::panic::Location;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::convention::Convention;
use super::{Name, Path, Place};
use crate::fault::Fault;
use crate::value::{Probe, Value};

/// A recorded command or scope.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The id of the step's span.
    pub span_id: u64,
    /// The index in [`Run::steps`](super::Run::steps) of the step that holds this one. Always an earlier step.
    pub parent: Option<usize>,
    /// Its address.
    pub path: Path,
    /// Where it stands under its parent.
    pub place: Place,
    /// What sort of step it is.
    pub kind: StepKind,
    /// The name of the command or scope.
    pub name: Name,
    /// Its arguments as an object by name, if it has any.
    pub args: Option<Value>,
    /// How it ended.
    pub answer: Answer,
    /// When the flow asked for it.
    pub begin: Moment,
    /// When a [`StepKind::Task`] was first polled.
    pub start: Option<Moment>,
    /// When it finished or was dropped.
    pub end: Moment,
    /// Whether it was ready at its first poll.
    pub instant: bool,
    /// Where the source made it.
    pub site: Site,
    /// What redaction should know about its values.
    pub marks: Marks,
    /// Tells whether its output still deserializes. Not stored.
    pub probe: Option<Probe>,
}

impl Step {
    /// A step at the top of a run that was dropped as it began, for a driver to fill in.
    pub fn new(span_id: u64, kind: StepKind, name: impl Into<Name>, begin: Moment) -> Self {
        Self {
            span_id,
            parent: None,
            path: Path::default(),
            place: Place::default(),
            kind,
            name: name.into(),
            args: None,
            answer: Answer::Dropped,
            begin,
            start: None,
            end: begin,
            instant: false,
            site: Site::default(),
            marks: Marks::default(),
            probe: None,
        }
    }

    /// Why one of its values is of no use to a replay, if it is not. An HTTP message does without its body for as long
    /// as nothing reads that.
    pub(crate) fn omission_in(&self, value: &Value) -> Option<String> {
        let is_message = || !value.is_omitted() && !value.get("request").is_some_and(|request| request.is_omitted());
        value.omission().filter(|_| !(self.marks.http && is_message()))
    }

    /// How long the step took when it was recorded.
    pub fn duration(&self) -> Duration {
        self.end.at.saturating_sub(self.begin.at)
    }
}

/// The sorts of step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// An awaited call to the outside.
    Command,
    /// A command that is not awaited, such as reading the clock.
    Sync,
    /// The library's `sleep`, the timer of a `timeout` or a retry, or a wait that a saga makes.
    Timer,
    /// A subtree of flow code: a scope, an attempt, a branch.
    Scope,
    /// A subtree that runs as a task of its own.
    Task,
    /// The wait for a task. Its parent is that task.
    Join,
}

impl StepKind {
    /// Whether the step holds flow code, which a replay runs again. The other kinds are answered.
    pub fn is_scope(self) -> bool {
        matches!(self, Self::Scope | Self::Task)
    }

    /// Whether the step is a command, awaited or not.
    pub fn is_command(self) -> bool {
        matches!(self, Self::Command | Self::Sync)
    }
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// The command returned this. It may be [omitted](Value::omission).
    Output(Value),
    /// The command broke.
    Fault(Fault),
    /// A hook refused to let the command run.
    Veto(Fault),
    /// It panicked with this message.
    Panic(String),
    /// A step with no output finished.
    Done,
    /// A scope, such as an attempt or a branch, finished with an error.
    Failed,
    /// It was dropped before it finished.
    Dropped,
}

/// An event's place in a run's order of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// Its rank among the run's events.
    pub order: u32,
    /// The poll that it happened in. Each poll of each of the run's tasks has a number of its own.
    pub poll: u32,
    /// The time since the run began. Stored in whole microseconds.
    pub at: Duration,
}

/// A line and column in the source. It breaks ties between steps that are otherwise alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
}

impl From<&Location<'_>> for Site {
    fn from(location: &Location<'_>) -> Self {
        Self { line: location.line(), column: location.column() }
    }
}

/// What a command says about its own values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Marks {
    /// Its arguments and its answer are secret. Not stored.
    pub secret: bool,
    /// Bit `n` is set if its argument `n` is secret. Not stored.
    pub secret_args: u32,
    /// It is an outgoing HTTP call: its argument `request` is a [`Request`](super::http::Request), and its output a
    /// [`Response`](super::http::Response).
    pub http: bool,
    /// How trace viewers should see its span. Not stored.
    #[serde(skip)]
    pub convention: Option<&'static Convention>,
}
