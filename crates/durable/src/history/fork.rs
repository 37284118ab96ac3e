//! Makes a new run from the steps that an ended one had made before a given step, which is called the cut.

use std::collections::{BTreeMap, HashMap, HashSet};

use tower_replay::run::{Answer, Builtin, RunId, Suffix};

use super::entry::Entry;
use super::log::Log;
use super::origin::{Origin, derived_id, random_id};
use super::secrets::write_list;
use crate::error::{Cause, Error};
use crate::journal::{Contents, Datum, Limit, Message, NewRun, RunRow, Status};

impl Log {
    /// A run that has the steps before the one at `path`, as yet with no key. `messages` and `data` are the ended
    /// run's.
    ///
    /// It comes with the children that those steps have started and have not seen end, each with the path of its step.
    pub(crate) fn fork(
        mut self,
        row: &RunRow,
        origin: &Origin,
        path: &str,
        mut messages: Vec<Message>,
        mut data: BTreeMap<String, Datum>,
    ) -> Result<(NewRun, Vec<(RunId, String)>), Error> {
        let kept = self.entries.iter().position(|entry| entry.request.path == path && !entry.request.detail);
        let kept = kept.ok_or_else(|| Cause::NoStep(path.to_owned()))?;
        let (cut, path_of) = (self.entries[kept].events.begin.0, |step: usize| self.entries[step].request.path.clone());
        let undoables = self.undoables_before(cut);
        if let Some((&step, _)) = undoables.iter().find(|(_, is_undone)| **is_undone) {
            return Err(Cause::Undone(path_of(step)).into());
        } else if let Some(&step) = undoables.keys().next().filter(|_| row.status == Status::Completed) {
            return Err(Cause::Stands(path_of(step)).into());
        } else if let Some(block) = self.retried_block_across(kept) {
            return Err(Cause::InRetriedBlock(path_of(block)).into());
        }
        for (name, value) in self.data_before(kept) {
            match value {
                Some(value) => data.insert(name, Datum { secrets: write_list(&self.secrets_in(&value)), value }),
                None => data.remove(&name),
            };
        }
        // The reply to an increment that was cut off must not pass for that of the fork's own.
        for number in self.entries[kept..].iter().filter(|entry| entry.is_increment()).filter_map(|it| it.message) {
            messages.get_mut(number as usize).into_iter().for_each(|reply| reply.topic.clear());
        }
        let children = self.children_under_way(cut, &messages);
        let (origin, steps) = self.rewind(origin, cut);
        let run = NewRun {
            // Two forks could each undo the same command, or one count on what the other has undone. So all those that
            // inherit an undo have the same id, and the journal takes only the first.
            id: if undoables.is_empty() { random_id() } else { derived_id(&format!("fork of {}", row.id)) },
            flow: row.flow.clone(),
            queue: row.queue.clone(),
            key: None,
            input: row.input.clone(),
            origin: origin.forked(row.id, path).text(),
            parent: None,
            shares_data: false,
            limit: row.limit.clone().map(|limit| Limit { is_firm: false, ..limit }),
            deadline: None,
            contents: Contents { steps, messages, data, receipt: None, receipts_of: Some(row.id) },
        };
        Ok((run, children))
    }

    fn children_under_way(&self, cut: u32, messages: &[Message]) -> Vec<(RunId, String)> {
        let kept = &self.entries[..self.count_before(cut)];
        let has_ended = |entry: &&Entry| !entry.events.dropped && entry.events.end.is_some_and(|end| end.0 < cut);
        let taken = kept.iter().filter(has_ended).filter_map(|entry| messages.get(entry.message? as usize));
        let seen: HashSet<_> = taken.map(|message| &message.topic).collect();
        let children = kept.iter().filter_map(|entry| Some((entry.child()?, entry.request.path.clone())));
        children.filter(|(child, _)| !seen.contains(&Message::child_topic(*child))).collect()
    }

    /// The places of the steps with an undo that had made a command before the cut, and had not been undone by then.
    /// Each says whether it was undone later.
    fn undoables_before(&self, cut: u32) -> BTreeMap<usize, bool> {
        let undos = self.entries.iter().filter(|entry| entry.request.is(Builtin::Undo));
        let is_undone_later: HashMap<_, _> = undos
            .filter_map(|undo| Some((undo.request.parent?, undo.events.end.is_none_or(|end| end.0 >= cut))))
            .collect();
        let has_undo = |&step: &usize| self.entries[step].request.is(Builtin::Undoable);
        let fate = |step: usize| match self.and_outer(Some(step)).find_map(|saga| is_undone_later.get(&saga)) {
            Some(false) => None,
            Some(true) => Some((step, self.entries[step].answer == Some(Answer::Done))),
            None => Some((step, false)),
        };
        let commands = (0..self.count_before(cut)).filter(|&step| self.entries[step].request.is_guarded());
        commands.flat_map(|step| self.and_outer(Some(step))).filter(has_undo).filter_map(fate).collect()
    }

    /// The first attempt of a retried block that began among the `kept` steps and made a command after them. A block's
    /// idempotency keys all come from its first attempt, so the fork would give that command its old key.
    fn retried_block_across(&self, kept: usize) -> Option<usize> {
        let block_of = |step: usize| {
            let request = &self.entries[step].request;
            let is_attempt = request.kind.is_scope() && matches!(request.place.suffix, Suffix::Attempt(_));
            is_attempt.then_some((request.parent, request.place.position))
        };
        let first_attempts: HashMap<_, _> = (0..kept).rev().filter_map(|step| Some((block_of(step)?, step))).collect();
        let commands = (kept..self.entries.len()).filter(|&step| self.entries[step].request.is_guarded());
        let blocks = commands.flat_map(|step| self.and_outer(Some(step))).filter_map(block_of);
        blocks.filter_map(|block| first_attempts.get(&block).copied()).min()
    }
}
