//! Where a schedule let the flow differ from the recording, because a race could explain it.

use std::ops::Range;

use crate::driver::{StepId, current_poll};

/// The notes from which a test works out its doubts.
#[derive(Debug, Default)]
pub(super) struct Leniency {
    /// The requests that were dropped at once, with no step of their own.
    pub(super) dropped: Vec<usize>,
    /// The recorded steps that were dropped at once live, and that nothing asked for.
    pub(super) skipped: Vec<usize>,
    /// `None` where nobody asks for doubts, as when a durable run resumes.
    pub(super) excuses: Option<Vec<Excuse>>,
    /// tokio's timers have run since the last request or answer.
    pub(super) timers_ran: bool,
    /// One of them has woken the flow ahead of an answer.
    pub(super) timer_came_first: bool,
    /// The flow has dropped a request as soon as timers had run.
    pub(super) timer_dropped_one: bool,
    /// The step that finished live, and whose request the flow dropped as soon as timers had run.
    pub(super) lost_to_timer: Option<usize>,
    /// Counts the points at which the flow may have changed to another branch: a request had to wait, or got an
    /// answer that it had waited for. Requests with the same count were made one straight after the other.
    pub(super) stretch: u32,
    /// The last request that was answered after a wait, with `stretch` and the number of the poll at that moment.
    answered: Option<(usize, (u32, u32))>,
}

/// Requests of one task that may have come as they did only because the replay delayed an answer. They are no sign of
/// changed code.
#[derive(Debug)]
#[cfg_attr(not(feature = "replay-core"), expect(dead_code, reason = "only a test has doubts"))]
pub(super) struct Excuse {
    pub(super) task: Option<StepId>,
    pub(super) requests: Range<usize>,
    pub(super) covers: Covers,
}

/// Which mismatches an excuse forgives. `Order` includes `Drops`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Covers {
    /// The request has no step, and was dropped at once.
    Drops,
    /// It was made earlier than it was live.
    Order,
}

impl Leniency {
    pub(super) fn note_answer(&mut self, request: usize) {
        self.answered = Some((request, (self.stretch, current_poll())));
    }

    /// The request whose answer the flow has just got, with no wait since.
    pub(super) fn just_answered(&self) -> Option<usize> {
        self.answered.filter(|&(_, then)| then == (self.stretch, current_poll())).map(|(request, _)| request)
    }
}
