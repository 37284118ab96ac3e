//! The first link: it reads the source, as far as the cap allows.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::Stream;

use super::control::{Control, within};
use super::link::Link;
use crate::flow::branch::Branch;

pub(super) struct Intake<S, T, E> {
    /// `None` once it has ended or was stopped.
    source: Option<Pin<Box<S>>>,
    item: Option<T>,
    /// Whether a read has begun, and so is polled to its end.
    is_reading: bool,
    branch: Option<Arc<Branch>>,
    error: PhantomData<fn() -> E>,
}

impl<S: Stream<Item = Result<T, E>>, T, E> Intake<S, T, E> {
    pub(super) fn new(source: S) -> Self {
        Self { source: Some(Box::pin(source)), item: None, is_reading: false, branch: None, error: PhantomData }
    }

    #[inline]
    fn poll_source(&mut self, cx: &mut Context<'_>, control: &Control<E>) -> Poll<Option<Result<T, E>>> {
        let Some(source) = &mut self.source else { return Poll::Pending };
        self.branch.get_or_insert_with(|| control.branch());
        within(&mut self.branch, || source.as_mut().poll_next(cx))
    }

    fn has_commands_in_flight(&self) -> bool {
        self.source.is_some() && self.branch.as_deref().is_some_and(Branch::is_held)
    }

    /// Lets the source's own commands finish, with no use for what they give.
    #[cold]
    fn poll_stopping(&mut self, cx: &mut Context<'_>, control: &mut Control<E>) -> bool {
        if !self.has_commands_in_flight() {
            return false;
        }
        let poll = self.poll_source(cx, control);
        let has_failed = control.failure.is_some();
        if matches!(poll, Poll::Ready(None)) || (has_failed && !self.has_commands_in_flight()) {
            self.source = None;
            control.running -= usize::from(has_failed);
        }
        poll.is_ready() || self.source.is_none()
    }
}

impl<S: Stream<Item = Result<T, E>>, T, E> Link for Intake<S, T, E> {
    type Item = T;
    type Error = E;

    #[inline]
    fn take(&mut self, _: &mut Control<E>) -> Option<T> {
        self.item.take()
    }

    #[inline]
    fn is_done(&self) -> bool {
        self.source.is_none() && self.item.is_none()
    }

    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>, control: &mut Control<E>, is_wanted: bool) -> bool {
        if control.is_stopping {
            return self.poll_stopping(cx, control);
        }
        if !(self.is_reading || (is_wanted && control.in_flight < control.cap)) {
            return false;
        }
        let poll = self.poll_source(cx, control);
        self.is_reading = poll.is_pending();
        match poll {
            Poll::Pending => return false,
            Poll::Ready(Some(Ok(item))) => {
                self.item = Some(item);
                control.in_flight += 1;
            }
            Poll::Ready(end) => (self.source, control.source_error) = (None, end.and_then(Result::err)),
        }
        true
    }

    fn poll_overdue(&mut self, _: &mut Context<'_>, _: &mut Control<E>) -> bool {
        false
    }

    fn stop(&mut self, control: &mut Control<E>) {
        if self.has_commands_in_flight() {
            control.running += 1;
        } else {
            self.source = None;
        }
    }
}
