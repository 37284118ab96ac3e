//! How runs move on in the journal in memory.

use std::time::Duration;

use tower_replay::run::RunId;

use super::tables::{StoredRun, Tables};
use crate::journal::error::JournalError;
use crate::journal::requests::{Claim, Control, Created, Effect, NewRun, Pick, Then, Write};
use crate::journal::rows::{Datum, Flags, Message, RunRow, Status, StepRow};

impl Tables {
    pub(super) fn create(&mut self, new: &NewRun) -> Result<Created, JournalError> {
        self.check_id(new)?;
        Ok(self.insert(new))
    }

    fn check_id(&self, new: &NewRun) -> Result<(), JournalError> {
        match self.runs.contains_key(&new.id) {
            true => Err(JournalError::refusal(format!("it has a run {} already", new.id))),
            false => Ok(()),
        }
    }

    fn insert(&mut self, new: &NewRun) -> Created {
        let NewRun { id, flow, queue, key, input, origin, parent, shares_data } = new.clone();
        let name = key.clone().map(|key| (flow.clone(), key));
        if let Some(held) = name.as_ref().and_then(|name| self.started.get(name)) {
            return Created::Held(Box::new(self.runs[held].row.clone()));
        }
        let (mut owner, mut flags) = (id, Flags::default());
        if let Some(parent) = parent {
            let Some(parent) = self.unended(parent) else { return Created::NoParent };
            parent.children.push(id);
            (owner, flags.cancelled) = (if shares_data { parent.row.owner } else { id }, parent.row.flags.cancelled);
        }
        self.created += 1;
        let (seq, status) = (self.created, Status::Queued);
        let (result, epoch, takeovers, was_parked) = Default::default();
        let row = RunRow {
            id,
            seq,
            flow,
            queue,
            key,
            input,
            origin,
            parent,
            owner,
            status,
            result,
            flags,
            epoch,
            takeovers,
            was_parked,
        };
        let (writes, due, ended, children, steps, messages, data, parked_by, on_request) = Default::default();
        self.runs
            .insert(id, StoredRun { row, writes, due, ended, children, steps, messages, data, parked_by, on_request });
        self.started.extend(name.map(|name| (name, id)));
        self.queue(id);
        Created::New
    }

    pub(super) fn claim(&mut self, claim: &Claim) -> Vec<RunRow> {
        let takeovers = |row: &RunRow| row.takeovers + u64::from(row.status == Status::Running);
        let is_wanted = |id: &RunId| {
            let StoredRun { row, parked_by, on_request, .. } = &self.runs[id];
            let is_picked = match claim.pick {
                Pick::Due => takeovers(row) < Pick::SUSPECT,
                Pick::Suspect => takeovers(row) >= Pick::SUSPECT,
                Pick::Parked(worker) => !on_request && !parked_by.contains(&worker),
            };
            is_picked && row.queue == claim.queue && claim.flows.contains(&row.flow) && !claim.except.contains(id)
        };
        let due: Vec<_> = match claim.pick {
            Pick::Parked(_) => self.parked.values().copied().filter(is_wanted).take(claim.limit).collect(),
            _ => self
                .due
                .range(..=(self.now(), u64::MAX))
                .map(|(_, &id)| id)
                .filter(is_wanted)
                .take(claim.limit)
                .collect(),
        };
        let lease = |id| {
            let row = &mut self.get(id).row;
            (row.takeovers, row.result, row.epoch) = (takeovers(row), None, row.epoch + 1);
            let run = self.set_status(id, Status::Running, Some(claim.lease));
            run.writes = 0;
            run.row.clone()
        };
        due.into_iter().map(lease).collect()
    }

    pub(super) fn write(&mut self, writes: &[Write]) -> Result<Vec<Option<Flags>>, JournalError> {
        for effect in writes.iter().filter(|write| self.is_next(write)).flat_map(|write| &write.effects) {
            if let Effect::Start(new) = effect {
                self.check_id(new)?;
            }
        }
        for write in writes {
            if self.is_next(write) {
                self.apply(write);
            }
        }
        let flags = |write: &Write| {
            let run = self.runs.get(&write.run)?;
            (run.row.epoch == write.epoch && run.writes == write.number).then_some(run.row.flags)
        };
        Ok(writes.iter().map(flags).collect())
    }

    fn is_next(&self, write: &Write) -> bool {
        self.runs.get(&write.run).is_some_and(|run| {
            let is_too_late =
                run.row.flags.cancelled && matches!(write.then, Then::Close { unless_cancelled: true, .. });
            !is_too_late
                && run.row.status == Status::Running
                && run.row.epoch == write.epoch
                && run.writes < write.number
        })
    }

