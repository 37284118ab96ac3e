//! A pipeline as a chain, in which each link owns the one before it.

use std::task::Context;

use super::control::Control;

/// The stages of a [`Pipeline`](super::Pipeline) so far. Name it to return a half-built pipeline from a function:
///
/// ```
/// use tower_replay::Fault;
/// use tower_replay::pipeline::{Link, Pipeline};
///
/// fn even_skus() -> Pipeline<u64, Fault, impl Link<Item = u64, Error = Fault>> {
///     Pipeline::iter(0..10).filter(|sku| sku % 2 == 0)
/// }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Fault> {
/// assert_eq!(even_skus().map(|sku| sku * 10).collect().await?, [0, 20, 40, 60, 80]);
/// # Ok(()) }
/// ```
///
/// Only this crate implements it. Unlike a `Stream`, it goes on working whether or not an item is wanted of it.
pub trait Link {
    /// What comes out.
    type Item;
    /// What the pipeline fails with.
    type Error;

    /// Gives an item that is ready. This polls nothing.
    #[doc(hidden)]
    fn take(&mut self, control: &mut Control<Self::Error>) -> Option<Self::Item>;

    /// Whether its last item has been taken.
    #[doc(hidden)]
    fn is_done(&self) -> bool;

    /// Polls until one thing finishes, and moves items on as far as they then go. Gives `false` if nothing did.
    ///
    /// `is_wanted` says whether the next stage has room.
    #[doc(hidden)]
    fn poll_step(&mut self, cx: &mut Context<'_>, control: &mut Control<Self::Error>, is_wanted: bool) -> bool;

    /// Starts the earliest batch that must wait no longer. Gives `false` if there is none.
    #[doc(hidden)]
    fn poll_overdue(&mut self, cx: &mut Context<'_>, control: &mut Control<Self::Error>) -> bool;

    /// After a failure, drops whatever has no command in flight.
    #[doc(hidden)]
    fn stop(&mut self, control: &mut Control<Self::Error>);
}

/// Changes items, or leaves them out, as they are taken.
pub(super) struct Sift<L, F> {
    pub(super) upstream: L,
    pub(super) sift: F,
}

impl<L: Link, U, F: FnMut(L::Item) -> Option<U>> Link for Sift<L, F> {
    type Item = U;
    type Error = L::Error;

    #[inline]
    fn take(&mut self, control: &mut Control<L::Error>) -> Option<U> {
        loop {
            match (self.sift)(self.upstream.take(control)?) {
                Some(item) => return Some(item),
                None => control.in_flight -= 1,
            }
        }
    }

    #[inline]
    fn is_done(&self) -> bool {
        self.upstream.is_done()
    }

    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>, control: &mut Control<L::Error>, is_wanted: bool) -> bool {
        self.upstream.poll_step(cx, control, is_wanted)
    }

    fn poll_overdue(&mut self, cx: &mut Context<'_>, control: &mut Control<L::Error>) -> bool {
        self.upstream.poll_overdue(cx, control)
    }

    fn stop(&mut self, control: &mut Control<L::Error>) {
        self.upstream.stop(control);
    }
}
