use std::future::poll_fn;
use std::mem;
use std::task::Poll;

/// Ends this poll of the task, and goes on in the next.
///
/// tokio's `yield_now` wakes the task at another moment inside a runtime than under a replay, which polls by hand.
pub(crate) async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
