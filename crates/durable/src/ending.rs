use serde::de::DeserializeOwned;
use tower_replay::{Fault, Value};

use crate::error::{Error, decode};
use crate::journal::Status;

/// How a run ended. [`StoredError::from_fault`](tower_replay::StoredError::from_fault) gives an error's own type back.
///
/// A caller must handle each ending, so a new one would be a breaking change and a `match` needs no `_` arm.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Ending<T> {
    /// The flow gave this output.
    Completed(T),
    /// The flow gave this error or a command panicked, and every undo succeeded.
    Compensated(Fault),
    /// It was asked to stop, and every undo succeeded.
    Cancelled,
    /// An undo failed, its own or a child's. Unless a command panicked, the fault is that of a
    /// [`SagaError`](tower_replay::SagaError), which has the flow's error and every undo's.
    Failed(Fault),
    /// It was stopped with no undos.
    Terminated,
}

impl<T> Ending<T> {
    /// The ending as a status.
    pub fn status(&self) -> Status {
        match self {
            Self::Completed(_) => Status::Completed,
            Self::Compensated(_) => Status::Compensated,
            Self::Cancelled => Status::Cancelled,
            Self::Failed(_) => Status::Failed,
            Self::Terminated => Status::Terminated,
        }
    }

    /// The output.
    ///
    /// # Errors
    ///
    /// The ending's own fault, or else one whose code is `cancelled` or `terminated`.
    pub fn into_result(self) -> Result<T, Fault> {
        let status = self.status();
        match self {
            Self::Completed(output) => Ok(output),
            Self::Compensated(fault) | Self::Failed(fault) => Err(fault),
            _ => Err(Fault::new(format!("the run was {status}")).with_code(status.as_str())),
        }
    }
}

impl<T: DeserializeOwned> Ending<T> {
    /// Reads a run's status and result. Gives `None` if it has not ended.
    pub(crate) fn read(status: Status, result: &str) -> Result<Option<Self>, Error> {
        let fault = || Fault::from_value(&Value::from_encoded(result)).map_err(Error::unreadable("the run's error"));
        Ok(Some(match status {
            Status::Completed => Self::Completed(decode("the run's output", result)?),
            Status::Compensated => Self::Compensated(fault().map(|saga| saga.source_fault().cloned().unwrap_or(saga))?),
            Status::Cancelled => Self::Cancelled,
            Status::Failed => Self::Failed(fault()?),
            Status::Terminated => Self::Terminated,
            Status::Queued | Status::Running | Status::Waiting | Status::Parked => return Ok(None),
        }))
    }
}
