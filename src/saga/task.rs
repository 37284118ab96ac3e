//! Waiting for a saga's tasks.

use std::future;
use std::panic::{self, Location};
use std::pin::pin;

use futures_util::future::maybe_done;

use crate::driver::call::Scoped;
use crate::driver::codec::Unit;
use crate::driver::yield_once::yield_once;
use crate::flow::spawn::{JoinHandle, join_spec};

/// Waits for a task as for a command in flight: a failing parallel or a cancelled saga lets it finish.
///
/// The task's panic is passed on. If its driver or runtime has dropped it, nothing is known of what it did, so the flow
/// gets no further.
pub(super) async fn finish<T>(task: JoinHandle<T>, location: &'static Location<'static>) -> T {
    let (step, result) = task.into_parts();
    let mut result = pin!(maybe_done(result));
    let mut spec = join_spec(location, step);
    spec.cancellable = false;
    let mut join = Scoped::<_, (), Unit>::scoped(spec, in_turn(result.as_mut()));
    join.begin();
    join.await;
    result.as_mut().await;
    match result.take_output().and_then(Result::ok).map(|result| result.map_err(|error| error.into_panic())) {
        Some(Ok(output)) => output,
        Some(Err(Some(payload))) => panic::resume_unwind(payload),
        Some(Err(None)) | None => future::pending().await,
    }
}

/// Makes a wait for other tasks take at least two polls.
///
/// A step that was ready at its first poll is answered at once on replay, before the other tasks have caught up. One
/// that was pending is answered only when all that came before it has been repeated.
pub(super) async fn in_turn(wait: impl Future<Output = ()>) {
    yield_once().await;
    wait.await;
}

/// Awaits something that other tasks of the run bring about, as a step that a cancellation drops. A replay ends it at
/// the same point, and does not poll `wait`.
#[cfg(feature = "resume")]
#[track_caller]
pub fn settle(wait: impl Future<Output = ()>) -> impl Future<Output = ()> {
    use crate::driver::{Role, spec::Spec};
    use crate::run::{Builtin, StepKind};

    Scoped::<_, (), Unit>::scoped(Spec::new(StepKind::Timer, Builtin::Settle.name(), Role::Harmless), in_turn(wait))
}
