//! The builder of a saga, and the run of its body.

use std::future::poll_fn;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::task::{Context, Poll};
use std::thread;

use futures_util::{FutureExt, TryFutureExt};

use super::cancel::{CancelHandle, Cancellation};
use super::error::SagaError;
use super::members::{Current, Members};
use super::unwind::{Unfinished, report_panic};
use crate::driver::branch::{Branch, Gate};
use crate::driver::call::{Call, Scoped};
use crate::driver::codec::TryScope;
use crate::driver::frame::Frame;
use crate::driver::root::poll_and_release;
use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::run::{Builtin, Name, Place, StepKind, Suffix};

/// Names flow code whose commands are [undone](crate::Command::undo) unless all of it succeeds.
///
/// ```
/// use tower_replay::{Fault, SagaError, command, saga};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let trip = saga("trip").run(async {
///     let seat = command("book_flight")
///         .undo(|seat: u32| command("cancel_flight").arg("seat", &seat).run(|| async { Ok::<_, Fault>(()) }))
///         .run(|| async { Ok::<_, Fault>(14) })
///         .await?;
///     command("book_hotel").run(|| async { Err::<(), _>(Fault::new("no rooms")) }).await?;
///     Ok(seat)
/// });
/// assert_eq!(trip.await, Err(SagaError::Compensated(Fault::new("no rooms"))));
/// # }
/// ```
#[track_caller]
pub fn saga(name: impl Into<Name>) -> Saga {
    Saga { spec: Spec::new(StepKind::Scope, name, Role::Harmless), cancel: None }
}

/// A [`saga`] that has not been given its body yet.
#[derive(Debug)]
#[must_use = "a saga does nothing until `run` is called"]
pub struct Saga {
    spec: Spec,
    cancel: Option<CancelHandle>,
}

impl Saga {
    /// Stops the body when `handle` is cancelled: commands in flight finish, no other starts, and the undos run.
    ///
    /// A body that gets to its end without another command keeps its own result.
    pub fn cancelled_by(self, handle: &CancelHandle) -> Self {
        Self { cancel: Some(handle.clone()), ..self }
    }

    /// Runs `body`. If it gives an error or is cancelled, the undos of the commands that succeeded run one at a time,
    /// in reverse order of start, once the commands in flight have finished.
    ///
    /// The undos also run if the body panics, before the panic is passed on, and if this future is dropped. They are a
    /// task of the run, so [`Recorder::shutdown`](crate::Recorder::shutdown) waits for them.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run<T, E, F>(self, body: F) -> impl Future<Output = Result<T, SagaError<E>>>
    where
        F: Future<Output = Result<T, E>>,
    {
        Scoped::<_, _, TryScope>::scoped(self.spec.clone(), self.conduct(body))
    }

    async fn conduct<T, E>(self, body: impl Future<Output = Result<T, E>>) -> Result<T, SagaError<E>> {
        let outer = Members::current();
        // One that is refused still runs, and each of its commands that has an undo is refused in turn.
        let in_outer = match &outer {
            Some(outer) => outer.enlist(self.spec.location).await,
            None => None,
        };
        let members = Members::new(outer);
        let unfinished = Unfinished::new(&self.spec, members.clone(), in_outer);
        Frame::current(|frame| frame.values = frame.values.with_private(Current(Some(members))));

        let body = AssertUnwindSafe(body).catch_unwind().inspect_err(|payload| _ = report_panic(&**payload));
        let error = match self.until_cancelled(body).await {
            Some(Ok(Ok(output))) => {
                unfinished.complete();
                return Ok(output);
            }
            Some(Ok(Err(error))) => Some(error),
            Some(Err(payload)) => {
                unfinished.unwind().await;
                panic::resume_unwind(payload)
            }
            None => None,
        };
        Err(SagaError::new(error, unfinished.unwind().await))
    }

    /// Runs the body as a branch that cancellation stops, in the way that a failing parallel stops its own.
    async fn until_cancelled<T, E>(
        self,
        body: impl Future<Output = thread::Result<Result<T, E>>>,
    ) -> Option<thread::Result<Result<T, E>>> {
        let Some(handle) = self.cancel else { return Some(body.await) };
        let gate = Gate::default();
        let mut spec = Spec::at(self.spec.location, StepKind::Timer, Builtin::Cancellation.name(), Role::Cancellation);
        spec.place = Some(Place { position: None, suffix: Suffix::Wait(0) });
        let mut watch = Call::<_, _, _, Cancellation>::new(spec, || handle.close_on_cancel(gate.clone()));
        watch.begin();

        let (branch, outer) = Frame::current(|frame| {
            let branch = Branch::new(gate.clone(), frame.branch.clone());
            (branch.clone(), frame.branch.replace(branch))
        });
        let (mut watch, mut body) = (pin!(Some(watch)), pin!(body));
        let mut cancellation = None;
        let mut poll_both = |cx: &mut Context<'_>| {
            if watch.is_some()
                && let Poll::Ready(sort) = poll_and_release(watch.as_mut(), cx)
            {
                cancellation = Some(sort);
                gate.close();
            }
            match body.as_mut().poll(cx) {
                Poll::Ready(Ok(Ok(_))) if cancellation == Some(Cancellation::Revoke) => Poll::Ready(None),
                Poll::Ready(output) => Poll::Ready(Some(output)),
                Poll::Pending if watch.is_none() && branch.has_stopped() => Poll::Ready(None),
                Poll::Pending => Poll::Pending,
            }
        };
        // A cancel that comes while the body is polled stops its next command at once. It is recorded in the same poll,
        // since the saga may be dropped before another, and a replay would then not know why the body stopped.
        let output = poll_fn(|cx| {
            let was_open = !gate.is_closed();
            match poll_both(cx) {
                Poll::Pending if was_open && gate.is_closed() => poll_both(cx),
                poll => poll,
            }
        })
        .await;
        Frame::current(|frame| mem::replace(&mut frame.branch, outer));
        output
    }
}
