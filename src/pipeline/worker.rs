//! What a stage does with its items, whatever order they must leave in.

use std::task::{Context, Poll};

use super::body::{Body, Tally};
use super::control::Control;
use super::pool::Pool;
use super::stage::Stage;

/// Takes numbered items, and gives a result under each number.
pub trait Worker<In, E> {
    /// An item's result.
    type Out;

    /// Whether the results must leave in the order of the items.
    fn is_ordered(&self) -> bool;

    /// Whether it can take an item.
    fn has_room(&self) -> bool;

    /// Takes an item. Numbers count up from 0.
    fn push(&mut self, control: &mut Control<E>, number: u64, item: In);

    /// No more items will come.
    fn finish(&mut self, _control: &mut Control<E>) {}

    /// Polls until one thing finishes, and emits its results. Gives `false` if nothing did.
    fn poll_step(
        &mut self,
        cx: &mut Context<'_>,
        control: &mut Control<E>,
        emit: &mut impl FnMut(u64, Self::Out),
    ) -> bool;

    /// Starts a batch that must wait no longer. Gives `false` if there is none.
    fn poll_overdue(&mut self, _cx: &mut Context<'_>, _control: &mut Control<E>) -> bool {
        false
    }

    /// After a failure, drops whatever has no command in flight.
    fn stop(&mut self, control: &mut Control<E>);
}

/// Runs a closure on each item.
pub(super) struct Each<F, In, Fut, K, Out, E> {
    work: F,
    tally: K,
    pool: Pool<Body<F, In, Fut, K>, Out, E>,
}

impl<F, In, Fut, K, Out, E> Each<F, In, Fut, K, Out, E>
where
    F: FnOnce(In) -> Fut,
    Fut: Future<Output = Result<Out, E>>,
    K: Tally<Out, E, Checked = Out>,
{
    pub(super) fn new(stage: Stage, tally: K, work: F) -> Self {
        Self { work, tally, pool: Pool::new(stage) }
    }
}

impl<F, In, Fut, K, Out, E> Worker<In, E> for Each<F, In, Fut, K, Out, E>
where
    F: FnOnce(In) -> Fut + Clone,
    Fut: Future<Output = Result<Out, E>>,
    K: Tally<Out, E, Checked = Out> + Copy,
{
    type Out = Out;

    fn is_ordered(&self) -> bool {
        self.pool.stage.is_ordered
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.pool.has_room()
    }

    #[inline]
    fn push(&mut self, control: &mut Control<E>, number: u64, item: In) {
        self.pool.start(control, number, 1, Body::new(self.work.clone(), item, self.tally, control.has_scopes));
    }

    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>, control: &mut Control<E>, emit: &mut impl FnMut(u64, Out)) -> bool {
        let Poll::Ready(finished) = self.pool.poll_next(cx, control) else { return false };
        if let Some((number, out)) = finished {
            emit(number, out);
        }
        true
    }

    fn stop(&mut self, control: &mut Control<E>) {
        self.pool.stop(control);
    }
}
