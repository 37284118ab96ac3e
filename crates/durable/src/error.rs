use tower_replay::Fault;
use tower_replay::run::{RunId, ValueError};

use crate::journal::{JournalError, Status};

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
    /// The journal has no such run, or no such event.
    NotFound,
    /// The run has ended.
    Ended,
    /// The run is parked. The message is its report, which holds real values.
    Parked,
    /// The run is not parked.
    NotParked,
    /// The run has not ended as `Failed`.
    NotFailed,
    /// The run has not ended.
    NotEnded,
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
    #[error("the key is that of run {0}, {1}")]
    KeyReused(RunId, &'static str),
    #[error("the journal has no run {0}")]
    NotFound(RunId),
    #[error("run {0} has ended")]
    Ended(RunId),
    #[error("run {0} is parked: {1}")]
    Parked(RunId, String),
    #[error("run {0} is not parked")]
    NotParked(RunId),
    #[error("run {0} is {1}, and only a failed run has undos to retry")]
    NotFailed(RunId, Status),
    #[error("run {0} has not ended: wait for that, or terminate it")]
    NotEnded(RunId),
    #[error("its child {0} has not ended: wait for that, or terminate it")]
    ChildNotEnded(RunId),
    #[error("run {0} has had a signal with this key and another payload")]
    SignalKeyReused(RunId),
    #[error("no event with the id {0:?} is set aside")]
    NoEvent(String),
    #[error("the run has no step {0:?}")]
    NoStep(String),
    #[error("step {0} has been undone, and a fork from after it would count on it: fork from {0} or earlier")]
    Undone(String),
    #[error("the run has completed, and a fork from after step {0} would undo that step if it failed")]
    Stands(String),
    #[error("the block that is retried at step {0} would give its commands their old keys: fork from {0} or earlier")]
    InRetriedBlock(String),
    #[error("run {0} is a fork of this run, and has taken over the undos of its steps: fork that run instead")]
    Forked(RunId),
    #[error("a worker of an earlier release made the run's undos, and did not note which steps are the failed ones'")]
    UnmarkedUndos,
    #[error("a run's concurrency must be 1 or more")]
    NoRoom,
    #[cfg(feature = "postgres")]
    #[error("only a journal on PostgreSQL can start a run in the app's transaction")]
    NotPostgres,
    #[cfg(feature = "schedules")]
    #[error("{0:?} is no {1}: {2}")]
    Schedule(String, &'static str, String),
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
            | Cause::NoSignal(_)
            | Cause::NoStep(_)
            | Cause::Undone(_)
            | Cause::InRetriedBlock(_)
            | Cause::Forked(_)
            | Cause::Stands(_)
            | Cause::UnmarkedUndos
            | Cause::NoRoom => ErrorKind::Invalid,
            #[cfg(feature = "postgres")]
            Cause::NotPostgres => ErrorKind::Invalid,
            #[cfg(feature = "schedules")]
            Cause::Schedule(..) => ErrorKind::Invalid,
            Cause::NotFailed(..) => ErrorKind::NotFailed,
            Cause::NotEnded(_) | Cause::ChildNotEnded(_) => ErrorKind::NotEnded,
            Cause::KeyReused(..) | Cause::SignalKeyReused(_) => ErrorKind::KeyReused,
            Cause::NotFound(_) | Cause::NoEvent(_) => ErrorKind::NotFound,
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
