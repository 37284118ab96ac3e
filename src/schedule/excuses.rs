//! Notes the requests that a flow made only because the schedule held something back.

use super::leniency::{Covers, Excuse};
use super::state::{Schedule, Waiter};
use crate::driver::Role;
use crate::run::StepKind;

/// How many of the latest requests are searched for those that ran ahead of an answer, which keeps a replay linear.
const OVERTAKERS: usize = 256;

impl Schedule {
    /// A request goes on that live did not wait, so the requests from number `first` on may never have been made live.
    pub(super) fn note_held(&mut self, waiter: usize, first: usize) {
        if let Some(excuses) = self.leniency.excuses.as_mut().filter(|_| first < self.waiters.len()) {
            let requests = first..self.waiters.len();
            excuses.push(Excuse { task: self.waiters[waiter].task, requests, covers: Covers::Order });
        }
    }

    /// A request gets its answer. Three kinds of answer come later in a replay than they took effect live, so the flow
    /// may have run ahead and made requests that it never made live:
    ///
    /// - A cancel stops a saga in mid-poll, but is recorded only after the rest of that poll.
    /// - The end of a wait for a task is held until that task has been repeated, though live it came in one poll with
    ///   other answers.
    /// - Any other answer that followed another in one live poll. Live, it may have ended the work before the next
    ///   request was made, as an error does in `buffer_unordered`. That explains a drop, and no change of order.
    pub(super) fn note_overtakers(&mut self, id: usize, live_poll: u32) {
        let (Some(excuses), answered) = (&mut self.leniency.excuses, &self.waiters[id]) else { return };
        let is_cancel = answered.asked.role == Role::Cancellation;
        if !is_cancel && self.ages.turns.get(&answered.task).is_none_or(|&(poll, _)| poll != live_poll) {
            return;
        }
        let covers = if is_cancel || answered.asked.kind == StepKind::Join { Covers::Order } else { Covers::Drops };
        let ran_ahead = |other: &Waiter| match covers {
            Covers::Order => other.task == answered.task && (self.ages.is_brief(other) || is_cancel && !other.gone),
            Covers::Drops => self.ages.is_brief(other) && !other.gone,
        };
        let later = self.waiters.iter().enumerate().skip(id).rev().take(OVERTAKERS);
        let overtakers = later.filter(|(_, other)| other.holds.is_none() && ran_ahead(other));
        excuses.extend(overtakers.map(|(id, other)| Excuse { task: other.task, requests: id..id + 1, covers }));
    }
}
