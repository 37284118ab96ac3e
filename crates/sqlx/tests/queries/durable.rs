//! Queries in runs that are resumed from a journal.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{query, query_scalar};
use tower_replay::{command, sleep};
use tower_replay_durable::{Durable, Ending, Flow, Status, receive};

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
