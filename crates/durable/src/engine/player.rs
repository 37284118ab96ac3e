//! A flow in memory. Its tasks are polled by hand, so that it is known when they are quiet.

use std::future::poll_fn;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use tower_replay::CancelHandle;
use tower_replay::driver::{Driver, drive, panic_message};
use tower_replay::resume::{Diagnosing, Pacing, Schedule, Tasks, TieBreak};

use super::aside;
use super::deploys::differences;
use super::inbox::Inbox;
use super::journalled::{Journalled, RUN};
use super::lease::News;
use super::setup::{Code, Setup};
use super::state::State;
use crate::error::Error;
use crate::history::{Log, Origin};
use crate::journal::{Message, RunRow, StepRow};

/// How many polls a flow gets before other runs have their turn.
const TURN: usize = 256;

/// Where a turn left the flow.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    /// It has more to do.
    Busy,
    /// It has nothing to do until something wakes it.
    Quiet,
    /// It is catching up, and has yet to repeat the event that it had at this time.
    Blocked(Duration),
}

/// A run's steps and messages, as the journal has them.
pub(super) type History = (Vec<StepRow>, Vec<Message>);

/// Dropping it runs no command and no undo.
pub(super) struct Player {
    pub(super) run: Arc<Journalled>,
    /// `None` once it is [stranded](aside).
    flow: Option<Flow>,
    /// Whether the run is known to be cancelled.
    pub(super) is_cancelled: bool,
}

/// The flow's tasks, and what it takes to poll them.
struct Flow {
    run: Arc<Journalled>,
    tasks: Tasks<dyn Future<Output = ()> + Send>,
    cancel: CancelHandle,
    /// The schedule's progress after the last turn.
    progress: u64,
}

impl Player {
    /// Starts the flow from the top, for try `number` at catching up with `steps`.
    pub(super) fn new(
        setup: &Arc<Setup>,
        code: &Code,
        row: &RunRow,
        (steps, messages): &History,
        number: u32,
    ) -> Result<Self, Error> {
        let origin = Origin::read(&row.origin)?;
        let log = Log::read(&origin, steps, messages)?;
        let so_far = Arc::new(log.unfinished(row, &origin));
        let is_open = |step: usize| log.entries[step].is_open();
        let mut schedule =
            (!steps.is_empty()).then(|| Schedule::resuming(so_far.clone(), TieBreak::number(number), is_open));
        // Every seventh try compares arguments exactly, since letting empty fields differ can give one of two similar
        // requests the other's step.
        if let (Some(schedule), false) = (&mut schedule, number % 7 == 6) {
            schedule.judge_with(Box::new(differences));
        }

        let mut inbox = Inbox::default();
        messages.iter().for_each(|message| inbox.add(message.clone(), log.time_of(message)));
        log.taken_messages().for_each(|message| inbox.mark_read(message));

        let recorder = setup.recorder.as_ref();
        let span = recorder.map(|it| origin.span(row.id, it.samples(origin.trace, origin.parent_sampled())));
        let run = Arc::new(Journalled {
            setup: setup.clone(),
            id: row.id,
            owner: row.owner,
            is_revocable: row.parent.is_some() || code.has_turns,
            origin,
            span: span.clone(),
            polls: log.last_poll().into(),
            state: Mutex::new(State::new(log, schedule, inbox, so_far.context.clone())),
            nudged: Default::default(),
            stranded: Default::default(),
        });
        if let Some(redo) = &run.origin.redo {
            run.state.lock().carry(redo.carried()?, Some(redo));
        }
        let driver: Arc<dyn Driver> = run.clone();
        let driver = recorder.map_or(driver.clone(), |recorder| recorder.apply_hooks(driver, &so_far));

        let (cancel, mut tasks, watched) = (CancelHandle::new(), Tasks::new(), run.clone());
        let failing = run.clone();
        let on_failure = Box::new(move |message: &str| {
            failing.state.lock().note_failure("the flow now fails here", Some(message), false)
        });
        let flow = (code.start)(run.origin.input(row).to_owned(), cancel.clone(), on_failure);
        let flow = AssertUnwindSafe(drive(driver, span, flow)).catch_unwind();
        let conclude = move |result: std::thread::Result<_>| {
            let (result, state) = (result.map_err(|payload| panic_message(&*payload)), &mut *watched.state.lock());
            result.as_ref().err().into_iter().for_each(|message| state.note_panic(message));
            state.conclusion = Some(result);
        };
        tasks.push(flow.map(conclude).boxed());
        let flow = Flow { run: run.clone(), tasks, cancel, progress: 0 };
        let mut player = Self { run, flow: Some(flow), is_cancelled: false };
        player.hear(News { cancelled: row.flags.cancelled, messages: Vec::new() });
        Ok(player)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.run.state.lock()
    }

