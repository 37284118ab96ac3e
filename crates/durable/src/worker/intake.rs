//! A worker's own task: it claims runs while it has room for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::{self, Receiver};
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::{sleep, timeout};
use tower_replay::run::RunId;

use super::delivery::{Deliver, Deliveries};
use super::retention::expire_runs;
use crate::engine::{Committer, Setup, execute};
use crate::journal::Claim;
use crate::retry::once;

pub(super) struct Intake {
    pub(super) queue: String,
    pub(super) concurrency: usize,
    pub(super) poll_interval: Duration,
    pub(super) retention: Option<Duration>,
    pub(super) deliver: Option<Deliver>,
    pub(super) delivery_timeout: Duration,
}

/// Dropping this future aborts every task that it started.
pub(super) async fn work(setup: Arc<Setup>, intake: Intake, mut stopping: Receiver<()>) {
    let Intake { queue, concurrency, poll_interval, retention, deliver, delivery_timeout } = intake;
    let (mut chores, (committer, commit)) = (JoinSet::new(), Committer::new(setup.journal.clone()));
    chores.spawn(commit);
    let mut deliveries = JoinSet::new();
    if let Some(deliver) = deliver {
        deliveries
            .spawn(Deliveries::new(setup.clone(), deliver, delivery_timeout).run(poll_interval, stopping.clone()));
    }
    if let Some(age) = retention {
        chores.spawn(expire_runs(setup.journal.clone(), age, poll_interval));
    }

    let flows = setup.flows.keys().cloned().collect();
    let mut claim = Claim { queue, flows, except: Vec::new(), limit: 0, lease: setup.lease };
    let (mut runs, is_full, mut channel) =
        (Runs::default(), watch::Sender::new(false), setup.notifier.work.subscribe());
    // A claim is only given up with the worker, so that no run is left leased to nobody.
    let last_chance = stopping.clone();
    let intake = async {
        while stopping.has_changed().is_ok() {
            runs.reap();
            channel.mark_unchanged();
            (claim.except, claim.limit) = (runs.held.values().copied().collect(), concurrency - runs.held.len());
            if claim.limit > 0 && !claim.flows.is_empty() {
                let claimed = once(setup.journal.claim(&claim)).await;
                for row in
                    claimed.inspect_err(|error| tracing::warn!(%error, "cannot look for runs")).unwrap_or_default()
                {
                    let (id, signals) = (row.id, (stopping.clone(), is_full.subscribe()));
                    let task = runs.tasks.spawn(execute(setup.clone(), committer.clone(), row, signals));
                    runs.held.insert(task.id(), id);
                }
            }
            let has_room = runs.held.len() < concurrency;
            is_full.send_if_modified(|is_full| std::mem::replace(is_full, !has_room) == has_room);
            tokio::select! {
                Some(ended) = runs.tasks.join_next_with_id() => runs.forget(ended),
                _ = channel.changed(), if has_room => {}
                _ = stopping.changed() => {}
                () = sleep(poll_interval), if has_room => {}
            }
        }
        while let Some(ended) = runs.tasks.join_next_with_id().await {
            runs.forget(ended);
        }
        deliveries.join_next().await;
    };
    tokio::select! {
        () = intake => {}
        () = give_up(last_chance, setup.shutdown_timeout) => tracing::warn!("a worker stopped without its journal"),
    }
    _ = timeout(Duration::from_secs(1), async { tokio::join!(runs.tasks.shutdown(), chores.shutdown()) }).await;
}

/// Ends when a shutdown has had time for its commands and then for its last writes.
async fn give_up(mut stopping: Receiver<()>, shutdown_timeout: Duration) {
    _ = stopping.changed().await;
    sleep(shutdown_timeout + Duration::from_secs(2)).await;
}

#[derive(Default)]
struct Runs {
    tasks: JoinSet<()>,
    held: HashMap<Id, RunId>,
}

impl Runs {
    fn reap(&mut self) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.forget(ended);
        }
    }

    /// A run whose task panicked is claimed again when its lease runs out.
    fn forget(&mut self, ended: Result<(Id, ()), JoinError>) {
        self.held.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
    }
}
