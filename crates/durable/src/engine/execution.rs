//! A run from its claim until its lease is given up.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep_until};
use tower_replay::Divergence;
use tower_replay::run::printable;

use super::committer::Committer;
use super::lease::{Lease, read_messages};
use super::player::{History, Player, Turn};
use super::setup::{Code, Setup, report};
use super::watch::{ADVICE, Stop, Watch};
use crate::error::Error;
use crate::history::{Entry, Take};
use crate::journal::{RunRow, Then};
use crate::notify::Listener;
use crate::retry::until_available;

/// How often a flow may start again to find the way that its races went. Nothing runs meanwhile.
const TRIES: u32 = 30;

/// How many of those tries may each leave a thread [stranded](super::aside).
const STRANDED_TRIES: u32 = 4;

/// After this many turns, a flow that is never quiet is written as if it were.
const BUSY_TURNS: u32 = 4;

/// A run that is taken over this many times with no progress is parked.
const MAX_TAKEOVERS: u64 = 5;

pub(super) struct Execution {
    pub(super) setup: Arc<Setup>,
    pub(super) row: RunRow,
    pub(super) lease: Lease,
    channel: Listener,
    /// Closed when the worker shuts down.
    stopping: Receiver<()>,
    /// A run that is suspected of crashing workers holds this permit, so that a worker runs one such at a time. The
    /// instant is when it was taken.
    alone: Option<(OwnedSemaphorePermit, Instant)>,
    watch: Watch,
}

pub(crate) async fn execute(
    setup: Arc<Setup>,
    committer: Committer,
    row: RunRow,
    (stopping, is_full): (Receiver<()>, Receiver<bool>),
    alone: Option<OwnedSemaphorePermit>,
) {
    let (lease, channel) = (Lease::new(setup.clone(), committer, &row), setup.notifier.listen(row.id));
    let (alone, watch) = (alone.map(|permit| (permit, Instant::now())), Watch::new(setup.clone(), is_full));
    let mut run = Execution { setup: setup.clone(), row, lease, channel, stopping, alone, watch };
    let Some(code) = setup.flows.get(&run.row.flow) else { return };
    // No worker tries a run that is parked here again by itself. That would kill another process, or repeat a command
    // whose answer the journal refuses.
    let report = match run.row.takeovers {
        MAX_TAKEOVERS.. => format!(
            "its worker died {MAX_TAKEOVERS} times in a row while it made no progress, so it may be what kills them\n\n\
             next:\n  Fix the cause and resume the run, or else terminate it. No worker picks it up by itself."
        ),
        _ => match run.conduct(code).await {
            Ok(()) => return,
            Err(error) => printable(&error.to_string()).into_owned(),
        },
    };
    _ = run.leave(None, Then::Park { report, by: None }).await;
}

impl Execution {
    async fn conduct(&mut self, code: &Code) -> Result<(), Error> {
        let Some(player) = self.run_to_end(code, self.row.epoch > 1, Vec::new()).await? else { return Ok(()) };
        let Some(carried) = self.close(player, code, true).await? else { return Ok(()) };
        // A cancel came before the run had closed. The journal lacks its last poll, which it now makes again,
        // cancelled.
        let Some(player) = self.run_to_end(code, true, carried).await? else { return Ok(()) };
        self.close(player, code, false).await.map(drop)
    }

    /// Gives the flow if it has ended. Otherwise the lease is given up or lost.
    async fn run_to_end(
        &mut self,
        code: &Code,
        has_steps: bool,
        carried: Vec<(String, Entry)>,
    ) -> Result<Option<Player>, Error> {
        let (journal, RunRow { id, flags, .. }) = (&*self.setup.journal, &self.row);
        let load = async {
            let steps = if has_steps { until_available(|| journal.steps(*id)).await? } else { Vec::new() };
            Ok::<_, Error>((steps, read_messages(journal, *id, 0..flags.mail).await?))
        };
        let Some(history) = self.lease.during(load).await.transpose()? else { return Ok(None) };
        let (mut furthest, mut inner_failure, mut stranded) = (None::<(Divergence, u64)>, None, 0);
        for number in 0..TRIES {
            let mut player = Player::new(&self.setup, code, &self.row, &history, number)?;
            player.state().carry(carried.iter().cloned(), None);
            match self.play(&mut player, number == 0).await? {
                Stop::Fenced => return Ok(None),
                Stop::Ended => return Ok(Some(player)),
                Stop::Leave(then) => return self.leave(Some(player), then).await.map(|_| None),
                Stop::Diverged(_, progress) if furthest.as_ref().is_some_and(|(_, best)| *best >= progress) => {}
                Stop::Diverged(divergence, progress) => {
                    furthest = Some((divergence, progress));
                    inner_failure = player.state().waits_for_inner_undo().then_some(number);
                }
            }
            stranded += u32::from(player.state().is_stranded);
            drop(player);
            // The next try has the messages that were loaded, so it must not get those of a write that this one began.
            if self.lease.is_writing() && self.lease.reply().await?.is_none() {
                return Ok(None);
            } else if stranded == STRANDED_TRIES {
                break;
            }
        }
        let mut divergence = furthest.map(|(divergence, _)| divergence);
        if let Some(number) = inner_failure {
            divergence = self.probe(code, &history, number).await?.or(divergence);
        }
        let report = divergence.map(|divergence| report(&divergence.advise(ADVICE))).unwrap_or_default();
        self.leave(None, self.setup.park(report)).await.map(|_| None)
    }

