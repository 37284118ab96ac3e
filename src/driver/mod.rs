//! The seam between flow code and whatever runs it, for writing a [`Driver`] of your own.
//!
//! What is marked **Unstable** exists for tower-replay-durable, and may change in any release.

#[cfg(feature = "replay-core")]
mod adoption;
pub(crate) mod branch;
pub(crate) mod branch_set;
pub(crate) mod call;
pub(crate) mod codec;
#[cfg(feature = "record")]
pub(crate) mod context_log;
pub(crate) mod context_values;
#[cfg(feature = "record")]
pub(crate) mod exchange;
pub(crate) mod frame;
pub(crate) mod open_step;
mod poll_check;
pub(crate) mod retry_state;
pub(crate) mod root;
pub(crate) mod seam;
pub(crate) mod spec;
pub(crate) mod yield_once;

#[cfg(feature = "replay-core")]
pub(crate) use self::context_values::ContextValue;
pub use self::frame::current_poll;
pub use self::open_step::panic_message;
pub use self::root::{Driven, drive};
pub use self::seam::{
    Begun, ContextUse, Decision, Driver, DriverInfo, DurableStep, Encoded, Event, Repeated, Repeats, Role, StepEnd,
    StepId, StepRequest,
};
#[cfg(feature = "record")]
pub(crate) use self::{
    codec::Store,
    exchange::{Answerer, Setting, exchange},
    open_step::with_scratch,
    root::{Root, current_run, detached, is_driven, poll_and_release},
};
#[cfg(feature = "replay-core")]
pub(crate) use self::{
    open_step::halt,
    root::{adopt_thread, is_under_test},
};
