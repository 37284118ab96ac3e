//! What a worker does beside running flows.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};
use tower::BoxError;

use crate::engine::Setup;
use crate::journal::{Event, Journal};
use crate::patience::insist;

const BATCH: usize = 100;

pub(super) type Deliver = Arc<dyn Fn(Event) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

pub(super) async fn deliver_events(setup: Arc<Setup>, deliver: Deliver, poll_interval: Duration) {
    let Setup { journal, bells, lease, .. } = &*setup;
    let attempt = async |event: Event| {
        let (id, name) = (event.id.clone(), event.name.clone());
        let call = AssertUnwindSafe(async { deliver(event).await }).catch_unwind();
        if let Ok(Ok(Ok(()))) = timeout(*lease, call).await {
            return Some(id);
        }
        // The error stays out of the log, which nothing redacts.
        tracing::warn!(id, name, "an event was not delivered, and will be tried again");
        None
    };
    let mut bell = bells.events.subscribe();
    loop {
        bell.mark_unchanged();
        let events = insist(|| journal.take_events(BATCH, *lease)).await.unwrap_or_default();
        let has_more = events.len() == BATCH;
        let mut attempts = events.into_iter().map(&attempt).collect::<FuturesUnordered<_>>().ready_chunks(BATCH);
        while let Some(attempted) = attempts.next().await {
            let delivered: Vec<_> = attempted.into_iter().flatten().collect();
            _ = insist(|| journal.remove_events(&delivered)).await;
        }
        if !has_more {
            _ = timeout(poll_interval, bell.changed()).await;
        }
    }
}

pub(super) async fn expire_runs(journal: Arc<dyn Journal>, age: Duration, poll_interval: Duration) {
    loop {
        if !matches!(insist(|| journal.expire(age, BATCH)).await, Ok(BATCH)) {
            sleep((age / 10).min(Duration::from_secs(60)).max(poll_interval)).await;
        }
    }
}
