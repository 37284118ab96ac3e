//! What a schedule knows: the recorded events, the flow's requests, and which holds which.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::asked::Asked;
use super::events::{self, Event, Span};
use super::leniency::Leniency;
use super::lookalikes::Lookalikes;
use super::pool::{Group, Key, Keys, Pool};
use super::tie_break::TieBreak;
use crate::driver::StepId;
use crate::run::{Run, Site, Step, StepKind};
use crate::value::{Difference, Value};

/// Compares a recorded step's arguments with a request's, where more than equal values may match.
pub(crate) type Judge = Box<dyn Fn(&Step, &Value, &Value) -> Vec<Difference> + Send>;

/// Says which recorded step answers which request, and when, so that a flow interleaves as it did live.
///
/// A cursor walks the recorded events, and requests wait for it. The schedule has no clock and no runtime. Its owner,
/// a [`Driver`](crate::driver::Driver), passes on what the flow does, polls the flow until it is quiet, and then asks
/// what is [`next`](super::Pacing::next).
pub struct Schedule {
    pub(super) run: Arc<Run>,
    pub(super) tie_break: TieBreak,
    pub(super) judge: Option<Judge>,
    pub(super) lookalikes: Option<Box<dyn Lookalikes>>,
    pub(super) has_races: bool,
    #[cfg(feature = "replay-core")]
    pub(super) leaves_tasks: bool,

    pub(super) events: Vec<Event>,
    /// The first event that is not done.
    pub(super) cursor: usize,
    /// The next event of the live poll that is being repeated. It goes ahead of other tasks' events, so that code
    /// which ran in one piece live does so again.
    pub(super) follow: Option<usize>,
    pub(super) offer: Option<Offer>,
    /// How far ahead of the cursor requests have been woken, in a try that wakes them early.
    pub(super) woken_until: usize,
    /// The live poll of the last event.
    pub(super) last_poll: u32,
    /// The replay's own poll in which that event was repeated.
    pub(super) last_own_poll: u32,
    pub(super) now: Duration,
    pub(super) progress: u64,

    pub(super) slots: Vec<RecordedStep>,
    pub(super) sites: HashSet<Group>,
    /// The synchronous steps not yet asked for.
    pub(super) unasked: Pool,
    pub(super) waiters: Vec<Waiter>,
    /// The requests that hold no step yet.
    pub(super) waiting: Pool,

    pub(super) ages: Ages,
    /// Whether something happened that another try might do differently.
    pub(super) saw_race: bool,
    pub(super) leniency: Leniency,
    pub(super) is_cut: bool,
    pub(super) mismatch: Option<Mismatch>,
}

/// A recorded step.
#[derive(Debug)]
pub(super) struct RecordedStep {
    pub(super) key: Key,
    pub(super) span: Span,
    pub(super) holder: Option<usize>,
    /// Its answer may be taken.
    pub(super) released: bool,
}

/// A request.
#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) asked: Asked,
    pub(super) key: Key,
    /// The step whose key it was given, if it has [another](super::lookalikes) than its own.
    pub(super) claim: Option<usize>,
    pub(super) parent: Option<usize>,
    pub(super) task: Option<StepId>,
    /// Its site, if the recording has that site too.
    pub(super) site: Option<Site>,
    pub(super) holds: Option<usize>,
    pub(super) waker: Option<Waker>,
    /// The number of the replay's poll in which it was made, and its task's [age](Ages) at that time.
    pub(super) born: (u32, u64),
    /// See [`Leniency::stretch`].
    pub(super) stretch: u32,
    /// The request whose answer came straight before it, in the same poll.
    pub(super) continues: Option<usize>,
    /// It is the first since tokio's timers ran.
    pub(super) follows_timers: bool,
    /// The count of all requests at the time when this one stopped waiting: it was answered or dropped, or it ended.
    pub(super) settled_at: usize,
    /// It has been pending once, as it was live.
    pub(super) has_waited: bool,
    /// A scope has come to its end.
    pub(super) arrived: bool,
    /// It will not be polled again.
    pub(super) gone: bool,
}

impl Waiter {
    pub(super) fn groups(&self) -> [Group; 2] {
        [self.key.exact(self.parent, self.site), self.key.named(self.parent)]
    }

    pub(super) fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// The search for a request to take a [`Begin`](events::Kind::Begin) event.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub(super) event: usize,
    pub(super) waiter: Option<usize>,
    /// The judge has refused the requests before this one.
    pub(super) judged: usize,
}

