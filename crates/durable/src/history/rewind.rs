//! Takes a run's log back to an earlier moment, from which a worker resumes it as after a crash.
//!
//! The steps that stay keep their idempotency keys, which are written into them. The run gets a new seed, so that no later
//! step has the key of one that was cut off. Its clock is set back too, so that open timers have the time that was left.

use std::collections::HashMap;
use std::time::Duration;

use tower_replay::run::{Answer, Builtin, RunId, StepKind};
use uuid::Uuid;

use super::entry::{At, Entry};
use super::log::Log;
use super::origin::{Origin, random_id};
use crate::error::{Cause, Error};
use crate::journal::{Contents, Limit, NewRun, RunRow, StepRow};

impl Log {
    /// The step at this place, with its key written into it.
    pub(super) fn keyed(&self, origin: &Origin, index: usize) -> Entry {
        let mut entry = self.entries[index].clone();
        entry.request.key = Some(Uuid::from_u128(self.key(origin, index)));
        entry
    }

    /// How many steps began before the event with this order.
    pub(super) fn count_before(&self, cut: u32) -> usize {
        self.entries.partition_point(|entry| entry.events.begin.0 < cut)
    }

    /// The run as it was before the event with this order. A command that was in flight then keeps its answer.
    pub(super) fn rewind(&self, origin: &Origin, cut: u32) -> (Origin, Vec<StepRow>) {
        let (mut rows, mut micros) = (Vec::new(), 0);
        for index in 0..self.count_before(cut) {
            let mut entry = self.keyed(origin, index);
            let (is_sync, events) = (entry.request.kind == StepKind::Sync, &mut entry.events);
            events.start.take_if(|start| start.0 >= cut);
            if events.end.take_if(|end| end.0 >= cut && !is_sync).is_some() {
                // A message goes back to the run if the step that took it is dropped, and may have gone to another since.
                let is_void = events.dropped && entry.message.is_some();
                (events.instant, events.dropped) = (false, false);
                entry.answer.take_if(|_| is_void || !entry.request.kind.is_command());
            }
            let times = [Some(events.begin), events.start, events.end].into_iter().flatten();
            micros = times.map(|At(.., micros)| micros).fold(micros, u64::max);
            rows.push(entry.row(index, true, true));
        }
        (origin.rewound(Duration::from_micros(micros)), rows)
    }

    /// A run that has the steps before the one at `path`, as yet with no key, messages or data. It comes with the children
    /// that those steps have started.
    pub(crate) fn fork(&self, row: &RunRow, origin: &Origin, path: &str) -> Result<(NewRun, Vec<RunId>), Error> {
        let step = self.entries.iter().find(|entry| entry.request.path == path && !entry.request.detail);
        let cut = step.ok_or_else(|| Cause::NoStep(path.to_owned()))?.events.begin.0;
        if let Some(undone) = self.undone_after(cut) {
            return Err(Cause::Undone(undone.request.path.clone()).into());
        }
        let (origin, steps) = self.rewind(origin, cut);
        let children = self.entries[..steps.len()].iter().filter_map(Entry::child).collect();
        let run = NewRun {
            id: random_id(),
            flow: row.flow.clone(),
            queue: row.queue.clone(),
            key: None,
            input: row.input.clone(),
            origin: origin.forked(row.id, path).text(),
            parent: None,
            shares_data: false,
            limit: row.limit.clone().map(|limit| Limit { is_firm: false, ..limit }),
            deadline: None,
            contents: Contents { steps, ..Contents::default() },
        };
        Ok((run, children))
    }

    /// The first command with an undo that was made before the cut, and whose saga was undone after it.
    fn undone_after(&self, cut: u32) -> Option<&Entry> {
        let undos = self.entries.iter().filter(|entry| entry.request.is(Builtin::Undo));
        let is_later: HashMap<_, _> = undos
            .filter_map(|undo| Some((undo.request.parent?, undo.events.end.is_none_or(|end| end.0 >= cut))))
            .collect();
        let has_undo = |&index: &usize| {
            let Entry { request, answer, .. } = &self.entries[index];
            request.is(Builtin::Undoable) && *answer == Some(Answer::Done)
        };
        let is_undone =
            |&index: &usize| self.and_outer(Some(index)).find_map(|saga| is_later.get(&saga)) == Some(&true);
        let commands = (0..self.count_before(cut)).filter(|&index| self.entries[index].request.is_guarded());
        let first = commands.flat_map(|index| self.and_outer(Some(index))).filter(has_undo).filter(is_undone).min();
        first.map(|index| &self.entries[index])
    }
}
