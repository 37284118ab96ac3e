//! Lets a request stand for a recorded step whose arguments are not quite its own, as with a fresh id in them.
//!
//! The request is given that step's key as it comes in. From then on the schedule treats it like an exact one.

use super::asked::Asked;
use super::pool::Key;
use super::state::Schedule;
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

impl Schedule {
    pub(crate) fn match_with(&mut self, lookalikes: Box<dyn Lookalikes>) {
        self.lookalikes = Some(lookalikes);
    }

    /// The key of a request under the request `parent`, and the step that it has claimed for that.
    pub(super) fn key_for(&mut self, asked: &Asked, parent: Option<usize>) -> (Key, Option<usize>) {
        let scope = parent.and_then(|parent| self.waiters[parent].holds);
        let is_skipped = |step: usize| {
            let slot = &self.slots[step];
            slot.holder.is_none() && slot.span.begin.is_some_and(|begin| self.events[begin].done)
        };
        match self.lookalikes.as_mut().and_then(|lookalikes| lookalikes.claim(scope, asked, &is_skipped)) {
            Some(step) => (self.slots[step].key, Some(step)),
            None => (Key::new(asked.kind, &asked.name, asked.args.as_ref()), None),
        }
    }

    pub(super) fn release_claim(&mut self, waiter: usize) {
        if let (Some(step), Some(lookalikes)) = (self.waiters[waiter].claim.take(), &mut self.lookalikes) {
            lookalikes.release(step);
        }
    }
}
