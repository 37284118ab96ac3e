use std::error::Error;

use tower::BoxError;

/// A journal could not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[error("the journal {}: {cause}", if self.is_refusal { "refused" } else { "is unavailable" })]
pub struct JournalError {
    is_refusal: bool,
    cause: BoxError,
}

impl JournalError {
    /// Trying again may work. A write that fails this way may or may not have been applied.
    pub fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self { is_refusal: false, cause: cause.into() }
    }

    /// Nothing was written, and trying again will not help.
    pub fn refusal(cause: impl Into<BoxError>) -> Self {
        Self { is_refusal: true, cause: cause.into() }
    }

    /// Whether it is a [refusal](Self::refusal).
    pub fn is_refusal(&self) -> bool {
        self.is_refusal
    }

    /// The store's own error.
    pub fn cause(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.cause
    }
}
