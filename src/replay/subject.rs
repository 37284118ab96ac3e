//! What is replayed: a job, a service, or any future.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::values::Comparer;
use crate::run::{Outcome, Output, Run};
use crate::schedule::Divergence;
use crate::value::Difference;

pub(super) type Flow = LocalBoxFuture<'static, ()>;

type Build<T> = Box<dyn FnMut(Arc<Run>, EndSlot<T>) -> LocalBoxFuture<'static, Result<Flow, Divergence>> + Send>;

/// Public only so that a sealed trait can name it.
#[expect(missing_debug_implementations, reason = "it cannot be named outside the crate")]
pub struct Subject<T> {
    /// Called for each try, on the replay's runtime and outside the run. The flow that it gives is the run.
    pub(super) build: Build<T>,
    /// Finds how the output that the flow left in its slot differs from the recorded one.
    pub(super) compare: fn(&Comparer, &Run, &Output) -> Vec<Difference>,
}

/// Where a flow leaves its ending. It may do so early, in case it is dropped as it was live.
pub(super) type EndSlot<T> = Rc<RefCell<FlowEnd<T>>>;

pub(super) struct FlowEnd<T> {
    /// What the test gets.
    pub(super) value: Option<T>,
    /// The same, as a recording would hold it.
    pub(super) output: Output,
    pub(super) outcome: Outcome,
    /// Whether the flow has yet to give all that it gave live before its caller left.
    pub(super) is_behind: bool,
}

impl<T> Default for FlowEnd<T> {
    fn default() -> Self {
        Self { value: None, output: Output::None, outcome: Outcome::Cancelled, is_behind: false }
    }
}