    pub(super) fn hear(&mut self, news: News) {
        let state = &mut *self.run.state.lock();
        for message in news.messages {
            state.log.secrets.hear(&message);
            let sent = state.log.time_of(&message);
            state.inbox.add(message, sent);
        }
        let is_new = news.cancelled && !mem::replace(&mut self.is_cancelled, true);
        state.races.is_cancel_pending |= is_new && !self.run.origin.is_undo;
    }

    /// Polls the flow, answering it from the journal or firing its timers whenever it goes quiet.
    pub(super) async fn take_turn(&mut self) -> Turn {
        if !aside::IS_NEEDED {
            return self.flow.as_mut().map_or(Turn::Quiet, Flow::take_turn);
        }
        let Some(mut flow) = self.flow.take() else { return Turn::Quiet };
        tokio::select! {
            Ok((turn, flow)) = aside::run(move || (flow.take_turn(), flow)) => {
                self.flow = Some(flow);
                turn
            }
            () = self.run.stranded.notified() => Turn::Quiet,
        }
    }

    /// Whether every task has ended.
    pub(super) fn has_ended(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.tasks.is_empty()) && self.state().spawned.is_empty()
    }

    /// Waits until the flow should have another turn, letting other tasks have theirs.
    pub(super) async fn woken(&mut self, last: Turn) {
        if last == Turn::Busy {
            return;
        }
        let Self { flow, run, .. } = self;
        let is_woken = poll_fn(move |cx| flow.as_mut().map_or(Poll::Pending, |flow| flow.tasks.poll_woken(cx)));
        tokio::select! {
            biased;
            () = is_woken => tokio::task::coop::consume_budget().await,
            () = run.nudged.notified() => {}
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.state().is_frozen = true;
        if let Some(flow) = self.flow.take_if(|_| aside::IS_NEEDED) {
            // The flow's own drops may make synchronous steps, which are halted.
            drop(aside::run(move || drop(flow)));
        }
    }
}

impl Flow {
    fn state(&self) -> MutexGuard<'_, State> {
        self.run.state.lock()
    }

    fn take_turn(&mut self) -> Turn {
        let turn = RUN.sync_scope(self.run.clone(), || (0..TURN).find_map(|_| self.poll_once()));
        let state = &mut *self.run.state.lock();
        let progress = state.schedule().map(|schedule| schedule.progress());
        match (turn, progress.map(|progress| mem::replace(&mut self.progress, progress) == progress)) {
            (Some(turn), _) => turn,
            // A flow that spins is never quiet, and must be moved on all the same.
            (None, Some(true)) => state.advance().map_or_else(Turn::Blocked, |()| Turn::Busy),
            (None, Some(false)) => Turn::Busy,
            (None, None) => {
                state.fire_timers();
                Turn::Busy
            }
        }
    }

    fn poll_once(&mut self) -> Option<Turn> {
        let spawned = mem::take(&mut self.state().spawned);
        spawned.into_iter().for_each(|task| self.tasks.push(task));
        self.pass_on_cancel(false);
        if self.tasks.poll_one() || self.pass_on_cancel(true) {
            return None;
        }
        // With no budget left, tokio has put off waking the flow, which only seems quiet.
        if !tokio::task::coop::has_budget_remaining() {
            return Some(Turn::Busy);
        }
        let state = &mut *self.state();
        match (state.is_frozen, state.schedule().map(|schedule| schedule.has_diverged())) {
            (true, _) | (_, Some(true)) => Some(Turn::Quiet),
            (_, Some(false)) => state.advance().err().map(Turn::Blocked),
            (_, None) => (!state.fire_timers()).then_some(Turn::Quiet),
        }
    }

    /// Passes a cancel on to a flow that is live, and says whether it did. One that catches up is cancelled where it
    /// was before, by the journal.
    ///
    /// A run whose own child the cancel takes back is undone even if it gets to its end, like one that is
    /// [revocable](Journalled::is_revocable).
    fn pass_on_cancel(&self, is_quiet: bool) -> bool {
        let revokes = {
            let state = &mut *self.state();
            if !state.races.is_cancel_pending || state.catch_up.is_some() {
                return false;
            }
            // While the worker shuts down no step starts, and the next worker settles the race.
            let may_move = !is_quiet || !state.ticketed.is_empty() || state.is_draining;
            let revokes = self.run.is_revocable || state.cancel_undoes_a_child();
            if may_move && !revokes && state.holds_back_cancel() {
                return false;
            }
            (state.races.is_cancel_pending, state.races.is_cancelled) = (false, true);
            state.races.release();
            state.inbox.wake_all();
            revokes
        };
        if revokes {
            self.cancel.revoke()
        } else {
            self.cancel.cancel()
        }
        true
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.state().is_frozen = true;
        // Dropping a saga spawns its undos, and those tasks hold the driver.
        let (mut tasks, mut spawned) = (mem::take(&mut self.tasks), mem::take(&mut self.state().spawned));
        loop {
            _ = panic::catch_unwind(AssertUnwindSafe(move || drop((tasks, spawned))));
            (tasks, spawned) = (Tasks::new(), mem::take(&mut self.state().spawned));
            if spawned.is_empty() {
                break;
            }
        }
    }
}
