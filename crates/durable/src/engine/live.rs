//! The steps of a flow that has used up its journal.

use std::mem;
use std::task::{Context, Poll};

use tower_replay::DivergenceKind;
use tower_replay::driver::{Decision, StepId};
use tower_replay::run::{Answer, Builtin, Probe, StepKind, printable};

use super::state::{Counts, Phase, State};
use crate::history::StoredRequest;

pub(super) const AMEND: &str = "Deploy code that reads it, or give the step its output with `Handle::resume_with`.";

impl StoredRequest {
    /// Adds it to the counts that it is in from its beginning to its end, or with -1 takes it out.
    fn count(&self, counts: &mut Counts, change: isize) {
        let is_unrepeatable = self.kind == StepKind::Task && (self.detail || self.is(Builtin::SpawnBlocking));
        for (count, is_in) in [
            (&mut counts.busy, self.is_guarded() || is_unrepeatable),
            (&mut counts.sleeping, self.wait.is_some() && !self.is(Builtin::Timeout)),
            (&mut counts.synchronous, self.kind == StepKind::Sync && !self.detail),
        ] {
            *count = count.wrapping_add_signed(if is_in { change } else { 0 });
        }
    }

    /// How a report names it.
    pub(super) fn describe(&self) -> String {
        printable(&format!("step {}: `{}`", self.path, self.name)).into_owned()
    }
}

impl State {
    /// Adds a new step to the log.
    pub(super) fn open(&mut self, step: StepId, mut request: StoredRequest, parent: Option<StepId>) {
        request.parent = parent.and_then(|parent| self.entry(parent));
        let Some(entry) = self.begin_carried(request) else { return };
        self.slots[step.0 as usize].entry = Some(entry);
        self.admit(step, entry);
    }

    /// Takes charge of a step that the log has open.
    pub(super) fn admit(&mut self, step: StepId, index: usize) {
        let entry = &self.log.entries[index];
        entry.request.count(&mut self.counts, 1);
        self.slots[step.0 as usize].phase = match (entry.answer.is_some(), entry.deadline()) {
            (true, _) => Phase::Answered(0),
            (false, Some(deadline)) => {
                self.timers.insert((deadline, step));
                self.log.ticket();
                Phase::Sleeping
            }
            (false, None) if entry.request.is_guarded() => {
                self.log.flush();
                Phase::Held(self.ticket(step))
            }
            (false, None) => Phase::Running,
        };
    }

    /// What becomes of a step that has been admitted.
    pub(super) fn decision(&self, step: StepId) -> Decision {
        match self.slots.get(step.0 as usize).map(|slot| &slot.phase) {
            Some(Phase::Held(_)) => Decision::Hold,
            Some(Phase::Running) => Decision::Live,
            Some(Phase::Sleeping | Phase::Answered(_)) => Decision::Promise,
            _ => Decision::Halt,
        }
    }

    /// Has `step` woken when the journal has everything so far.
    pub(super) fn ticket(&mut self, step: StepId) -> u64 {
        let ticket = self.log.ticket();
        self.ticketed.push_back((ticket, step));
        self.confirm(self.durable);
        ticket
    }

    /// A write has stored every change up to this ticket, so the steps that waited for that can go on.
    pub(super) fn confirm(&mut self, take: u64) {
        self.durable = self.durable.max(take);
        while let Some((_, step)) = self.ticketed.pop_front_if(|(ticket, _)| *ticket <= self.durable) {
            self.wake(step);
        }
    }

    pub(super) fn poll_start(&mut self, step: StepId, cx: &Context<'_>) -> Poll<()> {
        let Some(index) = self.entry(step) else { return Poll::Pending };
        let (entry, phase) = (&self.log.entries[index], &mut self.slots[step.0 as usize].phase);
        match *phase {
            Phase::Held(ticket) if ticket > self.durable || self.is_draining => return self.pend(step, cx),
            Phase::Held(_) => {
                *phase = Phase::Running;
                self.counts.running += 1;
                self.starting = entry.request.builtin.then_some(step);
            }
            Phase::Running if entry.request.kind == StepKind::Task => self.log.start(index),
            _ => {}
        }
        Poll::Ready(())
    }

