//! What all parts of a running pipeline share.

use std::fmt;
use std::sync::Arc;

use crate::driver::branch::{Branch, Gate};
use crate::driver::frame::Frame;

/// The state of a running pipeline.
pub struct Control<E> {
    gate: Gate,
    /// Set if the pipeline is inside a branch of a parallel or a saga. It counts only this pipeline's commands in
    /// flight.
    outer: Option<Arc<Branch>>,
    /// Whether each item's work is a scope. Outside a run and outside any command, nothing would see one.
    pub(super) has_scopes: bool,
    pub(super) cap: usize,
    /// The items that were taken in, and have neither come out nor been filtered out.
    pub(super) in_flight: usize,
    /// The futures that stages are running.
    pub(super) running: usize,
    /// Counts the pipeline's polls, from 1.
    pub(super) round: u64,
    /// The error of the stage that failed first. No item moves after that.
    pub(super) failure: Option<E>,
    /// The source's error, which waits for the items ahead of it.
    pub(super) source_error: Option<E>,
}

impl<E> Control<E> {
    /// Call it within the pipeline's scope.
    pub(super) fn new(cap: usize) -> Self {
        let (outer, has_scopes) =
            Frame::current(|frame| (frame.branch.clone(), frame.driver.is_some() || frame.detail));
        Self {
            gate: Gate::default(),
            outer: outer.map(|outer| Branch::new(Gate::default(), Some(outer))),
            has_scopes,
            cap,
            in_flight: 0,
            running: 0,
            round: 0,
            failure: None,
            source_error: None,
        }
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether something around the pipeline has failed, and waits for the pipeline's commands in flight.
    #[inline]
    pub(super) fn is_awaited(&self) -> bool {
        self.outer.as_deref().is_some_and(|outer| outer.is_held() && outer.is_stopping())
    }

    /// A branch that stops when the pipeline does.
    pub(super) fn branch(&self) -> Arc<Branch> {
        Branch::new(self.gate.clone(), self.outer.clone())
    }

    pub(super) fn fail(&mut self, error: E) {
        self.failure.get_or_insert(error);
        self.gate.close();
    }

    /// Whether every item that the cap allows is waiting for a batch to fill.
    #[inline]
    pub(super) fn is_stuck(&self) -> bool {
        self.in_flight >= self.cap && self.running == 0
    }
}

/// A replayed pipeline may have asked for steps that the live one was dropped before it got to. Closing the gate makes
/// those count as withdrawn, and not as a change in the code.
impl<E> Drop for Control<E> {
    fn drop(&mut self) {
        self.gate.close();
    }
}

impl<E> fmt::Debug for Control<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("in_flight", &self.in_flight).finish_non_exhaustive()
    }
}

/// Makes `branch` the current frame's while `body` runs.
#[inline]
pub(super) fn within<R>(branch: &mut Option<Arc<Branch>>, body: impl FnOnce() -> R) -> R {
    Frame::install_part(|frame| &mut frame.branch, branch, body)
}
