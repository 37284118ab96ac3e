use sqlx::sqlite::{SqlitePool, SqlitePoolOptions};
use tower_replay::{Recorder, Replay, command, resource};

use crate::support::outline;

async fn add_all(pool: SqlitePool, names: Vec<String>) -> sqlx::Result<()> {
    let mut tx = resource("begin", || pool.begin()).await?;
    for name in &names {
        let insert = sqlx::query("INSERT INTO users VALUES (?)").bind(name);
        command("insert")
            .arg("name", name)
            .run_with(&mut tx, |tx| async move { insert.execute(&mut **tx).await.map(drop) })
            .await?;
    }
    command("commit").run_consuming(tx, |tx| tx.commit()).await
}

#[tokio::test]
async fn a_transaction_commits_rolls_back_or_fails_to_begin_and_each_replays_with_no_database() {
    let pool = SqlitePoolOptions::new().max_connections(1).connect("sqlite::memory:").await.unwrap();
    sqlx::query("CREATE TABLE users (name TEXT UNIQUE)").execute(&pool).await.unwrap();
    let recorder = Recorder::in_memory();
    let add = |names: &[&str]| {
        let (names, pool) = (names.iter().map(ToString::to_string).collect(), pool.clone());
        tokio::spawn(recorder.run("add", names, move |names| add_all(pool, names)))
    };
    add(&["ann", "bo"]).await.unwrap().unwrap();
    add(&["cy", "ann"]).await.unwrap().unwrap_err();
    assert_eq!(sqlx::query_scalar::<_, i64>("SELECT count(*) FROM users").fetch_one(&pool).await.unwrap(), 2);
    pool.close().await;
    add(&["di"]).await.unwrap().unwrap_err();

    let mut runs = recorder.runs().await.unwrap();
    runs.sort_by_key(|run| std::cmp::Reverse(run.steps.len()));
    assert_eq!(outline(&runs[0]), ["0 begin", "1 insert", "2 insert", "3 commit"]);
    let offline = |names| add_all(SqlitePool::connect_lazy("sqlite://no/such/file").unwrap(), names);
    let [committed, duplicate, closed] =
        [0, 1, 2].map(|run| Replay::of(&runs[run]).job(offline).unwrap().into_output());
    committed.unwrap();
    assert!(duplicate.unwrap_err().as_database_error().unwrap().is_unique_violation());
    assert!(matches!(closed, Err(sqlx::Error::PoolClosed)));
}
