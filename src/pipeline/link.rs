//! A pipeline as a chain, in which each link owns the one before it.

use std::task::Context;

use super::control::Control;

/// A part of a pipeline, with all that comes before it.
///
/// It differs from a `Stream` in that its work goes on whether or not an item is wanted of it.
pub trait Link {
    /// What comes out.
    type Item;
    /// What the pipeline fails with.
    type Error;

    /// Gives an item that is ready. This polls nothing.
    fn take(&mut self, control: &mut Control<Self::Error>) -> Option<Self::Item>;

    /// Whether its last item has been taken.
    fn is_done(&self) -> bool;

    /// Polls until one thing finishes, and moves items on as far as they then go. Gives `false` if nothing did.
    ///
    /// `is_wanted` says whether the next stage has room.
    fn poll_step(&mut self, cx: &mut Context<'_>, control: &mut Control<Self::Error>, is_wanted: bool) -> bool;

    /// Starts the earliest batch that must wait no longer. Gives `false` if there is none.
    fn poll_overdue(&mut self, cx: &mut Context<'_>, control: &mut Control<Self::Error>) -> bool;

    /// After a failure, drops whatever has no command in flight.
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