    /// Repeats a try in which an inner saga failed, to find that saga's error.
    async fn probe(&mut self, code: &Code, history: &History, number: u32) -> Result<Option<Divergence>, Error> {
        let mut player = Player::new(&self.setup, code, &self.row, history, number)?;
        player.state().catch_up.iter_mut().for_each(|catch_up| catch_up.is_probe = true);
        let play = async {
            // This bounds a flow that spins. Any other turn repeats an event, and a step has at most three of those.
            for _ in 0..=3 * history.0.len() {
                if player.take_turn().await != Turn::Busy {
                    break;
                }
                tokio::task::yield_now().await;
            }
        };
        self.lease.during(play).await;
        Ok(player.state().new_failure().map(|(failure, _)| failure))
    }

    async fn play(&mut self, player: &mut Player, is_first_try: bool) -> Result<Stop, Error> {
        self.watch.begin_try(is_first_try);
        let (mut busy_turns, mut wants_news, mut asked_at) = (0, false, Duration::ZERO);
        loop {
            let turn = player.take_turn().await;
            busy_turns = if turn == Turn::Busy { busy_turns + 1 } else { 0 };
            self.clear_suspicion(player);
            let mut deadline = match self.watch.judge(player, turn, self.lease.is_writing()) {
                Ok(deadline) => deadline,
                Err(stop) => return Ok(stop),
            };
            if !self.lease.is_writing() {
                let is_quiet = turn != Turn::Busy || busy_turns >= BUSY_TURNS;
                asked_at = player.state().log.now();
                self.write_if_due(player, is_quiet, mem::take(&mut wants_news));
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
                    state.races.heard_until = asked_at;
                    state.confirm(state.log.taken());
                }
                () = self.channel.changed() => wants_news = true,
                _ = self.stopping.changed(), if self.watch.draining_since.is_none() => {
                    (self.watch.draining_since, player.state().is_draining) = (Some(Instant::now()), true);
                }
                () = self.watch.room_changed() => {}
                () = player.woken(turn) => {}
                () = sleep_until(deadline) => {}
            }
        }
    }

    /// Lets the next suspect start once this one has got past where it was taken over. A slow command holds the others
    /// up for no more than a lease, except on the run's last chance, when no other may be blamed on it.
    fn clear_suspicion(&mut self, player: &Player) {
        self.lease.is_sound |= self.row.takeovers > 0 && player.state().is_sound();
        let is_last_chance = self.row.takeovers + 1 >= MAX_TAKEOVERS;
        self.alone
            .take_if(|(_, since)| self.lease.is_cleared() || (!is_last_chance && since.elapsed() >= self.setup.lease));
    }

    fn write_if_due(&mut self, player: &Player, is_quiet: bool, wants_news: bool) {
        let state = &mut *player.state();
        // Where the flow is quiet, the journal has all that follows from its last event, so a resumed flow asks for
        // nothing new before it has caught up.
        let may_take = is_quiet && state.counts.synchronous == 0;
        let wants_news = wants_news || state.timer_needs_news() || self.lease.heartbeat() <= Instant::now();
        if may_take && (wants_news || state.log.is_awaited()) {
            self.lease.write(state.log.take(), Some(state.inbox.len()));
        } else if wants_news {
            self.lease.write(Take::default(), Some(state.inbox.len()));
        }
    }

    /// Drops the flow and makes the last write. Says whether the lease was still held.
    pub(super) async fn leave(&mut self, player: Option<Player>, then: Then) -> Result<bool, Error> {
        let take = |player: Player| {
            let state = &mut *player.state();
            state.is_frozen = true;
            state.log.take()
        };
        let changes = player.map(take).unwrap_or_default();
        let is_parked = matches!(then, Then::Park { .. });
        let has_events =
            matches!(&then, Then::Close { events, .. } | Then::Restart { events, .. } if !events.is_empty());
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
}
