use tower_replay::Fault;
use tower_replay::run::{RunId, ValueError};

use crate::journal::JournalError;

/// The longest name or key, in bytes. PostgreSQL cannot index much more.
pub(crate) const MAX_NAME: usize = 512;

/// Something could not be done to a run. How a run itself ended is an [`Ending`](crate::Ending).
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

/// The sorts of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The journal failed.
    Journal,
    /// A name, a key or a value cannot be stored, or what is stored cannot be read.
    Invalid,
    /// The key was used before, for something else.
    KeyReused,
    /// The journal has no such run.
    NotFound,
    /// The run has ended.
    Ended,
    /// The run is parked. The message is its report, which holds real values.
    Parked,
    /// The run is not parked.
    NotParked,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Journal(JournalError),
    #[error("{0} must have from 1 to {MAX_NAME} bytes, and no NUL")]
    Name(&'static str),
    #[error("{0} cannot be stored: {1}")]
    Unstorable(&'static str, String),
    #[error("{0} cannot be read: {1}")]
    Unreadable(&'static str, String),
    #[error("the run has no command at step {0:?}")]
    NoCommand(String),
    #[error("the run has no signal {0:?} that it has yet to receive")]
    NoSignal(String),
    #[error("the key is that of run {0}, which was started with another {1}")]
    KeyReused(RunId, &'static str),
    #[error("the journal has no run {0}")]
    NotFound(RunId),
    #[error("run {0} has ended")]
    Ended(RunId),
    #[error("run {0} is parked: {1}")]
    Parked(RunId, String),
    #[error("run {0} is not parked")]
    NotParked(RunId),
}

impl Error {
    /// What sort of error it is.
    pub fn kind(&self) -> ErrorKind {
        match self.0 {
            Cause::Journal(_) => ErrorKind::Journal,
            Cause::Name(_)
            | Cause::Unstorable(..)
            | Cause::Unreadable(..)
            | Cause::NoCommand(_)
            | Cause::NoSignal(_) => ErrorKind::Invalid,
            Cause::KeyReused(..) => ErrorKind::KeyReused,
            Cause::NotFound(_) => ErrorKind::NotFound,
            Cause::Ended(_) => ErrorKind::Ended,
            Cause::Parked(..) => ErrorKind::Parked,
            Cause::NotParked(_) => ErrorKind::NotParked,
        }
    }

    pub(crate) fn unreadable(what: &'static str) -> impl FnOnce(ValueError) -> Self {
        move |error| Cause::Unreadable(what, error.to_string()).into()
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(cause)
    }
}

impl From<JournalError> for Error {
    fn from(error: JournalError) -> Self {
        Self(Cause::Journal(error))
    }
}

/// The fault's code is the name of the [kind](Error::kind), such as `NotFound`.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = format!("{:?}", error.kind());
        Self::of(error).with_code(code)
    }
}

/// Whether every journal can store and index `name`.
pub(crate) const fn is_name(name: &str) -> bool {
    let (bytes, mut index) = (name.as_bytes(), 0);
    while index < bytes.len() && bytes[index] != 0 {
        index += 1;
    }
    index == bytes.len() && index > 0 && index <= MAX_NAME
}

pub(crate) fn check_name<'a>(what: &'static str, name: &'a str) -> Result<&'a str, Error> {
    if is_name(name) { Ok(name) } else { Err(Cause::Name(what).into()) }
}

/// The text that a journal keeps for a value.
pub(crate) fn encode<T: serde::Serialize + ?Sized>(what: &'static str, value: &T) -> Result<String, Error> {
    let value = tower_replay::Value::of(value).map_err(|error| Cause::Unstorable(what, error.to_string()))?;
    Ok(value.as_str().to_owned())
}

pub(crate) fn decode<T: serde::de::DeserializeOwned>(what: &'static str, text: &str) -> Result<T, Error> {
    tower_replay::Value::from_encoded(text).to().map_err(Error::unreadable(what))
}
