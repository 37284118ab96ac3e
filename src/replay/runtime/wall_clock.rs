//! The time of day that a replayed flow reads.
//!
//! A recording does not say when the flow read the clock. But that was after its task's previous event and before its
//! next one, and those two times are the *bracket*. A try holds the clock at one end of it.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::replay::sandbox::Clock;
use crate::run::{Answer, Moment, Run, StepKind};
use crate::schedule::details;

/// A run's start and its events are read from two clocks, one after the other.
const SLACK: Duration = Duration::from_millis(1);

/// Where a try holds the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edge {
    Early,
    Late,
    /// Well before the bracket, to show what follows the clock at all.
    Earlier,
    /// Over a year before it, which changes a date too.
    LongBefore,
    /// It gains a second at each read, to show what follows the time between two reads.
    Racing,
}

pub(crate) struct WallClock {
    clock: Clock,
    run: Arc<Run>,
    edge: Edge,
    /// The late end of the bracket after each event, by the event's rank.
    late: HashMap<u32, Duration>,
    /// The time of the task that is being polled, since the run began.
    offset: Mutex<Duration>,
}

impl WallClock {
    pub(crate) fn new(clock: Clock, run: Arc<Run>, edge: Edge) -> Self {
        let (first, late) = if edge == Edge::Late { late_ends(&run) } else { Default::default() };
        if edge == Edge::Racing {
            clock.race();
        }
        let this = Self { clock, run, edge, late, offset: Mutex::default() };
        this.swap(first);
        this
    }

    /// The task that is being polled has just repeated this event.
    pub(crate) fn pass(&self, event: Moment) {
        let offset = match self.edge {
            Edge::Late => self.late.get(&event.order).copied().unwrap_or(self.run.duration),
            _ => event.at.max(*self.offset.lock()),
        };
        self.swap(offset);
    }

    /// Gives a new task a time of its own, which other tasks' events do not move.
    pub(crate) fn follow(self: Arc<Self>, mut task: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let mut own = *self.offset.lock();
        Box::pin(poll_fn(move |cx| {
            let outer = self.swap(own);
            let poll = task.poll_unpin(cx);
            own = self.swap(outer);
            poll
        }))
    }

    fn swap(&self, offset: Duration) -> Duration {
        let time = self.run.started + offset;
        let before = |by| time.checked_sub(by).unwrap_or(time).max(SystemTime::UNIX_EPOCH);
        self.clock.set(match self.edge {
            Edge::Early | Edge::Racing => before(SLACK),
            Edge::Late => time + SLACK,
            Edge::Earlier => before(Duration::from_secs(61)),
            Edge::LongBefore => before(Duration::from_secs(400 * 24 * 3600 + 3661)),
        });
        std::mem::replace(&mut self.offset.lock(), offset)
    }
}

struct Event {
    moment: Moment,
    is_begin: bool,
    /// The step of its task, or `Some(None)` for the flow's own. The wait for a task does not say who waited.
    task: Option<Option<usize>>,
}

/// The late end of the bracket as the run begins, and after each event.
fn late_ends(run: &Run) -> (Duration, HashMap<u32, Duration>) {
    let (mut events, mut tasks) = (Vec::new(), Vec::<Option<usize>>::new());
    for (index, (step, is_detail)) in run.steps.iter().zip(details(&run.steps)).enumerate() {
        let outer = step.parent.and_then(|parent| tasks[parent]);
        tasks.push(if step.kind == StepKind::Task { Some(index) } else { outer });
        // The clock may be read after a drop, which the replay does not follow, and a `select!` loser may never come.
        let is_dropped = step.answer == Answer::Dropped;
        if is_detail || is_dropped && step.begin.poll == step.end.poll {
            continue;
        }
        let known = |task| (step.kind != StepKind::Join).then_some(task);
        events.push(Event { moment: step.begin, is_begin: true, task: known(outer) });
        let later = step.start.into_iter().chain((!is_dropped).then_some(step.end));
        events.extend(later.map(|moment| Event { moment, is_begin: false, task: known(tasks[index]) }));
    }
    events.sort_by_key(|event| (event.moment.order, !event.is_begin));

    // Requests that one poll made in a row may be made in any order on replay, so they share the end of the last.
    let (mut late, mut in_task) = (HashMap::default(), HashMap::default());
    let mut in_poll = HashMap::<u32, (Duration, bool)>::default();
    for Event { moment, is_begin, task } in events.into_iter().rev() {
        let next = in_poll.get(&moment.poll).copied().filter(|_| moment.poll != 0);
        let end = next.map(|(at, _)| at).or_else(|| in_task.get(&task?).copied());
        late.entry(moment.order).or_insert(end.unwrap_or(run.duration));
        let own = next.filter(|&(_, is_next_begin)| is_begin && is_next_begin).map_or(moment.at, |(at, _)| at);
        in_poll.insert(moment.poll, (own, is_begin));
        in_task.extend(task.map(|task| (task, own)));
    }
    (in_task.get(&None).copied().unwrap_or(run.duration), late)
}
