//! Queries in runs that are resumed from a journal.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{query, query_scalar};
use tower_replay::{Fault, Recorder, Replay, command, sleep};
use tower_replay_durable::{Durable, Ending, Flow, Query, Status, receive};

use crate::support::{assert_has, on_each_database};

const FLOW: Flow<(), i64> = Flow::new("flow");
const DOUBLE: &str = "UPDATE books SET pages = pages * 2 WHERE id = 1";

on_each_database! {
    async fn a_resumed_run_repeats_no_query_even_from_the_middle_of_a_stream(pool: Pool) {
        let (durable, starts) = (Durable::in_memory(), Arc::new(AtomicU32::new(0)));
        let counter = starts.clone();
        let flow = move |()| {
            let pool = pool.clone();
            counter.fetch_add(1, Ordering::Relaxed);
            async move {
                query(DOUBLE).execute(&pool).await?;
                let in_transaction = async {
                    let mut transaction = pool.begin().await?;
                    query(DOUBLE).execute(&mut *transaction).await?;
                    transaction.commit().await
                };
                command("double").run(|| in_transaction).await?;
                let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500) SELECT i FROM n";
                let mut numbers = query_scalar::<_, i32>(sql).fetch(&pool);
                numbers.try_next().await?;
                // The worker lets go of a run that waits, and resumes it afterwards.
                receive::<()>("go on").await.unwrap();
                assert!(numbers.try_collect::<Vec<_>>().await?.into_iter().eq(2..=1500));
                query_scalar::<_, i64>("SELECT pages FROM books WHERE id = 1").fetch_one(&pool).await
            }
        };
        let worker = durable.worker().linger(Duration::ZERO).flow(FLOW, flow).start();
        let run = durable.start(FLOW, "one", &()).await.unwrap();
        while run.status().await.unwrap() != Status::Waiting {
            sleep(Duration::from_millis(5)).await;
        }
        run.signal("go on", &()).await.unwrap();
        assert!(matches!(run.ending().await.unwrap(), Ending::Completed(pages) if pages == 474 * 4));
        assert!(starts.load(Ordering::Relaxed) > 1, "it was never resumed");
        worker.shutdown().await;
    }

    async fn inside_a_command_a_stream_is_not_taken_whole(pool: Pool) {
        let durable = Durable::in_memory();
        let flow = move |()| {
            let pool = pool.clone();
            command("first").run(async move || {
                // Its last row fails, which only a caller that reads so far may see.
                let sql = "WITH RECURSIVE n(i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < 5000) \
                           SELECT abs(-9223372036854775807 - i / 5000) FROM n";
                let first = query_scalar::<_, i64>(sql).fetch(&pool).try_next().await?;
                first.ok_or(sqlx::Error::RowNotFound)
            })
        };
        let worker = durable.worker().flow(FLOW, flow).start();
        let ending = durable.start(FLOW, "one", &()).await.unwrap().ending().await.unwrap();
        assert!(matches!(ending, Ending::Completed(i64::MAX)), "{ending:?}");
        worker.shutdown().await;
    }

    async fn a_transaction_across_steps_parks_the_run(pool: Pool) {
        let durable = Durable::in_memory();
        let flow = move |()| {
            let pool = pool.clone();
            async move { pool.begin().await?.commit().await.map(|()| 0) }
        };
        let worker = durable.worker().flow(FLOW, flow).start();
        let parked = durable.start(FLOW, "one", &()).await.unwrap().ending().await.unwrap_err();
        assert_has(&parked.to_string(), &["BEGIN", "Make the whole transaction one command"]);
        worker.shutdown().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]
async fn a_recorded_transaction_starts_a_run_and_replays_with_no_journal() {
    async fn reprint(pool: sqlx::PgPool, durable: Durable, commits: bool) -> Result<(), Fault> {
        let mut transaction = pool.begin().await.map_err(Fault::of)?;
        query(DOUBLE).execute(&mut *transaction).await.map_err(Fault::of)?;
        let start = durable.prepare(FLOW, if commits { "kept" } else { "lost" }, &());
        #[cfg(not(sqlx08))]
        let started = start.start_in(&mut *transaction);
        #[cfg(sqlx08)]
        let started = start.start_through(&mut *transaction, |connection, statement, parameter| {
            Box::pin(async move { Ok(query_scalar(&statement).bind(parameter).fetch_optional(connection).await?) })
        });
        started.await?;
        if commits { transaction.commit().await.map_err(Fault::of) } else { Ok(()) }
    }
    let ((pool, ()), recorder) = (crate::cases::postgres::fresh().await, Recorder::in_memory());
    let schema: String = query_scalar("SELECT current_schema()::text").fetch_one(&pool).await.unwrap();
    let url = format!("{}?options[search_path]={schema}", std::env::var("TOWER_REPLAY_POSTGRES").unwrap());
    let durable = Durable::open(&url).await.unwrap();
    for commits in [false, true] {
        recorder.run("reprint", commits, |commits| reprint(pool.clone(), durable.clone(), commits)).await.unwrap();
    }
    let pages: i64 = query_scalar("SELECT pages FROM books WHERE id = 1").fetch_one(&pool).await.unwrap();
    let keys = Vec::from_iter(durable.list(&Query::new()).await.unwrap().into_iter().filter_map(|row| row.key));
    assert_eq!((pages, keys), (474 * 2, vec!["kept".to_owned()]));

    pool.close().await;
    for run in recorder.runs().await.unwrap() {
        let pool = pool.clone();
        Replay::of(&run).job(move |commits| reprint(pool.clone(), Durable::in_memory(), commits)).unwrap();
    }
}
