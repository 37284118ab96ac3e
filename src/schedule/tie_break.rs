//! The choices that a recording leaves open, and how they change from one try to the next.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// How a [`Schedule`](super::Schedule) settles what a recording leaves open. After a divergence, another may match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TieBreak {
    pub(super) number: u32,
    /// Source lines do not decide between identical requests, since the code may have moved.
    pub(super) ignore_sites: bool,
    /// The answers that one live poll got are handed out together, without waiting for the flow to go quiet.
    pub(super) eager: bool,
    /// The flow is also polled exactly as often as it was live. `join!` starts each poll at another branch, so the
    /// count decides which branch sees a channel's messages first.
    pub(super) lockstep: bool,
    /// The requests with the next few answers are woken long before those are due. `FuturesUnordered` polls in the
    /// order of wakes, so this puts them ahead of futures that are added meanwhile, as they may have been live.
    pub(super) wakes_early: bool,
    /// Of several identical synchronous steps, an early request avoids those that came right after an answer.
    pub(super) spare_continuations: bool,
    /// Before timers run, the answers that came at about the same time are made ready, so that they win.
    pub(super) rescue: bool,
}

impl TieBreak {
    /// The choices for try `number`. Number 0 is the default, and the others rotate through the alternatives.
    pub fn number(number: u32) -> Self {
        Self {
            number,
            eager: number % 2 == 1,
            lockstep: number % 4 == 1,
            wakes_early: number % 4 == 3,
            spare_continuations: number % 4 >= 2,
            rescue: number % 3 == 2,
            ignore_sites: number % 5 == 4,
        }
    }

    /// Whether this request wakes its task when it first has to wait.
    ///
    /// A live command may do so, and no recording says which did. It matters because `FuturesUnordered` ends its poll
    /// after two such wakes, before the futures behind them have begun. So the later tries guess.
    pub(super) fn wakes_itself(self, request: usize) -> bool {
        self.lockstep && (self.number == 5 || (self.number > 5 && !self.draw(request).is_multiple_of(3)))
    }

    /// A try that wakes requests early may come to an answer that nothing has asked for yet. This says whether it skips
    /// that answer and goes on, or stops there. The first two such tries take one way each, and the later ones mix
    /// them.
    pub(super) fn wakes_past_gaps(self, event: usize) -> bool {
        self.number == 3 || (self.number > 7 && self.draw(event).is_multiple_of(2))
    }

    fn draw(self, subject: usize) -> u64 {
        FixedState::default().hash_one((self.number, subject))
    }
}
