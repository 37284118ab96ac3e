//! Commands that are safe to repeat, and their repeat under validation.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;

use super::command::{Command, Once};
use super::policy::Retry;
use crate::driver::codec::{Fallible, Infallible, ResultCodec, Store};
use crate::driver::frame::Frame;
use crate::driver::open_step::panic_message;
use crate::driver::seam::{Driver, Repeated};
use crate::driver::spec::Spec;
use crate::fault::StoredError;
use crate::run::Answer;
use crate::value::Value;

/// Marks a [`Command`] that is [idempotent](Command::idempotent), and not retried.
#[derive(Debug)]
pub struct Idempotent;

impl<S> Command<Once, S> {
    /// Says that making the call twice, with the same [`idempotency_key`](super::idempotency_key), does no more than
    /// making it once, and gives the same answer. The closure must then be `Clone`.
    ///
    /// This changes nothing unless validation is on, which makes the call twice to check.
    pub fn idempotent(mut self) -> Command<Idempotent, S> {
        self.spec.idempotent = true;
        Command { spec: self.spec, policy: Idempotent, store: PhantomData }
    }
}

impl<E, S> Command<Retry<E>, S> {
    /// Says that the call is safe to repeat. Validation repeats the attempt that succeeds.
    pub fn idempotent(mut self) -> Self {
        self.spec.idempotent = true;
        self
    }
}

impl<S> Command<Idempotent, S> {
    /// Makes the call again if it breaks, up to `retries` times, with the defaults of [`Retry`].
    #[track_caller]
    pub fn retries<E>(self, retries: u32) -> Command<Retry<E>, S> {
        self.retry(Retry::times(retries))
    }

    /// Makes the call again if it breaks, as `policy` says.
    pub fn retry<E>(self, policy: Retry<E>) -> Command<Retry<E>, S> {
        self.once().retry(policy)
    }

    /// Makes the call when the returned future is first polled.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run<T, E, F, Fut>(self, call: F) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce() -> Fut + Clone,
        Fut: Future<Output = Result<T, E>>,
        S: Store<T>,
        E: StoredError,
    {
        let repeat = Repeat::of(&self.spec);
        self.once().run(move || checked::<Fallible<S>, _, _>(repeat, call))
    }

    /// Like `run`, for a call that cannot fail.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run_infallible<T, F, Fut>(self, call: F) -> impl Future<Output = T>
    where
        F: FnOnce() -> Fut + Clone,
        Fut: Future<Output = T>,
        S: Store<T>,
    {
        let repeat = Repeat::of(&self.spec);
        self.once().run_infallible(move || checked::<Infallible<S>, _, _>(repeat, call))
    }

    /// Makes a call that is not awaited.
    ///
    /// # Errors
    ///
    /// The closure's own.
    pub fn run_sync<T, E>(self, call: impl FnOnce() -> Result<T, E> + Clone) -> Result<T, E>
    where
        S: Store<T>,
        E: StoredError,
    {
        let repeat = Repeat::of(&self.spec);
        self.once().run_sync(move || checked_sync::<Fallible<S>, _>(repeat, call))
    }

    /// Like `run_sync`, for a call that cannot fail.
    pub fn run_sync_infallible<T>(self, call: impl FnOnce() -> T + Clone) -> T
    where
        S: Store<T>,
    {
        let repeat = Repeat::of(&self.spec);
        self.once().run_sync_infallible(move || checked_sync::<Infallible<S>, _>(repeat, call))
    }

    fn once(self) -> Command<Once, S> {
        Command { spec: self.spec, policy: Once, store: PhantomData }
    }
}

/// A command that its driver wants made twice.
pub(super) struct Repeat {
    spec: Spec,
    driver: Arc<dyn Driver>,
}

impl Repeat {
    #[inline]
    pub(super) fn of(spec: &Spec) -> Option<Arc<Self>> {
        let driver = spec.idempotent.then(|| Frame::current(|frame| frame.driver.clone()))??;
        driver.repeats().is_some().then(|| Arc::new(Self { spec: spec.clone(), driver }))
    }

    /// The frame for the second call. It has the command's key and no driver, so it leaves no trace in the recording.
    fn frame() -> Frame {
        Frame::current(|own| Frame { detail: true, key: Some(own.key()), values: own.values.clone(), ..Frame::EMPTY })
    }

    fn report<Out, Codec: ResultCodec<Out>>(&self, first: Answer, second: std::thread::Result<Out>) {
        let second =
            second.map_or_else(|payload| Answer::Panic(panic_message(&*payload)), |out| answer::<_, Codec>(&out));
        let Spec { name, location, marks, args, .. } = &self.spec;
        let args = Some(args.text()).filter(|text| !text.is_empty()).map(Value::from_encoded);
        if let Some(repeats) = self.driver.repeats() {
            repeats.compare(Repeated { name: name.clone(), location, args, marks: *marks, first, second });
        }
    }
}

fn answer<Out, Codec: ResultCodec<Out>>(result: &Out) -> Answer {
    Codec::ending(result, &mut Vec::new(), usize::MAX).into_answer()
}

/// Makes the call, and if it succeeds and `repeat` is set, makes it again. Gives the first result.
pub(super) async fn checked<Codec, F, Fut>(repeat: Option<Arc<Repeat>>, call: F) -> Fut::Output
where
    Codec: ResultCodec<Fut::Output>,
    F: FnOnce() -> Fut + Clone,
    Fut: Future,
{
    let Some(repeat) = repeat else { return call().await };
    let result = call.clone()().await;
    if let first @ Answer::Output(_) = answer::<_, Codec>(&result) {
        let (mut frame, mut again) = (Repeat::frame(), pin!(AssertUnwindSafe(async { call().await }).catch_unwind()));
        let second = poll_fn(move |cx| frame.install(|| again.as_mut().poll(cx))).await;
        repeat.report::<_, Codec>(first, second);
    }
    result
}

fn checked_sync<Codec: ResultCodec<Out>, Out>(repeat: Option<Arc<Repeat>>, call: impl FnOnce() -> Out + Clone) -> Out {
    let Some(repeat) = repeat else { return call() };
    let result = call.clone()();
    if let first @ Answer::Output(_) = answer::<_, Codec>(&result) {
        repeat.report::<_, Codec>(first, panic::catch_unwind(AssertUnwindSafe(|| Repeat::frame().install(call))));
    }
    result
}
