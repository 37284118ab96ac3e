//! The walk over the recorded events.

use std::time::Duration;

use super::events::{Event, Kind, is_instant};
use super::matching::{Next, Pacing};
use super::state::{Mismatch, Offer, Schedule};
use crate::driver::{StepId, current_poll};
use crate::run::{Answer, StepKind};

/// How many events ahead a try that [wakes early](super::TieBreak::wakes_early) looks.
const EARLY_WAKES: usize = 16;

impl Pacing for Schedule {
    fn next(&mut self) -> Next {
        let before = self.progress;
        let was_following = self.follow.take().is_some_and(|follow| follow != self.cursor);
        self.advance();
        if was_following || self.progress != before {
            return Next::Poll;
        }
        let Some(&Event { kind, step, at, .. }) = self.events.get(self.cursor) else { return Next::UsedUp };
        match (kind, self.offered(self.cursor)) {
            (Kind::Cut, _) => Next::Cut(at),
            // The request was polled once and put aside, which live was enough for it to begin.
            (Kind::Begin, Some(waiter)) => {
                self.bind(waiter, step);
                self.advance();
                Next::Poll
            }
            (Kind::Begin, None) if self.slots[step].span.optional => {
                self.skip(self.cursor);
                self.advance();
                Next::Poll
            }
            (Kind::Finish, _) if self.is_awaited(step) && !self.slots[step].released => Next::Answer(at),
            _ => Next::Blocked(at),
        }
    }

    fn release(&mut self) {
        let Some(&Event { kind: Kind::Finish, step, at, poll, .. }) = self.events.get(self.cursor) else { return };
        (self.last_poll, self.woken_until) = (poll, self.cursor);
        self.now = self.now.max(at);
        self.release_step(step);
        if self.tie_break.lockstep {
            self.wake_ahead();
        }
    }

    fn cut(&mut self) {
        if self.events.get(self.cursor).is_some_and(|event| event.kind == Kind::Cut) {
            self.is_cut = true;
            self.pass(self.cursor);
        }
    }

    fn now(&self) -> Duration {
        self.now
    }

    fn progress(&self) -> u64 {
        self.progress
    }

    fn before_timers(&mut self) {
        self.ages.timer_rounds += 1;
        self.leniency.timers_ran = true;
        let Some(&Event { poll, at, .. }) = self.events.get(self.cursor).filter(|_| self.tie_break.rescue) else {
            return;
        };
        let is_near = |event: &&Event| event.poll == poll || event.at <= at + Duration::from_millis(2);
        for event in self.events[self.cursor..].iter().take_while(is_near).filter(|event| event.kind == Kind::Finish) {
            self.slots[event.step].released |= self.slots[event.step].holder.is_some();
        }
    }

    fn timer_came_first(&mut self) {
        self.ages.timer_rounds += 1;
        (self.leniency.timers_ran, self.leniency.timer_came_first, self.saw_race) = (true, true, true);
    }

    fn paced_answer(&self, polls: u32) -> Option<(Duration, u32)> {
        let &Event { kind, step, at, poll, .. } = self.events.get(self.cursor).filter(|_| self.tie_break.lockstep)?;
        let is_due = kind == Kind::Finish && self.is_awaited(step) && !self.slots[step].released;
        let live_polls = poll.saturating_sub(self.last_poll + 1);
        (is_due && self.due() == Some(self.cursor))
            .then(|| (at, live_polls.saturating_sub(polls.saturating_sub(self.last_own_poll))))
    }
}

impl Schedule {
    pub(super) fn due(&self) -> Option<usize> {
        self.follow.or((self.cursor < self.events.len()).then_some(self.cursor))
    }

    pub(super) fn is_due(&self, kind: Kind, step: usize) -> Option<usize> {
        self.due().filter(|&due| self.events[due].kind == kind && self.events[due].step == step)
    }

    pub(super) fn offered(&self, event: usize) -> Option<usize> {
        self.offer.filter(|offer| offer.event == event)?.waiter
    }

    fn is_awaited(&self, step: usize) -> bool {
        !self.run.steps[step].kind.is_scope()
            && self.slots[step].holder.is_some_and(|holder| !self.waiters[holder].gone)
    }

