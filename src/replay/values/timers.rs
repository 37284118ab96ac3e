//! How far a timer may be from its recording.
//!
//! `timeout(deadline - now)` asks for what is left of a deadline. Live, the flow's own code used up some of that. On a
//! replay's paused clock it takes no time.
//!
//! std's `Instant` is not paused, and knows nothing of the recorded waits. By it, anything from none to all of the time
//! that the run had taken live may be left over, and as much as the replay has really taken may be used up.

use std::time::Duration;

use foldhash::HashMap;

use crate::run::{Run, StepKind};

/// tokio counts in milliseconds.
const SLACK: Duration = Duration::from_millis(2);

/// What had passed live when a timer began.
#[derive(Debug)]
pub(super) struct Leeway {
    /// The time that the flow's own code had taken.
    own: Duration,
    /// The time since the run began.
    all: Duration,
}

impl Leeway {
    /// Whether the timer may be this many seconds `longer` than it was. `measured` is how long the replay has really
    /// taken, if the flow has just read std's `Instant`.
    pub(super) fn allows(&self, longer: f64, measured: Option<Duration>) -> bool {
        let (least, most) =
            measured.map_or((self.own, self.own), |real| (real.saturating_add(self.own), self.all + SLACK));
        (-least.as_secs_f64()..=most.as_secs_f64()).contains(&longer)
    }
}

/// The leeway of each timer that may be off.
pub(super) fn leeways(run: &Run) -> HashMap<usize, Leeway> {
    // A whole number of milliseconds was not measured, so it must be equal.
    let is_measured =
        |seconds: f64| Duration::try_from_secs_f64(seconds).is_ok_and(|time| time.subsec_nanos() % 1_000_000 != 0);
    let timers = run.steps.iter().enumerate().filter(|(_, step)| step.kind == StepKind::Timer);
    let mut measured = timers
        .filter(|(_, step)| step.args.as_ref().and_then(|args| args.get("seconds")?.to().ok()).is_some_and(is_measured))
        .peekable();
    if measured.peek().is_none() {
        return HashMap::default();
    }
    let mut events: Vec<_> = run.steps.iter().flat_map(|step| [(step.begin, true), (step.end, false)]).collect();
    events.sort_by_key(|(moment, is_begin)| (moment.order, !is_begin));
    let (mut own, mut last) = (SLACK, Duration::ZERO);
    let mut own_until = HashMap::default();
    for (moment, is_begin) in events {
        if is_begin {
            own += moment.at.saturating_sub(last);
            own_until.insert(moment.order, own);
        }
        last = moment.at;
    }
    measured.map(|(index, step)| (index, Leeway { own: own_until[&step.begin.order], all: step.begin.at })).collect()
}
