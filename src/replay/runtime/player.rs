//! Polls a replayed flow by hand on a paused runtime, letting its matcher say what comes next.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::runtime::Runtime;
use tokio::time::{self, Instant};

use super::driver::ReplayDriver;
use crate::schedule::{DivergenceKind, Next, TIMER_LATENESS, Tasks};

/// After this many polls with no progress, a flow that is never quiet is treated as if it were.
const BUSY_POLLS: u32 = 1000;

const MILLISECOND: Duration = Duration::from_millis(1);

/// The number of the flow's own task.
const MAIN: usize = 0;

/// Why a flow stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It could not be built.
    Unbuilt,
    /// Every task ended, but for those that outlived the recording.
    Ended,
    /// The driver has a divergence.
    Failed,
    /// The next event is overdue.
    Overdue,
    /// The next event is overdue, and the flow is spinning.
    Spinning,
    /// The watchdog gave up.
    Stalled,
}

/// Whether one of tokio's timers or a recorded answer comes first, when the timer is up before the answer.
///
/// tokio's timers are not recorded. Live, one that was up may still have lost, because the thread was busy until both
/// were ready. So the answer usually wins a close race, and tries differ in what they take for close.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimerRule {
    /// A timer that was up this long before an answer fires ahead of it.
    margin: Option<Duration>,
    /// Whatever the margin, a timer does not lose by more than this, or by a quarter of the wait if that is longer.
    /// Otherwise a timeout that was made far shorter than its call would never fire.
    lateness: Duration,
    /// tokio rounds deadlines up to its next millisecond, so it matters where in one the run begins.
    phase: Duration,
}

impl TimerRule {
    pub(crate) fn of_try(number: u32) -> Self {
        const MARGINS: [u32; 5] = [3, 1, 0, 2, 8];
        let margin = (number % 3 == 1 && number > 1).then(|| MARGINS[(number / 3 - 1) as usize % MARGINS.len()]);
        Self {
            margin: margin.map(|margin| margin * MILLISECOND),
            lateness: TIMER_LATENESS - number * 7 % 50 * MILLISECOND,
            phase: number * 3 % 10 * MILLISECOND / 10,
        }
    }

    /// Call it just before the run begins.
    pub(crate) fn shift_clock(self, runtime: &Runtime) {
        if !self.phase.is_zero() {
            runtime.block_on(time::advance(self.phase));
        }
    }
}

pub(crate) struct Player<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) driver: &'a ReplayDriver,
    pub(crate) tasks: Tasks<dyn Future<Output = ()>>,
    pub(crate) started: Instant,
    /// How long the recorded run took.
    pub(crate) duration: Duration,
    pub(crate) timers: TimerRule,
    /// How long the flow has waited for answers, by the recording, since tokio's timers last ran.
    pub(crate) idle: Duration,
    /// How long a flow that seems stuck may really be waiting for a thread of the user's, in real time.
    pub(crate) grace: Duration,
    /// Whether a cut should wait for the flow to catch up.
    pub(crate) is_behind: &'a dyn Fn() -> bool,
}

