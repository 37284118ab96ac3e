//! Keeps the saga of a child or a turn open while tasks that its body left behind go on.
//!
//! The run cannot end before they do, and until it ends a cancel must still be able to undo it.

use std::future::poll_fn;
use std::task::Poll;

use tower_replay::resume::{changed, settle};
use tower_replay::{CancelHandle, SagaError, saga};

use super::journalled::RUN;

/// Runs a flow's body in the saga that has its name.
pub(crate) fn in_saga<T, E>(
    name: &'static str,
    handle: CancelHandle,
    body: impl Future<Output = Result<T, E>>,
) -> impl Future<Output = Result<T, SagaError<E>>> {
    saga(name).cancelled_by(&handle).run(async {
        let output = body.await?;
        outlast_tasks().await;
        Ok(output)
    })
}

/// Few runs need to wait for such tasks, so a marker tells a resume or a replay whether this one did.
async fn outlast_tasks() {
    let may_need = RUN.try_with(|run| {
        let state = run.state.lock();
        run.is_revocable && (state.catch_up.is_some() || state.leftovers.tasks > 0)
    });
    if may_need.unwrap_or(true) && changed("tasks outlast the flow") {
        let none_left = poll_fn(|cx| {
            let is_waiting = RUN.try_with(|run| {
                let leftovers = &mut run.state.lock().leftovers;
                leftovers.waker = Some(cx.waker().clone());
                leftovers.tasks > 0
            });
            if is_waiting.unwrap_or(false) { Poll::Pending } else { Poll::Ready(()) }
        });
        settle(none_left).await;
    }
}
