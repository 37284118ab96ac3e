//! Runs a chain of links.
//!
//! Live, one poll may find many things finished. A replay hands them out one at a time, and must come to the same
//! batches, the same order and the same last item before a failure. So nothing here depends on what a poll finds:
//!
//! - After each thing that finishes, items move as far as they can before anything else is polled.
//! - A batch's timer is polled only when nothing else can move, which is when a replay lets it fire.
//! - Reading the source need not be a recorded event, so its end and its error keep their place behind its items.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::{Stream, stream};

use super::control::Control;
use super::link::Link;
use crate::driver::call::Call;
use crate::driver::codec::TryScope;
use crate::driver::spec::Spec;

/// After this many steps without waiting, a pipeline lets other tasks run.
const STEPS_PER_TURN: u32 = 1024;

/// The items that come out of `link`, with all of the work in the scope `spec`.
pub(super) fn outputs<L, T, E>(spec: Spec, cap: usize, link: L) -> impl Stream<Item = Result<T, E>> + Unpin
where
    L: Link<Item = T, Error = E>,
{
    let start = move || Engine { control: Control::new(cap), link, output: None, was_idle: false, steps: 0 };
    let mut scope = Some(Call::<_, Engine<L, T, E>, Result<(), E>, TryScope>::new(spec, start));
    stream::poll_fn(move |cx| {
        let Some(mut call) = scope.as_mut().map(Pin::new) else { return Poll::Ready(None) };
        if let Poll::Ready(result) = call.as_mut().poll(cx) {
            scope = None;
            return Poll::Ready(result.err().map(Err));
        }
        let output = call.future().and_then(|engine| engine.get_mut().output.take());
        output.map_or(Poll::Pending, |item| Poll::Ready(Some(Ok(item))))
    })
}

/// Ready when the pipeline is over. Until then, it hands out an item by leaving it in `output` and being pending.
struct Engine<L, T, E> {
    /// Dropped ahead of `link`, to close the gate.
    control: Control<E>,
    link: L,
    output: Option<T>,
    /// Whether the last poll ended because nothing could move.
    was_idle: bool,
    steps: u32,
}

/// Whatever it polls is pinned on the heap.
impl<L, T, E> Unpin for Engine<L, T, E> {}

impl<L: Link<Item = T, Error = E>, T, E> Engine<L, T, E> {
    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>) -> bool {
        let had_failed = self.control.has_failed();
        let has_moved = self.link.poll_step(cx, &mut self.control, true);
        if !had_failed && self.control.has_failed() {
            self.link.stop(&mut self.control);
        }
        has_moved
    }

    fn poll_overdue(&mut self, cx: &mut Context<'_>) -> bool {
        !self.control.has_failed() && self.link.poll_overdue(cx, &mut self.control)
    }
}

impl<L: Link<Item = T, Error = E>, T, E> Future for Engine<L, T, E> {
    type Output = Result<(), E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        let this = self.get_mut();
        this.control.round += 1;
        // A busy source may use up all of the task's budget in tokio, and no timer fires after that.
        if mem::take(&mut this.was_idle) {
            this.poll_overdue(cx);
        }
        loop {
            let control = &mut this.control;
            if control.has_failed() {
                if let Some(error) = control.failure.take_if(|_| control.running == 0) {
                    return Poll::Ready(Err(error));
                }
            } else if control.is_awaited() {
                // Given an item, the caller could stop at its next command and never poll those in flight again.
            } else if let Some(item) = this.link.take(control) {
                control.in_flight -= 1;
                this.output = Some(item);
                return Poll::Pending;
            } else if this.link.is_done() {
                return Poll::Ready(control.source_error.take().map_or(Ok(()), Err));
            }
            this.steps = this.steps.saturating_add(1);
            // With something running, no item comes out and the pipeline does not end until a recorded event.
            if this.steps > STEPS_PER_TURN && control.running > 0 {
                this.steps = 0;
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            if !this.poll_step(cx) && !this.poll_overdue(cx) {
                (this.was_idle, this.steps) = (true, 0);
                return Poll::Pending;
            }
        }
    }
}
