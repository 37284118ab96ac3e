//! A run from its claim until its lease is given up.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep_until};
use tower_replay::Divergence;
use tower_replay::run::printable;

use super::committer::Committer;
use super::lease::Lease;
use super::player::{Player, Turn};
use super::setup::{Code, Setup};
use crate::error::Error;
use crate::history::{Secrets, Take, panic_fault};
use crate::journal::{Effect, Flags, RunRow, Status, Then};
use crate::notify::Listener;
use crate::retry::until_available;

/// How often a flow may start again to find the way that its races went. Nothing runs meanwhile.
const TRIES: u32 = 30;

/// After this many turns, a flow that is never quiet is written as if it were.
const BUSY_TURNS: u32 = 4;

const ADVICE: &str = "Nothing was undone or repeated. If the code has changed, deploy code that makes the steps in the \
                      journal.\nIf the flow branches on something that it reads outside any command, put that back as \
                      it was.\nThen resume the run, or else terminate it.";

/// Why a flow leaves memory.
enum Stop {
    /// Its lease is lost.
    Fenced,
    /// It failed to catch up, after this much progress.
    Diverged(Divergence, u64),
    /// It has ended.
    Ended,
    /// Its changes are written, and then this is done.
    Leave(Then),
}

struct Execution {
    setup: Arc<Setup>,
    row: RunRow,
    lease: Lease,
    channel: Listener,
    /// Closed when the worker shuts down.
    stopping: Receiver<()>,
    /// Whether the worker has no room for another run.
    is_full: Receiver<bool>,
    /// The longest that a first try at catching up was blocked for, and then went on.
    longest_block: Duration,
}

pub(crate) async fn execute(
    setup: Arc<Setup>,
    committer: Committer,
    row: RunRow,
    (stopping, is_full): (Receiver<()>, Receiver<bool>),
) {
    let (lease, channel) = (Lease::new(setup.clone(), committer, &row), setup.notifier.listen(row.id));
    let mut run =
        Execution { setup: setup.clone(), row, lease, channel, stopping, is_full, longest_block: Duration::ZERO };
    let Some(code) = setup.flows.get(&run.row.flow) else { return };
    if let Err(error) = run.conduct(code).await {
        _ = run.leave(None, Then::Park(printable(&error.to_string()).into_owned())).await;
    }
}

impl Execution {
    async fn conduct(&mut self, code: &Code) -> Result<(), Error> {
        let (journal, RunRow { id, epoch, flags, .. }) = (&self.setup.journal, &self.row);
        let load = async {
            let steps = if *epoch > 1 { until_available(|| journal.steps(*id)).await? } else { Vec::new() };
            let messages =
                if flags.mail > 0 { until_available(|| journal.messages(*id, 0)).await? } else { Vec::new() };
            Ok::<_, Error>((steps, messages))
        };
        let Some(history) = self.lease.during(load).await.transpose()? else { return Ok(()) };
        let mut furthest: Option<(Divergence, u64)> = None;
        for number in 0..TRIES {
            let mut player = Player::new(&self.setup, code, &self.row, &history, number)?;
            match self.play(&mut player, number == 0).await? {
                Stop::Fenced => return Ok(()),
                Stop::Ended => return self.close(player, code).await,
                Stop::Leave(then) => return self.leave(Some(player), then).await.map(drop),
                Stop::Diverged(_, progress) if furthest.as_ref().is_some_and(|(_, best)| *best >= progress) => {}
                Stop::Diverged(divergence, progress) => furthest = Some((divergence, progress)),
            }
            drop(player);
            // The next try loads its messages afresh, so it must not get those of a write that this one began.
            if self.lease.is_writing() && self.lease.reply().await?.is_none() {
                return Ok(());
            }
        }
        let report = furthest.map(|(divergence, _)| divergence.advise(ADVICE).to_string()).unwrap_or_default();
        self.leave(None, Then::Park(report)).await.map(drop)
    }

