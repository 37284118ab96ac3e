//! Two workers side by side on the same items.

use std::task::Context;

use foldhash::HashMap;
use futures_util::future::Either::{self, Left, Right};

use super::control::Control;
use super::worker::Worker;

pub(super) struct Pair<A, B, OutA, OutB> {
    left: A,
    right: B,
    /// The results that wait for the other side's.
    halves: Shelf<Either<OutA, OutB>>,
}

impl<A, B, OutA, OutB> Pair<A, B, OutA, OutB> {
    pub(super) fn new(left: A, right: B) -> Self {
        Self { left, right, halves: Shelf::new() }
    }
}

impl<In: Clone, E, A, B, OutA, OutB> Worker<In, E> for Pair<A, B, OutA, OutB>
where
    A: Worker<In, E, Out = OutA>,
    B: Worker<In, E, Out = OutB>,
{
    type Out = (OutA, OutB);

    fn is_ordered(&self) -> bool {
        self.left.is_ordered() && self.right.is_ordered()
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.left.has_room() && self.right.has_room()
    }

    #[inline]
    fn push(&mut self, control: &mut Control<E>, number: u64, item: In) {
        self.left.push(control, number, item.clone());
        self.right.push(control, number, item);
    }

    fn finish(&mut self, control: &mut Control<E>) {
        self.left.finish(control);
        self.right.finish(control);
    }

    #[inline]
    fn poll_step(
        &mut self,
        cx: &mut Context<'_>,
        control: &mut Control<E>,
        emit: &mut impl FnMut(u64, Self::Out),
    ) -> bool {
        let mut meet = |number, half| match (self.halves.take(number), half) {
            (Some(Left(left)), Right(right)) | (Some(Right(right)), Left(left)) => emit(number, (left, right)),
            (_, half) => self.halves.put(number, half),
        };
        self.left.poll_step(cx, control, &mut |number, left| meet(number, Left(left)))
            || self.right.poll_step(cx, control, &mut |number, right| meet(number, Right(right)))
    }

    fn poll_overdue(&mut self, cx: &mut Context<'_>, control: &mut Control<E>) -> bool {
        self.left.poll_overdue(cx, control) || self.right.poll_overdue(cx, control)
    }

    fn stop(&mut self, control: &mut Control<E>) {
        self.left.stop(control);
        self.right.stop(control);
    }
}

/// A worker whose results come with their items.
pub(super) struct WithItem<W, In> {
    worker: W,
    items: Shelf<In>,
}

impl<W, In> WithItem<W, In> {
    pub(super) fn new(worker: W) -> Self {
        Self { worker, items: Shelf::new() }
    }
}

impl<In: Clone, E, W: Worker<In, E>> Worker<In, E> for WithItem<W, In> {
    type Out = (In, W::Out);

    fn is_ordered(&self) -> bool {
        self.worker.is_ordered()
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.worker.has_room()
    }

    #[inline]
    fn push(&mut self, control: &mut Control<E>, number: u64, item: In) {
        self.items.put(number, item.clone());
        self.worker.push(control, number, item);
    }

    fn finish(&mut self, control: &mut Control<E>) {
        self.worker.finish(control);
    }

    #[inline]
    fn poll_step(
        &mut self,
        cx: &mut Context<'_>,
        control: &mut Control<E>,
        emit: &mut impl FnMut(u64, Self::Out),
    ) -> bool {
        self.worker.poll_step(cx, control, &mut |number, out| {
            emit(number, (self.items.take(number).expect("each item has one result"), out));
        })
    }

    fn poll_overdue(&mut self, cx: &mut Context<'_>, control: &mut Control<E>) -> bool {
        self.worker.poll_overdue(cx, control)
    }

    fn stop(&mut self, control: &mut Control<E>) {
        self.worker.stop(control);
    }
}

/// Values by their items' numbers. The latest, which is often the only one, is kept without hashing.
struct Shelf<T> {
    latest: Option<(u64, T)>,
    earlier: HashMap<u64, T>,
}

impl<T> Shelf<T> {
    fn new() -> Self {
        Self { latest: None, earlier: HashMap::default() }
    }

    #[inline]
    fn put(&mut self, number: u64, value: T) {
        if let Some((number, value)) = self.latest.replace((number, value)) {
            self.earlier.insert(number, value);
        }
    }

    #[inline]
    fn take(&mut self, number: u64) -> Option<T> {
        match self.latest.take_if(|(latest, _)| *latest == number) {
            Some((_, value)) => Some(value),
            None if self.earlier.is_empty() => None,
            None => self.earlier.remove(&number),
        }
    }
}
