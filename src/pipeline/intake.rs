//! The first link: it reads the source, as far as the cap allows.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::Stream;

use super::control::{Control, within};
use super::link::Link;
use crate::driver::branch::{Branch, Gate};
use crate::driver::frame::current_poll;

pub(super) struct Intake<S, T, E> {
    /// `None` once it is over and has no commands in flight.
    source: Option<Pin<Box<S>>>,
    items: VecDeque<T>,
    /// Whether a read has begun, and so is polled to its end.
    is_reading: bool,
    /// Closed when the source is over, or a stage has failed.
    gate: Gate,
    branch: Option<Arc<Branch>>,
    /// The poll in which it found that it [must drain](Self::must_drain).
    awaited_since: Option<u32>,
    error: PhantomData<fn() -> E>,
}

impl<S: Stream<Item = Result<T, E>>, T, E> Intake<S, T, E> {
    pub(super) fn new(source: S) -> Self {
        let (source, items) = (Some(Box::pin(source)), VecDeque::new());
        Self {
            source,
            items,
            is_reading: false,
            gate: Gate::default(),
            branch: None,
            awaited_since: None,
            error: PhantomData,
        }
    }

    #[inline]
    fn poll_source(&mut self, cx: &mut Context<'_>, control: &Control<E>) -> Poll<Option<Result<T, E>>> {
        let Some(source) = &mut self.source else { return Poll::Pending };
        self.branch.get_or_insert_with(|| Branch::new(self.gate.clone(), Some(control.branch())));
        within(&mut self.branch, || source.as_mut().poll_next(cx))
    }

    fn has_commands_in_flight(&self) -> bool {
        self.branch.as_deref().is_some_and(Branch::is_held)
    }

    /// Whether to read on with no room, because something around the pipeline waits for the source's commands.
    ///
    /// Another thread may cancel a saga in the middle of a poll, which is only recorded at the start of the next. A
    /// replay cannot act on it sooner, so neither does this.
    #[inline]
    fn must_drain(&mut self, cx: &Context<'_>, control: &Control<E>) -> bool {
        if !(control.is_awaited() && self.has_commands_in_flight()) {
            return false;
        }
        let poll = current_poll();
        let is_recorded = poll == 0 || *self.awaited_since.get_or_insert(poll) != poll;
        if !is_recorded {
            cx.waker().wake_by_ref();
        }
        is_recorded
    }

    /// Lets the source's own commands finish, with no use for what they give.
    #[cold]
    fn poll_stopping(&mut self, cx: &mut Context<'_>, control: &mut Control<E>) -> bool {
        if self.source.is_none() {
            return false;
        }
        let poll = self.poll_source(cx, control);
        if matches!(poll, Poll::Ready(None)) || !self.has_commands_in_flight() {
            self.source = None;
            control.running -= 1;
        }
        poll.is_ready() || self.source.is_none()
    }
}

impl<S: Stream<Item = Result<T, E>>, T, E> Link for Intake<S, T, E> {
    type Item = T;
    type Error = E;

    #[inline]
    fn take(&mut self, _: &mut Control<E>) -> Option<T> {
        self.items.pop_front()
    }

    #[inline]
    fn is_done(&self) -> bool {
        self.source.is_none() && self.items.is_empty()
    }

    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>, control: &mut Control<E>, is_wanted: bool) -> bool {
        if self.gate.is_closed() {
            return self.poll_stopping(cx, control);
        }
        let has_room = is_wanted && control.in_flight < control.cap;
        if !(has_room || self.is_reading || self.must_drain(cx, control)) {
            return false;
        }
        let poll = self.poll_source(cx, control);
        self.is_reading = poll.is_pending();
        match poll {
            Poll::Pending => return false,
            Poll::Ready(Some(Ok(item))) => {
                self.items.push_back(item);
                control.in_flight += 1;
            }
            Poll::Ready(Some(Err(error))) => {
                control.source_error = Some(error);
                self.stop(control);
            }
            Poll::Ready(None) => {
                self.gate.close();
                self.source = None;
            }
        }
        true
    }

    fn poll_overdue(&mut self, _: &mut Context<'_>, _: &mut Control<E>) -> bool {
        false
    }

    fn stop(&mut self, control: &mut Control<E>) {
        if self.gate.is_closed() {
            return;
        }
        self.gate.close();
        if self.has_commands_in_flight() {
            control.running += 1;
        } else {
            self.source = None;
        }
    }
}
