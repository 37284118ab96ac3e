use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use opentelemetry::trace::SpanContext;

use crate::run::{Answer, Marks, Name, Path, Place, RunId, StepKind, TraceId};
use crate::value::{Probe, Value, ValueError};

/// What flow code talks to: it decides whether each step runs, and hears how it ended.
///
/// A step's life, as its driver sees it:
///
/// 1. [`begin`](Self::begin), then [`poll_begin`](Self::poll_begin) for as long as the decision is to wait.
/// 2. If it is answered, [`poll_answer`](Self::poll_answer). If it runs live, [`end`](Self::end), then
///    [`poll_end`](Self::poll_end) if the driver asks for it.
/// 3. If the flow lets go of it before that is over, [`notify`](Self::notify) with [`Event::Dropped`].
///
/// The provided methods suit a driver that never makes the flow wait.
pub trait Driver: Send + Sync + 'static {
    /// The flow asks for a step.
    fn begin(&self, request: &StepRequest<'_>) -> Begun;

    /// Asks again about a step that was told to [wait](Decision::Wait).
    fn poll_begin(&self, _step: StepId, _cx: &mut Context<'_>) -> Poll<Decision> {
        Poll::Ready(Decision::Live)
    }

    /// A [task](StepKind::Task), or a step that was [held](Decision::Hold), is about to be polled for the first time.
    fn poll_start(&self, _step: StepId, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    /// Gives the answer that was [promised](Decision::Promise) to a step.
    fn poll_answer(&self, _step: StepId, _cx: &mut Context<'_>) -> Poll<Answer> {
        Poll::Pending
    }

    /// A live step finished, at its first poll if `instant`. On `Pending` the flow waits for
    /// [`poll_end`](Self::poll_end) before it sees the result, unless the step is synchronous or has panicked.
    fn end(&self, step: StepId, ending: StepEnd<'_>, instant: bool) -> Poll<()>;

    /// Lets the flow see the result of a step whose [`end`](Self::end) was pending.
    fn poll_end(&self, _step: StepId, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    /// Something happened that needs no reply.
    fn notify(&self, event: Event<'_>);

    /// One of the run's tasks is about to be polled. Returns the number that [`current_poll`](super::current_poll)
    /// gives meanwhile, which is not 0.
    fn next_poll(&self) -> u32;

    /// Runs a task that belongs to the run.
    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    /// The run has a context value, or looks for one. Returns the value to use instead.
    fn context(&self, _name: &'static str, _usage: ContextUse<'_>) -> Option<Value> {
        None
    }

    /// A number for this step alone, which its idempotency key and those of the steps inside it come from.
    fn key(&self, _step: StepId) -> u128 {
        rand::random()
    }

    /// **Unstable.** The arguments that the run first gave this call, if the code has changed them since. In a retried
    /// block the call's idempotency key comes from them.
    fn first_args(&self, _step: StepId, _args: &[u8]) -> Option<Value> {
        None
    }

    /// Where a step that has begun stands in the order in which the run's steps first began. A saga undoes by it.
    ///
    /// The default suits a driver that numbers steps as it records them. One that repeats a recording must give the
    /// recorded order, since tasks may ask in another.
    fn rank(&self, step: StepId) -> u64 {
        step.0.into()
    }

    /// What stays the same for the whole run.
    fn info(&self) -> DriverInfo {
        DriverInfo::default()
    }

    /// Given this, each [idempotent](crate::Command::idempotent) command that succeeds live is made a second time.
    fn repeats(&self) -> Option<&dyn Repeats> {
        None
    }

    /// **Unstable.** Whether the flow is going over steps that it made before it was interrupted. Hooks do not hear of
    /// those again.
    fn is_catching_up(&self) -> bool {
        false
    }
}

/// What a [`Driver`] is told without being asked for a decision.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The flow let go of a step before it had the result.
    Dropped {
        /// The step.
        step: StepId,
        /// It was still waiting to begin, and never will, because another branch of its parallel has failed.
        withdrawn: bool,
    },
    /// A step's answer does not read as the type that the flow expects. The step then [halts](Decision::Halt).
    Unreadable(StepId, &'a ValueError),
    /// Under a replay, a fault was turned back into the command's own error type.
    Rebuilt {
        /// The answer.
        given: &'a crate::fault::Fault,
        /// How the flow's error would be stored. It differs if the type cannot rebuild that error, as with an opaque
        /// variant.
        rebuilt: &'a crate::fault::Fault,
    },
    /// The flow reads the body of an [outgoing call](Marks::http)'s answer, which was left out for this reason. The
    /// read stays pending.
    BodyOmitted(StepId, &'a str),
    /// The value that [`Driver::context`] gave for this name does not read as its type. The flow then unwinds.
    UnreadableContext(&'static str, &'a ValueError),
    /// The flow has panicked, and the process is about to die without unwinding.
    Dying {
        /// The innermost step whose code was running.
        step: Option<StepId>,
        /// The panic's message.
        message: &'a str,
    },
    /// One of a saga's undos has ended.
    Undone {
        /// The task that runs the saga's undos, one after another.
        task: StepId,
        /// The undo has failed, so the run leaves something half done.
        failed: bool,
    },
    /// A [stage](Role::Stage) is about to end well, and passes on this many items.
    Emitted(StepId, usize),
    /// **Unstable.** The body of a saga, or an undo, has panicked with this message. Nothing has come of it yet but the
    /// drops that unwinding made.
    Panicked(&'a str),
    /// Synchronous code that was [halted](Decision::Halt) is about to unwind. Where a panic would abort the process,
    /// the driver can stop the code by never returning.
    Halting,
    /// **Unstable.** A [`source`](crate::Command::source) has opened its stream, whose position only this process
    /// knows.
    SourceOpened,
    /// **Unstable.** That stream has ended, or was dropped.
    SourceClosed,
    /// **Unstable.** This read of a source follows items that were answered, and its stream can only start over. It
    /// does so unless the driver then says that it [is catching up](Driver::is_catching_up), in which case the read
    /// stays pending.
    SourceLost(StepId),
}

/// The facts about a [`Driver`] that hold for its whole run.
#[derive(Clone, Copy, Debug)]
pub struct DriverInfo {
    /// The recorded run, for the runs that are linked to it. `None` by default.
    pub run: Option<(TraceId, RunId)>,
    /// The size in bytes past which an argument or an output is [omitted](Value::omitted). No limit by default.
    pub value_limit: usize,
    /// Whether this is a test's driver, under which nothing is recorded. `false` by default.
    pub is_replay: bool,
    /// **Unstable.** Whether another process may take the run up after any step, with only the answers so far. `false`
    /// by default.
    pub is_resumable: bool,
    /// Whether the run builds a service. Its tasks may outlive it, and start runs of their own. `false` by default.
    pub is_startup: bool,
}

impl Default for DriverInfo {
    fn default() -> Self {
        Self { run: None, value_limit: usize::MAX, is_replay: false, is_resumable: false, is_startup: false }
    }
}

/// Hears of the commands that were made twice.
pub trait Repeats: Send + Sync {
    /// A command has given both of its answers. The flow gets the first, and the driver sees no other.
    fn compare(&self, repeated: Repeated);
}

/// A command that was made twice. Its values are not redacted.
#[derive(Debug)]
pub struct Repeated {
    /// Its name.
    pub name: Name,
    /// Where the source makes it.
    pub location: &'static Location<'static>,
    /// Its arguments, as an object by name.
    pub args: Option<Value>,
    /// What it says about its values.
    pub marks: Marks,
    /// The first call's output.
    pub first: Answer,
    /// How the second call ended.
    pub second: Answer,
}

/// A driver's own number for a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(pub u32);

/// A step that the flow asks for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StepRequest<'a> {
    /// What sort of step it is.
    pub kind: StepKind,
    /// Its name.
    pub name: &'a Name,
    /// The [encoded](Value::from_encoded) object of its arguments; empty if it has none.
    pub args: &'a [u8],
    /// The step that holds it.
    pub parent: Option<StepId>,
    /// The spawned task that asks, or `None` for the run's own.
    pub task: Option<StepId>,
    /// Where it stands under its parent.
    pub place: Place,
    /// Where the source made it.
    pub location: &'static Location<'static>,
    /// What it says about its values.
    pub marks: Marks,
    /// What running it does.
    pub role: Role,
    /// Whether it can take a fault as its answer.
    pub fallible: bool,
    /// Whether it is marked as [safe to repeat](crate::Command::idempotent).
    pub idempotent: bool,
    /// Whether it is inside a command, and so only detail for the trace.
    pub detail: bool,
    /// The labels that the command gave itself.
    pub metadata: &'a [(&'static str, Name)],
    /// **Unstable.** What it does, if it is one of the durable crate's own commands.
    pub durable: Option<&'a DurableStep>,
}

impl StepRequest<'_> {
    /// Its address, given that of its [`parent`](Self::parent).
    pub fn path(&self, parent: Option<&Path>) -> Path {
        parent.unwrap_or(&Path::default()).join(self.place)
    }

    /// The arguments as a value, if there are any.
    pub fn args_value(&self) -> Option<Value> {
        (!self.args.is_empty()).then(|| Value::from_encoded(self.args))
    }
}

/// What running a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It calls the outside.
    Effect,
    /// It acquires a [`Resource`](crate::Resource).
    Acquire,
    /// **Unstable.** It waits for a message to a durable run: a signal, or the end of a child.
    Receive,
    /// It reads the clock.
    Clock,
    /// It waits this long.
    Wait(Duration),
    /// It waits, beside a saga's body, until the saga is cancelled. Answering it cancels the saga.
    Cancellation,
    /// It holds the flow code of a pipeline's stage, at work on this many items.
    Stage(usize),
    /// Nothing that the outside can see: it draws a random value, or holds flow code.
    Harmless,
}

#[cfg(feature = "replay-core")]
impl Role {
    /// Whether the step deals with the outside, so that a test must answer it.
    pub(crate) fn needs_answer(self) -> bool {
        matches!(self, Self::Effect | Self::Acquire | Self::Receive)
    }
}

/// **Unstable.** What one of the durable crate's own commands does. Its driver carries those out itself, and to any
/// other they are ordinary commands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DurableStep {
    /// It waits for the message with this topic: a signal, or the end of a child.
    Receive(String),
    /// It starts another run, and gives that run's id.
    Start,
    /// Anything else, such as sending a signal or changing the run's data.
    Other,
}

