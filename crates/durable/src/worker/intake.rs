//! A worker's own task: it claims runs while it has room for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch::{self, Receiver};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tower_replay::run::RunId;

use super::delivery::{Deliver, Deliveries, Patience};
use super::retention::expire_runs;
use crate::engine::{Committer, Setup, execute};
use crate::journal::{Claim, Pick};
use crate::retry::once;

pub(super) type Chore = Box<dyn FnOnce() -> BoxFuture<'static, ()> + Send + Sync>;

/// How many runs that are past their deadline are cancelled in one call.
const OVERDUE: usize = 100;

pub(super) struct Intake {
    pub(super) queue: String,
    pub(super) concurrency: usize,
    pub(super) queue_concurrency: Option<u64>,
    pub(super) poll_interval: Duration,
    pub(super) retention: Option<Duration>,
    pub(super) deliver: Option<Deliver>,
    pub(super) patience: Patience,
    /// What else the worker does for as long as it is up.
    pub(super) chores: Vec<Chore>,
}

/// Dropping this future aborts every task that it started.
pub(super) async fn work(setup: Arc<Setup>, intake: Intake, stopping: Receiver<()>) {
    let Intake { queue, concurrency, queue_concurrency, poll_interval, retention, deliver, patience, chores: others } =
        intake;
    let (mut chores, (committer, commit)) = (JoinSet::new(), Committer::new(setup.journal.clone()));
    chores.spawn(commit);
    others.into_iter().for_each(|chore| _ = chores.spawn(chore()));
    let mut deliveries = JoinSet::new();
    if let Some(deliver) = deliver {
        deliveries.spawn(Deliveries::new(setup.clone(), deliver, patience).run(poll_interval, stopping.clone()));
    }
    if let Some(age) = retention {
        chores.spawn(expire_runs(setup.journal.clone(), age, poll_interval));
    }

    let (tasks, held, is_full) = Default::default();
    let mut runs = Runs {
        setup: setup.clone(),
        committer,
        queue,
        concurrency,
        queue_concurrency,
        stopping: stopping.clone(),
        is_full,
        tasks,
        held,
    };
    // A claim is only given up with the worker, so that no run is left leased to nobody.
    let intake = async {
        runs.take_in(poll_interval).await;
        while runs.tasks.join_next().await.is_some() {}
        deliveries.join_next().await;
    };
    tokio::select! {
        () = intake => {}
        () = give_up(stopping, setup.shutdown_timeout) => tracing::warn!("a worker stopped without its journal"),
    }
    _ = timeout(Duration::from_secs(1), async { tokio::join!(runs.tasks.shutdown(), chores.shutdown()) }).await;
}

/// Ends when a shutdown has had time for its commands and then for its last writes.
async fn give_up(mut stopping: Receiver<()>, shutdown_timeout: Duration) {
    _ = stopping.changed().await;
    sleep(shutdown_timeout + Duration::from_secs(2)).await;
}

/// The runs that the worker holds.
struct Runs {
    setup: Arc<Setup>,
    committer: Committer,
    queue: String,
    concurrency: usize,
    queue_concurrency: Option<u64>,
    stopping: Receiver<()>,
    is_full: watch::Sender<bool>,
    tasks: JoinSet<()>,
    held: HashMap<Id, (RunId, Pick)>,
}

impl Runs {
    /// Claims runs until the worker shuts down.
    ///
    /// Suspects and parked runs are rare, so they are looked for once in each interval, and again at once while there
    /// are more. Suspects run one at a time, so that one which kills the process takes no other suspect with it. Parked
    /// runs get a quarter of the room at most, since finding that they still cannot go on may be slow.
    async fn take_in(&mut self, poll_interval: Duration) {
        let (mut work, mut resting) = (self.setup.notifier.work.subscribe(), self.setup.resting.subscribe());
        let (alone, parked) = (Arc::new(Semaphore::new(1)), Pick::Parked(self.setup.worker));
        let (mut has_suspects, mut has_parked, mut looked) = (true, true, None::<Instant>);
        while self.stopping.has_changed().is_ok() {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.forget(ended);
            }
            work.mark_unchanged();
            resting.mark_unchanged();
            if looked.is_none_or(|looked| looked.elapsed() >= poll_interval) {
                self.cancel_overdue().await;
                (has_suspects, has_parked, looked) = (true, true, Some(Instant::now()));
            }
            if let (true, Ok(permit)) = (has_suspects, alone.clone().try_acquire_owned()) {
                has_suspects = self.claim(Pick::Suspect, 1, Some(permit)).await;
            }
            if has_parked {
                let on_trial = self.held.values().filter(|(_, pick)| *pick == parked).count();
                has_parked = self.claim(parked, self.concurrency.div_ceil(4).saturating_sub(on_trial), None).await;
            }
            self.claim(Pick::Due, usize::MAX, None).await;

            let has_room = self.room() > 0;
            self.is_full.send_if_modified(|is_full| std::mem::replace(is_full, !has_room) == has_room);
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
                _ = work.changed(), if has_room => {}
                _ = resting.changed(), if !has_room => {}
                _ = alone.acquire(), if has_room && has_suspects => {}
                _ = self.stopping.changed() => {}
                () = sleep(poll_interval) => {}
            }
        }
    }

    /// Comes before the claims, so that a run whose deadline passed while no worker was up makes no further command.
    async fn cancel_overdue(&self) {
        loop {
            match once(self.setup.journal.cancel_overdue(OVERDUE)).await {
                Ok(changed) if changed.is_empty() => return,
                Ok(changed) => self.setup.notifier.changed(changed),
                Err(error) => return tracing::warn!(%error, "cannot look for runs that are past their deadline"),
            }
        }
    }

    fn room(&self) -> usize {
        self.concurrency.saturating_add(*self.setup.resting.borrow()).saturating_sub(self.held.len())
    }

    /// Claims up to `limit` runs and starts them. Says whether there may be more.
    async fn claim(&mut self, pick: Pick, limit: usize, mut alone: Option<OwnedSemaphorePermit>) -> bool {
        let (Setup { journal, flows, lease, .. }, limit) = (&*self.setup, limit.min(self.room()));
        if limit == 0 || flows.is_empty() {
            return !flows.is_empty();
        }
        let (flows, except) = (flows.keys().cloned().collect(), self.held.values().map(|(run, _)| *run).collect());
        let claim = Claim {
            queue: self.queue.clone(),
            flows,
            except,
            limit,
            lease: *lease,
            pick,
            running_at_most: self.queue_concurrency,
        };
        let claimed = once(journal.claim(&claim)).await;
        let rows = claimed.inspect_err(|error| tracing::warn!(%error, "cannot look for runs")).unwrap_or_default();
        let has_more = rows.len() == limit;
        for row in rows {
            let (id, signals) = (row.id, (self.stopping.clone(), self.is_full.subscribe()));
            let task =
                self.tasks.spawn(execute(self.setup.clone(), self.committer.clone(), row, signals, alone.take()));
            self.held.insert(task.id(), (id, pick));
        }
        has_more
    }

    /// A run whose task panicked is claimed again when its lease runs out.
    fn forget(&mut self, ended: Result<(Id, ()), JoinError>) {
        self.held.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
    }
}