    async fn play(&mut self, player: &mut Player, is_first_try: bool) -> Result<Stop, Error> {
        let mut watch = Watch { is_first_try, ..Watch::default() };
        loop {
            let turn = player.take_turn();
            watch.busy_turns = if turn == Turn::Busy { watch.busy_turns + 1 } else { 0 };
            let mut deadline = Instant::now() + Duration::from_secs(3600);
            if let Some(stop) = self.judge(player, turn, &mut watch, &mut deadline) {
                return Ok(stop);
            }
            if !self.lease.is_writing() {
                self.write_if_due(player, turn, &mut watch);
            }
            if !self.lease.is_writing() {
                deadline = deadline.min(self.lease.heartbeat());
            }
            if turn == Turn::Busy {
                tokio::task::yield_now().await;
            }
            tokio::select! {
                biased;
                reply = self.lease.reply() => {
                    let Some(news) = reply? else { return Ok(Stop::Fenced) };
                    player.hear(news);
                    let state = &mut *player.state();
                    state.confirm(state.log.taken());
                }
                () = self.channel.changed() => watch.wants_news = true,
                _ = self.stopping.changed(), if watch.draining_since.is_none() => {
                    (watch.draining_since, player.state().is_draining) = (Some(Instant::now()), true);
                }
                Ok(()) = self.is_full.changed(), if watch.idle_since.is_some() => {}
                () = player.woken(turn) => {}
                () = sleep_until(deadline) => {}
            }
        }
    }

    /// Says whether the flow must leave memory now, or else brings `deadline` forward to when it may have to.
    fn judge(&mut self, player: &Player, turn: Turn, watch: &mut Watch, deadline: &mut Instant) -> Option<Stop> {
        let (has_ended, state, now) = (player.has_ended(), &mut *player.state(), Instant::now());
        let mut is_past = |at: Instant| {
            *deadline = at.min(*deadline);
            at <= now
        };
        if state.parking.is_some() {
            watch.draining_since.get_or_insert(now);
        }
        let is_out_of_time = watch.draining_since.is_some_and(|since| is_past(since + self.setup.shutdown_timeout));
        let may_leave = state.is_drained() || is_out_of_time;
        if let Some(report) = &state.parking {
            return may_leave.then(|| Stop::Leave(Then::Park(report.to_string())));
        }
        if let Some(schedule) = state.schedule() {
            let progress = schedule.progress();
            let (_, since) = *watch.blocked.get_or_insert((progress, now));
            if watch.blocked.take_if(|(before, _)| *before != progress).is_some() && watch.is_first_try {
                self.longest_block = self.longest_block.max(now - since);
            }
            // Only tokio's own timers and threads can unblock it, and they take about as long as they did before.
            let is_overdue = match (turn, watch.blocked.get_or_insert((progress, now)).1) {
                (Turn::Blocked(at), since) if watch.is_first_try => {
                    has_ended || is_past(since + at.min(Duration::from_secs(30)) + Duration::from_secs(1))
                }
                (Turn::Blocked(_), since) => {
                    has_ended || is_past(since + self.longest_block + Duration::from_millis(10))
                }
                _ => false,
            };
            if !is_overdue && !schedule.has_diverged() {
                return watch.draining_since.map(|_| Stop::Leave(Then::Release));
            }
            let divergence = schedule.divergence(has_ended);
            return Some(match state.new_failure() {
                Some((failure, true)) => Stop::Leave(Then::Park(failure.advise(ADVICE).to_string())),
                Some((failure, false)) => Stop::Diverged(failure, progress),
                None => Stop::Diverged(divergence, progress),
            });
        }
        let is_settled = turn == Turn::Quiet && !self.lease.is_writing();
        if has_ended {
            return Some(Stop::Ended);
        } else if watch.draining_since.is_some() && may_leave && (is_settled || is_out_of_time) {
            return Some(Stop::Leave(Then::Release));
        }
        let at_most = state.next_timer();
        if let Some(timer) = at_most.and_then(|timer| now.checked_add(timer)) {
            is_past(timer);
        }
        if !state.is_idle() || at_most.is_some_and(|timer| timer <= self.setup.linger) {
            watch.idle_since = None;
            return None;
        }
        let since = *watch.idle_since.get_or_insert(now);
        let seen = Flags { cancelled: player.is_cancelled, mail: state.inbox.len() };
        (is_settled && (*self.is_full.borrow_and_update() || is_past(since + self.setup.linger)))
            .then_some(Stop::Leave(Then::Wait { seen, at_most }))
    }

