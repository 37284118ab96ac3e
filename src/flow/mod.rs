//! What handler code calls: commands, retries, concurrency, time and context values.
//!
//! Each of these becomes a step through the machinery in [`crate::driver`].

#[cfg(feature = "resume")]
mod change;
mod check;
pub(crate) mod command;
mod context;
mod inputs;
mod join_error;
mod parallel;
pub(crate) mod policy;
pub(crate) mod repeat;
mod resource;
mod retry;
mod scope;
pub(crate) mod spawn;
pub(crate) mod time;

#[cfg(feature = "resume")]
pub use self::change::changed;
pub use self::check::Check;
#[cfg(feature = "resume")]
pub use self::command::durable_command;
pub use self::command::{Command, Once, command, idempotency_key};
#[cfg(feature = "resume")]
pub use self::context::context_values;
pub use self::context::{context, with_context};
pub use self::inputs::{capture, random, uuid};
pub use self::join_error::JoinError;
pub use self::parallel::{Parallel, parallel};
pub use self::policy::Retry;
pub use self::repeat::Idempotent;
pub use self::resource::{Resource, resource};
pub use self::scope::scope;
pub use self::spawn::{JoinHandle, spawn, spawn_blocking};
pub use self::time::{Elapsed, now, sleep, timeout};
