//! The error of a task that did not finish.

use std::any::Any;
use std::{fmt, future, io, panic, thread};

use parking_lot::Mutex;

use crate::driver::open_step::panic_message;
use crate::fault::Fault;

/// A task that panicked or was aborted.
///
/// If your error type takes tokio's `JoinError`, convert with `.map_err(tokio::task::JoinError::from)`.
pub struct JoinError(pub(super) Option<Mutex<Box<dyn Any + Send>>>);

impl JoinError {
    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        self.0.is_some()
    }

    /// Whether the task was aborted, or its runtime shut down.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_none()
    }

    /// The payload of the panic, or `None` if the task was aborted.
    pub fn into_panic(self) -> Option<Box<dyn Any + Send>> {
        self.0.map(Mutex::into_inner)
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(payload) => write!(f, "the task panicked: {}", panic_message(&**payload.lock())),
            None => f.write_str("the task was aborted"),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for JoinError {}

impl From<JoinError> for Fault {
    fn from(error: JoinError) -> Self {
        Self::of(error)
    }
}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        Self::other(error)
    }
}

/// The error has the same payload. Its text has the id of another task, which differs on replay.
impl From<JoinError> for tokio::task::JoinError {
    fn from(error: JoinError) -> Self {
        // Only tokio can make its error, so a task ends in the same way. That takes a runtime, which cannot be run on a
        // thread that is inside another.
        let end_alike = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().build().expect("it has no driver to fail");
            let task = match error.into_panic() {
                Some(payload) => runtime.spawn(async { panic::resume_unwind(payload) }),
                None => {
                    let task = runtime.spawn(future::pending::<()>());
                    task.abort();
                    task
                }
            };
            runtime.block_on(task).expect_err("it never finishes")
        };
        thread::spawn(end_alike).join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