/// Tells whether a request that was dropped lived long enough that it would have been seen live.
///
/// A task's age counts the times that it has moved on: tokio's timers ran, or it got an answer from a later live poll.
/// A request that is dropped at the age at which it was made is *brief*: live, the poll may have ended before it.
#[derive(Debug, Default)]
pub(super) struct Ages {
    pub(super) timer_rounds: u64,
    /// For each task, the live poll that it is repeating, and how many such polls it has had.
    pub(super) turns: HashMap<Option<StepId>, (u32, u64)>,
    /// A replay may make requests long before the cursor gets to them, and that wait must not count as their lifetime.
    /// So for each of the replay's polls, this has the task's age when a request from that poll was last matched.
    pub(super) on_time: HashMap<u32, u64>,
}

impl Ages {
    pub(super) fn of(&self, task: Option<StepId>) -> u64 {
        self.timer_rounds + self.turns.get(&task).map_or(0, |turn| turn.1)
    }

    pub(super) fn has_started(&self, task: StepId) -> bool {
        self.turns.contains_key(&Some(task))
    }

    pub(super) fn is_brief(&self, waiter: &Waiter) -> bool {
        self.on_time.get(&waiter.born.0).map_or(waiter.born.1, |&age| age.max(waiter.born.1)) >= self.of(waiter.task)
    }
}

/// A divergence that is certain as soon as it happens. Each names a request.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mismatch {
    /// It cannot wait, or has stopped waiting, and no step is there for it.
    Unmatched(usize),
    /// It was dropped, though its step finished live.
    Dropped(usize),
    /// It took a step of which a value was omitted.
    Omitted(usize),
}

impl Schedule {
    /// The schedule of a run that was interrupted. The steps whose indexes are `open` had begun and not ended: their
    /// requests are matched, and then left waiting.
    pub fn resuming(run: Arc<Run>, tie_break: TieBreak, open: impl Fn(usize) -> bool) -> Self {
        Self::with_keys(&Keys::of(&run), run, tie_break, open)
    }

    pub(super) fn with_keys(keys: &Keys, run: Arc<Run>, tie_break: TieBreak, open: impl Fn(usize) -> bool) -> Self {
        let (events, spans) = events::order(&run, &open);
        let (mut sites, mut unasked) = (HashSet::default(), Pool::default());
        let slot = |((index, step), span): ((usize, &Step), Span)| {
            let key = keys.0[index];
            if span.begin.is_some() && !tie_break.ignore_sites {
                sites.insert(key.at(step.site));
            }
            if span.begin.is_some() && step.kind == StepKind::Sync {
                unasked.insert(&step_groups(key, step), index);
            }
            RecordedStep { key, span, holder: None, released: false }
        };
        let slots = run.steps.iter().enumerate().zip(spans).map(slot).collect();
        Self {
            has_races: events::has_races(&run.steps, &events),
            #[cfg(feature = "replay-core")]
            leaves_tasks: false,
            waiters: Vec::with_capacity(run.steps.len()),
            run,
            tie_break,
            judge: None,
            lookalikes: None,
            events,
            cursor: 0,
            follow: None,
            offer: None,
            woken_until: 0,
            last_poll: 0,
            last_own_poll: 0,
            now: Duration::ZERO,
            progress: 0,
            slots,
            sites,
            unasked,
            waiting: Pool::default(),
            ages: Ages::default(),
            saw_race: false,
            leniency: Leniency::default(),
            is_cut: false,
            mismatch: None,
        }
    }

    /// Lets a request take a step whose arguments differ, if `judge` finds no difference between them.
    pub fn judge_with(&mut self, judge: Judge) {
        self.judge = Some(judge);
    }

    /// Whether every recorded event has been repeated.
    pub fn is_used_up(&self) -> bool {
        self.cursor == self.events.len()
    }

    pub(super) fn differences(&self, step: &Step, asked: &Asked) -> Vec<Difference> {
        let none = Value::from_encoded("{}");
        let (recorded, actual) = (step.args.as_ref().unwrap_or(&none), asked.args.as_ref().unwrap_or(&none));
        self.judge.as_ref().map_or_else(|| recorded.diff(actual), |judge| judge(step, recorded, actual))
    }
}

pub(super) fn step_groups(key: Key, step: &Step) -> [Group; 3] {
    [key.exact(step.parent, Some(step.site)), key.exact(step.parent, None), key.named(step.parent)]
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule")
            .field("cursor", &self.cursor)
            .field("events", &self.events.len())
            .finish_non_exhaustive()
    }
}
