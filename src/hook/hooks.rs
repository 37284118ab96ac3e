//! Watching runs and steps, and vetoing commands.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use crate::driver::{detached, panic_message};
use crate::fault::Fault;
use crate::run::{Name, Outcome, Path, RunId, StepKind, TraceId};
use crate::value::Value;

/// Observes runs and steps as they happen, and may refuse commands.
///
/// Hooks are called on the flow's own thread, in the order in which they were added, and see values before redaction.
/// One that panics is logged and has no effect.
///
/// ```
/// use tower_replay::hook::{Hook, StepInfo};
/// use tower_replay::{Fault, Recorder};
///
/// struct ReadOnly;
///
/// impl Hook for ReadOnly {
///     fn veto(&self, step: &StepInfo) -> Option<Fault> {
///         (step.metadata("access") == Some("write")).then(|| Fault::new("the shop is read-only for now"))
///     }
/// }
///
/// let recorder = Recorder::in_memory().with_hook(ReadOnly);
/// ```
pub trait Hook: Send + Sync + 'static {
    /// A run has begun.
    fn run_started(&self, _run: &RunInfo) {}

    /// A run is over, spawned tasks included.
    fn run_ended(&self, _run: &RunInfo, _summary: &Summary<'_>) {}

    /// A step has begun.
    fn step_started(&self, _step: &StepInfo) {}

    /// A step has finished or was dropped.
    fn step_ended(&self, _step: &StepInfo, _outcome: StepOutcome<'_>, _duration: Duration) {}

    /// A [pipeline](crate::pipeline)'s stage has begun on one item, or on a batch.
    fn stage_started(&self, _stage: &StepInfo, _items_in: usize) {}

    /// A stage is done with one item or batch.
    fn stage_ended(&self, _stage: &StepInfo, _report: &StageReport<'_>) {}

    /// Returns a fault to stop a command from running. The flow gets it as the command's error, and does not retry.
    ///
    /// This is asked only of commands that can fail. A replay repeats the veto that was recorded.
    fn veto(&self, _step: &StepInfo) -> Option<Fault> {
        None
    }
}

impl<H: Hook + ?Sized> Hook for Arc<H> {
    fn run_started(&self, run: &RunInfo) {
        (**self).run_started(run);
    }

    fn run_ended(&self, run: &RunInfo, summary: &Summary<'_>) {
        (**self).run_ended(run, summary);
    }

    fn step_started(&self, step: &StepInfo) {
        (**self).step_started(step);
    }

    fn step_ended(&self, step: &StepInfo, outcome: StepOutcome<'_>, duration: Duration) {
        (**self).step_ended(step, outcome, duration);
    }

    fn stage_started(&self, stage: &StepInfo, items_in: usize) {
        (**self).stage_started(stage, items_in);
    }

    fn stage_ended(&self, stage: &StepInfo, report: &StageReport<'_>) {
        (**self).stage_ended(stage, report);
    }

    fn veto(&self, step: &StepInfo) -> Option<Fault> {
        (**self).veto(step)
    }
}

/// Which run a hook is told about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunInfo {
    /// The run's id.
    pub id: RunId,
    /// Its trace.
    pub trace_id: TraceId,
    /// `{method} {route}`, or the job's name.
    pub flow: Name,
}

/// Which step a hook is told about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepInfo {
    /// The run that it is in.
    pub run: Arc<RunInfo>,
    /// Its name.
    pub name: Name,
    /// Its address.
    pub path: Path,
    /// What sort of step it is.
    pub kind: StepKind,
    /// Its arguments, as an object by name.
    pub args: Option<Value>,
    pub(crate) metadata: Vec<(&'static str, Name)>,
}

impl StepInfo {
    /// The label that the command set with [`metadata`](crate::Command::metadata).
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.iter().rev().find(|(name, _)| *name == key).map(|(_, value)| &**value)
    }
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum StepOutcome<'a> {
    /// It finished well.
    Ok,
    /// A command broke.
    Broke(&'a Fault),
    /// A command was refused.
    Vetoed(&'a Fault),
    /// A scope finished with an error.
    Failed,
    /// It panicked.
    Panicked,
    /// It was dropped first.
    Dropped,
}

/// What a pipeline's stage did with one item or batch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StageReport<'a> {
    /// How many items it was given.
    pub items_in: usize,
    /// How many it passed on: none unless it ended well.
    pub items_out: usize,
    /// How long it worked on them, not counting their wait for its limit or for a batch to fill.
    pub duration: Duration,
    /// How it ended.
    pub outcome: StepOutcome<'a>,
}

/// How a run ended, for hooks and for the keep rule.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Summary<'a> {
    /// `{method} {route}`, or the job's name.
    pub flow: &'a str,
    /// The outcome.
    pub outcome: Outcome,
    /// The response's status, if there was a response.
    pub status: Option<u16>,
    /// How long the run took.
    pub duration: Duration,
    /// Whether a command broke with no retry left, a step panicked, or an undo failed.
    pub step_failed: bool,
    /// Whether the caller left while a command was in flight.
    pub interrupted: bool,
}

impl Summary<'_> {
    /// The default keep rule.
    pub fn went_wrong(&self) -> bool {
        matches!(self.outcome, Outcome::Failure | Outcome::Panic) || self.step_failed || self.interrupted
    }
}

/// A stack of hooks. As a request extension, it applies to that request's run alone.
#[derive(Clone, Default)]
pub struct Hooks(Option<Arc<[Arc<dyn Hook>]>>);

impl Hooks {
    /// No hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// These hooks, then `hook`.
    #[must_use]
    pub fn with(&self, hook: impl Hook) -> Self {
        self.and(&Self(Some(Arc::new([Arc::new(hook) as _]))))
    }

    pub(crate) fn and(&self, later: &Self) -> Self {
        match (&self.0, &later.0) {
            (Some(first), Some(later)) => Self(Some(first.iter().chain(later.iter()).cloned().collect())),
            (first, later) => Self(first.as_ref().or(later.as_ref()).cloned()),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn each(&self, call: impl Fn(&dyn Hook)) {
        self.first(|hook| {
            call(hook);
            None::<()>
        });
    }

    pub(crate) fn first<T>(&self, ask: impl Fn(&dyn Hook) -> Option<T>) -> Option<T> {
        self.0.as_deref()?.iter().find_map(|hook| guarded(|| ask(&**hook))?)
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hooks({})", self.0.as_deref().map_or(0, <[_]>::len))
    }
}

/// Calls the user's code so that it can neither add steps to the run nor break it.
pub(crate) fn guarded<T>(call: impl FnOnce() -> T) -> Option<T> {
    let result = panic::catch_unwind(AssertUnwindSafe(|| detached(call)));
    result.map_err(|payload| tracing::warn!(panic = panic_message(&*payload), "a hook or keep rule panicked")).ok()
}
