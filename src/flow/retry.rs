//! Runs the attempts of a command or a block.

use std::future::Ready;
use std::marker::PhantomData;
use std::pin::pin;

use super::command::{Command, Once};
use super::policy::Retry;
use super::repeat::{Repeat, checked};
use super::time::timer;
use crate::driver::call::Call;
use crate::driver::codec::{Fallible, ResultCodec, Store, TryScope};
use crate::driver::frame::Frame;
use crate::driver::retry_state::RetryState;
use crate::driver::seam::Role;
use crate::driver::spec::{Relation, Spec};
use crate::fault::StoredError;
use crate::run::{Builtin, Place, StepKind, Suffix};

impl<S> Command<Once, S> {
    /// Makes the call again if it breaks, up to `retries` times, with the defaults of [`Retry`].
    #[track_caller]
    pub fn retries<E>(self, retries: u32) -> Command<Retry<E>, S> {
        self.retry(Retry::times(retries))
    }

    /// Makes the call again if it breaks, as `policy` says. A veto is never retried.
    pub fn retry<E>(self, policy: Retry<E>) -> Command<Retry<E>, S> {
        Command { spec: self.spec, policy, store: PhantomData }
    }
}

impl<E: StoredError, S> Command<Retry<E>, S> {
    /// Makes the call with a clone of the closure for each attempt, and gives the last attempt's result.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run<T, F, Fut>(self, call: F) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce() -> Fut + Clone,
        Fut: Future<Output = Result<T, E>>,
        S: Store<T>,
    {
        let repeat = Repeat::of(&self.spec);
        let call = move || checked::<Fallible<S>, _, _>(repeat, call);
        attempts::<Fallible<S>, _, _, _, _, _, _>(self.policy, self.spec, call, no_fallback())
    }

    /// Like `run`, but when the attempts run out, goes on to `fallback`, which is flow code.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run_or_else<T, F, Fut, G, GFut>(self, call: F, fallback: G) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce() -> Fut + Clone,
        Fut: Future<Output = Result<T, E>>,
        G: FnOnce(E) -> GFut,
        GFut: Future<Output = Result<T, E>>,
        S: Store<T>,
    {
        let repeat = Repeat::of(&self.spec);
        let call = move || checked::<Fallible<S>, _, _>(repeat, call);
        attempts::<Fallible<S>, _, _, _, _, _, _>(self.policy, self.spec, call, Some(fallback))
    }
}

impl<E: StoredError> Retry<E> {
    /// Runs a block of flow code again, from its start, when a command in it breaks.
    ///
    /// The block's error counts as a broken call only if it is, wraps or quotes the error of a command that broke in
    /// that attempt, or of a [`timeout`](crate::timeout), which is what `?` and `#[from]` give.
    /// Any other error is the flow's decision and is returned at
    /// once.
    ///
    /// ```
    /// # use tower_replay::{Fault, Retry, command};
    /// # async fn flow() -> Result<(), Fault> {
    /// Retry::times(2)
    ///     .run(|| async {
    ///         let stock = command("read_stock").run(|| async { Ok::<u32, Fault>(3) }).await?;
    ///         if stock == 0 {
    ///             return Err(Fault::new("sold out")); // decided, so not retried
    ///         }
    ///         command("write_stock").arg("stock", &(stock - 1)).run(|| async { Ok(()) }).await
    ///     })
    ///     .await
    /// # }
    /// ```
    #[must_use = "futures do nothing unless awaited"]
    pub fn run<T, F, Fut>(self, block: F) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce() -> Fut + Clone,
        Fut: Future<Output = Result<T, E>>,
    {
        let spec = self.attempt_spec();
        attempts::<TryScope, _, _, _, _, _, _>(self, spec, block, no_fallback())
    }

    /// Like [`run`](Self::run), but when the attempts run out, goes on to `fallback`.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run_or_else<T, F, Fut, G, GFut>(self, block: F, fallback: G) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce() -> Fut + Clone,
        Fut: Future<Output = Result<T, E>>,
        G: FnOnce(E) -> GFut,
        GFut: Future<Output = Result<T, E>>,
    {
        let spec = self.attempt_spec();
        attempts::<TryScope, _, _, _, _, _, _>(self, spec, block, Some(fallback))
    }

    fn attempt_spec(&self) -> Spec {
        Spec::at(self.location, StepKind::Scope, "attempt", Role::Harmless)
    }
}

type NoFallback<T, E> = Option<fn(E) -> Ready<Result<T, E>>>;

fn no_fallback<T, E>() -> NoFallback<T, E> {
    None
}

async fn attempts<Codec, T, E, F, Fut, G, GFut>(
    policy: Retry<E>,
    mut spec: Spec,
    body: F,
    fallback: Option<G>,
) -> Result<T, E>
where
    Codec: ResultCodec<Result<T, E>>,
    E: StoredError,
    F: FnOnce() -> Fut + Clone,
    Fut: Future<Output = Result<T, E>>,
    G: FnOnce(E) -> GFut,
    GFut: Future<Output = Result<T, E>>,
{
    let position = Frame::current(|frame| {
        spec.relation = if spec.kind.is_scope() {
            Relation::Block(RetryState::new(frame.retry_state.clone()))
        } else {
            Relation::Attempt(None)
        };
        frame.take_position()
    });
    let place = |suffix| Some(Place { position: Some(position), suffix });
    let beside = |kind, name, role, suffix| Spec { place: place(suffix), ..Spec::at(spec.location, kind, name, role) };
    let mut relation = spec.relation.clone();
    let mut number = 0;
    let error = loop {
        let attempt = Spec { place: place(Suffix::Attempt(number)), relation: relation.clone(), ..spec.clone() };
        let mut call = pin!(Call::<F, Fut, _, Codec>::new(attempt, body.clone()));
        let error = match call.as_mut().await {
            Ok(output) => return Ok(output),
            Err(error) => error,
        };
        let broke = match &mut relation {
            Relation::Block(retry_state) => retry_state.explains(&error.to_fault()),
            relation => {
                *relation = Relation::Attempt(call.progress().open.as_ref().and_then(|open| open.ambient.frame.key));
                !call.progress().vetoed
            }
        };
        if !(broke && policy.accepts(&error)) {
            return Err(error);
        }
        let Some(wait) = policy.wait_after(number, &error) else { break error };
        if !wait.is_zero() {
            // The wait is no argument, since jitter makes it differ each time.
            timer(beside(StepKind::Timer, Builtin::Backoff.name(), Role::Wait(wait), Suffix::Wait(number)), wait).await;
        }
        number += 1;
    };
    let Some(fallback) = fallback else { return Err(error) };
    let spec = beside(StepKind::Scope, "fallback", Role::Harmless, Suffix::Fallback);
    Call::<_, GFut, _, TryScope>::new(spec, move || fallback(error)).await
}
