//! What handler code calls, and the [`Driver`] that it talks to.

mod branch;
mod call;
mod command;
mod context;
mod driver;
mod exchange;
mod form;
mod frame;
mod inputs;
mod ledger;
mod open;
mod parallel;
pub mod pipeline;
mod policy;
mod repeat;
mod resource;
mod retry;
mod roll;
mod root;
mod saga;
mod scope;
mod spawn;
mod spec;
mod time;
mod values;

pub use self::command::{Command, Once, command, idempotency_key};
pub use self::context::{context, with_context};
pub use self::driver::{Begun, Decision, Driver, Encoded, Ending, Repeated, Repeats, Request, Role, StepId};
pub(crate) use self::exchange::{Answerer, Setting, exchange};
pub use self::form::{As, AsIs, Store};
pub use self::frame::current_poll;
pub use self::inputs::{capture, random, uuid};
pub use self::open::panic_message;
pub(crate) use self::open::with_scratch;
pub use self::parallel::{Parallel, parallel};
pub use self::policy::Retry;
pub use self::repeat::Idempotent;
pub use self::resource::{Resource, resource};
pub use self::root::{Driven, drive};
pub(crate) use self::root::{Root, current_run, detached, is_driven, poll_and_release};
pub use self::saga::{CancelHandle, Saga, SagaError, Undo, UndoError, saga, undoable};
pub use self::scope::scope;
pub use self::spawn::{JoinError, JoinHandle, spawn, spawn_blocking};
pub use self::time::{Elapsed, now, sleep, timeout};
pub use self::values::ContextValue;
#[cfg(feature = "replay")]
pub(crate) use self::{
    open::halt,
    root::{adopt_thread, is_under_test},
};