/// A driver's reply to a [`StepRequest`].
#[derive(Debug)]
pub struct Begun {
    /// The driver's number for the step.
    pub step: StepId,
    /// What becomes of it.
    pub decision: Decision,
    /// The span to make current while it runs.
    pub span: Option<SpanContext>,
}

/// What becomes of a step. A [synchronous](StepKind::Sync) one can only be run, answered or halted.
#[derive(Debug)]
#[non_exhaustive]
pub enum Decision {
    /// Run it.
    Live,
    /// **Unstable.** Let it go ahead, but ask [`poll_start`](Driver::poll_start) before running it.
    Hold,
    /// Not decided yet.
    Wait,
    /// Do not run it: here is its answer.
    Answer(Answer),
    /// Do not run it: its answer will come.
    Promise,
    /// Like [`Promise`](Self::Promise), and a branch that is stopping waits for it though it is
    /// [cancellable](crate::Command::cancellable).
    Pledge,
    /// The flow must get no further. An awaited step stays pending, and a synchronous one unwinds.
    Halt,
}

/// How a live step finished.
#[derive(Debug)]
#[non_exhaustive]
pub enum StepEnd<'a> {
    /// With an output.
    Output(Encoded<'a>),
    /// In any other way.
    Other(Answer),
}

impl StepEnd<'_> {
    /// The ending as a step stores it.
    pub fn into_answer(self) -> Answer {
        match self {
            Self::Output(output) => Answer::Output(Value::from_encoded(output.text)),
            Self::Other(answer) => answer,
        }
    }
}

/// A value that has been encoded and not yet copied.
#[derive(Clone, Copy, Debug)]
pub struct Encoded<'a> {
    /// Its [text](Value::from_encoded).
    pub text: &'a [u8],
    /// The probe for its type.
    pub probe: Option<Probe>,
}

/// Why a [`Driver`] hears of a context value.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ContextUse<'a> {
    /// It was set around the run.
    Inherited(Encoded<'a>),
    /// The flow sets it.
    Set(Encoded<'a>),
    /// The flow looks for it where none is set.
    Missed,
}

impl<'a> ContextUse<'a> {
    /// The value, if there is one.
    pub fn value(self) -> Option<Encoded<'a>> {
        match self {
            Self::Inherited(value) | Self::Set(value) => Some(value),
            Self::Missed => None,
        }
    }
}
