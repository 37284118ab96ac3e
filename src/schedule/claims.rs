//! How a schedule uses its [`Lookalikes`].

use super::asked::Asked;
use super::lookalikes::Lookalikes;
use super::pool::Key;
use super::state::Schedule;
use crate::value::Difference;

impl Schedule {
    pub(crate) fn match_with(&mut self, lookalikes: Box<dyn Lookalikes>) {
        self.lookalikes = Some(lookalikes);
    }

    /// The key by which a request under `parent` is matched. If it stands for a step with slightly other arguments,
    /// that is the key of that step, whose index comes with it.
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

    /// What keeps `asked` from being the step with this index.
    pub(super) fn differences_from(&self, index: usize, asked: &Asked) -> Vec<Difference> {
        match &self.lookalikes {
            Some(lookalikes) => lookalikes.differences(index, asked),
            None => self.differences(&self.run.steps[index], asked),
        }
    }

    pub(super) fn release_claim(&mut self, waiter: usize) {
        if let (Some(step), Some(lookalikes)) = (self.waiters[waiter].claim.take(), &mut self.lookalikes) {
            lookalikes.release(step);
        }
    }
}
