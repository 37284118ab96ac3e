//! Tasks that carry the run.

use std::panic::{self, AssertUnwindSafe, Location};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, future};

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable, Map};
use pin_project_lite::pin_project;
use tokio::sync::oneshot::{self, Receiver, error::RecvError};

use super::join_error::JoinError;
use crate::driver::call::Scoped;
use crate::driver::codec::{ResultCodec, Scope, Unit};
use crate::driver::frame::{Ambient, Frame, as_poll};
use crate::driver::root::poll_and_release;
use crate::driver::seam::{Driver, Role, StepId};
use crate::driver::spec::{Relation, Spec};
use crate::run::{Builtin, Place, StepKind, Suffix};

/// Like `tokio::spawn`, but the task is part of the current run, which stays open until the task is done.
///
/// A run that has failed waits for its tasks for at most 5 seconds. They go on unrecorded after that.
///
/// ```
/// # use tower_replay::{command, spawn};
/// # async fn handler() {
/// // Recorded and replayed, though it finishes after the response.
/// spawn(command("send_receipt").run_infallible(|| async {}));
/// # }
/// ```
///
/// # Panics
///
/// Outside a tokio runtime.
#[track_caller]
pub fn spawn<F>(flow: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    spawn_step(Spec::new(StepKind::Task, Builtin::Spawn.name(), Role::Harmless), flow)
}

/// Like `tokio::task::spawn_blocking`, but synchronous commands in the closure are part of the current run.
///
/// The closure is flow code, so it runs again on replay.
///
/// # Panics
///
/// Outside a tokio runtime.
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    spawn_step(Spec::new(StepKind::Task, Builtin::SpawnBlocking.name(), Role::Harmless), async {
        let (frame, context) = (Frame::current(|frame| frame.clone()), opentelemetry::Context::current());
        let thread = tokio::task::spawn_blocking(move || {
            let (_attached, driver) = (context.attach(), frame.driver.clone());
            as_poll(driver.as_deref(), || Ambient::new(frame, None).enter(work))
        });
        match thread.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(output) => output,
            Err(Ok(payload)) => panic::resume_unwind(payload),
            // The runtime is shutting down, and is about to drop this task too.
            Err(Err(_)) => future::pending().await,
        }
    })
}

pub(crate) fn spawn_step<F>(spec: Spec, flow: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let location = spec.location;
    let mut call = Scoped::<F, F::Output, Scope>::scoped(spec, flow);
    call.begin();
    launch(call, location)
}

/// Spawns a task whose step has begun.
pub(crate) fn launch<F, Codec>(
    call: Scoped<F, F::Output, Codec>,
    location: &'static Location<'static>,
) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
    Codec: ResultCodec<F::Output> + 'static,
{
    let frame = call.progress().open.as_ref().map(|open| &open.ambient.frame);
    let driven = frame.and_then(|frame| frame.driver.clone().zip(frame.step));
    let driver = driven.as_ref().map(|(driver, _)| driver.clone());

    let ((send_result, result), (send_done, done)) = (oneshot::channel(), oneshot::channel());
    let (abort, registration) = AbortHandle::new_pair();
    let work = AssertUnwindSafe(Abortable::new(call, registration)).catch_unwind();
    let task = Task { work: Some(work), driver: driver.clone() }.map(move |ending| {
        _ = send_result.send(match ending {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(_aborted)) => Err(JoinError(None)),
            Err(payload) => Err(JoinError(Some(payload.into()))),
        });
        _ = send_done.send(());
    });
    match driver {
        Some(driver) => driver.spawn(Box::pin(task)),
        None => drop(tokio::spawn(task)),
    }
    JoinHandle {
        result,
        abort,
        unjoined: driven.map(|(driver, task)| Unjoined { driver, task, location, done }),
        join: None,
    }
}

pin_project! {
    /// Makes each poll of `work`, and its drop, a poll of the run.
    struct Task<F> {
        #[pin]
        work: Option<F>,
        driver: Option<Arc<dyn Driver>>,
    }

    impl<F> PinnedDrop for Task<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            as_poll(this.driver.as_deref(), || this.work.set(None));
        }
    }
}

impl<F: Future> Future for Task<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        as_poll(this.driver.as_deref(), || poll_and_release(this.work, cx))
    }
}

type Done = Map<Receiver<()>, fn(Result<(), RecvError>)>;

/// Waits for a task from [`spawn`] or [`spawn_blocking`]. Dropping it lets the task go on.
pub struct JoinHandle<T> {
    result: Receiver<Result<T, JoinError>>,
    abort: AbortHandle,
    unjoined: Option<Unjoined>,
    join: Option<Box<Scoped<Done, (), Unit>>>,
}

/// What it takes to record the wait for a task.
struct Unjoined {
    driver: Arc<dyn Driver>,
    task: StepId,
    location: &'static Location<'static>,
    done: Receiver<()>,
}

impl Unjoined {
    /// The step, if it is the task's own run that waits.
    fn into_step(self) -> Option<Box<Scoped<Done, (), Unit>>> {
        let same_run =
            Frame::current(|frame| frame.flow_driver().is_some_and(|driver| Arc::ptr_eq(driver, &self.driver)));
        same_run.then(|| Box::new(Scoped::scoped(join_spec(self.location, Some(self.task)), self.done.map(drop as _))))
    }
}

/// The step that waits for a task. Outside any run, the task has no number.
pub(crate) fn join_spec(location: &'static Location<'static>, task: Option<StepId>) -> Spec {
    let (place, relation) =
        (Some(Place { position: None, suffix: Suffix::Join }), task.map_or(Relation::None, Relation::Join));
    Spec { place, relation, ..Spec::at(location, StepKind::Join, "join", Role::Harmless) }
}

impl<T> JoinHandle<T> {
    /// The task's step and its result, for a caller that records the wait itself.
    pub(crate) fn into_parts(self) -> (Option<StepId>, Receiver<Result<T, JoinError>>) {
        (self.unjoined.map(|unjoined| unjoined.task), self.result)
    }

    /// Drops the task at its next poll. Work on a blocking thread is not interrupted.
    pub fn abort(&self) {
        self.abort.abort();
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(unjoined) = self.unjoined.take() {
            self.join = unjoined.into_step();
        }
        if let Some(join) = &mut self.join {
            ready!(join.poll_unpin(cx));
            self.join = None;
        }
        self.result.poll_unpin(cx).map(|result| result.unwrap_or(Err(JoinError(None))))
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