    fn apply(&mut self, write: &Write) {
        let (id, now) = (write.run, self.now());
        let run = self.set_status(id, Status::Running, Some(write.lease));
        run.writes = write.number;
        run.put_steps(&write.steps);
        if write.is_sound {
            run.row.takeovers = 0;
        }
        let owner = run.row.owner;
        for effect in &write.effects {
            match effect {
                Effect::Post(to, message) => _ = self.post(*to, message.clone()),
                Effect::Start(new) => _ = self.insert(new),
                Effect::Set { name, datum: Some(datum) } => {
                    _ = self.get(owner).data.insert(name.clone(), datum.clone())
                }
                Effect::Set { name, datum: None } => _ = self.get(owner).data.remove(name),
                Effect::Increment { name, by, reply } => {
                    let data = &mut self.get(owner).data;
                    let sum = Effect::sum(data.get(name).map(|datum| &*datum.value), *by);
                    data.extend(sum.clone().map(|value| (name.clone(), Datum { value, secrets: None })));
                    self.post(id, Message::new(reply.clone(), sum.unwrap_or_default()));
                }
            }
        }
        match &write.then {
            Then::Continue => {}
            Then::Wait { seen, at_most } if *seen == self.runs[&id].row.flags => {
                self.set_status(id, Status::Waiting, *at_most);
            }
            Then::Wait { .. } | Then::Release => self.queue(id),
            Then::Park { report, by } => {
                let run = self.set_status(id, Status::Parked, None);
                (run.row.result, run.row.was_parked, run.on_request) = (Some(report.clone()), true, by.is_none());
                run.parked_by.extend(by);
            }
            Then::Close { status, result, events, secrets, .. } => {
                self.end(id, *status, Some(result), secrets.as_deref());
                self.outbox.extend(events.iter().map(|event| (now, event.clone())));
            }
        }
    }

    pub(super) fn control(&mut self, id: RunId, control: &Control) -> Vec<RunId> {
        match control {
            Control::Post(message) => self.post(id, message.clone()).into_iter().collect(),
            Control::Cancel => self.each_descendant(id, |tables, id| {
                tables.get(id).row.flags.cancelled = true;
                tables.wake(id);
            }),
            Control::Terminate => self.each_descendant(id, |tables, id| {
                tables.get(id).row.epoch += 1;
                tables.end(id, Status::Terminated, None, None);
            }),
            Control::Resume(steps) => self.resume(id, |run| run.put_steps(steps)),
            Control::Discard(number) => self.resume(id, |run| {
                run.messages.get_mut(*number as usize).into_iter().for_each(|message| message.topic.clear());
            }),
        }
    }

    fn resume(&mut self, id: RunId, amend: impl FnOnce(&mut StoredRun)) -> Vec<RunId> {
        let Some(run) = self.unended(id).filter(|run| run.row.status == Status::Parked) else { return vec![] };
        amend(run);
        (run.row.result, run.row.takeovers, run.row.was_parked, run.parked_by, run.on_request) = Default::default();
        self.queue(id);
        vec![id]
    }

    /// Changes a run that has not ended, then those of its descendants that have not, and lists them.
    fn each_descendant(&mut self, id: RunId, change: impl Fn(&mut Self, RunId)) -> Vec<RunId> {
        let (mut changed, mut next) = (Vec::new(), Vec::from_iter(self.unended(id).map(|_| id)));
        while let Some(id) = next.pop() {
            next.extend(self.runs.get(&id).into_iter().flat_map(|run| &run.children));
            if self.unended(id).is_some() {
                change(self, id);
                changed.push(id);
            }
        }
        changed
    }

    fn post(&mut self, id: RunId, message: Message) -> Option<RunId> {
        let run = self.unended(id)?;
        run.messages.push(message);
        run.row.flags.mail += 1;
        self.wake(id);
        Some(id)
    }

    fn end(&mut self, id: RunId, status: Status, result: Option<&str>, secrets: Option<&str>) {
        let now = self.now();
        let run = self.set_status(id, status, None);
        (run.row.result, run.ended) = (result.map(str::to_owned), Some(now));
        if let Some(parent) = run.row.parent {
            self.post(parent, Message::ending(id, status, result, secrets));
        }
    }

    fn wake(&mut self, id: RunId) {
        if self.runs[&id].row.status == Status::Waiting {
            self.queue(id);
        }
    }

    fn queue(&mut self, id: RunId) {
        self.set_status(id, Status::Queued, Some(Duration::ZERO));
    }

    fn set_status(&mut self, id: RunId, status: Status, due_in: Option<Duration>) -> &mut StoredRun {
        let due = due_in.map(|due_in| self.now().saturating_add(due_in));
        let run = self.runs.get_mut(&id).expect("the run was just found");
        if let Some(earlier) = std::mem::replace(&mut run.due, due) {
            self.due.remove(&(earlier, run.row.seq));
        }
        self.due.extend(due.map(|due| ((due, run.row.seq), id)));
        if status == Status::Parked {
            self.parked.insert(run.row.seq, id);
        } else {
            self.parked.remove(&run.row.seq);
        }
        run.row.status = status;
        run
    }

    fn unended(&mut self, id: RunId) -> Option<&mut StoredRun> {
        self.runs.get_mut(&id).filter(|run| !run.row.status.has_ended())
    }

    fn get(&mut self, id: RunId) -> &mut StoredRun {
        self.runs.get_mut(&id).expect("a run stays until it has ended and no other shares its data")
    }
}

impl StoredRun {
    fn put_steps(&mut self, steps: &[StepRow]) {
        for mut row in steps.iter().cloned() {
            if let Some(earlier) = self.steps.remove(&row.step) {
                (row.request, row.answer) = (row.request.or(earlier.request), row.answer.or(earlier.answer));
            }
            self.steps.insert(row.step, row);
        }
    }
}
