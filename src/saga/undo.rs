//! Commands that carry an undo.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, mem};

use futures_util::FutureExt;

use super::members::{Members, PendingUndo, PendingUndos};
use super::task::finish;
use crate::driver::call::Scoped;
use crate::driver::codec::{Store, TryScope};
use crate::driver::frame::Frame;
use crate::driver::retry_state::RetryState;
use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::fault::{Fault, StoredError};
use crate::flow::command::{Command, Once};
use crate::flow::policy::Retry;
use crate::flow::repeat::Idempotent;
use crate::flow::spawn::launch;
use crate::run::{Builtin, Marks, Name, StepKind};

/// Marks a [`Command`] that has an undo. `P` says whether it is retried.
pub struct Undo<P, U> {
    policy: P,
    undo: U,
}

impl<P: fmt::Debug, U> fmt::Debug for Undo<P, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Undo").field("policy", &self.policy).finish_non_exhaustive()
    }
}

impl<P, S> Command<P, S> {
    /// Says how to take the command back if it succeeds and its [`saga`](super::saga) does not.
    ///
    /// `undo` gets the command's output. It is flow code, so it makes a command of its own, with its own name,
    /// arguments and retries.
    ///
    /// A command with an undo runs as a task, so that it finishes even if its caller is dropped. Its closure must
    /// therefore own what it uses. Awaiting it outside a saga panics, before the call is made.
    pub fn undo<T, V, E, U, Fut>(self, undo: U) -> Command<Undo<P, U>, S>
    where
        U: FnOnce(T) -> Fut + Send + 'static,
        Fut: Future<Output = Result<V, E>> + Send + 'static,
    {
        Command { spec: self.spec, policy: Undo { policy: self.policy, undo }, store: PhantomData }
    }
}

impl<U, S> Command<Undo<Once, U>, S> {
    /// Says that the call is safe to repeat. This does not apply to the undo.
    pub fn idempotent(mut self) -> Command<Undo<Idempotent, U>, S> {
        self.spec.idempotent = true;
        Command { spec: self.spec, policy: Undo { policy: Idempotent, undo: self.policy.undo }, store: PhantomData }
    }
}

impl<E, U, S> Command<Undo<Retry<E>, U>, S> {
    /// Says that the call is safe to repeat. This does not apply to the undo.
    pub fn idempotent(mut self) -> Self {
        self.spec.idempotent = true;
        self
    }
}

impl<P, U, S> Command<Undo<P, U>, S> {
    /// Makes the call again if it breaks, up to `retries` times. This does not apply to the undo.
    #[track_caller]
    pub fn retries<E>(self, retries: u32) -> Command<Undo<Retry<E>, U>, S> {
        self.retry(Retry::times(retries))
    }

    /// Makes the call again if it breaks, as `policy` says. This does not apply to the undo.
    pub fn retry<E>(self, policy: Retry<E>) -> Command<Undo<Retry<E>, U>, S> {
        Command { spec: self.spec, policy: Undo { policy, undo: self.policy.undo }, store: PhantomData }
    }

    /// The step of the command's task, the plain command, and the undo. The task has the command's arguments, so that
    /// a replay can tell it from others that begin beside it.
    fn split(self) -> (Undoable, Command<P, S>, U) {
        let Self { spec, policy: Undo { policy, undo }, store } = self;
        let mut task = Undoable::new(spec.name.clone());
        (task.spec.location, task.spec.args) = (spec.location, spec.args.clone());
        task.spec.marks = Marks { http: false, ..spec.marks };
        (task, Command { spec, policy, store }, undo)
    }
}

/// Writes `run` for each policy. They differ in what they ask of the closure.
macro_rules! run_with_undo {
    ($policy:ty, [$($impl_error:ident)?], [$($run_error:ident)?] $(, $bound:path)?) => {
        impl<$($impl_error,)? U, S> Command<Undo<$policy, U>, S> {
            /// Makes the call as a task of the run, and leaves its undo with the saga if it succeeds.
            ///
            /// # Panics
            ///
            /// If it is awaited outside a saga, or outside a tokio runtime.
            #[must_use = "futures do nothing unless awaited"]
            pub fn run<T, $($run_error,)? F, Fut, V, UndoE, UndoFut>(self, call: F) -> impl Future<Output = Result<T, E>>
            where
                F: FnOnce() -> Fut + Send + 'static $(+ $bound)?,
                Fut: Future<Output = Result<T, E>> + Send + 'static,
                T: Clone + Send + 'static,
                E: StoredError + Send + 'static,
                S: Store<T> + 'static,
                U: FnOnce(T) -> UndoFut + Send + 'static,
                UndoFut: Future<Output = Result<V, UndoE>> + Send + 'static,
                UndoE: StoredError,
            {
                let (task, command, undo) = self.split();
                task.run(command.run(call), undo)
            }
        }
    };
}

