//! The schedule's side of each [`Driver`](crate::driver::Driver) call.

use std::task::{Context, Poll};

use super::asked::Asked;
use super::events::{Kind, is_instant};
use super::matching::Answering;
use super::state::{Mismatch, Schedule, Waiter, step_groups};
use crate::driver::{Decision, Role, StepId, StepRequest, current_poll};
use crate::run::{Answer, Site, StepKind};

impl Answering for Schedule {
    fn begin(&mut self, request: &StepRequest<'_>) -> (StepId, Decision) {
        let (id, parent) = (self.waiters.len(), request.parent.map(|parent| parent.0 as usize));
        let asked = Asked::new(request, parent.map(|parent| &self.waiters[parent].asked));
        let ((key, claim), site) = (self.key_for(&asked, parent), Site::from(request.location));
        self.waiters.push(Waiter {
            asked,
            key,
            claim,
            parent,
            task: request.task,
            site: self.sites.contains(&key.at(site)).then_some(site),
            holds: None,
            waker: None,
            born: (current_poll(), self.ages.of(request.task)),
            stretch: self.leniency.stretch,
            continues: self.leniency.just_answered(),
            follows_timers: std::mem::take(&mut self.leniency.timers_ran),
            settled_at: usize::MAX,
            has_waited: false,
            arrived: false,
            gone: false,
        });
        self.waiting.insert(&self.waiters[id].groups(), id);
        let decision = if request.kind == StepKind::Sync { self.begin_sync(id) } else { self.decide(id) };
        self.leniency.stretch += u32::from(matches!(decision, Decision::Wait | Decision::Promise | Decision::Pledge));
        (StepId(id as u32), decision)
    }

    fn poll_begin(&mut self, step: StepId, cx: &Context<'_>) -> Poll<Decision> {
        match self.decide(step.0 as usize) {
            Decision::Wait => self.park(step.0 as usize, cx),
            decision => Poll::Ready(decision),
        }
    }

    fn poll_start(&mut self, step: StepId, cx: &Context<'_>) -> Poll<()> {
        if self.take_turn(step.0 as usize, Kind::Start) { Poll::Ready(()) } else { self.park(step.0 as usize, cx) }
    }

    fn poll_answer(&mut self, step: StepId, cx: &Context<'_>) -> Poll<Answer> {
        let id = step.0 as usize;
        let released = self.waiters[id].holds.filter(|&index| self.slots[index].released && self.mismatch.is_none());
        // A step that was pending live is pending at least once here too.
        if !std::mem::replace(&mut self.waiters[id].has_waited, true) {
            let is_command = self.waiters[id].asked.kind == StepKind::Command;
            if released.is_some() || (is_command && self.tie_break.wakes_itself(id)) {
                cx.waker().wake_by_ref();
            }
            return self.park(id, cx);
        }
        let Some((index, end)) = released.and_then(|index| Some((index, self.slots[index].span.end?))) else {
            return self.park(id, cx);
        };
        let answer = self.run.steps[index].answer.clone();
        if matches!(&answer, Answer::Output(output) if self.run.steps[index].omission_in(output).is_some()) {
            self.mismatch = Some(Mismatch::Omitted(id));
            return Poll::Pending;
        }
        (self.waiters[id].gone, self.waiters[id].settled_at) = (true, self.waiters.len());
        self.leniency.stretch += 1;
        self.leniency.note_answer(id);
        self.leniency.timers_ran = false;
        self.note_overtakers(id, self.events[end].poll);
        self.pass(end);
        self.advance();
        Poll::Ready(answer)
    }

    fn end(&mut self, step: StepId, panicked: bool) -> Poll<()> {
        let (made, waiter) = (self.waiters.len(), &mut self.waiters[step.0 as usize]);
        (waiter.arrived, waiter.gone, waiter.settled_at) = (true, panicked, made);
        self.leniency.stretch += 1;
        self.try_end(step.0 as usize)
    }

    fn poll_end(&mut self, step: StepId, cx: &Context<'_>) -> Poll<()> {
        if self.try_end(step.0 as usize).is_ready() { Poll::Ready(()) } else { self.park(step.0 as usize, cx) }
    }

    /// A request that was made and dropped again before its task moved on is forgiven: live, the other side of a
    /// `select!` may have been polled first.
    fn dropped(&mut self, step: StepId, withdrawn: bool) {
        let id = step.0 as usize;
        // A task that has started has outlived the poll that made it, though its parent may not have moved on.
        let is_brief = self.ages.is_brief(&self.waiters[id]) && !self.ages.has_started(step);
        let (made, waiter) = (self.waiters.len(), &mut self.waiters[id]);
        (waiter.gone, waiter.arrived, waiter.waker) = (true, false, None);
        waiter.settled_at = waiter.settled_at.min(made);
        self.leniency.timer_dropped_one |= self.leniency.timers_ran;
        if self.mismatch.is_some() {
            return;
        }
        let Some(index) = waiter.holds else {
            self.waiting.remove(&waiter.groups(), id);
            self.saw_race = true;
            let is_cut = self.is_cut && waiter.task.is_none();
            self.release_claim(id);
            if is_cut && !self.is_beside_one_in_flight(id) {
                // The caller left before the flow got this far.
            } else if is_brief || withdrawn || is_cut {
                self.leniency.dropped.push(id);
            } else {
                self.mismatch = Some(Mismatch::Unmatched(id));
            }
            return self.advance();
        };
        self.advance();
        let (span, was_dropped) = (self.slots[index].span, self.run.steps[index].answer == Answer::Dropped);
        let Some(begin) = span.begin else { return };
        // An open step had yet to end, so it may be dropped now.
        let may_go = span.end.map_or(!is_brief, |end| {
            // The drops of one poll may come in any order.
            let is_on_time = !is_brief || self.is_cut || self.events[end].poll == self.last_poll;
            self.events[end].done || span.optional || (was_dropped && is_on_time)
        });
        if may_go {
            return;
        }
        self.saw_race = true;
        if !is_brief {
            self.leniency.lost_to_timer = self.leniency.timers_ran.then_some(index);
            self.mismatch = Some(Mismatch::Dropped(id));
            return;
        }
        self.leniency.dropped.push(id);
        self.release_claim(id);
        // It took a step that was meant for another request, so the step is offered again.
        let slot = &mut self.slots[index];
        (slot.holder, slot.released, slot.span.optional) = (None, false, was_dropped && span.end.is_some());
        (self.waiters[id].holds, self.events[begin].done) = (None, false);
        (self.cursor, self.follow) = (self.cursor.min(begin), None);
        self.advance();
    }

