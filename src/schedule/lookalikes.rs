//! Lets a request stand for a recorded step whose arguments are not quite its own, as with a fresh id in them.
//!
//! The request is given that step's key as it comes in. From then on the schedule treats it like an exact one.

use super::asked::Asked;
use crate::value::Difference;

/// Knows which differences in arguments may pass. Steps go by their indexes.
pub(crate) trait Lookalikes: Send {
    /// Sets aside the earliest step in `scope` that `asked` can be, other than those that were skipped.
    fn claim(&mut self, scope: Option<usize>, asked: &Asked, is_skipped: &dyn Fn(usize) -> bool) -> Option<usize>;

    /// The request that claimed this step has gone without it.
    fn release(&mut self, step: usize);

    /// What keeps `asked` from being this step.
    fn differences(&self, step: usize, asked: &Asked) -> Vec<Difference>;
}
