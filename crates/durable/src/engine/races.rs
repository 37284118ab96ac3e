//! Which the flow sees first: a message, a deadline or a cancel.
//!
//! A worker may look long after all three have happened, so the order goes by when they did:
//!
//! - A message that was sent after a deadline is held back until the flow has seen that timer end.
//! - A timer that is up is held back while a step is on its way to a message that was sent in time. If any step waits
//!   for a message, the journal is first asked for the news since the deadline.
//! - A flow that takes such a message gets the time that was left when it was sent, for the commands that follow.
//! - Timers end one at a time, in the order of their deadlines.
//! - A cancel is held back while a step is on its way to the output of a child that had completed, since nothing will
//!   undo that child.
//!
//! "On its way" ends when the flow is quiet and no step waits for a write, so a step that the flow has put aside holds
//! nothing back for good.

use std::task::{Context, Poll};
use std::time::Duration;

use tower_replay::driver::{DurableStep, StepId};
use tower_replay::run::Answer;

use super::state::{Phase, State};
use crate::journal::{Message, Status};

fn is_completion(message: &Message) -> bool {
    matches!(message.read_ending(), Some((Status::Completed, _)))
}

impl State {
    /// Gives `step` the oldest unread message on `topic`, when it is that message's turn.
    pub(super) fn poll_message(&mut self, step: StepId, topic: &str, cx: &Context<'_>) -> Poll<Message> {
        let oldest = self.inbox.oldest(topic).and_then(|number| Some((number, self.inbox.get(number)?)));
        let (Some(entry), Some((number, (message, sent)))) = (self.entry(step), oldest) else {
            self.inbox.wait(topic, step, cx.waker());
            return Poll::Pending;
        };
        // The reply to an effect is that command's answer, and races nothing.
        if matches!(self.races.leads.get(&step), Some(DurableStep::Receive(_))) {
            let deadlines = [self.timers.first().map(|timer| timer.0), self.races.fired.map(|timer| timer.0)];
            let is_late = deadlines.into_iter().flatten().any(|deadline| deadline < *sent);
            if is_late || (self.races.is_cancel_pending && !is_completion(message)) {
                self.races.held_back.push(cx.waker().clone());
                return Poll::Pending;
            }
            self.races.last_taken = Some((*sent, self.log.now()));
        }
        let message = message.clone();
        self.inbox.mark_read(number);
        self.log.entries[entry].message = Some(number);
        Poll::Ready(message)
    }

    /// The messages that open steps have taken or will take, each with when it was sent.
    fn messages_under_way(&self) -> impl Iterator<Item = &(Message, Duration)> {
        self.races.leads.iter().filter_map(|(&step, lead)| {
            let entry = &self.log.entries[self.entry(step)?];
            self.inbox.get(match (lead, &entry.answer) {
                (DurableStep::Receive(topic), _) => entry.message.or_else(|| self.inbox.oldest(topic))?,
                (DurableStep::Start, Some(Answer::Output(id))) => {
                    self.inbox.oldest(&Message::child_topic(id.to().ok()?))?
                }
                _ => return None,
            })
        })
    }

    pub(super) fn holds_back_cancel(&self) -> bool {
        self.messages_under_way().any(|(message, _)| is_completion(message))
    }

    fn holds_back_timer(&self, (deadline, step): (Duration, StepId)) -> bool {
        let is_stale = self.races.heard_until < deadline;
        // While the worker shuts down, no step starts, so none can get to its message.
        ((is_stale || self.is_draining) && self.races.has_waits())
            || self.races.fired.is_some()
            || (!self.ticketed.is_empty() && self.messages_under_way().any(|(_, sent)| *sent <= deadline))
            || self.has_time_left(deadline, step)
    }

    /// A message that was sent in time may reach the flow only after the deadline, as when no worker was up. The flow
    /// then gets the time that was left at the sending. This says whether it is still at work within that time.
    fn has_time_left(&self, deadline: Duration, timer: StepId) -> bool {
        let (Some((sent, taken)), Some(timer)) = (self.races.last_taken, self.entry(timer)) else { return false };
        let left = deadline.saturating_sub(sent).min(self.log.entries[timer].request.wait.unwrap_or_default());
        self.counts.busy > self.counts.listening && deadline <= taken && self.log.now() < taken + left
    }

    /// The first timer, if it is up.
    fn due_timer(&self) -> Option<(Duration, StepId)> {
        self.timers.first().copied().filter(|(deadline, _)| *deadline <= self.log.now())
    }

    /// Whether a timer is held back until the journal has been asked for messages.
    pub(super) fn timer_needs_news(&self) -> bool {
        self.due_timer().is_some_and(|(deadline, _)| self.races.heard_until < deadline) && self.races.has_waits()
    }

    /// Ends the first timer if it is up, given that the flow is quiet, and says whether anything came of it. The flow
    /// sees it after the answers that came first, so a slow journal does not make a finished command time out.
    pub(super) fn fire_timers(&mut self) -> bool {
        if self.races.fired.take_if(|(_, ticket)| *ticket <= self.durable).is_some() {
            self.races.release();
            return true;
        }
        let Some((deadline, step)) = self.due_timer().filter(|timer| !self.holds_back_timer(*timer)) else {
            return false;
        };
        self.timers.pop_first();
        // Its end may lead to a wait for a message that came in time for a later timer.
        if self.inbox.has_unread() {
            self.races.last_taken = Some((deadline, self.log.now()));
        }
        let ticket = if self.races.fired_at.is_some_and(|at| deadline < at) && self.ticketed.is_empty() {
            self.wake(step);
            self.durable
        } else {
            self.races.fired_at = Some(self.log.now());
            self.ticket(step)
        };
        self.slots[step.0 as usize].phase = Phase::Answered(ticket);
        self.races.fired = Some((deadline, ticket));
        true
    }

    /// How long until the next timer is up.
    pub(super) fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|(deadline, _)| deadline.saturating_sub(self.log.now()))
    }

    /// Whether the next timer is up, and waits for something other than time.
    pub(super) fn is_timer_held_back(&self) -> bool {
        self.due_timer().is_some_and(|timer| self.holds_back_timer(timer))
    }
}
