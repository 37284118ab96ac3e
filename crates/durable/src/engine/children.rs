//! What a cancel does to a run's children, as far as that decides the run's own ending.

use std::collections::HashSet;
use std::iter;

use tower_replay::run::{Answer, Builtin};

use super::state::State;
use crate::history::Entry;
use crate::journal::{Message, Status};

/// What the name of a step that starts a child begins with.
pub(crate) const START: &str = "start ";

impl State {
    /// Whether the step at this place in the log is part of an undo.
    pub(super) fn is_in_undo(&self, entry: usize) -> bool {
        let entries = &self.log.entries;
        iter::successors(Some(entry), |&entry| entries[entry].request.parent)
            .any(|entry| entries[entry].request.is(Builtin::Undo))
    }

    /// Whether a cancel takes back one of the run's children, or has. The run must then be undone too, even if it gets
    /// to its end: otherwise it would keep the charge for a shipment that was recalled.
    pub(super) fn cancel_undoes_a_child(&self) -> bool {
        let is_unaffected = |message: &&Message| {
            message.read_ending().is_some_and(|(status, _)| !matches!(status, Status::Cancelled | Status::Failed))
        };
        let messages = (0..self.inbox.len()).filter_map(|number| Some(&self.inbox.get(number)?.0));
        let unaffected: HashSet<_> = messages.filter(is_unaffected).map(|message| &message.topic).collect();
        let is_undone = |(index, Entry { request, answer, .. }): (usize, &Entry)| {
            let starts_child = request.builtin && request.name.starts_with(START) && !self.is_in_undo(index);
            starts_child
                && match answer {
                    Some(Answer::Output(id)) => id.to().is_ok_and(|id| !unaffected.contains(&Message::child_topic(id))),
                    answer => answer.is_none(),
                }
        };
        self.log.entries.iter().enumerate().any(is_undone)
    }
}
