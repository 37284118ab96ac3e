//! Answers a resumed flow from its journal, by the library's schedule.

use std::mem;
use std::task::{Context, Poll};
use std::time::Duration;

use tower_replay::driver::{Decision, StepId, StepRequest};
use tower_replay::resume::{Answering, Diagnosing, Next, Pacing, Schedule};
use tower_replay::run::{Answer, StepKind};

use super::deploys::is_marker;
use super::state::{Phase, State};
use crate::history::Entry;

impl State {
    /// The schedule, while the flow catches up.
    pub(super) fn schedule(&mut self) -> Option<&mut Schedule> {
        self.catch_up.as_mut().map(|catch_up| &mut catch_up.schedule)
    }

    /// Goes live ahead of a request that cannot wait for the flow to go quiet, if the journal is used up.
    pub(super) fn make_way_for(&mut self, request: &StepRequest<'_>) {
        let cannot_wait = request.kind == StepKind::Sync || is_marker(request);
        let is_ready = self.schedule().is_some_and(|schedule| schedule.is_used_up() && !schedule.has_diverged());
        if cannot_wait && is_ready && !self.is_frozen {
            self.go_live();
        }
    }

    /// Gives `None` if the flow is live.
    pub(super) fn begin_again(&mut self, request: &StepRequest<'_>) -> Option<(StepId, Decision)> {
        let (step, decision) = self.schedule()?.begin(request);
        if request.kind.is_command() {
            self.catch_up.as_mut()?.last_command = Some((request.name.clone(), request.location));
        }
        if is_marker(request) && matches!(decision, Decision::Wait) {
            self.old_sides.insert(request.args.to_vec());
        }
        let phase = match decision {
            Decision::Wait => Phase::Unmatched(Box::new(self.request(request)), request.parent),
            _ => Phase::Matched,
        };
        // Nothing has run, so there has been no detail, and the schedule numbers steps as the slots do.
        self.add_slot(phase);
        Some((step, self.reopen(step, decision)))
    }

    pub(super) fn poll_begin_again(&mut self, step: StepId, cx: &Context<'_>) -> Option<Poll<Decision>> {
        let Poll::Ready(decision) = self.schedule()?.poll_begin(step, cx) else { return Some(self.pend(step, cx)) };
        self.slot(step)?.phase = Phase::Matched;
        Some(Poll::Ready(self.reopen(step, decision)))
    }

    /// Fits the schedule's promise of an answer to what the journal has.
    fn reopen(&self, step: StepId, decision: Decision) -> Decision {
        let (Decision::Promise | Decision::Pledge, Some(entry)) = (&decision, self.entry(step)) else {
            return decision;
        };
        let entry = &self.log.entries[entry];
        if entry.is_open() && entry.answer.is_none() && entry.deadline().is_none() {
            // It was in flight, and runs again once the flow is live.
            Decision::Hold
        } else if !entry.is_open() && !entry.events.dropped && entry.request.is_guarded() {
            // The flow saw its answer, so it must again. Workers of the first revision let a cancellable command
            // finish in a branch that was stopping.
            Decision::Pledge
        } else {
            Decision::Promise
        }
    }

    /// A scope has ended, or any step was dropped.
    pub(super) fn end_again(&mut self, step: StepId, answer: &Answer, withdrawn: bool) -> Option<Poll<()>> {
        let poll = if *answer == Answer::Dropped {
            self.schedule()?.dropped(step, withdrawn);
            self.slot(step)?.phase = Phase::Over;
            Poll::Ready(())
        } else {
            self.schedule()?.end(step, matches!(answer, Answer::Panic(_)))
        };
        if self.entry(step).is_some_and(|entry| self.log.entries[entry].is_open()) {
            self.catch_up.as_mut()?.ended.push((step, answer.clone()));
        }
        Some(poll)
    }

    /// Moves the schedule on, given that the flow is quiet. Fails with the time of the event that the flow has yet to
    /// repeat.
    pub(super) fn advance(&mut self) -> Result<(), Duration> {
        let Some(schedule) = self.schedule() else { return Ok(()) };
        match schedule.next() {
            Next::Poll => {}
            Next::Answer(_) => schedule.release(),
            Next::UsedUp => self.go_live(),
            Next::Blocked(at) | Next::Cut(at) => {
                schedule.before_timers();
                return Err(at);
            }
        }
        Ok(())
    }

    /// The journal is used up. The steps that it has open go on, and those that it does not have begin.
    fn go_live(&mut self) {
        if !self.may_go_live() {
            return;
        }
        let Some(catch_up) = self.catch_up.take() else { return };
        let steps = || (0..self.slots.len() as u32).map(StepId);
        let (steps, mut unmatched) = (steps(), Vec::new());
        for step in steps {
            let slot = &mut self.slots[step.0 as usize];
            slot.entry = catch_up.schedule.recorded(step);
            match (slot.entry, mem::replace(&mut slot.phase, Phase::Over)) {
                (Some(entry), _) if self.log.entries[entry].is_open() => {
                    let Entry { request, answer, .. } = &self.log.entries[entry];
                    self.inherited
                        .extend((request.is_guarded() && !request.builtin && answer.is_none()).then_some(step));
                    self.admit(step, entry);
                }
                (None, Phase::Unmatched(request, parent)) => unmatched.push((step, request, parent)),
                _ => _ = self.races.leads.remove(&step),
            }
            self.wake(step);
        }
        for (step, answer) in catch_up.ended {
            _ = self.end(step, answer, None, false);
        }
        for (step, request, parent) in unmatched {
            self.open(step, *request, parent);
        }
    }
}
