//! Finds out whether a stopping branch can still finish its steps in flight.
//!
//! When a parallel fails or a saga is cancelled, its branches may start no new command, but those in flight are waited
//! for. That wait can hang. A flow may have started a command and put it aside, as `buffered` does while its consumer
//! is busy. If the consumer's next step is then held back, nothing ever polls that command again.
//!
//! So a step that is held back starts a check. It wakes the steps in flight, and watches whether any of them is polled.
//! If none is within a few polls, they count as abandoned and the branch is dropped with them.

use std::task::Waker;

use slab::Slab;

/// How many polls of the task a check lasts. Some combinators poll only a few of their futures each time.
const ROUNDS: u8 = 32;

#[derive(Debug, Default)]
pub(super) struct PollCheck {
    in_flight: Slab<Waker>,
    /// The last step that was held back, which keeps the check going.
    held_back: Option<Waker>,
    state: State,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Running,
    /// The branch has been woken, so that a step which is held back finds that out.
    Stopping,
    /// A check is under way, and has lasted this many polls.
    Checking(u8),
    /// A step in flight was polled, so the branch will get further by itself.
    Polled,
    Abandoned,
}

impl PollCheck {
    pub(super) fn enter(&mut self, waker: &Waker) -> usize {
        self.in_flight.insert(waker.clone())
    }

    pub(super) fn was_polled(&mut self, entry: usize, waker: &Waker) {
        self.in_flight[entry].clone_from(waker);
        if let State::Checking(_) = self.state {
            self.state = State::Polled;
        }
    }

    /// A step is no longer in flight. It may have been the only one that was still being polled, so the check starts
    /// over.
    pub(super) fn leave(&mut self, entry: usize) {
        self.in_flight.remove(entry);
        if let (State::Checking(_) | State::Polled, Some(held_back)) = (self.state, &self.held_back) {
            self.state = State::Stopping;
            held_back.wake_by_ref();
        }
    }

    pub(super) fn check(&mut self, held_back: &Waker) {
        self.held_back = Some(held_back.clone());
        let round = match self.state {
            State::Running | State::Stopping => 0,
            State::Checking(round) => round + 1,
            State::Polled | State::Abandoned => return,
        };
        // One step that is polled settles it, and the first usually is, so the others are only woken in the next round.
        self.wake(match round {
            0 => 1,
            1 => usize::MAX,
            _ => 0,
        });
        self.state = if round == ROUNDS { State::Abandoned } else { State::Checking(round) };
        held_back.wake_by_ref();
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
