//! Whose turn it is under a limit, in the journal in memory.

use tower_replay::run::RunId;

use super::tables::{StoredRun, Tables};
use crate::journal::rows::{Limit, Status};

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
        let Some(limit) = run.row.limit.clone().filter(|_| run.is_in_line()) else { return true };
        let has_room = self.has_room(id);
        self.get(id).is_admitted = has_room;
        if !has_room {
            self.set_status(id, Status::Queued, None);
        }
        self.wake_next(&limit.key);
        has_room
    }

    /// A run has ended.
    pub(super) fn pass_turn(&mut self, id: RunId) {
        let row = &self.runs[&id].row;
        let Some(key) = row.limit.as_ref().map(|limit| limit.key.clone()) else { return };
        let Some(line) = self.limited.get_mut(&key) else { return };
        line.remove(&row.seq);
        if line.is_empty() {
            self.limited.remove(&key);
        } else {
            self.wake_next(&key);
        }
    }

    fn has_room(&self, id: RunId) -> bool {
        let row = &self.runs[&id].row;
        row.limit.as_ref().is_none_or(|Limit { key, at_most, .. }| {
            let ahead = self.limited[key].values().map(|id| &self.runs[id]);
            let ahead = ahead.filter(|other| other.is_admitted || (other.row.seq < row.seq && other.is_in_line()));
            (ahead.take(*at_most as usize).count() as u64) < *at_most
        })
    }

    /// Makes the oldest run that is held back under the key due, if there is room for it.
    pub(super) fn wake_next(&mut self, key: &str) {
        let is_held = |id: &RunId| self.runs[id].row.status == Status::Queued && self.runs[id].due.is_none();
        if let Some(next) = self.limited[key].values().copied().find(is_held).filter(|&next| self.has_room(next)) {
            self.queue(next);
        }
    }
}

impl StoredRun {
    /// Whether it waits for a turn.
    fn is_in_line(&self) -> bool {
        self.row.limit.as_ref().is_some_and(|limit| !self.is_admitted && (limit.is_firm || !self.row.flags.cancelled))
    }
}
