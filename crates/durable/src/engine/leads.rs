//! The steps that lead to a message, and what else it takes to settle their [races](super::races).

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use tower_replay::driver::{StepId, StepRequest};

/// The label of a wait for a signal or a child. Its value is the topic of the message.
pub(crate) const AWAITS: &str = "tower_replay_durable::awaits";

/// The label of a step that starts another run, and gives its id.
pub(crate) const STARTS: &str = "tower_replay_durable::starts";

/// How a step leads to a message.
pub(super) enum Lead {
    Awaits(String),
    Starts,
}

impl Lead {
    pub(super) fn of(request: &StepRequest<'_>) -> Option<Self> {
        request.metadata.iter().filter(|_| !request.detail).find_map(|(key, value)| match *key {
            AWAITS => Some(Self::Awaits(value.to_string())),
            STARTS => Some(Self::Starts),
            _ => None,
        })
    }
}

#[derive(Default)]
pub(super) struct Races {
    /// The steps that lead to a message, and are not over.
    pub(super) leads: BTreeMap<StepId, Lead>,
    /// The deadline and the ticket of the timer that has ended, until the flow has had its turn to see that.
    pub(super) fired: Option<(Duration, u64)>,
    /// When a timer last waited for the journal. Those that were up by then need not wait again.
    pub(super) fired_at: Option<Duration>,
    /// When the last message was sent or the last timer was up, and when the flow got to see it.
    pub(super) last_taken: Option<(Duration, Duration)>,
    /// The inbox has every message that the journal had at this time.
    pub(super) heard_until: Duration,
    /// The run is cancelled, and the flow has yet to be told.
    pub(super) is_cancel_pending: bool,
    /// The flow has been told.
    pub(super) is_cancelled: bool,
    /// The steps whose message is held back.
    pub(super) held_back: Vec<Waker>,
}

impl Races {
    /// Lets the steps whose message was held back look again.
    pub(super) fn release(&mut self) {
        self.held_back.drain(..).for_each(Waker::wake);
    }

    pub(super) fn has_waits(&self) -> bool {
        self.leads.values().any(|lead| matches!(lead, Lead::Awaits(_)))
    }
}
