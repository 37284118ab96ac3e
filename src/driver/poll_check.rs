//! Finds out whether a stopping branch can still finish its steps in flight.
//!
//! A flow may have started a command and put it aside, as `buffered` does while its consumer is busy. If the consumer's
//! next step is then held back, nothing polls that command again, and waiting for it would never end. So a step that is
//! held back calls the poll_check: it wakes those in flight, and sees whether any is polled.

use std::task::Waker;

use slab::Slab;

/// How many polls a step in flight has to answer in. Some combinators poll only a few of their futures each time.
const ROUNDS: u8 = 32;

#[derive(Debug, Default)]
pub(super) struct PollCheck {
    in_flight: Slab<Waker>,
    /// The last step that was held back.
    caller: Option<Waker>,
    state: State,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Running,
    /// The branch has been woken, so that a step which is held back finds that out.
    Stopping,
    Called(u8),
    Answered,
    Abandoned,
}

impl PollCheck {
    pub(super) fn enter(&mut self, waker: &Waker) -> usize {
        self.in_flight.insert(waker.clone())
    }

    pub(super) fn answer(&mut self, entry: usize, waker: &Waker) {
        self.in_flight[entry].clone_from(waker);
        if let State::Called(_) = self.state {
            self.state = State::Answered;
        }
    }

    /// The step that leaves may have been the only one that could answer.
    pub(super) fn leave(&mut self, entry: usize) {
        self.in_flight.remove(entry);
        if let (State::Called(_) | State::Answered, Some(caller)) = (self.state, &self.caller) {
            self.state = State::Stopping;
            caller.wake_by_ref();
        }
    }

    pub(super) fn call(&mut self, caller: &Waker) {
        self.caller = Some(caller.clone());
        let round = match self.state {
            State::Running | State::Stopping => 0,
            State::Called(round) => round + 1,
            State::Answered | State::Abandoned => return,
        };
        // One answer is enough, and the first step usually gives it.
        self.wake(match round {
            0 => 1,
            1 => usize::MAX,
            _ => 0,
        });
        self.state = if round == ROUNDS { State::Abandoned } else { State::Called(round) };
        caller.wake_by_ref();
    }

    /// Whether no step in flight is polled any more. Ask only once the branch's gate is closed.
    pub(super) fn is_abandoned(&mut self) -> bool {
        if self.state == State::Running {
            self.state = State::Stopping;
            self.wake(usize::MAX);
        }
        self.state == State::Abandoned
    }

    fn wake(&self, count: usize) {
        self.in_flight.iter().take(count).for_each(|(_, waker)| waker.wake_by_ref());
    }
}
