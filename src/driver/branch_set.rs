//! Futures that run side by side, each begun in the poll that added it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use pin_project_lite::pin_project;

/// A `FuturesUnordered` that leaves no new future unpolled.
///
/// `FuturesUnordered` ends its poll early once two futures have woken themselves. Whether a live command does that is
/// not recorded, so a replay could not tell which of the futures behind it had begun.
pub(crate) struct BranchSet<F> {
    futures: FuturesUnordered<Entry<F>>,
    /// Each future holds a clone until its first poll.
    unpolled: Arc<()>,
}

pin_project! {
    struct Entry<F> {
        #[pin]
        future: F,
        unpolled: Option<Arc<()>>,
    }
}

impl<F: Future> BranchSet<F> {
    pub(crate) fn new() -> Self {
        Self { futures: FuturesUnordered::new(), unpolled: Arc::default() }
    }

    #[inline]
    pub(crate) fn push(&mut self, future: F) {
        self.futures.push(Entry { future, unpolled: Some(self.unpolled.clone()) });
    }

    /// Ready with the output of a future that has finished. There must be one that has not.
    #[inline]
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        loop {
            match self.futures.poll_next_unpin(cx) {
                Poll::Ready(output) => return Poll::Ready(output.expect("a branch is running")),
                Poll::Pending if Arc::strong_count(&self.unpolled) == 1 => return Poll::Pending,
                Poll::Pending => {}
            }
        }
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = Pin<&mut F>> {
        Pin::new(&mut self.futures).iter_pin_mut().map(|entry| entry.project().future)
    }
}

impl<F: Future> Future for Entry<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        *this.unpolled = None;
        this.future.poll(cx)
    }
}
