//! The steps that lead to a message, and what else it takes to settle their [races](super::races).

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use tower_replay::driver::{DurableStep, StepId, StepRequest};

#[derive(Default)]
pub(super) struct Races {
    /// The open steps that lead to a message: the waits for one, and the starts of runs, whose endings are messages.
    pub(super) leads: BTreeMap<StepId, DurableStep>,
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
    pub(super) fn note_lead(&mut self, step: StepId, request: &StepRequest<'_>) {
        let lead = request.durable.filter(|lead| !request.detail && **lead != DurableStep::Other);
        self.leads.extend(lead.map(|lead| (step, lead.clone())));
    }

    /// Lets the steps whose message was held back look again.
    pub(super) fn release(&mut self) {
        self.held_back.drain(..).for_each(Waker::wake);
    }

    pub(super) fn has_waits(&self) -> bool {
        self.leads.values().any(|lead| matches!(lead, DurableStep::Receive(_)))
    }
}