impl Player<'_> {
    /// Plays `flow` and the tasks that it spawns. Call it under `Runtime::enter`: inside `block_on`, `yield_now`
    /// defers its wake, and the flow would seem quiet.
    pub(crate) fn play(&mut self, flow: LocalBoxFuture<'static, ()>) -> Stop {
        self.tasks.push(flow);
        let (mut spinning_since, mut lag, mut is_ticking) = (None, Duration::ZERO, false);
        loop {
            let is_busy = match self.poll_until_quiet() {
                Ok(is_busy) => is_busy,
                Err(stop) => return stop,
            };
            let Some((next, slack, progress)) =
                self.driver.matcher(|matcher| (matcher.next(), matcher.slack(), matcher.progress()))
            else {
                return Stop::Failed;
            };
            let due = match next {
                Next::Poll => continue,
                Next::Answer(at) => {
                    self.answer(at, is_busy);
                    continue;
                }
                Next::Cut(at) if (self.is_behind)() && self.started.elapsed() < at + slack => at,
                Next::Cut(at) => {
                    if is_busy
                        || !self.tasks.is_alive(MAIN)
                        || !self.run_timers_until(at.saturating_sub(2 * MILLISECOND))
                    {
                        self.driver.matcher(|matcher| matcher.cut());
                        self.tasks.remove(MAIN);
                    }
                    continue;
                }
                Next::Blocked(_) | Next::UsedUp if self.tasks.is_empty() => return Stop::Ended,
                Next::UsedUp if self.has_only_outliving_tasks() => {
                    if is_busy || !self.run_timers_until(self.duration) {
                        return Stop::Ended;
                    }
                    continue;
                }
                Next::Blocked(at) => at + lag,
                Next::UsedUp => self.duration + lag,
            };
            let now = self.started.elapsed();
            if is_busy {
                // A spinning flow never lets the clock jump, so it is moved by hand.
                let (_, since) =
                    *spinning_since.insert(spinning_since.filter(|(at, _)| *at == progress).unwrap_or((progress, now)));
                if now >= due.max(since) + Duration::from_secs(1) {
                    return Stop::Spinning;
                }
                self.driver.matcher(|matcher| matcher.before_timers());
                self.runtime.block_on(time::advance(MILLISECOND));
            } else if now >= due + slack {
                if is_ticking || !self.wait_for_threads() {
                    return if self.has_only_outliving_tasks() { Stop::Ended } else { Stop::Overdue };
                }
                lag += now - due;
            } else {
                self.driver.matcher(|matcher| matcher.before_timers());
                is_ticking = self.run_timers_until(due + slack);
            }
        }
    }

    fn has_only_outliving_tasks(&self) -> bool {
        !self.tasks.is_alive(MAIN) && self.driver.state(|state| state.matcher.leaves_tasks())
    }

    /// Hands out the answer that is due at `at`, unless a timer comes first and wakes the flow.
    fn answer(&mut self, at: Duration, is_busy: bool) {
        let idle = self.idle + at.saturating_sub(self.started.elapsed());
        let lateness = self.timers.lateness.max(idle / 4);
        let margin = self.timers.margin.or((idle > lateness).then_some(lateness)).filter(|_| !is_busy);
        if idle > lateness && !is_busy && self.is_woken() {
            // Timers only run while the flow is quiet.
            return;
        }
        if margin.is_some_and(|margin| self.timer_fires_before(at.saturating_sub(margin))) {
            return;
        }
        self.idle = idle;
        if idle > lateness && !is_busy {
            // The clock is moved without firing timers, so some may be up already. One turn of the runtime fires them.
            self.idle = Duration::ZERO;
            self.runtime.block_on(tokio::task::yield_now());
            if self.is_woken() {
                self.driver.matcher(|matcher| matcher.timer_came_first());
                return;
            }
        }
        self.driver.matcher(|matcher| matcher.release());
    }

    fn timer_fires_before(&self, offset: Duration) -> bool {
        let has_fired = !self.is_woken() && self.run_timers_until(offset);
        has_fired && self.driver.matcher(|matcher| matcher.timer_came_first()).is_some()
    }

    fn is_woken(&self) -> bool {
        self.tasks.poll_woken(&Context::from_waker(Waker::noop())).is_ready()
    }

    /// Keeps the flow's polls in step with the live ones, if the matcher wants that: an answer comes after as many
    /// polls as it did live, whether or not the flow is quiet by then.
    fn keep_pace(&mut self) {
        let polls = self.driver.polls();
        match self.driver.state(|state| state.matcher.paced_answer(polls)) {
            Some((at, 0)) => self.answer(at, false),
            // Live, a timer woke the flow for this poll, or a command did that was not finished yet.
            Some((at, 1..BUSY_POLLS)) if !self.timer_fires_before(at) && !self.is_woken() => self.tasks.wake(MAIN),
            _ => {}
        }
    }

    /// Gives whether the flow is still busy.
    fn poll_until_quiet(&mut self) -> Result<bool, Stop> {
        let (mut polls, mut seen) = (0, None);
        while polls < BUSY_POLLS {
            let (has_failed, progress, spawned) = self
                .driver
                .state(|state| (state.has_failed(), state.matcher.progress(), std::mem::take(&mut state.spawned)));
            spawned.into_iter().for_each(|task| self.tasks.push(task));
            if has_failed {
                return Err(Stop::Failed);
            } else if self.driver.heartbeat.is_stopped() {
                return Err(Stop::Stalled);
            }
            if seen.replace(progress).is_some_and(|seen| seen != progress) {
                self.driver.heartbeat.beat();
                polls = 0;
            }
            self.keep_pace();
            if !self.tasks.poll_one() {
                return Ok(false);
            }
            polls += 1;
        }
        Ok(true)
    }

    /// The paused clock knows nothing of work on other threads, such as rayon's. Gives `true` if that wakes the flow.
    fn wait_for_threads(&self) -> bool {
        struct Ring(SyncSender<()>);
        impl Wake for Ring {
            fn wake(self: Arc<Self>) {
                _ = self.0.try_send(());
            }
        }
        let is_stuck =
            || self.driver.matcher(|matcher| matcher.divergence(false).kind()) == Some(DivergenceKind::Stuck);
        let (ring, rung) = mpsc::sync_channel(1);
        let waker = Waker::from(Arc::new(Ring(ring)));
        !self.grace.is_zero()
            && is_stuck()
            && (self.tasks.poll_woken(&Context::from_waker(&waker)).is_ready() || rung.recv_timeout(self.grace).is_ok())
    }

    /// Lets tokio run its timers, earliest first, and its own tasks. Gives `true` as soon as that moves the flow.
    fn run_timers_until(&self, offset: Duration) -> bool {
        if self.started.elapsed() >= offset {
            return false;
        }
        let progress = self.driver.state(|state| state.matcher.progress());
        self.runtime.block_on(async {
            let mut deadline = pin!(time::sleep_until(self.started + offset));
            poll_fn(|cx| {
                self.driver.heartbeat.waker.register(cx.waker());
                let has_moved = self.driver.state(|state| {
                    state.has_failed() || !state.spawned.is_empty() || state.matcher.progress() != progress
                });
                if has_moved || self.tasks.poll_woken(cx).is_ready() || self.driver.heartbeat.is_stopped() {
                    return Poll::Ready(true);
                }
                deadline.poll_unpin(cx).map(|()| false)
            })
            .await
        })
    }
}
