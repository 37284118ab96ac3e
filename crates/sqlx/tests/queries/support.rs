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

/// Makes a test on each database of every function in the block, which may name the type `Pool`.
macro_rules! on_each_database {
    ($(async fn $test:ident($pool:ident: Pool) $body:block)*) => {
        on_each_database!(@ sqlite sqlx::Sqlite, $(#[tokio::test] $test $pool $body)*);
        on_each_database!(
            @ postgres sqlx::Postgres,
            $(#[tokio::test] #[ignore = "needs PostgreSQL: run it with .ci/with-postgres"] $test $pool $body)*
        );
    };
    (@ $database:ident $db:ty, $($(#[$attribute:meta])* $test:ident $pool:ident $body:block)*) => {
        mod $database {
            use super::*;

            type Pool = sqlx::Pool<$db>;

            $(
                $(#[$attribute])*
                async fn $test() {
                    let ($pool, _database): (Pool, _) = crate::cases::$database::fresh().await;
                    $body
                }
            )*
        }
    };
}
pub(crate) use on_each_database;

/// The report of a strict replay that must fail.
pub(crate) fn report<DB: Database, T>(run: &Run, pool: &Pool<DB>, flow: impl Flow<DB, T>) -> String
where
    T: Serialize + DeserializeOwned + Send + 'static,
{
    replay(Replay::of(run), pool, flow).map(drop).unwrap_err().to_string()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in:\n{text}");
}
