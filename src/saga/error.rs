//! How a saga ends when it does not complete.

use std::{error, fmt};

use serde::{Deserialize, Serialize};

use crate::fault::{Fault, StoredError};
use crate::run::Name;
use crate::value::Value;

/// The three endings of a [`saga`](super::saga) that did not complete. There can be no other, so a `match` needs no
/// `_` arm.
#[derive(Clone, Debug, PartialEq)]
pub enum SagaError<E> {
    /// The body gave this error, and every undo succeeded.
    Compensated(E),
    /// It was asked to stop, and every undo succeeded.
    Cancelled,
    /// An undo failed, so something is left half done.
    Failed {
        /// The body's error, or `None` if the saga was cancelled.
        error: Option<E>,
        /// The undos that failed, those of inner sagas included, from the last command to the first.
        undo_errors: Vec<UndoError>,
    },
}

/// An undo that gave an error or panicked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{command}` was not undone: {fault}")]
#[non_exhaustive]
pub struct UndoError {
    /// The name of the command whose effect is still in place.
    pub command: Name,
    /// The undo's error. [`StoredError::from_fault`] gives its own type back.
    pub fault: Fault,
}

#[cfg(feature = "resume")]
impl UndoError {
    /// **Unstable.** The failure to undo something that a saga's own steps do not hold, such as another run.
    pub fn new(command: impl Into<Name>, fault: Fault) -> Self {
        Self { command: command.into(), fault }
    }
}

impl<E> SagaError<E> {
    /// The ending in a word: `compensated`, `cancelled` or `failed`. It is also the code of the error's [`Fault`].
    pub fn ending(&self) -> &'static str {
        match self {
            Self::Compensated(_) => "compensated",
            Self::Cancelled => "cancelled",
            Self::Failed { .. } => "failed",
        }
    }

    /// The body's own error, unless the saga was cancelled.
    pub fn error(&self) -> Option<&E> {
        match self {
            Self::Compensated(error) => Some(error),
            Self::Cancelled => None,
            Self::Failed { error, .. } => error.as_ref(),
        }
    }

    /// The undos that failed.
    pub fn undo_errors(&self) -> &[UndoError] {
        if let Self::Failed { undo_errors, .. } = self { undo_errors } else { &[] }
    }

    pub(super) fn new(error: Option<E>, undo_errors: Vec<UndoError>) -> Self {
        if undo_errors.is_empty() {
            error.map_or(Self::Cancelled, Self::Compensated)
        } else {
            Self::Failed { error, undo_errors }
        }
    }
}

impl<E: fmt::Display> fmt::Display for SagaError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compensated(error) => write!(f, "the saga was undone: {error}")?,
            Self::Cancelled => f.write_str("the saga was cancelled, and undone")?,
            Self::Failed { error: Some(error), .. } => write!(f, "the saga failed: {error}")?,
            Self::Failed { error: None, .. } => f.write_str("the saga failed as it was cancelled")?,
        }
        self.undo_errors().iter().try_for_each(|error| write!(f, "; {error}"))
    }
}

impl<E: fmt::Debug + fmt::Display> error::Error for SagaError<E> {}

const TYPE_NAME: &str = "SagaError";

#[derive(Serialize, Deserialize)]
struct StoredUndoError {
    command: Name,
    /// The text of the fault's value.
    fault: String,
}

/// The body's error is the fault's source. A fault from elsewhere comes back as [`Compensated`](Self::Compensated).
impl<E: StoredError> StoredError for SagaError<E> {
    fn to_fault(&self) -> Fault {
        let source = self.error().map(E::to_fault);
        let message = SagaError::new(source.as_ref(), self.undo_errors().to_vec()).to_string();
        let mut fault = Fault::new(message).with_type_name(TYPE_NAME).with_code(self.ending());
        fault.0.source = source;
        let store = |UndoError { command, fault }: &UndoError| StoredUndoError {
            command: command.clone(),
            fault: fault.to_value().as_str().to_owned(),
        };
        match self.undo_errors() {
            [] => fault,
            errors => fault.with_data(&errors.iter().map(store).collect::<Vec<_>>()),
        }
    }

    fn from_fault(mut fault: Fault) -> Self {
        if fault.type_name() != TYPE_NAME {
            return Self::Compensated(E::from_fault(fault));
        }
        let error = fault.0.source.take().map(E::from_fault);
        if fault.code() != Some("failed") {
            return Self::new(error, Vec::new());
        }
        let restore = |StoredUndoError { command, fault }| UndoError {
            command,
            fault: Fault::from_value(&Value::from_encoded(fault.as_str())).unwrap_or_else(|_| Fault::new(fault)),
        };
        let stored: Vec<StoredUndoError> = fault.data_as().unwrap_or_default();
        Self::Failed { error, undo_errors: stored.into_iter().map(restore).collect() }
    }
}

impl<E: StoredError> From<SagaError<E>> for Fault {
    fn from(error: SagaError<E>) -> Self {
        error.to_fault()
    }
}
