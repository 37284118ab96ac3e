//! The builder of a command.

use std::marker::PhantomData;

use serde::Serialize;

use crate::driver::call::Call;
use crate::driver::codec::{As, AsIs, Fallible, Infallible, Store};
use crate::driver::frame::Frame;
use crate::driver::open_step::call_sync;
#[cfg(feature = "resume")]
use crate::driver::seam::DurableStep;
use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::fault::StoredError;
use crate::run::{Convention, Name, StepKind};

/// Names a call to the outside world. Options come first, and the closure that makes the call comes last.
///
/// In a recorded run the closure runs and its result is stored. On replay the stored result comes back and the closure
/// is dropped unused. Outside any run the closure simply runs.
///
/// ```
/// use tower_replay::command;
///
/// async fn load(path: &str) -> std::io::Result<String> {
///     command("read_template").arg("path", path).run(|| tokio::fs::read_to_string(path)).await
/// }
/// ```
#[inline]
#[track_caller]
pub fn command(name: impl Into<Name>) -> Command {
    Command { spec: Spec::new(StepKind::Command, name, Role::Effect), policy: Once, store: PhantomData }
}

/// A [`command`] that has not been given its closure yet.
///
/// `P` says whether it is retried, and `S` how its output is stored. Both are inferred.
#[derive(Debug)]
#[must_use = "a command does nothing until one of its `run` methods is called"]
pub struct Command<P = Once, S = AsIs> {
    pub(crate) spec: Spec,
    pub(crate) policy: P,
    pub(crate) store: PhantomData<fn() -> S>,
}

/// Marks a [`Command`] that is not retried.
#[derive(Debug)]
pub struct Once;

impl<P, S> Command<P, S> {
    /// Records an argument. A replay diverges if it has changed.
    ///
    /// The value is encoded here, so the closure is free to take it.
    #[inline]
    pub fn arg<T: Serialize + ?Sized>(mut self, name: &str, value: &T) -> Self {
        self.spec.args.push(name, value);
        self
    }

    /// Records an argument that redaction must replace, whatever it is called.
    pub fn secret_arg<T: Serialize + ?Sized>(mut self, name: &str, value: &T) -> Self {
        match 1_u32.checked_shl(self.spec.args.count) {
            Some(bit) => self.spec.marks.secret_args |= bit,
            None => self.spec.marks.secret = true,
        }
        self.arg(name, value)
    }

    /// Makes redaction replace all of the command's arguments, its output and its error's text.
    pub fn secret(mut self) -> Self {
        self.spec.marks.secret = true;
        self
    }

    /// Lets a [`parallel`](super::parallel) drop the command in flight when another branch fails.
    pub fn cancellable(mut self) -> Self {
        self.spec.cancellable = true;
        self
    }

    /// Adds a label for [hooks](crate::hook::Hook) to read. It is not recorded.
    pub fn metadata(mut self, key: &'static str, value: impl Into<Name>) -> Self {
        if Frame::current(|frame| frame.driver.is_some()) {
            self.spec.metadata.push((key, value.into()));
        }
        self
    }

    /// Gives the command's span a kind and conventional attributes, for trace viewers.
    pub fn convention(mut self, convention: &'static Convention) -> Self {
        self.spec.marks.convention = Some(convention);
        self
    }

    /// Stores the output as a `U`, for a type that has no serde impls. `U` must convert from a reference to the
    /// output, and into the output.
    pub fn stored_as<U>(self) -> Command<P, As<U>> {
        Command { spec: self.spec, policy: self.policy, store: PhantomData }
    }
}

impl<S> Command<Once, S> {
    /// Makes the call when the returned future is first polled.
    ///
    /// An `Err` means that the call broke. The flow sees it untouched, and on replay rebuilt from its
    /// [`Fault`](crate::Fault).
    #[inline]
    #[must_use = "futures do nothing unless awaited"]
    pub fn run<T, E, F, Fut>(self, call: F) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, E>>,
        S: Store<T>,
        E: StoredError,
    {
        Call::<F, Fut, _, Fallible<S>>::new(self.spec, call)
    }

    /// Like [`run`](Self::run), for a call that cannot fail.
    #[inline]
    #[must_use = "futures do nothing unless awaited"]
    pub fn run_infallible<T, F, Fut>(self, call: F) -> impl Future<Output = T>
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = T>,
        S: Store<T>,
    {
        Call::<F, Fut, T, Infallible<S>>::new(self.spec, call)
    }

    /// Makes a call that is not awaited, such as verifying a token.
    ///
    /// # Errors
    ///
    /// The closure's own.
    #[inline]
    pub fn run_sync<T, E>(self, call: impl FnOnce() -> Result<T, E>) -> Result<T, E>
    where
        S: Store<T>,
        E: StoredError,
    {
        call_sync::<_, Fallible<S>>(self.spec, call)
    }

    /// Like [`run_sync`](Self::run_sync), for a call that cannot fail.
    #[inline]
    pub fn run_sync_infallible<T>(self, call: impl FnOnce() -> T) -> T
    where
        S: Store<T>,
    {
        call_sync::<T, Infallible<S>>(self.spec, call)
    }
}

/// A [`command`] that is one of the durable crate's own.
#[cfg(feature = "resume")]
#[track_caller]
pub fn durable_command(name: impl Into<Name>, step: DurableStep) -> Command {
    let mut command = command(name);
    if let DurableStep::Receive(_) = step {
        // Dropping a wait loses no message, so a failing parallel need not wait for one to come.
        (command.spec.role, command.spec.cancellable) = (Role::Receive, true);
    }
    command.spec.durable = Some(Box::new(step));
    command
}

/// The key by which the other side can tell a repeat of the current command from a new call.
///
/// For equal arguments it is the same across the command's own retries, those of an enclosing block, and its repeat
/// under validation. It differs for every other step and run, and for a command that a saga has undone.
///
/// ```
/// # use tower_replay::{Fault, command, idempotency_key};
/// # async fn post_charge(cents: u64, key: String) -> Result<(), Fault> { Ok(()) }
/// # async fn flow(cents: u64) -> Result<(), Fault> {
/// command("charge").arg("cents", &cents).retries(2).run(|| post_charge(cents, idempotency_key().to_string())).await
/// # }
/// ```
///
/// # Panics
///
/// If it is called outside a command's closure.
#[track_caller]
pub fn idempotency_key() -> uuid::Uuid {
    let key = Frame::current(|frame| frame.detail.then(|| frame.key()));
    let key = key.expect("`idempotency_key` belongs to a command: call it inside the command's closure");
    uuid::Builder::from_random_bytes(key.to_le_bytes()).into_uuid()
}
