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

use super::driver::{ReplayDriver, State};
use super::timer_rule::{MILLISECOND, TimerRule};
use crate::schedule::{Divergence, DivergenceKind, Next, Tasks};

/// After this many polls with no progress, a flow that is never quiet is treated as if it were.
const BUSY_POLLS: u32 = 1000;

/// A flow that seems stuck gets a second more, then twice as much each time. So many jumps take it weeks on.
const JUMPS: u32 = 21;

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
                let stuck = self.stuck().filter(|_| !is_ticking);
                if stuck.is_none() || !self.wait_for_threads() {
                    return match stuck {
                        _ if self.has_only_outliving_tasks() => Stop::Ended,
                        Some(stuck) => self.look_ahead(stuck, slack),
                        None => Stop::Overdue,
                    };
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
            if !self.driver.instants.during(|| self.tasks.poll_one()) {
                return Ok(false);
            }
            polls += 1;
        }
        Ok(true)
    }

    /// The report, if the flow asks for nothing and does not end.
    fn stuck(&self) -> Option<Divergence> {
        self.driver.matcher(|matcher| matcher.divergence(false)).filter(|report| report.kind() == DivergenceKind::Stuck)
    }

    /// Tells a flow that is stuck from one that only sleeps for longer than it did live, by moving the clock far on.
    fn look_ahead(&mut self, stuck: Divergence, slack: Duration) -> Stop {
        let progress = self.driver.state(|state| state.matcher.progress());
        let due = self.driver.state(|state| state.matcher.schedule()?.due_step().cloned());
        let is_woken = (0..JUMPS).any(|jump| {
            self.runtime.block_on(time::advance(Duration::from_secs(1 << jump)));
            self.runtime.block_on(tokio::task::yield_now());
            self.is_woken()
        });
        let goes_on = is_woken && {
            _ = self.poll_until_quiet();
            // Other arguments count as progress: they may differ only in a time, which a later trial allows.
            let is_asking = |state: &State| state.matcher.divergence(false).kind() == DivergenceKind::Arguments;
            self.tasks.is_empty() || self.driver.state(|state| state.matcher.progress() != progress || is_asking(state))
        };
        // What else the jumps brought on, such as the builder's hourly clean-up, is not why the flow stopped.
        let failure = if goes_on { Some(Divergence::late(due.as_ref(), slack)) } else { is_woken.then_some(stuck) };
        self.driver.state(|state| state.failure = failure);
        if is_woken { Stop::Failed } else { Stop::Overdue }
    }

    /// The paused clock knows nothing of work on other threads, such as rayon's. Gives `true` if that wakes the flow.
    fn wait_for_threads(&self) -> bool {
        struct Ring(SyncSender<()>);
        impl Wake for Ring {
            fn wake(self: Arc<Self>) {
                _ = self.0.try_send(());
            }
        }
        let (ring, rung) = mpsc::sync_channel(1);
        let waker = Waker::from(Arc::new(Ring(ring)));
        !self.grace.is_zero()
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