    /// Whether this try lets an answer of this live poll come before the flow has gone quiet.
    fn is_eager_for(&self, poll: u32) -> bool {
        self.tie_break.eager && self.last_poll == poll
    }

    /// Wakes the requests whose answers come before the next request, so that they are polled ahead of it.
    fn wake_ahead(&mut self) {
        self.woken_until = self.woken_until.max(self.cursor);
        while let Some(&Event { kind, step, done, .. }) =
            self.events.get(self.woken_until).filter(|event| self.is_eager_for(event.poll))
        {
            match kind {
                Kind::Finish if self.is_awaited(step) => {
                    self.slots[step].holder.into_iter().for_each(|holder| self.waiters[holder].wake())
                }
                Kind::Begin if !done && !self.tie_break.lockstep && self.run.steps[step].kind != StepKind::Sync => {
                    return;
                }
                _ => {}
            }
            self.woken_until += 1;
        }
    }

    fn release_step(&mut self, step: usize) {
        self.slots[step].released = true;
        if let Some(holder) = self.slots[step].holder {
            self.waiters[holder].wake();
        }
    }

    /// Passes the events that need nothing more of the flow, and wakes whoever the next one is for.
    ///
    /// A request takes its step only when it is polled, so a `select!` loser that is about to go never takes one.
    pub(super) fn advance(&mut self) {
        while let Some(due) = self.due() {
            let Event { kind, step, poll, .. } = self.events[due];
            if kind == Kind::Cut {
                return;
            }
            let holder = self.slots[step].holder;
            // A step that finished in the poll that began it did not wait for the flow to go quiet.
            let follows_at_once =
                self.is_eager_for(poll) || (self.follow.is_some() && self.run.steps[step].begin.poll == poll);
            match (kind, holder.map(|holder| &mut self.waiters[holder])) {
                (Kind::Begin, _) => match self.find(due) {
                    Some(waiter) => return self.waiters[waiter].wake(),
                    None if self.slots[step].span.optional && self.has_next_arrived(due) => self.skip(due),
                    None => return,
                },
                (Kind::Drop, None) => self.pass(due),
                (Kind::Drop, Some(holder)) if holder.gone => self.pass(due),
                (Kind::Finish, Some(holder)) if holder.arrived && holder.gone => self.pass(due),
                (Kind::Finish, Some(holder)) if holder.arrived => return holder.wake(),
                (Kind::Finish, Some(_)) if follows_at_once => return self.release_step(step),
                (Kind::Start, Some(holder)) => return holder.wake(),
                _ => return,
            }
        }
    }

    /// Offers a `Begin` event to the earliest request that matches it.
    fn find(&mut self, event: usize) -> Option<usize> {
        let offer = self.offer.filter(|offer| offer.event == event);
        if let Some(waiter) = offer.and_then(|offer| offer.waiter).filter(|&waiter| !self.waiters[waiter].gone) {
            return Some(waiter);
        }
        let waiter = self.matching(self.events[event].step, offer.map_or(0, |offer| offer.judged));
        self.offer = Some(Offer { event, waiter, judged: if waiter.is_some() { 0 } else { self.waiters.len() } });
        waiter
    }

    fn matching(&self, index: usize, judged: usize) -> Option<usize> {
        let (step, key) = (&self.run.steps[index], self.slots[index].key);
        let scope = match step.parent {
            Some(parent) => Some(self.slots[parent].holder?),
            None => None,
        };
        let first = |site| self.waiting.first(key.exact(scope, site));
        [first(Some(step.site)), first(None)].into_iter().flatten().min().or_else(|| {
            self.judge.as_ref()?;
            self.waiting.from(key.named(scope), judged).find(|&waiter| {
                let waiter = &self.waiters[waiter];
                waiter.site.is_none_or(|site| site == step.site) && self.differences(step, &waiter.asked).is_empty()
            })
        })
    }

