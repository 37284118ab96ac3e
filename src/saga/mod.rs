//! Sagas: commands that carry an undo, and the scope that runs those undos when it fails.
//!
//! Three things decide a saga's path, and each is recorded or follows from what is:
//!
//! - The order of start is the order in which the driver [ranks](crate::driver::Driver::rank) the commands' tasks.
//! - Cancellation is one step that waits beside the body, as the timer of a `timeout` does.
//! - Work from another task races with the saga's failure, so whether it was let in is a step.

mod cancel;
mod error;
mod members;
mod run;
mod task;
mod undo;
mod unwind;

pub use self::cancel::CancelHandle;
pub use self::error::{SagaError, UndoError};
pub use self::run::{Saga, saga};
#[cfg(feature = "resume")]
pub use self::task::settle;
pub use self::undo::{Undo, undoable};
