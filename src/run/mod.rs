//! The data: a [`Run`], its [`Step`]s, and the values and faults that they carry.

mod builtin;
mod calls;
mod convention;
pub mod http;
pub(crate) mod id;
pub(crate) mod narration;
mod omission;
mod path;
mod printable;
mod step;

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use self::builtin::Builtin;
pub(crate) use self::calls::Calls;
pub use self::convention::{Convention, RedactedCall};
#[cfg(feature = "record")]
pub(crate) use self::id::span_id;
pub use self::id::{ParseIdError, RunId, TraceId};
pub use self::omission::{Omission, Part};
pub use self::path::{Path, Place, Suffix};
pub use self::printable::{excerpt, printable};
pub use self::step::{Answer, Marks, Moment, Site, Step, StepKind};
pub use crate::fault::Fault;
pub use crate::fault::StoredError;
pub use crate::value::{Difference, Label, Probe, Value, ValueError};

/// The name of a flow, a step or a context value.
pub type Name = Cow<'static, str>;

/// One execution of a flow: its input, every step with its answer, and how it ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// The id of the run's span.
    pub id: RunId,
    /// The trace that holds the run.
    pub trace_id: TraceId,
    /// The span that the run is a child of, unless it started the trace.
    pub parent: Option<Parent>,
    /// The run that this one was split from, such as the pipeline of an item.
    pub link: Option<(TraceId, RunId)>,
    /// The start-up of its process, if that was recorded.
    pub startup: Option<Startup>,
    /// `{method} {route}` for a request, the name of a job, or [`Run::STARTUP`].
    pub flow: Name,
    /// The `service.name` that a loaded run was exported under.
    pub service: Option<String>,
    /// The `service.version` that a loaded run was exported under.
    pub build: Option<String>,
    /// The file that the run was loaded from.
    pub source: Option<PathBuf>,
    /// When the run began.
    pub started: SystemTime,
    /// How long it took, spawned tasks included.
    pub duration: Duration,
    /// How it ended, in a word.
    pub outcome: Outcome,
    /// The request, or the job's input.
    pub input: Input,
    /// The context values that were set for it.
    pub context: Vec<ContextEntry>,
    /// The response, the job's result, or what came in their place.
    pub output: Output,
    /// Its steps, in the order in which they began.
    pub steps: Vec<Step>,
    /// When the caller dropped the flow or its response body before the end.
    pub cut: Option<Moment>,
    /// What was left out, and why.
    pub omitted: Vec<Omission>,
    /// Where secrets were replaced by stand-ins.
    pub redacted: Vec<Redacted>,
    /// **Unstable.** A list of the secrets that were marked in other runs and handed to this one. Redaction hides them
    /// too, and empties this. Not stored.
    pub secrets: Option<Value>,
    /// Tells whether a job's input still deserializes. Not stored.
    pub input_probe: Option<Probe>,
    /// The calls of the runs that were loaded with this one, and are of its process.
    pub(crate) process_calls: Option<Arc<Calls>>,
}

impl Run {
    /// The [flow](Self::flow) of a [start-up](Self::is_startup).
    pub const STARTUP: &str = "start-up";

    /// Whether this is the run of a service's constructor, which serves to replay the runs that name it.
    pub fn is_startup(&self) -> bool {
        matches!(self.input, Input::Startup)
    }

    /// A successful run with no steps and no output, for a driver to fill in.
    pub fn new(trace_id: TraceId, id: RunId, flow: impl Into<Name>, started: SystemTime, input: Input) -> Self {
        Self {
            id,
            trace_id,
            parent: None,
            link: None,
            startup: None,
            flow: flow.into(),
            service: None,
            build: None,
            source: None,
            started,
            duration: Duration::ZERO,
            outcome: Outcome::Ok,
            input,
            context: Vec::new(),
            output: Output::None,
            steps: Vec::new(),
            cut: None,
            omitted: Vec::new(),
            redacted: Vec::new(),
            secrets: None,
            input_probe: None,
            process_calls: None,
        }
    }
}

/// How a run names the start-up of its process.
///
/// A recorder sends its start-up again from time to time. Each copy has the same id, in a trace of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Startup {
    /// The trace of the copy that was last sent before this run.
    pub trace_id: TraceId,
    /// The start-up's id.
    pub id: RunId,
    /// The start-up itself, if it was loaded with this run. It is then saved with it too.
    pub run: Option<Arc<Run>>,
}

impl Startup {
    /// Names a start-up that is not at hand.
    pub fn new(trace_id: TraceId, id: RunId) -> Self {
        Self { trace_id, id, run: None }
    }
}

/// The span above a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parent {
    /// Its span id.
    pub span_id: u64,
    /// Whether it belongs to another process.
    pub remote: bool,
    /// The W3C `tracestate` that came with it; empty if none did.
    pub trace_state: String,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It gave a result, or a response that is no server error.
    Ok,
    /// It gave an error, a 5xx response or a gRPC server error.
    Failure,
    /// It panicked.
    Panic,
    /// Its caller dropped it.
    Cancelled,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Self; 4] = [Self::Ok, Self::Failure, Self::Panic, Self::Cancelled];

    /// The word that Jaeger searches by.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failure => "failure",
            Self::Panic => "panic",
            Self::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a run was given.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "most runs are requests, and a box would cost each an allocation")]
#[non_exhaustive]
pub enum Input {
    /// A job's input.
    Value(Value),
    /// An HTTP request.
    Request(http::Request),
    /// Nothing: the run is a start-up.
    Startup,
}

/// What a run gave back.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Output {
    /// Nothing: it was dropped first.
    None,
    /// A job's result.
    Value(Value),
    /// An HTTP response.
    Response(http::Response),
    /// The error of a job or a service.
    Fault(Fault),
    /// The message of a panic.
    Panic(String),
}

/// The first value that a run had under one context name.
#[derive(Clone, Debug, PartialEq)]
pub struct ContextEntry {
    /// Its type's [`ContextValue::NAME`](crate::ContextValue::NAME).
    pub name: Name,
    /// The value.
    pub value: Value,
    /// Whether the flow also looked for it in a place where it was not set.
    pub missed: bool,
    /// Whether the flow also set another value under the name.
    pub varied: bool,
    /// Whether the flow itself set a value, as opposed to code around the run. A recording in format 1 does not say.
    pub own: bool,
    /// Tells whether the value still deserializes. Not stored.
    pub probe: Option<Probe>,
}

/// A place where secrets were replaced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Redacted {
    /// Where: `request header authorization`, `step 2 args`.
    pub place: Name,
    /// The stand-ins that first appear here for secrets that the flow made itself. The recording cannot check what a
    /// replay gives in their place.
    pub made: Vec<String>,
    /// The stand-ins that are first handed to the flow here. A recording in format 1 lists none.
    pub handed: Vec<String>,
}
