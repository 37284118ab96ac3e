//! Decides, between turns, whether a flow must leave memory.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::Receiver;
use tokio::time::Instant;
use tower_replay::Divergence;
use tower_replay::resume::{Diagnosing, Pacing};

use super::player::{Player, Turn};
use super::setup::{Setup, report};
use super::state::State;
use crate::journal::{Flags, Then};

pub(super) const ADVICE: &str = "Nothing was undone or repeated. If the code has changed, roll it back, or put the change \
                                 behind `changed(..)`:\nthe next worker to start picks the run up.\nIf the flow branches \
                                 on something that it reads outside any command, put that back as it was, and resume the \
                                 run.\nIf it loops over a `HashMap` or a `HashSet`, whose order changes at each resume, give the \
                                 items the order that the journal has.\nOr else terminate it.";

/// How long a flow that catches up may wait for tokio's timers or for a thread.
const LONGEST_BLOCK: Duration = Duration::from_secs(31);

/// Why a flow leaves memory.
pub(super) enum Stop {
    /// Its lease is lost.
    Fenced,
    /// It failed to catch up, after this much progress.
    Diverged(Divergence, u64),
    /// It has ended.
    Ended,
    /// Its changes are written, and then this is done.
    Leave(Then),
}

pub(super) struct Watch {
    setup: Arc<Setup>,
    /// Whether the worker has no room for another run.
    is_full: Receiver<bool>,
    is_first_try: bool,
    /// The longest that a first try at catching up was blocked for, and then went on.
    longest_block: Duration,
    /// The schedule's progress, and since when it has been that.
    blocked: Option<(u64, Instant)>,
    idle_since: Option<Instant>,
    pub(super) draining_since: Option<Instant>,
    /// Whether the run is counted among [those that rest](Setup::resting).
    is_resting: bool,
    /// When to judge again, even if nothing happens.
    deadline: Instant,
}

impl Watch {
    pub(super) fn new(setup: Arc<Setup>, is_full: Receiver<bool>) -> Self {
        let (longest_block, blocked, idle_since, draining_since, is_resting) = Default::default();
        let deadline = Instant::now();
        Self {
            setup,
            is_full,
            is_first_try: true,
            longest_block,
            blocked,
            idle_since,
            draining_since,
            is_resting,
            deadline,
        }
    }

    pub(super) fn begin_try(&mut self, is_first_try: bool) {
        (self.is_first_try, self.blocked, self.idle_since, self.draining_since) = (is_first_try, None, None, None);
    }

    /// Waits until the worker's room may matter to a flow that is idle.
    pub(super) async fn room_changed(&mut self) {
        if self.idle_since.is_none() || self.is_full.changed().await.is_err() {
            pending().await
        }
    }

    /// Gives the time at which to judge again, or else why the flow must leave memory now.
    pub(super) fn judge(&mut self, player: &Player, turn: Turn, is_writing: bool) -> Result<Instant, Stop> {
        let (has_ended, state) = (player.has_ended(), &mut *player.state());
        self.deadline = Instant::now() + Duration::from_secs(3600);
        if state.parking.is_some() {
            self.draining_since.get_or_insert_with(Instant::now);
        }
        let is_out_of_time = self.draining_since.is_some_and(|since| self.is_past(since + self.setup.shutdown_timeout));
        let may_leave = state.is_drained() || is_out_of_time || state.is_stranded;
        let is_settled = turn == Turn::Quiet && !is_writing;
        let stop = if let Some(divergence) = &state.parking {
            may_leave.then(|| Stop::Leave(self.setup.park(report(divergence))))
        } else if state.catch_up.is_some() {
            self.catching_up(state, turn, has_ended)
        } else if has_ended {
            Some(Stop::Ended)
        } else if self.draining_since.is_some() && may_leave && (is_settled || is_out_of_time) {
            Some(Stop::Leave(Then::Release))
        } else {
            self.waiting(state, is_settled, player.is_cancelled)
        };
        stop.map_or(Ok(self.deadline), Err)
    }

    /// Whether a time has come. If not, the flow is judged again when it has.
    fn is_past(&mut self, at: Instant) -> bool {
        self.deadline = self.deadline.min(at);
        at <= Instant::now()
    }

    fn catching_up(&mut self, state: &mut State, turn: Turn, has_ended: bool) -> Option<Stop> {
        // A thread's work is done again, and on a busy machine it may take far longer than it did.
        let has_threads = state.catch_up.as_ref()?.has_threads;
        let (schedule, now) = (state.schedule()?, Instant::now());
        let progress = schedule.progress();
        if let (Some((_, since)), true) = (self.blocked.take_if(|(before, _)| *before != progress), self.is_first_try) {
            self.longest_block = self.longest_block.max(now - since);
        }
        // Only tokio's own timers and threads can unblock it, and they take about as long as they did before.
        let since = self.blocked.get_or_insert((progress, now)).1;
        let patience = match turn {
            Turn::Blocked(_) if self.is_first_try && has_threads => Some(LONGEST_BLOCK),
            Turn::Blocked(at) if self.is_first_try => Some(LONGEST_BLOCK.min(at + Duration::from_secs(1))),
            Turn::Blocked(_) => Some(self.longest_block + Duration::from_millis(10)),
            _ => None,
        };
        let is_overdue = patience.is_some_and(|patience| has_ended || self.is_past(since + patience));
        if !is_overdue && !schedule.has_diverged() {
            return self.draining_since.map(|_| Stop::Leave(Then::Release));
        }
        let divergence = schedule.divergence(has_ended);
        Some(match state.new_failure() {
            Some((failure, true)) => Stop::Leave(self.setup.park(report(&failure.advise(ADVICE)))),
            Some((failure, false)) => Stop::Diverged(failure, progress),
            None => Stop::Diverged(divergence, progress),
        })
    }

    /// A flow that only waits leaves memory after a while, unless it would lose its place in a source.
    fn waiting(&mut self, state: &State, is_settled: bool, cancelled: bool) -> Option<Stop> {
        let (at_most, now) = (state.next_timer(), Instant::now());
        if let Some(timer) = at_most.and_then(|timer| now.checked_add(timer)).filter(|_| !state.is_timer_held_back()) {
            self.is_past(timer);
        }
        let is_idle = state.is_idle() && at_most.is_none_or(|timer| timer > self.setup.linger);
        self.rest(is_idle && state.counts.sources > 0);
        if !is_idle || self.is_resting {
            self.idle_since = None;
            return None;
        }
        let (since, seen) = (*self.idle_since.get_or_insert(now), Flags { cancelled, mail: state.inbox.len() });
        let is_full = *self.is_full.borrow_and_update();
        (is_settled && (is_full || self.is_past(since + self.setup.linger)))
            .then_some(Stop::Leave(Then::Wait { seen, at_most }))
    }

    fn rest(&mut self, is_resting: bool) {
        if std::mem::replace(&mut self.is_resting, is_resting) != is_resting {
            self.setup.resting.send_modify(|runs| *runs = if is_resting { *runs + 1 } else { *runs - 1 });
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.rest(false);
    }
}