    /// A step has finished, or with [`Answer::Dropped`] was dropped.
    pub(super) fn end(&mut self, step: StepId, answer: Answer, probe: Option<Probe>, instant: bool) -> Poll<()> {
        let Some(index) = self.entry(step) else { return Poll::Ready(()) };
        let (request, phase) = (&self.log.entries[index].request, &mut self.slots[step.0 as usize].phase);
        let is_guarded = request.is_guarded();
        match mem::replace(phase, Phase::Over) {
            Phase::Over => return Poll::Ready(()),
            Phase::Running if is_guarded => self.counts.running -= 1,
            _ => {}
        }
        self.inherited.remove(&step);
        self.has_advanced |= is_guarded && answer != Answer::Dropped;
        if answer == Answer::Dropped {
            self.settle(step, index, None);
            return Poll::Ready(());
        }
        let omission = if let Answer::Output(output) = &answer { output.omission() } else { None };
        let headline = omission.filter(|_| !request.detail).map(|reason| {
            format!("{} gave a result that cannot be stored: {}", request.describe(), printable(&reason))
        });
        // A panic and a veto cannot be held back, so they go with the next write.
        let must_wait = is_guarded && !matches!(answer, Answer::Panic(_) | Answer::Veto(_));
        if !self.is_frozen || request.kind.is_command() {
            self.log.answer(index, answer, probe);
        }
        if must_wait {
            self.slots[step.0 as usize].phase = Phase::Answered(self.ticket(step));
        } else {
            self.settle(step, index, Some(instant));
        }
        if let Some(headline) = headline {
            self.park(DivergenceKind::Omitted, headline, AMEND);
        }
        if must_wait { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Lets the flow see a step's answer once the journal has it. Gives the step's place in the log.
    pub(super) fn poll_seen(&mut self, step: StepId, cx: &Context<'_>) -> Poll<usize> {
        let Some(index) = self.entry(step) else { return Poll::Pending };
        match self.slots[step.0 as usize].phase {
            Phase::Answered(ticket) if ticket <= self.durable => {
                if self.log.entries[index].answer.is_none() {
                    self.log.answer(index, Answer::Done, None);
                }
                self.slots[step.0 as usize].phase = Phase::Over;
                self.settle(step, index, Some(false));
                Poll::Ready(index)
            }
            Phase::Over => Poll::Ready(index),
            _ => self.pend(step, cx),
        }
    }

    /// The step is over. `instant` is `None` if it was dropped.
    fn settle(&mut self, step: StepId, index: usize, instant: Option<bool>) {
        let entry = &self.log.entries[index];
        entry.request.count(&mut self.counts, -1);
        if let Some(deadline) = entry.deadline() {
            self.timers.remove(&(deadline, step));
            self.races.release();
        }
        self.races.leads.remove(&step);
        match (instant, entry.message) {
            // A synchronous step has no state between its beginning and its end to be resumed in.
            _ if self.is_frozen && entry.request.kind != StepKind::Sync => {}
            (Some(instant), _) => self.log.end(index, instant),
            (None, message) => {
                self.log.drop_step(index);
                message.into_iter().for_each(|message| self.inbox.give_back(message));
            }
        }
    }

    /// Parks the run because a step that is running cannot go on. The step stays open in the journal.
    pub(super) fn park_at(&mut self, step: StepId, kind: DivergenceKind, why: &str, advice: &str) {
        let Some(index) = self.entry(step) else { return };
        let request = &self.log.entries[index].request;
        if let (Phase::Running, true) =
            (mem::replace(&mut self.slots[step.0 as usize].phase, Phase::Over), request.is_guarded())
        {
            self.counts.running -= 1;
        }
        self.park(kind, format!("{} {why}", request.describe()), advice);
    }

    /// Whether the run has got past whatever it was doing when it was taken over.
    pub(super) fn is_sound(&self) -> bool {
        self.catch_up.is_none() && self.inherited.is_empty() && (self.has_advanced || self.is_idle())
    }

    /// Whether the flow only waits for things that the journal can wake it for.
    pub(super) fn is_idle(&self) -> bool {
        let Counts { busy, listening, sleeping, .. } = self.counts;
        busy == listening && listening + sleeping > 0 && self.ticketed.is_empty()
    }

    /// Whether dropping the flow now would cut no work short.
    pub(super) fn is_drained(&self) -> bool {
        self.counts.running == self.counts.listening && self.counts.synchronous == 0
    }
}
