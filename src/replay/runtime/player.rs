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
use crate::schedule::{DivergenceKind, Next, Tasks};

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
    /// Every task ended.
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
    /// Lets timers that were up this long before an answer fire ahead of it.
    pub(crate) margin: Option<Duration>,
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
                    if is_busy || !self.margin.is_some_and(|margin| self.run_timers_until(at.saturating_sub(margin))) {
                        self.driver.matcher(|matcher| matcher.release());
                    }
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
                    return Stop::Overdue;
                }
                lag += now - due;
            } else {
                self.driver.matcher(|matcher| matcher.before_timers());
                is_ticking = self.run_timers_until(due + slack);
            }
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
