//! What a cancel does to a run's tasks and children, as far as that decides the run's own ending.

use std::collections::HashSet;

use tower_replay::run::{Answer, Builtin, StepKind};

use super::state::State;
use crate::history::Entry;
use crate::journal::{Message, Status};

impl State {
    /// Whether the step at this place in the log is part of an undo.
    pub(super) fn is_in_undo(&self, entry: usize) -> bool {
        self.log.and_outer(Some(entry)).any(|entry| self.log.entries[entry].request.is(Builtin::Undo))
    }

    /// Whether a cancel takes back one of the run's children, or has. The run must then be undone too, even if it gets
    /// to its end: otherwise it would keep the charge for a shipment that was recalled.
    pub(super) fn cancel_undoes_a_child(&self) -> bool {
        let is_unaffected = |message: &&Message| {
            message.read_ending().is_some_and(|(status, _)| !matches!(status, Status::Cancelled | Status::Failed))
        };
        let messages = (0..self.inbox.len()).filter_map(|number| Some(&self.inbox.get(number)?.0));
        let unaffected: HashSet<_> = messages.filter(is_unaffected).map(|message| &message.topic).collect();
        let is_undone = |(index, entry): (usize, &Entry)| {
            let is_affected = |id| !unaffected.contains(&Message::child_topic(id));
            entry.starts_child() && !self.is_in_undo(index) && entry.child().map_or(entry.answer.is_none(), is_affected)
        };
        self.log.entries.iter().enumerate().any(is_undone)
    }

    /// Whether a cancel ends the wait for a signal at this place in the log.
    ///
    /// The saga drops the waits of its own body, but nothing stops a task. A task is told once: a wait that it begins
    /// after that goes on, or else a loop that ignores errors would never rest.
    pub(super) fn cancel_ends_wait(&self, wait: usize) -> bool {
        let entries = &self.log.entries;
        let task_of =
            |entry| self.log.and_outer(Some(entry)).filter(|&it| entries[it].request.kind == StepKind::Task).last();
        let Some(task) = self.races.is_cancelled.then(|| task_of(wait)).flatten() else { return false };
        let has_told = |index: usize| {
            let Entry { request, answer, events, message, .. } = &entries[index];
            let is_cancel =
                matches!(answer, Some(Answer::Fault(fault)) if fault.code() == Some(Status::Cancelled.as_str()));
            let is_earlier = events.end.is_some_and(|end| end.0 < entries[wait].events.begin.0);
            request.builtin && message.is_none() && is_cancel && is_earlier && task_of(index) == Some(task)
        };
        !self.is_in_undo(wait) && !(task..wait).any(has_told)
    }
}
