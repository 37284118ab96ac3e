//! What a child gets from the one whose place it takes.
//!
//! The earlier child has undone the commands that have an undo. All its others stand, such as a refund. So if the new
//! child makes one of those again, it does so under the same idempotency key, as the next attempt of a retried block
//! would.

use std::collections::HashSet;

use tower_replay::run::Builtin;

use super::log::Log;
use super::origin::{Origin, Redo};

impl Log {
    /// The idempotency keys for a child that replaces this one, so that it repeats no effect: those of the steps that
    /// were not undone, and those that this child inherited and never used.
    pub(crate) fn keys_for_successor(&self, origin: &Origin) -> Redo {
        // Only the last turn is known of a child that has continued as new, and the new child begins with the first.
        if origin.has_continued() {
            return Redo::default();
        }
        let Redo { mut steps, mut replaced, .. } = origin.redo.clone().unwrap_or_default();
        // If its own undos were retried it was given answers too, which are not another run's.
        steps.retain(|_, (_, answer)| answer.is_none());
        let taken_back = self.taken_back();
        for (index, entry) in self.entries.iter().enumerate().filter(|(_, entry)| !entry.request.detail) {
            let (request, address) = (&entry.request, self.address(&entry.request));
            if taken_back.contains(&index) {
                steps.remove(&address);
            } else if request.kind.is_scope() || (request.kind.is_command() && !request.builtin) || entry.starts_child()
            {
                let row = self.keyed(origin, index).row(index, true, false);
                steps.insert(address, (row.request.unwrap_or_default(), None));
                replaced.extend(entry.once.zip(entry.child()));
            }
        }
        Redo { steps, replaced, ..Redo::default() }
    }

    /// The places of the undos and of the steps that they undid, with all the steps inside and around those. A command
    /// may get its key from a step around it.
    fn taken_back(&self) -> HashSet<usize> {
        let is = |index: usize, step| self.entries[index].request.is(step);
        let undos = (0..self.entries.len()).filter(|&index| is(index, Builtin::Undo));
        let undone_sagas: HashSet<_> = undos.filter_map(|undo| self.entries[undo].request.parent).collect();
        let is_undone = |index: usize| {
            is(index, Builtin::Undoable) && self.and_outer(Some(index)).any(|saga| undone_sagas.contains(&saga))
        };
        let is_inside = |&index: &usize| self.and_outer(Some(index)).any(|it| is(it, Builtin::Undo) || is_undone(it));
        (0..self.entries.len()).filter(is_inside).flat_map(|index| self.and_outer(Some(index))).collect()
    }
}