    fn write_if_due(&mut self, player: &Player, turn: Turn, watch: &mut Watch) {
        let state = &mut *player.state();
        // Where the flow is quiet, the journal has all that follows from its last event, so a resumed flow asks for
        // nothing new before it has caught up.
        let may_take = (turn != Turn::Busy || watch.busy_turns >= BUSY_TURNS) && state.counts.synchronous == 0;
        let wants_news = mem::take(&mut watch.wants_news) || self.lease.heartbeat() <= Instant::now();
        if may_take && (wants_news || state.log.is_awaited()) {
            self.lease.write(state.log.take(), Some(state.inbox.len()));
        } else if wants_news {
            self.lease.write(Take::default(), Some(state.inbox.len()));
        }
    }

    /// Drops the flow and makes the last write. Says whether the lease was still held.
    async fn leave(&mut self, player: Option<Player>, then: Then) -> Result<bool, Error> {
        let take = |player: Player| {
            let state = &mut *player.state();
            state.is_frozen = true;
            state.log.take()
        };
        let changes = player.map(take).unwrap_or_default();
        let is_parked = matches!(then, Then::Park(_));
        let has_events = matches!(&then, Then::Close { events, .. } if !events.is_empty());
        let was_held = self.lease.end(changes, then).await?;
        if was_held && is_parked {
            // The report stays out of the log, which nothing redacts.
            tracing::error!(run = %self.row.id, flow = self.row.flow, "a run was parked; its handle has the report");
        }
        if has_events {
            self.setup.notifier.events.send_replace(());
        }
        self.setup
            .notifier
            .changed([self.row.id].into_iter().chain(self.row.parent.filter(|_| self.row.status.has_ended())));
        Ok(was_held)
    }

    async fn close(&mut self, player: Player, code: &Code) -> Result<(), Error> {
        let run = player.run.clone();
        let (conclusion, undo_failed) = {
            let state = &mut *player.state();
            (state.conclusion.take().expect("the flow's own task has ended"), state.undo_failed)
        };
        let (status, result) = match conclusion {
            Ok(Ok(ending)) => ending,
            Ok(Err(error)) => {
                return self
                    .leave(Some(player), Then::Park(printable(&error.to_string()).into_owned()))
                    .await
                    .map(drop);
            }
            Err(message) => {
                let status = if undo_failed { Status::Failed } else { Status::Compensated };
                (status, panic_fault(message).to_value().as_str().to_owned())
            }
        };
        let events = if status == Status::Completed { player.state().log.events(run.id, &run.origin) } else { vec![] };
        // The run that a side flow is attached to never sees its result.
        if let Some(parent) = self.row.parent.filter(|_| self.row.owner == self.row.id) {
            let log = &mut player.state().log;
            if let Some(list) = log.secrets_in(&result) {
                log.add_effect(Effect::Post(parent, Secrets::message(list)));
            }
        }
        (self.row.status, self.row.result) = (status, Some(result.clone()));
        if self.leave(Some(player), Then::Close { status, result, events }).await? {
            run.export(&self.row, code);
        }
        Ok(())
    }
}

/// What one try keeps an eye on between turns.
#[derive(Default)]
struct Watch {
    is_first_try: bool,
    busy_turns: u32,
    wants_news: bool,
    /// The schedule's progress, and since when it has been that.
    blocked: Option<(u64, Instant)>,
    idle_since: Option<Instant>,
    draining_since: Option<Instant>,
}
