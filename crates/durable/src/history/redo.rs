//! Prepares a run that has failed to make its failed undos again.
//!
//! The run is [rewound](super::rewind) to where the first of them began, and the flow goes over the rest a second time.
//! So that nothing else happens twice, each step that was cut off is carried along in the run's origin. When the flow
//! asks for it again, it gets its old key, and its old answer unless that is why the undo failed.

use std::collections::{HashMap, HashSet};

use tower_replay::run::{Answer, Builtin, RunId, StepKind, Suffix};
use uuid::Uuid;

use super::entry::{Entry, Events, to_json};
use super::log::Log;
use super::origin::{Origin, Redo};
use crate::error::{Cause, Error};
use crate::journal::{Message, StepRow};

/// An undo: the place of its saga's task in the log, and its number there.
type Undo = (usize, u32);

impl Redo {
    /// The steps that were cut off, by their addresses.
    pub(crate) fn carried(&self) -> Result<Vec<(String, Entry)>, Error> {
        let read = |(address, (request, answer)): (&String, &(String, Option<String>))| {
            let (request, answer, events) = (Some(request.clone()), answer.clone(), to_json(&Events::default()));
            Ok((address.clone(), Entry::read(&StepRow { step: 0, request, answer, events })?))
        };
        self.steps.iter().map(read).collect()
    }
}

impl Log {
    /// The innermost undo that a step is part of, and the position in that undo of the step that holds it.
    pub(crate) fn undo_around(&self, index: Option<usize>) -> Option<(Undo, u32)> {
        self.and_outer(index).find_map(|index| {
            let request = &self.entries[index].request;
            request.parent.zip(request.undo).map(|(task, (number, position))| ((task, number), position))
        })
    }

    /// How [`Redo`] names an undo.
    pub(crate) fn undo_name(&self, (task, number): Undo) -> (String, u32) {
        (self.address(&self.entries[task].request), number)
    }

    /// The origin and the steps with which the run, which has ended with `fault`, retries its undos.
    pub(crate) fn redo(
        &self,
        origin: &Origin,
        messages: &[Message],
        fault: String,
    ) -> Result<(Origin, Vec<StepRow>), Error> {
        if self.has_unmarked_undos() {
            return Err(Cause::UnmarkedUndos.into());
        }
        let tasks = self.entries.iter().enumerate();
        let failed: HashSet<Undo> =
            tasks.flat_map(|(task, entry)| entry.failed_undos.iter().map(move |&number| (task, number))).collect();
        let cut = self.first_of(&failed);
        let (mut rewound, steps) = self.rewind(origin, cut);

        // An earlier retry may not have come to all of its steps.
        let mut redo = Redo { fault, ..origin.redo.clone().unwrap_or_default() };
        redo.failed.extend(failed.iter().map(|&undo| self.undo_name(undo)));
        let broken = self.broken_steps();
        let has_broken: HashSet<Undo> = broken.iter().map(|(undo, _)| *undo).collect();
        let runs_again = |place: (Undo, u32)| {
            failed.contains(&place.0) && (broken.contains(&place) || !has_broken.contains(&place.0))
        };
        let replaced = self.children_that_broke(messages, runs_again);
        redo.replaced.extend(&replaced);

        for index in (steps.len()..self.entries.len()).filter(|&index| !self.entries[index].request.detail) {
            let (entry, place) = (self.keyed(origin, index), self.undo_around(Some(index)));
            let (address, is_command) = (self.address(&entry.request), entry.request.kind.is_command());
            let keeps_answer = match place.filter(|(undo, _)| failed.contains(undo)) {
                None => is_command || (entry.request.wait.is_some() && !entry.events.dropped),
                Some(_) if entry.once.is_some_and(|key| replaced.contains_key(&key)) => false,
                Some((undo, _)) if matches!(entry.answer, Some(Answer::Output(_))) => {
                    let is_unrepeatable =
                        entry.request.kind == StepKind::Sync || entry.once.is_some() || entry.message.is_some();
                    is_unrepeatable || has_broken.contains(&undo)
                }
                Some(place) => is_command && has_broken.contains(&place.0) && !broken.contains(&place),
            };
            let row = entry.row(index, true, keeps_answer && !(entry.events.dropped && entry.message.is_some()));
            redo.steps.insert(address, (row.request.unwrap_or_default(), row.answer));
            redo.succeeded
                .extend(place.filter(|(undo, _)| !failed.contains(undo)).map(|(undo, _)| self.undo_name(undo)));
        }
        rewound.redo = Some(redo);
        Ok((rewound, steps))
    }