run_with_undo!(Once, [], [E]);
run_with_undo!(Idempotent, [], [E], Clone);
run_with_undo!(Retry<E>, [E], [], Clone);

/// Gives an undo to a command that is already made, such as a call of a `#[command]` function.
///
/// It is [`Command::undo`] in every other way. `name` is the one that an [`UndoError`](super::UndoError) gives.
///
/// ```
/// use tower_replay::{Fault, command, undoable};
///
/// #[command]
/// async fn book_car(day: u32) -> Result<u64, Fault> { Ok(7) }
///
/// #[command(retries = 3)]
/// async fn cancel_car(booking: u64) -> Result<(), Fault> { Ok(()) }
///
/// async fn in_a_saga() -> Result<u64, Fault> {
///     undoable("book_car", book_car(12), cancel_car).await
/// }
/// ```
///
/// # Panics
///
/// If it is awaited outside a saga, or outside a tokio runtime.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn undoable<T, E, Fut, U, V, UndoE, UndoFut>(
    name: impl Into<Name>,
    command: Fut,
    undo: U,
) -> impl Future<Output = Result<T, E>>
where
    Fut: Future<Output = Result<T, E>> + Send + 'static,
    T: Clone + Send + 'static,
    E: StoredError + Send + 'static,
    U: FnOnce(T) -> UndoFut + Send + 'static,
    UndoFut: Future<Output = Result<V, UndoE>> + Send + 'static,
    UndoE: StoredError,
{
    Undoable::new(name.into()).run(command, undo)
}

/// The task that holds a command with an undo.
struct Undoable {
    name: Name,
    spec: Spec,
}

impl Undoable {
    #[track_caller]
    fn new(name: Name) -> Self {
        Self { spec: Spec::new(StepKind::Task, format!("{name}{}", Builtin::Undoable.name()), Role::Harmless), name }
    }

    fn run<T, E, Fut, U, V, UndoE, UndoFut>(self, command: Fut, undo: U) -> impl Future<Output = Result<T, E>>
    where
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Clone + Send + 'static,
        E: StoredError + Send + 'static,
        U: FnOnce(T) -> UndoFut + Send + 'static,
        UndoFut: Future<Output = Result<V, UndoE>> + Send + 'static,
        UndoE: StoredError,
    {
        // The order of start where no driver keeps one.
        static TICKETS: AtomicU64 = AtomicU64::new(0);

        let (Self { name, spec }, command) = (self, command.boxed());
        async move {
            let location = spec.location;
            let Some(members) = Members::current() else {
                panic!(
                    "`{name}` at {location} has an undo, but no saga would run it: await it in the body of a `saga(..)`, \
                     and not inside another command or an undo"
                )
            };
            let Some(member) = members.enlist(location).await else {
                return Err(E::from_fault(Fault::new(format!("`{name}` was not run, because its saga has failed"))));
            };
            let ticket = TICKETS.fetch_add(1, Relaxed);
            let work = async move {
                let (driven, values, keys) = Frame::current(|frame| {
                    if let Some(salt) = member.0.salt.or(frame.retry_state.is_some().then_some(0)) {
                        frame.retry_state = Some(RetryState::salted(mem::take(&mut frame.retry_state), salt));
                    }
                    (frame.driver.clone().zip(frame.step), frame.values.clone(), frame.retry_state.clone())
                });
                let rank = driven.map_or(ticket, |(driver, step)| driver.rank(step));
                let output = command.await?;
                let (kept, effect) = (output.clone(), keys.and_then(|keys| keys.fingerprint()));
                let undo = async move { undo(kept).await.map(drop).map_err(|error| error.to_fault()) }.boxed();
                member.0.add_undos(PendingUndos {
                    undos: vec![(rank, PendingUndo { command: name, values, effect, undo })],
                    errors: Vec::new(),
                });
                Ok(output)
            };
            let mut task = Scoped::<_, _, TryScope>::scoped(spec, work);
            poll_fn(|cx| task.poll_granted(cx)).await;
            finish(launch(task, location), location).await
        }
    }
}