    fn asked(&self, step: StepId) -> &Asked {
        &self.waiters[step.0 as usize].asked
    }

    fn recorded(&self, step: StepId) -> Option<usize> {
        self.waiters[step.0 as usize].holds
    }
}

impl Schedule {
    /// A synchronous step cannot wait for the cursor, so where the flow has races it may take its step early.
    fn begin_sync(&mut self, id: usize) -> Decision {
        let decision = self.decide(id);
        if !matches!(decision, Decision::Wait) {
            return decision;
        }
        let waiter = &self.waiters[id];
        let scope = waiter.parent.and_then(|parent| self.waiters[parent].holds);
        let group = waiter.key.exact(scope, waiter.site);
        let nearest = if self.tie_break.spare_continuations { 64 } else { 0 };
        let spared = self.unasked.from(group, 0).take(nearest).find(|&step| !self.is_continuation(step));
        let early = spared.or_else(|| self.unasked.first(group)).or_else(|| {
            let is_same = |&step: &usize| self.differences(&self.run.steps[step], &waiter.asked).is_empty();
            self.unasked.from(waiter.key.named(scope), 0).find(is_same)
        });
        match early.filter(|_| self.has_races) {
            Some(step) => self.bind(id, step),
            None => _ = self.mismatch.get_or_insert(Mismatch::Unmatched(id)),
        }
        self.decide(id)
    }

    /// Whether the step came right after an answer that has yet to be given.
    fn is_continuation(&self, step: usize) -> bool {
        let before = self.slots[step].span.begin.and_then(|begin| self.events.get(begin.checked_sub(1)?));
        before.is_some_and(|event| match event.kind {
            Kind::Finish => !event.done,
            Kind::Begin => {
                !event.done
                    && self.run.steps[event.step].instant
                    && self.run.steps[event.step].kind == StepKind::Command
            }
            _ => false,
        })
    }

    fn decide(&mut self, id: usize) -> Decision {
        self.advance();
        if let Some(due) = self.due().filter(|&due| self.offered(due) == Some(id) && self.mismatch.is_none()) {
            self.bind(id, self.events[due].step);
        }
        let index = match (self.mismatch, self.waiters[id].holds) {
            (Some(_), _) => return Decision::Halt,
            (None, None) => return Decision::Wait,
            (None, Some(index)) => index,
        };
        self.advance();
        let step = &self.run.steps[index];
        if step.kind == StepKind::Sync {
            self.unasked.remove(&step_groups(self.slots[index].key, step), index);
        }
        if step.kind.is_scope() {
            Decision::Live
        } else if is_instant(step) {
            self.waiters[id].gone = true;
            Decision::Answer(step.answer.clone())
        } else if self.waiters[id].asked.role == Role::Receive && step.answer != Answer::Dropped {
            // Such a wait is always cancellable, but workers of the first release let one finish in a branch that was
            // stopping. A user's command gets no such pledge, since making it cancellable is a change to report.
            Decision::Pledge
        } else {
            Decision::Promise
        }
    }

    fn park<T>(&mut self, id: usize, cx: &Context<'_>) -> Poll<T> {
        self.waiters[id].waker = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Passes the request's event of this kind if it is due.
    fn take_turn(&mut self, id: usize, kind: Kind) -> bool {
        self.advance();
        let due = self.waiters[id].holds.and_then(|step| self.is_due(kind, step));
        due.inspect(|&due| self.pass(due)).inspect(|_| self.advance()).is_some()
    }

    fn try_end(&mut self, id: usize) -> Poll<()> {
        let has_ended = self.take_turn(id, Kind::Finish);
        self.waiters[id].gone |= has_ended;
        if !has_ended {
            return Poll::Pending;
        }
        self.note_held(id, self.waiters[id].settled_at);
        self.leniency.note_answer(id);
        Poll::Ready(())
    }

    /// Whether the same poll made the request next to this one, and that one never had its answer live.
    fn is_beside_one_in_flight(&self, id: usize) -> bool {
        let neighbours = [id.wrapping_sub(1), id + 1].into_iter().filter_map(|other| self.waiters.get(other));
        let steps = neighbours.filter(|other| other.born.0 == self.waiters[id].born.0).filter_map(|other| other.holds);
        steps.map(|step| &self.run.steps[step]).any(|step| step.kind.is_command() && step.answer == Answer::Dropped)
    }
}
