//! Tells the tasks that a builder started from those of the flow.
//!
//! What the builder's loops do, such as an hourly clean-up, has nothing to do with the run. Tasks are told apart by
//! tokio's ids, which only grow.

use tokio::task::{self, Id};

use crate::driver::StepRequest;
use crate::run::Name;
use crate::run::narration::Brief;

#[derive(Default)]
pub(crate) struct Background {
    /// Whether a start-up is being replayed, in which every task is the builder's.
    pub(crate) is_starting: bool,
    /// Tasks that are older than this one are the builder's.
    pub(crate) before: Option<Id>,
    /// So are those that are younger than this one.
    pub(crate) after: Option<Id>,
    /// The first command that such a task was left waiting for.
    pub(crate) waiting: Option<Name>,
}

impl Background {
    /// Whether the caller is such a task, and so cannot fail the try.
    pub(crate) fn has_caller(&self) -> bool {
        task::try_id().is_some_and(|task| {
            self.before.is_some_and(|first| task < first) || self.after.is_some_and(|last| task > last)
        })
    }

    /// Whether the command is such a task's, and is to be left unanswered.
    pub(crate) fn holds(&mut self, request: &StepRequest<'_>) -> bool {
        let holds = self.has_caller() || self.is_starting && task::try_id().is_some();
        if holds {
            self.leave_waiting(request);
        }
        holds
    }

    pub(crate) fn leave_waiting(&mut self, request: &StepRequest<'_>) {
        self.waiting.get_or_insert_with(|| request.name.clone());
    }

    /// A possible cause, for code that waits in vain.
    pub(crate) fn cause(&self) -> Option<String> {
        let name = Brief(self.waiting.as_ref()?);
        Some(if self.is_starting {
            format!(
                "A task of the builder's asked for `{name}`, which has no answer. If the builder waits for that task, \
                 start it with `tower_replay::spawn(..)` or `tower_replay::spawn_blocking(..)`, and record again."
            )
        } else {
            format!(
                "A task of the builder's asked for `{name}`, which is no part of the run. If the flow waits for that \
                 task, as for a worker's reply, put `#[tower_replay::command]` on the function that waits."
            )
        })
    }
}
