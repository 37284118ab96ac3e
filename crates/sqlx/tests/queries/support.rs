use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{Database, Pool, Result};
use tower_replay::replay::ReplayMode;
use tower_replay::{Recorder, Replay, ReplayError, Run};

pub(crate) trait Flow<DB: Database, T>: Fn(Pool<DB>) -> Self::Future + Clone + Send + Sync + 'static {
    type Future: Future<Output = Result<T>> + 'static;
}

impl<DB: Database, T, F, Fut> Flow<DB, T> for F
where
    F: Fn(Pool<DB>) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<T>> + 'static,
{
    type Future = Fut;
}

/// Records the flow, and then closes the pool, so that a query which still reaches it fails.
pub(crate) async fn record<DB: Database, T: Serialize + DeserializeOwned>(
    pool: &Pool<DB>,
    flow: impl Flow<DB, T>,
) -> Run {
    let recorder = Recorder::in_memory();
    _ = recorder.run("job", (), |()| flow(pool.clone())).await;
    pool.close().await;
    recorder.runs().await.unwrap().remove(0)
}

pub(crate) fn replay<M: ReplayMode, DB: Database, T: Serialize + DeserializeOwned + Send + 'static>(
    replay: Replay<M>,
    pool: &Pool<DB>,
    flow: impl Flow<DB, T>,
) -> Result<M::Ending<Result<T>>, ReplayError> {
    let pool = pool.clone();
    replay.job(move |()| flow(pool.clone()))
}
