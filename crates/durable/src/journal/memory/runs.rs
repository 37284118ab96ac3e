//! How runs move on in the journal in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tower_replay::run::RunId;

use super::tables::{StoredRun, Tables};
use crate::journal::error::JournalError;
use crate::journal::requests::{Claim, Control, Created, NewRun, Pick};
use crate::journal::rows::{Datum, Flags, Message, RunRow, Status, StepRow};
use crate::journal::writes::{Effect, Then, Write};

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
        let NewRun { id, flow, queue, key, input, origin, parent, shares_data, limit, deadline, contents } =
            new.clone();
        let name = key.clone().map(|key| (flow.clone(), key));
        if let Some(&held) = name.as_ref().and_then(|name| self.started.get(name)) {
            let is_child = !shares_data && parent.is_some_and(|parent| self.unended(parent).is_some());
            let its_parent = self.runs[&held].row.parent;
            let is_let_go = its_parent.is_some_and(|its| Some(its) == parent || self.unended(its).is_none());
            let held = &mut self.get(held).row;
            let is_undone = matches!(held.status, Status::Compensated | Status::Cancelled);
            if !(is_child && is_undone && is_let_go && held.owner == held.id) {
                return Created::Held(Box::new(held.clone()));
            }
            held.key = None;
        }
        let (mut owner, mut flags) = (id, Flags { cancelled: false, mail: contents.messages.len() as u64 });
        if let Some(parent) = parent {
            let Some(parent) = self.unended(parent) else { return Created::NoParent };
            parent.children.push(id);
            (owner, flags.cancelled) = (if shares_data { parent.row.owner } else { id }, parent.row.flags.cancelled);
        }
        self.created += 1;
        let row = RunRow {
            id,
            seq: self.created,
            flow,
            queue,
            key,
            input,
            origin,
            parent,
            owner,
            status: Status::Queued,
            result: None,
            flags,
            epoch: u64::from(!contents.steps.is_empty()),
            takeovers: 0,
            was_parked: false,
            began: self.time(),
            moved: self.time(),
            ended: None,
            deadline: deadline.and_then(|deadline| self.time().checked_add(deadline)),
            limit,
        };
        let other = contents.receipts_of.and_then(|other| self.runs.get(&other));
        let mut receipts = other.map(|other| other.receipts.clone()).unwrap_or_default();
        receipts.extend(contents.receipt.map(|receipt| (receipt.key, receipt.fingerprint)));
        let run = StoredRun {
            row,
            writes: 0,
            due: None,
            restarted: None,
            children: Vec::new(),
            steps: contents.steps.into_iter().map(|row| (row.step, row)).collect(),
            messages: contents.messages,
            receipts,
            data: contents.data,
            parked_by: Vec::new(),
            on_request: false,
            is_admitted: false,
        };
        self.runs.insert(id, run);
        self.started.extend(name.map(|name| (name, id)));
        self.deadlines.extend(deadline.map(|deadline| (self.now().saturating_add(deadline), id)));
        self.line_up(id);
        self.queue(id);
        Created::New
    }

    pub(super) fn claim(&mut self, claim: &Claim) -> Vec<RunRow> {
        let is_running = |row: &RunRow| row.status == Status::Running;
        let takeovers = |row: &RunRow| row.takeovers + u64::from(is_running(row));
        let mut room = claim.running_at_most.map_or(u64::MAX, |at_most| {
            let rows = self.due.values().map(|id| &self.runs[id].row);
            at_most.saturating_sub(rows.filter(|row| is_running(row) && row.queue == claim.queue).count() as u64)
        });
        let candidates: Vec<_> = match claim.pick {
            Pick::Parked(_) => self.parked.values().copied().collect(),
            _ => self.due.range(..=(self.now(), u64::MAX)).map(|(_, &id)| id).collect(),
        };
        let mut claimed = Vec::new();
        for id in candidates {
            if claimed.len() == claim.limit {
                break;
            }
            let StoredRun { row, parked_by, on_request, .. } = &self.runs[&id];
            let is_picked = match claim.pick {
                Pick::Due => takeovers(row) < Pick::SUSPECT,
                Pick::Suspect => takeovers(row) >= Pick::SUSPECT,
                Pick::Parked(worker) => !on_request && !parked_by.contains(&worker),
            };
            let is_wanted = row.queue == claim.queue && claim.flows.contains(&row.flow) && !claim.except.contains(&id);
            let needs = u64::from(!is_running(row));
            if is_picked && is_wanted && needs <= room && self.admit(id) {
                room -= needs;
                let row = &mut self.get(id).row;
                (row.takeovers, row.result, row.epoch) = (takeovers(row), None, row.epoch + 1);
                let run = self.set_status(id, Status::Running, Some(claim.lease));
                run.writes = 0;
                claimed.push(run.row.clone());
            }
        }
        claimed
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
            let is_too_late = run.row.flags.cancelled && write.then.yields_to_cancel();
            !is_too_late
                && run.row.status == Status::Running
                && run.row.epoch == write.epoch
                && run.writes < write.number
        })
    }

    fn apply(&mut self, write: &Write) {
        let (id, now) = (write.run, self.time());
        let run = self.set_status(id, Status::Running, Some(write.lease));
        run.writes = write.number;
        run.put_steps(&write.steps);
        if write.is_sound {
            run.row.takeovers = 0;
        }
        if write.has_moved() {
            run.row.moved = now;
        }
        let owner = run.row.owner;
        for effect in &write.effects {
            match effect {
                Effect::Post(to, message) => _ = self.post(*to, message.clone()),
                Effect::Start(new) => _ = self.insert(new),
                Effect::TryStart { run, reply } => {
                    let payload = self.insert(run).reply(run);
                    self.post(id, Message::new(reply.clone(), payload));
                }
                Effect::Cancel(run) => _ = self.control(*run, &Control::Cancel),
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
            Then::Restart { origin, events, forget, .. } => {
                let (run, forget): (_, BTreeSet<_>) = (self.get(id), forget.iter().collect());
                let mut numbers = 0..;
                run.messages.retain(|_| numbers.next().is_some_and(|number| !forget.contains(&number)));
                (run.row.origin, run.row.flags.mail) = (origin.clone(), run.messages.len() as u64);
                (run.steps, run.restarted) = (BTreeMap::new(), Some(now));
                self.queue(id);
                self.queue_events(events);
            }
            Then::Close { status, result, events, secrets, .. } => {
                self.end(id, *status, Some(result), secrets.as_deref());
                self.queue_events(events);
            }
        }
    }

    pub(super) fn post(&mut self, id: RunId, message: Message) -> Option<RunId> {
        let run = self.unended(id)?;
        run.messages.push(message);
        run.row.flags.mail += 1;
        self.wake(id);
        Some(id)
    }

    pub(super) fn end(&mut self, id: RunId, status: Status, result: Option<&str>, secrets: Option<&str>) {
        let now = self.time();
        let run = self.set_status(id, status, None);
        (run.row.result, run.row.moved, run.row.ended) = (result.map(str::to_owned), now, Some(now));
        if let Some(parent) = run.row.parent {
            self.post(parent, Message::ending(id, status, result, secrets));
        }
        self.pass_turn(id);
    }

    fn wake(&mut self, id: RunId) {
        if self.runs[&id].row.status == Status::Waiting {
            self.queue(id);
        }
    }

    pub(super) fn queue(&mut self, id: RunId) {
        self.set_status(id, Status::Queued, Some(Duration::ZERO));
    }

    pub(super) fn set_status(&mut self, id: RunId, status: Status, due_in: Option<Duration>) -> &mut StoredRun {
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

    pub(super) fn unended(&mut self, id: RunId) -> Option<&mut StoredRun> {
        self.runs.get_mut(&id).filter(|run| !run.row.status.has_ended())
    }

    pub(super) fn get(&mut self, id: RunId) -> &mut StoredRun {
        self.runs.get_mut(&id).expect("a run stays until it has ended and no other shares its data")
    }
}

impl StoredRun {
    pub(super) fn put_steps(&mut self, steps: &[StepRow]) {
        for mut row in steps.iter().cloned() {
            if let Some(earlier) = self.steps.remove(&row.step) {
                (row.request, row.answer) = (row.request.or(earlier.request), row.answer.or(earlier.answer));
            }
            self.steps.insert(row.step, row);
        }
    }
}
