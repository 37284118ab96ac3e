//! Gathers items into batches, and gives each item its result.

use std::mem;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::body::{BatchOutput, Body, PerItem};
use super::control::Control;
use super::pool::Pool;
use super::stage::Batches;
use super::worker::Worker;
use crate::driver::branch::{Branch, Gate};
use crate::driver::spec::{Relation, Spec};
use crate::fault::StoredError;
use crate::flow::time::timer;

type BatchBody<F, In, Fut> = Body<F, Vec<In>, Fut, PerItem>;

pub(super) struct Batched<F, In, Fut, Out, E> {
    work: F,
    size: usize,
    timeout: Option<Duration>,
    /// The next batch, and the number of its first item.
    items: Vec<In>,
    first: u64,
    /// Whether the next batch takes no more items, and only waits for room in the pool.
    is_sealed: bool,
    timer: Option<Timer>,
    pool: Pool<BatchBody<F, In, Fut>, Vec<Out>, E>,
}

impl<F, In, Fut, Output, Out, E> Batched<F, In, Fut, Out, E>
where
    F: FnOnce(Vec<In>) -> Fut + Clone,
    Fut: Future<Output = Result<Output, E>>,
    Output: BatchOutput<Item = Out>,
    E: StoredError,
{
    pub(super) fn new(Batches { stage, size, timeout }: Batches, work: F) -> Self {
        Self { work, size, timeout, items: Vec::new(), first: 0, is_sealed: false, timer: None, pool: Pool::new(stage) }
    }

    fn seal(&mut self, control: &mut Control<E>) {
        (self.is_sealed, self.timer) = (true, None);
        self.start_if_sealed(control);
    }

    fn start_if_sealed(&mut self, control: &mut Control<E>) {
        if !self.is_sealed || !self.pool.has_room() || control.has_failed() {
            return;
        }
        let count = self.items.len();
        let items = mem::replace(&mut self.items, Vec::with_capacity(count));
        let tally = PerItem { stage: self.pool.stage.name.clone(), items: count };
        self.pool.start(control, self.first, count, Body::new(self.work.clone(), items, tally, control.has_scopes));
        self.first += count as u64;
        self.is_sealed = false;
    }

    fn is_filling(&self) -> bool {
        !self.items.is_empty() && !self.is_sealed
    }

    /// The timer starts at its first poll, so a batch that fills without waiting never has one.
    fn is_timer_up(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(timeout) = self.timeout else { return false };
        let start = || Timer::new(self.pool.stage.timer(self.pool.started, timeout), timeout);
        self.timer.get_or_insert_with(start).wait.poll_unpin(cx).is_ready()
    }
}

impl<F, In, Fut, Output, Out, E> Worker<In, E> for Batched<F, In, Fut, Out, E>
where
    F: FnOnce(Vec<In>) -> Fut + Clone,
    Fut: Future<Output = Result<Output, E>>,
    Output: BatchOutput<Item = Out>,
    E: StoredError,
{
    type Out = Out;

    fn is_ordered(&self) -> bool {
        self.pool.stage.is_ordered
    }

    #[inline]
    fn has_room(&self) -> bool {
        !self.is_sealed
    }

    #[inline]
    fn push(&mut self, control: &mut Control<E>, _: u64, item: In) {
        self.items.push(item);
        if self.items.len() == self.size {
            self.seal(control);
        }
    }

    fn finish(&mut self, control: &mut Control<E>) {
        if self.is_filling() {
            self.seal(control);
        }
    }

    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>, control: &mut Control<E>, emit: &mut impl FnMut(u64, Out)) -> bool {
        let Poll::Ready(finished) = self.pool.poll_next(cx, control) else { return false };
        if let Some((first, results)) = finished {
            (first..).zip(results).for_each(|(number, result)| emit(number, result));
        }
        self.start_if_sealed(control);
        true
    }

    fn poll_overdue(&mut self, cx: &mut Context<'_>, control: &mut Control<E>) -> bool {
        let is_overdue = self.is_filling() && (control.is_stuck() || self.is_timer_up(cx));
        if is_overdue {
            self.seal(control);
        }
        is_overdue
    }

    fn stop(&mut self, control: &mut Control<E>) {
        self.timer = None;
        self.pool.stop(control);
    }
}

/// A batch's timeout.
///
/// A replay hands out one at a time the items that came all at once live, so it starts timers that the live run never
/// needed. Closing the gate when the batch fills makes such a timer count as withdrawn, and not as a new step.
struct Timer {
    wait: BoxFuture<'static, ()>,
    gate: Gate,
}

impl Timer {
    fn new(mut spec: Spec, timeout: Duration) -> Self {
        let gate = Gate::default();
        spec.relation = Relation::Branch(Branch::new(gate.clone(), None));
        Self { wait: Box::pin(timer(spec, timeout)), gate }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.gate.close();
    }
}