    /// The children that did not complete, and were awaited at a place that runs again. Each is the last that a step
    /// with this idempotency key started: if a later attempt's child has completed, the work is done.
    fn children_that_broke(
        &self,
        messages: &[Message],
        runs_again: impl Fn((Undo, u32)) -> bool,
    ) -> HashMap<Uuid, RunId> {
        let broken_wait = |(index, entry): (usize, &Entry)| {
            let has_broken = matches!(entry.answer, Some(Answer::Fault(_)));
            let topic = &messages.get(entry.message? as usize)?.topic;
            (has_broken && runs_again(self.undo_around(Some(index))?)).then_some(topic)
        };
        let topics: HashSet<_> = self.entries.iter().enumerate().filter_map(broken_wait).collect();
        let mut last: HashMap<_, _> = self.entries.iter().filter_map(|entry| entry.once.zip(entry.child())).collect();
        last.retain(|_, child| topics.contains(&Message::child_topic(*child)));
        last
    }

    /// Whether a worker of an earlier revision made some of the undos. Those did not note where one undo ends.
    fn has_unmarked_undos(&self) -> bool {
        let entries = || self.entries.iter().filter(|entry| !entry.request.detail);
        let lacks_place = |Entry { request, .. }: &Entry| {
            let is_under_task = request.parent.is_some_and(|task| self.entries[task].request.is(Builtin::Undo));
            is_under_task && request.place.position.is_some() && request.undo.is_none()
        };
        // A saga's task also fails for the undo of an inner saga, so not each that has failed has a mark.
        let has_failed = entries().any(|entry| entry.request.is(Builtin::Undo) && entry.answer == Some(Answer::Failed));
        entries().any(lacks_place) || (has_failed && entries().all(|entry| entry.failed_undos.is_empty()))
    }

    /// The order of the first event of these undos. One that made no step has the event that followed it.
    fn first_of(&self, undos: &HashSet<Undo>) -> u32 {
        let is_from_there = |Entry { request, .. }: &&Entry| {
            let Some((task, (number, _))) = request.parent.zip(request.undo) else { return false };
            self.entries[task].failed_undos.first().is_some_and(|&first| first <= number)
        };
        let ends = undos.iter().filter_map(|&(task, _)| self.entries[task].events.end);
        let first = self.entries.iter().find(is_from_there).map(|entry| entry.events.begin);
        ends.chain(first).map(|at| at.0).min().unwrap_or(u32::MAX)
    }

    /// The positions in undos at which a step broke or timed out, and no later attempt or fallback made up for that.
    fn broken_steps(&self) -> HashSet<(Undo, u32)> {
        let mut is_broken = HashMap::new();
        for Entry { request, answer, events, .. } in &self.entries {
            let Some((task, (number, position))) = request.parent.zip(request.undo) else { continue };
            let has_broken = match request.kind {
                _ if matches!(request.place.suffix, Suffix::Wait(_)) => continue,
                StepKind::Timer => request.is(Builtin::Timeout) && !events.dropped,
                _ => !matches!(answer, Some(Answer::Output(_) | Answer::Done)),
            };
            is_broken.insert(((task, number), position), has_broken);
        }
        is_broken.into_iter().filter_map(|(place, is_broken)| is_broken.then_some(place)).collect()
    }
}
