//! What is done to a run from outside, in the journal in memory.

use tower_replay::run::RunId;

use super::tables::{StoredRun, Tables};
use crate::journal::requests::Control;
use crate::journal::rows::{Status, StepRow};

impl Tables {
    pub(super) fn control(&mut self, id: RunId, control: &Control) -> Vec<RunId> {
        match control {
            Control::Post(message) => self.post(id, message.clone()).into_iter().collect(),
            Control::Cancel => self.each_descendant(id, false, |tables, id| {
                let run = tables.get(id);
                run.row.flags.cancelled = true;
                if (run.row.status, run.due) == (Status::Queued, None) || run.row.status == Status::Waiting {
                    tables.queue(id);
                }
                if let Some(limit) = tables.runs[&id].row.limit.clone() {
                    tables.wake_next(&limit.key);
                }
            }),
            Control::Terminate => self.each_descendant(id, true, |tables, id| {
                tables.get(id).row.epoch += 1;
                tables.end(id, Status::Terminated, None, None);
            }),
            Control::Resume(steps) => self.resume(id, |run| run.put_steps(steps)),
            Control::Discard(number) => self.resume(id, |run| {
                run.messages.get_mut(*number as usize).into_iter().for_each(|message| message.topic.clear());
            }),
            Control::Reopen { epoch, origin, steps } => self.reopen(id, *epoch, origin, steps).into_iter().collect(),
        }
    }

    pub(super) fn cancel_overdue(&mut self, limit: usize) -> Vec<RunId> {
        let (now, mut cancelled, mut changed) = (self.now(), 0, Vec::new());
        while let Some(&(deadline, id)) = self.deadlines.first().filter(|(at, _)| *at <= now && cancelled < limit) {
            self.deadlines.remove(&(deadline, id));
            if self.unended(id).is_some_and(|run| run.row.deadline.is_some() && !run.row.flags.cancelled) {
                changed.extend(self.control(id, &Control::Cancel));
                cancelled += 1;
            }
        }
        changed
    }

    fn reopen(&mut self, id: RunId, epoch: u64, origin: &str, steps: &[StepRow]) -> Option<RunId> {
        let run = self.runs.get_mut(&id).filter(|run| (run.row.status, run.row.epoch) == (Status::Failed, epoch))?;
        (run.row.result, run.row.ended, run.row.deadline, run.steps, run.is_admitted) = Default::default();
        run.row.limit.iter_mut().for_each(|limit| limit.is_firm = true);
        run.row.origin = origin.to_owned();
        run.put_steps(steps);
        self.line_up(id);
        self.queue(id);
        Some(id)
    }

    fn resume(&mut self, id: RunId, amend: impl FnOnce(&mut StoredRun)) -> Vec<RunId> {
        let Some(run) = self.unended(id).filter(|run| run.row.status == Status::Parked) else { return vec![] };
        amend(run);
        (run.row.result, run.row.takeovers, run.row.was_parked, run.parked_by, run.on_request) = Default::default();
        self.queue(id);
        vec![id]
    }

    /// Changes a run that has not ended, or `may_have_failed`, then those of its descendants that have not, and lists
    /// them.
    fn each_descendant(&mut self, id: RunId, may_have_failed: bool, change: impl Fn(&mut Self, RunId)) -> Vec<RunId> {
        let (mut changed, mut next) = (Vec::new(), vec![id]);
        while let Some(run) = next.pop().and_then(|id| self.runs.get(&id)) {
            let (id, status, is_first) = (run.row.id, run.row.status, changed.is_empty());
            next.extend(run.children.iter().filter(|child| self.runs.contains_key(child)));
            if !status.has_ended() || (is_first && may_have_failed && status == Status::Failed) {
                change(self, id);
                changed.push(id);
            } else if is_first {
                break;
            }
        }
        changed
    }
}
