//! A stage as a link: it feeds its worker, and holds the results until they are taken.

use std::collections::VecDeque;
use std::fmt;
use std::task::Context;

use super::control::Control;
use super::link::Link;
use super::worker::Worker;

/// A pipeline that ends in a stage, or in several side by side.
pub struct Then<L, W, Out> {
    pub(super) upstream: L,
    pub(super) worker: W,
    is_ordered: bool,
    /// In an ordered stage, `None` keeps the place of an item that is still being worked on.
    results: VecDeque<Option<Out>>,
    items_in: u64,
    items_out: u64,
}

impl<L: Link, W: Worker<L::Item, L::Error, Out = Out>, Out> Then<L, W, Out> {
    pub(super) fn new(upstream: L, worker: W) -> Self {
        Self { is_ordered: worker.is_ordered(), upstream, worker, results: VecDeque::new(), items_in: 0, items_out: 0 }
    }

    #[inline]
    fn feed(&mut self, control: &mut Control<L::Error>) {
        while !control.has_failed() && self.worker.has_room() {
            let Some(item) = self.upstream.take(control) else {
                if self.upstream.is_done() {
                    self.worker.finish(control);
                }
                return;
            };
            self.worker.push(control, self.items_in, item);
            self.items_in += 1;
        }
    }
}

impl<L: Link, W: Worker<L::Item, L::Error, Out = Out>, Out> Link for Then<L, W, Out> {
    type Item = Out;
    type Error = L::Error;

    #[inline]
    fn take(&mut self, _: &mut Control<L::Error>) -> Option<Out> {
        let result = self.results.pop_front_if(|result| result.is_some())?;
        self.items_out += 1;
        result
    }

    #[inline]
    fn is_done(&self) -> bool {
        self.items_out == self.items_in && self.upstream.is_done()
    }

    /// Later stages come first, so that items leave before more come in.
    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>, control: &mut Control<L::Error>, _: bool) -> bool {
        let results = &mut self.results;
        let mut emit = |number: u64, result| {
            let place = if self.is_ordered { (number - self.items_out) as usize } else { results.len() };
            if let Some(kept) = results.get_mut(place) {
                *kept = Some(result);
            } else {
                (results.len()..place).for_each(|_| results.push_back(None));
                results.push_back(Some(result));
            }
        };
        let has_moved = self.worker.poll_step(cx, control, &mut emit)
            || self.upstream.poll_step(cx, control, self.worker.has_room());
        if has_moved {
            self.feed(control);
        }
        has_moved
    }

    fn poll_overdue(&mut self, cx: &mut Context<'_>, control: &mut Control<L::Error>) -> bool {
        let has_moved = self.upstream.poll_overdue(cx, control) || self.worker.poll_overdue(cx, control);
        if has_moved {
            self.feed(control);
        }
        has_moved
    }

    fn stop(&mut self, control: &mut Control<L::Error>) {
        self.worker.stop(control);
        self.upstream.stop(control);
    }
}

impl<L, W, Out> fmt::Debug for Then<L, W, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Then").finish_non_exhaustive()
    }
}
