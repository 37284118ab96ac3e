//! Whose turn it is under a limit, in the journal in memory.

use tower_replay::run::RunId;

use super::tables::Tables;
use crate::journal::rows::Status;

impl Tables {
    /// A run has been created or reopened.
    pub(super) fn line_up(&mut self, id: RunId) {
        let row = &self.runs[&id].row;
        if let Some(limit) = &row.limit {
            self.limited.entry(limit.key.clone()).or_default().insert(row.seq, id);
        }
    }

    /// Says whether a run that is due may be leased. If not, it is no longer due.
    pub(super) fn admit(&mut self, id: RunId) -> bool {
        let run = &self.runs[&id];
        let needs_turn = |is_firm| !run.is_admitted && (is_firm || !run.row.flags.cancelled);
        let Some(limit) = run.row.limit.as_ref().filter(|limit| needs_turn(limit.is_firm)) else { return true };
        let ahead =
            self.limited[&limit.key].iter().filter(|(seq, id)| **seq < run.row.seq || self.runs[id].is_admitted);
        let has_room = (ahead.take(limit.at_most as usize).count() as u64) < limit.at_most;
        self.get(id).is_admitted = has_room;
        if !has_room {
            self.set_status(id, Status::Queued, None);
        }
        has_room
    }

    /// A run has ended, so the oldest that waits for its key is looked at again.
    pub(super) fn pass_turn(&mut self, id: RunId) {
        let row = &self.runs[&id].row;
        let Some(limit) = &row.limit else { return };
        let Some(line) = self.limited.get_mut(&limit.key) else { return };
        line.remove(&row.seq);
        let is_held = |id: &&RunId| self.runs[id].row.status == Status::Queued && self.runs[id].due.is_none();
        if let Some(&next) = line.values().find(is_held) {
            self.queue(next);
        } else if line.is_empty() {
            self.limited.remove(&limit.key);
        }
    }
}
