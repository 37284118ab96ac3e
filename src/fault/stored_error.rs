//! Errors that can be stored as a [`Fault`] and rebuilt from one.

use std::convert::Infallible;

use super::Fault;

/// An error that a recording can store, and rebuild on replay.
///
/// It is implemented for [`Fault`], [`std::io::Error`], `Box<dyn Error + Send + Sync>` and `String`, and, behind
/// features of the same names, for the errors of anyhow, eyre, sqlx and tonic. Derive it for your own types. Any other
/// error becomes a `Fault` with `.map_err(Fault::of)`.
///
/// ```
/// use std::io;
/// use tower_replay::StoredError;
///
/// let fault = io::Error::new(io::ErrorKind::TimedOut, "the gateway is slow").to_fault();
/// let rebuilt = io::Error::from_fault(fault);
/// assert_eq!(rebuilt.kind(), io::ErrorKind::TimedOut);
/// assert_eq!(rebuilt.to_string(), "the gateway is slow");
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored and rebuilt as an error",
    note = "convert it with `.map_err(Fault::of)`, or add `#[derive(StoredError)]` if the type is yours",
    note = "a `Box<dyn Error>` needs only `+ Send + Sync`",
    note = "for a check of a token or a password, list its errors: `#[command(refusals(..))]`",
    note = "for anyhow, eyre, sqlx or tonic, enable the feature of that name in tower-replay",
    note = "in `#[derive(StoredError)]`, mark the variant that holds it `#[stored(opaque)]`"
)]
pub trait StoredError: Sized {
    /// The error's stored form.
    fn to_fault(&self) -> Fault;

    /// Rebuilds the error. The fault may come from elsewhere, such as a veto or a test.
    fn from_fault(fault: Fault) -> Self;
}

impl StoredError for Fault {
    fn to_fault(&self) -> Fault {
        self.clone()
    }

    fn from_fault(fault: Fault) -> Self {
        fault
    }
}

impl StoredError for String {
    fn to_fault(&self) -> Fault {
        Fault::new(self).with_type_name("String")
    }

    fn from_fault(fault: Fault) -> Self {
        fault.0.message
    }
}

impl<E: StoredError> StoredError for Box<E> {
    fn to_fault(&self) -> Fault {
        E::to_fault(self)
    }

    fn from_fault(fault: Fault) -> Self {
        Box::new(E::from_fault(fault))
    }
}

/// There is no value to rebuild, so `from_fault` panics.
impl StoredError for Infallible {
    fn to_fault(&self) -> Fault {
        match *self {}
    }

    fn from_fault(fault: Fault) -> Self {
        panic!("a command whose error type is `Infallible` was made to fail; give it a real error type: {fault}")
    }
}