    /// Whether the flow has got to the first required event after an optional one.
    fn has_next_arrived(&self, optional: usize) -> bool {
        self.events[optional].required.map(|next| &self.events[next]).is_some_and(|next| match next.kind {
            Kind::Begin => next.done || self.matching(next.step, 0).is_some(),
            Kind::Finish => self.slots[next.step].holder.is_some_and(|holder| self.waiters[holder].arrived),
            _ => false,
        })
    }

    fn skip(&mut self, begin: usize) {
        self.leniency.skipped.push(self.events[begin].step);
        if let Some(end) = self.slots[self.events[begin].step].span.end {
            self.events[end].done = true;
        }
        self.pass(begin);
    }

    /// Gives a recorded step to a request.
    pub(super) fn bind(&mut self, waiter: usize, index: usize) {
        let step = &self.run.steps[index];
        if step.kind.is_scope() || step.end.poll == step.begin.poll && step.answer != Answer::Dropped {
            self.note_held(waiter, waiter + 1);
        }
        let (request, step) = (&mut self.waiters[waiter], &self.run.steps[index]);
        self.waiting.remove(&request.groups(), waiter);
        (request.holds, self.slots[index].holder, self.offer) = (Some(index), Some(waiter), None);
        self.ages.on_time.insert(request.born.0, self.ages.of(request.task));
        let output =
            if let (Answer::Output(output), true) = (&step.answer, is_instant(step)) { Some(output) } else { None };
        if step.args.iter().chain(output).any(|value| step.omission_in(value).is_some()) {
            self.mismatch.get_or_insert(Mismatch::Omitted(waiter));
        } else if let Some(begin) = self.slots[index].span.begin {
            self.pass(begin);
        }
    }

    /// Whether the event ends the wait for a task whose own end has yet to be repeated.
    fn joins_early(&self, event: usize) -> bool {
        let Event { kind, step, .. } = self.events[event];
        let Some(join) = self.run.steps.get(step).filter(|step| step.kind == StepKind::Join) else { return false };
        let task_end = join.parent.and_then(|task| self.slots[task].span.end);
        (kind == Kind::Finish || (kind == Kind::Begin && join.instant))
            && task_end.is_some_and(|end| !self.events[end].done)
    }

    /// Marks an event as repeated. Only one that was due moves the clock.
    pub(super) fn pass(&mut self, index: usize) {
        let was_due = self.due() == Some(index);
        let event = &mut self.events[index];
        event.done = true;
        self.progress += 1;
        if was_due {
            self.now = self.now.max(event.at);
            self.follow = event.then;
            self.last_poll = event.poll;
            self.last_own_poll = self.last_own_poll.max(current_poll());
            let holder = self.slots.get(event.step).and_then(|slot| slot.holder).filter(|_| event.kind != Kind::Cut);
            if let Some(holder) = holder {
                let waiter = &self.waiters[holder];
                let is_inside = waiter.asked.kind == StepKind::Task && event.kind != Kind::Begin;
                let task = if is_inside { Some(StepId(holder as u32)) } else { waiter.task };
                let (poll, turns) = self.ages.turns.entry(task).or_default();
                *turns += u64::from(event.kind == Kind::Finish && *poll != event.poll);
                *poll = event.poll;
            }
        }
        while let Some(follow) = self.follow.filter(|&follow| self.events[follow].done) {
            self.follow = self.events[follow].then;
        }
        self.follow = self.follow.filter(|&follow| !self.joins_early(follow));
        while self.events.get(self.cursor).is_some_and(|event| event.done) {
            self.cursor += 1;
        }
        self.wake_ahead();
        if self.tie_break.wakes_early {
            self.wake_early();
        }
    }

    /// Wakes the requests whose answers come next, in that order.
    fn wake_early(&mut self) {
        let events = self.events[self.cursor..].iter().take(EARLY_WAKES);
        for event in events.filter(|event| event.kind == Kind::Finish && !event.done) {
            match self.slots[event.step].holder.map(|holder| &mut self.waiters[holder]) {
                Some(waiter) if waiter.asked.kind.is_scope() => {}
                Some(waiter) if waiter.has_waited => waiter.wake(),
                _ if self.tie_break.wakes_past_gaps(self.cursor) => {}
                _ => return,
            }
        }
    }
}
