//! Commands whose error is one of a few values, so that its type needs no stored form.

use std::fmt::Debug;

use futures_util::TryFutureExt;

use super::command::{Command, Once};
use crate::driver::codec::Store;
use crate::fault::{Fault, StoredError};

impl<S> Command<Once, S> {
    /// Makes the command a check, such as that of a token or a password. Its error may be of any type.
    ///
    /// List each error that the caller tells apart, or something that converts into it. A replay gives the one whose
    /// `Debug` text was recorded, and the last for any other. A refusal is an [ordinary answer](Fault::expected).
    ///
    /// ```
    /// # use tower_replay::command;
    /// #[derive(Debug)]
    /// enum Denied {
    ///     Expired,
    ///     Forged,
    /// }
    ///
    /// # fn decode(_: &str) -> Result<u64, Denied> { Ok(7) }
    /// fn user_id(token: &str) -> Result<u64, Denied> {
    ///     command("check_token").arg("token", token).refusals([Denied::Expired, Denied::Forged]).run_sync(|| decode(token))
    /// }
    /// ```
    pub fn refusals<R, const N: usize>(self, refusals: [R; N]) -> Check<S, R, N> {
        const { assert!(N > 0, "a check needs at least one refusal") };
        Check { command: self, refusals }
    }
}

/// A command that has been given its [`refusals`](Command::refusals).
#[derive(Debug)]
#[must_use = "a command does nothing until one of its `run` methods is called"]
pub struct Check<S, R, const N: usize> {
    command: Command<Once, S>,
    refusals: [R; N],
}

impl<S, R, const N: usize> Check<S, R, N> {
    /// See [`Command::run`].
    #[must_use = "futures do nothing unless awaited"]
    pub fn run<T, E, F, Fut>(self, call: F) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, E>>,
        S: Store<T>,
        E: Debug + From<R>,
    {
        self.command.run(|| call().map_err(Refusal::Live)).map_err(|refusal| refusal.among(self.refusals))
    }

    /// See [`Command::run_sync`].
    ///
    /// # Errors
    ///
    /// The closure's own.
    pub fn run_sync<T, E>(self, call: impl FnOnce() -> Result<T, E>) -> Result<T, E>
    where
        S: Store<T>,
        E: Debug + From<R>,
    {
        self.command.run_sync(|| call().map_err(Refusal::Live)).map_err(|refusal| refusal.among(self.refusals))
    }
}

enum Refusal<E> {
    Live(E),
    Stored(Fault),
}

impl<E: Debug> Refusal<E> {
    fn among<R, const N: usize>(self, refusals: [R; N]) -> E
    where
        E: From<R>,
    {
        let fault = match self {
            Self::Live(error) => return error,
            Self::Stored(fault) => fault,
        };
        let choose = |first, next| if format!("{first:?}") == fault.message() { first } else { next };
        refusals.into_iter().map(E::from).reduce(choose).expect("there is at least one")
    }
}

impl<E: Debug> StoredError for Refusal<E> {
    fn to_fault(&self) -> Fault {
        match self {
            Self::Live(error) => Fault::new(format!("{error:?}")).with_type_name("refusal").expected(),
            Self::Stored(fault) => fault.clone(),
        }
    }

    fn from_fault(fault: Fault) -> Self {
        Self::Stored(fault)
    }
}
