//! A flow in memory. Its tasks are polled by hand, so that it is known when they are quiet.

use std::future::poll_fn;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use tower_replay::CancelHandle;
use tower_replay::driver::{Driver, drive, panic_message};
use tower_replay::resume::{Schedule, Tasks, TieBreak};

use super::driver::{Journalled, RUN};
use super::inbox::Inbox;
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

/// Dropping it runs no command and no undo.
pub(super) struct Player {
    pub(super) run: Arc<Journalled>,
    tasks: Tasks<dyn Future<Output = ()> + Send>,
    cancel: CancelHandle,
    /// Whether the flow has been told that it is cancelled.
    pub(super) is_cancelled: bool,
    /// The schedule's progress after the last turn.
    progress: u64,
}

impl Player {
    /// Starts the flow from the top, for try `number` at catching up with `steps`.
    pub(super) fn new(
        setup: &Arc<Setup>,
        code: &Code,
        row: &RunRow,
        (steps, messages): &(Vec<StepRow>, Vec<Message>),
        number: u32,
    ) -> Result<Self, Error> {
        let origin = Origin::read(&row.origin)?;
        let mut log = Log::read(origin.started, steps)?;
        messages.iter().for_each(|message| log.secrets.hear(message));
        let so_far = Arc::new(log.unfinished(row, &origin));
        let is_open = |step: usize| log.entries[step].is_open();
        let schedule =
            (!steps.is_empty()).then(|| Schedule::resuming(so_far.clone(), TieBreak::number(number), is_open));

        let mut inbox = Inbox::default();
        messages.iter().for_each(|message| inbox.add(message.clone()));
        let kept = log.entries.iter().filter(|entry| !entry.events.dropped);
        kept.filter_map(|entry| entry.message).for_each(|message| inbox.mark_read(message));

        let recorder = setup.recorder.as_ref();
        let span = recorder.map(|it| origin.span(row.id, it.samples(origin.trace, origin.parent_sampled())));
        let run = Arc::new(Journalled {
            setup: setup.clone(),
            id: row.id,
            owner: row.owner,
            origin,
            span: span.clone(),
            polls: log.last_poll().into(),
            state: Mutex::new(State::new(log, schedule, inbox, so_far.context.clone())),
            nudged: Default::default(),
        });
        let driver: Arc<dyn Driver> = run.clone();
        let driver = recorder.map_or(driver.clone(), |recorder| recorder.apply_hooks(driver, &so_far));

        let (cancel, mut tasks, watched) = (CancelHandle::new(), Tasks::new(), run.clone());
        let failing = run.clone();
        let on_failure = Box::new(move |failure| failing.state.lock().note_failure(failure));
        let flow = (code.start)(row.input.clone(), cancel.clone(), on_failure);
        let flow = AssertUnwindSafe(drive(driver, span, flow)).catch_unwind();
        let conclude = move |result: std::thread::Result<_>| {
            watched.state.lock().conclusion = Some(result.map_err(|payload| panic_message(&*payload)));
        };
        tasks.push(flow.map(conclude).boxed());
        let mut player = Self { run, tasks, cancel, is_cancelled: false, progress: 0 };
        player.hear(News { cancelled: row.flags.cancelled, messages: Vec::new() });
        Ok(player)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.run.state.lock()
    }

    /// A saga ignores its handle until the flow is live, so a resumed flow is cancelled where it was before.
    pub(super) fn hear(&mut self, news: News) {
        for message in news.messages {
            let state = &mut *self.state();
            state.log.secrets.hear(&message);
            state.inbox.add(message);
        }
        if news.cancelled && !mem::replace(&mut self.is_cancelled, true) {
            self.cancel.cancel();
        }
    }

    /// Polls the flow, answering it from the journal or firing its timers whenever it goes quiet.
    pub(super) fn take_turn(&mut self) -> Turn {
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
        if self.tasks.poll_one() {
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

    /// Whether every task has ended.
    pub(super) fn has_ended(&self) -> bool {
        self.tasks.is_empty() && self.state().spawned.is_empty()
    }

    /// Waits until the flow should have another turn, letting other tasks have theirs.
    pub(super) async fn woken(&mut self, last: Turn) {
        if last == Turn::Busy {
            return;
        }
        let Self { tasks, run, .. } = self;
        tokio::select! {
            biased;
            () = poll_fn(move |cx| Tasks::poll_woken(tasks, cx)) => tokio::task::coop::consume_budget().await,
            () = run.nudged.notified() => {}
        }
    }
}

impl Drop for Player {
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
