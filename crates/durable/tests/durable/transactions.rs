//! Starting a run in the app's own transaction.

use sqlx::{Connection, PgConnection, PgPool};
use tower_replay::Fault;
use tower_replay_durable::{Durable, Ending, Flow, Query, Status, receive};

use crate::support::{Backend, DAY, brisk, ending, reaches, until};

const SHIP: Flow<String, String> = Flow::new("ship");

/// The app's connections know nothing of the journal's schema.
fn server() -> String {
    std::env::var("TOWER_REPLAY_POSTGRES").unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn the_run_exists_if_and_only_if_the_transaction_commits() {
    let (durable, pool) = (Backend::Postgres.durable().await, PgPool::connect(&server()).await.unwrap());
    let _worker = brisk(&durable).flow(SHIP, |to| async move { receive::<()>("go").await.map(|()| to) }).start();
    let to = "O'Brien \0 \\ \"$1\" é".to_owned();
    let start = || durable.prepare(SHIP, "order '1", &to).concurrency("depot", 1).deadline(DAY);

    let mut lost = pool.begin().await.unwrap();
    start().start_in(&mut *lost).await.unwrap();
    assert_eq!(durable.list(&Query::new()).await.unwrap(), []);
    lost.rollback().await.unwrap();
    assert_eq!(durable.list(&Query::new()).await.unwrap(), []);

    // The second transaction waits for the first, and then finds its run.
    let (mut first, mut second) = (pool.begin().await.unwrap(), pool.begin().await.unwrap());
    let run = start().start_in(&mut *first).await.unwrap();
    let commit = async {
        let waiting =
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid' AND query LIKE 'WITH new%'";
        until(async || sqlx::query_scalar::<_, i64>(waiting).fetch_one(&pool).await.unwrap() > 0).await;
        first.commit().await.unwrap();
    };
    assert_eq!(tokio::join!(start().start_in(&mut *second), commit).0.unwrap().id(), run.id());
    let other = durable.prepare(SHIP, "order '1", &String::new()).start_in(&mut *second).await;
    assert_eq!(other.unwrap_err().code(), Some("KeyReused"));

    // It is still open, and holds up nothing.
    reaches(&run, Status::Waiting).await;
    let row = run.row().await.unwrap();
    assert_eq!((row.deadline, row.limit.unwrap().at_most), (Some(row.began + DAY), 1));
    run.signal("go", &()).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed(to));
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn a_journal_that_is_elsewhere_is_an_error() {
    let start = |durable: Durable, url: String| {
        tokio::spawn(async move {
            let mut connection = PgConnection::connect(&url).await.map_err(Fault::of)?;
            durable.prepare(SHIP, "1", &String::new()).start_in(&mut connection).await
        })
    };
    let error = start(Durable::in_memory(), server()).await.unwrap().unwrap_err();
    assert!(error.message().contains("only a journal on PostgreSQL"), "{error}");
    let error = start(Backend::Postgres.durable().await, server() + "?dbname=template1").await.unwrap().unwrap_err();
    assert!(error.message().contains("cross-database"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn a_transaction_that_must_be_tried_again_is_told_so() {
    let (durable, pool) = (Backend::Postgres.durable().await, PgPool::connect(&server()).await.unwrap());
    let mut late = pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await.unwrap();
    durable.start(SHIP, "1", &String::new()).await.unwrap();
    let error = durable.prepare(SHIP, "1", &String::new()).start_in(&mut *late).await.unwrap_err();
    assert_eq!(error.code(), Some("40001"), "{error}");
}
