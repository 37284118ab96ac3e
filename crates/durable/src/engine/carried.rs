//! Steps that the flow makes a second time though the journal does not have them, and which must not run again.
//!
//! That happens when a run's last write was refused for a cancel, and when it was rewound to retry its undos. For the
//! second, each step must be known by its undo, so this also follows a saga from one undo to the next.

use tower_replay::driver::{StepId, StepRequest};
use tower_replay::run::Answer;
use tower_replay::{DivergenceKind, Value};

use super::deploys::beyond_empty_fields;
use super::state::State;
use crate::history::{Entry, Redo, StoredRequest};

fn is_same(one: &StoredRequest, other: &StoredRequest) -> bool {
    let args = |request: &StoredRequest| Value::from_encoded(request.args.as_deref().unwrap_or("{}"));
    one.name == other.name && (one.wait.is_some() || beyond_empty_fields(&args(one), &args(other)).is_empty())
}

impl State {
    pub(super) fn carry(&mut self, steps: impl IntoIterator<Item = (String, Entry)>, redo: Option<&Redo>) {
        self.carried.steps.extend(steps);
        self.carried.steps.values().filter_map(|entry| entry.message).for_each(|number| self.inbox.mark_read(number));
        if let Some(redo) = redo {
            (self.carried.failed, self.carried.succeeded) = (redo.failed.clone(), redo.succeeded.clone());
        }
    }

    /// Adds a step to the log, with the key and the answer that are carried for it, and gives its place. Parks the run
    /// instead if it is a new command in an undo that had succeeded, since it may be an old one that has changed.
    pub(super) fn begin_carried(&mut self, mut request: StoredRequest) -> Option<usize> {
        if request.detail || (self.carried.steps.is_empty() && self.carried.succeeded.is_empty()) {
            return Some(self.log.begin(request));
        }
        let earlier = self.carried.steps.remove(&self.log.address(&request));
        let Some(earlier) = earlier.filter(|earlier| is_same(&earlier.request, &request)) else {
            let own = request.parent.zip(request.undo).map(|(task, (number, _))| (task, number));
            let undo = own.or_else(|| self.log.undo_around(request.parent).map(|(undo, _)| undo));
            if request.is_guarded()
                && undo.is_some_and(|undo| self.carried.succeeded.contains(&self.log.undo_name(undo)))
            {
                let headline = format!("{} is new in an undo that had succeeded", request.describe());
                self.park(
                    DivergenceKind::Extra,
                    headline,
                    "Deploy the code that this undo had, or else terminate the run.",
                );
                return None;
            }
            return Some(self.log.begin(request));
        };
        request.key = earlier.request.key;
        let index = self.log.begin(request);
        if let Some(answer) = earlier.answer {
            if let Answer::Panic(message) = &answer {
                self.known_panics.insert(message.clone());
            }
            let entry = &mut self.log.entries[index];
            (entry.message, entry.secrets, entry.once) = (earlier.message, earlier.secrets, earlier.once);
            self.log.answer(index, answer, earlier.probe);
        }
        Some(index)
    }

    /// Notes the position of an undo's first step.
    pub(super) fn note_undo_step(&mut self, request: &StepRequest<'_>) {
        if let Some((_, first @ None)) = request.parent.and_then(|task| self.undos.get_mut(&task)) {
            *first = request.place.position;
        }
    }

    pub(super) fn note_undone(&mut self, task: StepId, failed: bool) {
        self.undo_failed |= failed;
        let (Some(entry), Some((next, first))) = (self.entry(task), self.undos.get_mut(&task)) else { return };
        let number = *next;
        (*next, *first) = (number + 1, None);
        self.log.entries[entry].failed_undos.extend(failed.then_some(number));
        if !self.carried.failed.is_empty() {
            self.carried.failed.remove(&self.log.undo_name((entry, number)));
        }
    }
}
