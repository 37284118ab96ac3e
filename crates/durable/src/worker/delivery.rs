//! Hands the outbox's events to the user's function.

use std::collections::HashSet;
use std::iter;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch::Receiver;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower::BoxError;
use tower_replay::run::excerpt;

use crate::engine::Setup;
use crate::journal::{Event, Undelivered};
use crate::retry::{once, until_available};

/// How many deliveries may be under way.
const AT_ONCE: usize = 100;

/// How much of a delivery's error the journal keeps.
const ERROR_CHARS: usize = 10_000;

pub(super) type Deliver = Arc<dyn Fn(Event) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// How long a delivery may take, and how often it may fail.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub(super) timeout: Duration,
    pub(super) tries: u64,
}

/// Each call is a task, so it goes on while the journal is awaited, and a slow one holds up no other.
pub(super) struct Deliveries {
    setup: Arc<Setup>,
    deliver: Deliver,
    patience: Patience,
    /// Each gives its event's id, and whether that was delivered.
    calls: JoinSet<(String, bool)>,
    under_way: HashSet<String>,
}

impl Deliveries {
    pub(super) fn new(setup: Arc<Setup>, deliver: Deliver, patience: Patience) -> Self {
        Self { setup, deliver, patience, calls: JoinSet::new(), under_way: HashSet::new() }
    }

    /// Delivers until the worker shuts down, and then lets the calls under way finish.
    pub(super) async fn run(mut self, poll_interval: Duration, mut stopping: Receiver<()>) {
        let setup = self.setup.clone();
        let mut channel = setup.notifier.events.subscribe();
        while stopping.has_changed().is_ok() {
            channel.mark_unchanged();
            let room = AT_ONCE - self.under_way.len();
            if room > 0 {
                match once(setup.journal.take_events(room, setup.lease)).await {
                    Ok(events) => events.into_iter().for_each(|event| self.begin(event)),
                    Err(error) => tracing::warn!(%error, "cannot look for events"),
                }
            }
            tokio::select! {
                Some(Ok(ended)) = self.calls.join_next() => self.note(ended).await,
                _ = channel.changed() => {}
                _ = stopping.changed() => {}
                () = sleep(poll_interval) => {}
            }
        }
        let finish = async {
            while let Some(Ok(ended)) = self.calls.join_next().await {
                self.note(ended).await;
            }
        };
        _ = timeout(setup.shutdown_timeout, finish).await;
    }

    /// An event whose call outlasts its lease is taken again, which only hides it for another lease.
    fn begin(&mut self, event: Event) {
        if !self.under_way.insert(event.id.clone()) {
            return;
        }
        let (setup, deliver, Patience { timeout: limit, tries }) =
            (self.setup.clone(), self.deliver.clone(), self.patience);
        self.calls.spawn(async move {
            let (id, name) = (event.id.clone(), event.name.clone());
            let call = AssertUnwindSafe(async move { timeout(limit, deliver(event)).await }).catch_unwind();
            let (fate, error) = match call.await {
                Ok(Ok(Ok(()))) => return (id, true),
                Ok(Ok(Err(error))) => ("failed", Some(excerpt(&error.to_string(), ERROR_CHARS))),
                Ok(Err(_)) => ("timed out", None),
                Err(_) => ("panicked", None),
            };
            let error = error.unwrap_or_else(|| format!("the delivery {fate}"));
            let failure = Undelivered { id, error, pause: setup.lease, tries };
            // The error stays out of the log, which nothing redacts. If the journal misses it, the event has one more
            // try.
            match (once(setup.journal.fail_event(&failure)).await, &failure.id) {
                (Ok(true), id) => tracing::error!(id, name, "the delivery of an event {fate}, and it is set aside"),
                (_, id) => tracing::warn!(id, name, "the delivery of an event {fate}, and will be tried again"),
            }
            (failure.id, false)
        });
    }

    /// Notes a call that has ended, and any others that have.
    async fn note(&mut self, first: (String, bool)) {
        let others = iter::from_fn(|| self.calls.try_join_next()).flatten();
        let mut delivered = Vec::new();
        for (id, is_delivered) in iter::once(first).chain(others) {
            self.under_way.remove(&id);
            delivered.extend(is_delivered.then_some(id));
        }
        if !delivered.is_empty() {
            _ = until_available(|| self.setup.journal.remove_events(&delivered)).await;
        }
    }
}
