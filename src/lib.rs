//! Record requests as OpenTelemetry spans, and replay them in tests with no database and no network.

mod export;
mod flow;
pub mod http;
#[cfg(feature = "import")]
pub mod import;
#[cfg(feature = "macros")]
mod macros;
mod record;
pub mod redact;
#[cfg(feature = "replay")]
pub mod replay;
pub mod run;
mod schedule;
mod spans;
#[cfg(feature = "validate")]
pub mod validate;

pub use crate::export::{Dropped, ExportError, SetupError, Stats};
pub use crate::flow::pipeline;
pub use crate::flow::{CancelHandle, Saga, SagaError, UndoError, saga, undoable};
pub use crate::flow::{
    Command, ContextValue, Elapsed, JoinError, JoinHandle, Parallel, Resource, Retry, capture, command, context,
    idempotency_key, now, parallel, random, resource, scope, sleep, spawn, spawn_blocking, timeout, uuid, with_context,
};
pub use crate::http::{ClientLayer, RecordLayer};
#[cfg(feature = "import")]
pub use crate::import::{LoadError, Runs};
#[cfg(feature = "macros")]
pub use crate::macros::{__private, StoredError, command};
pub use crate::record::{Limits, Recorder, RecorderBuilder, Sampler};
pub use crate::redact::Redaction;
#[cfg(feature = "replay")]
#[doc(no_inline)]
pub use crate::replay::{Answers, Replay, ReplayError, Replayed, Resolver, Walk};
pub use crate::run::{Fault, Run, StoredError, Value};
pub use crate::schedule::{Asked, Divergence, DivergenceKind};

/// The type parameters of a [`Command`], which callers rarely name.
pub mod marker {
    pub use crate::flow::{As, AsIs, Idempotent, Once, Store, Undo};
}

/// Watching runs and steps, and vetoing commands.
pub mod hook {
    pub use crate::record::{Hook, Hooks, RunInfo, StageReport, StepInfo, StepOutcome, Summary};
}

/// The seam between flow code and whatever runs it, for writing a [`Driver`](driver::Driver) of your own.
pub mod driver {
    pub use crate::flow::{
        Begun, Decision, Driven, Driver, Encoded, Ending, Repeated, Repeats, Request, Role, StepId, current_poll,
        drive, panic_message,
    };
    pub use crate::record::{current_span, span_id};
    pub use crate::schedule::{Next, Policy, Schedule, Tasks};
}
