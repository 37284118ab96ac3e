//! Connecting, migrating, and the ways out to sqlx's own handles.

use sqlx::migrate::{MigrateDatabase, MigrateError};
use sqlx::pool::PoolConnection;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{Executor, PgPool, Result, Sqlite, SqlitePool, query, query_scalar};
use tower_replay::{Recorder, Replay, command};

use crate::support::{assert_has, on_each_database, record, replay, report};

const COUNT: &str = "SELECT count(*) FROM books";

#[tokio::test]
async fn a_start_up_replays_with_another_url_and_touches_no_file() {
    async fn start(url: String) -> Result<i64> {
        if !Sqlite::database_exists(&url).await? {
            Sqlite::create_database(&url).await?;
        }
        let pool = SqlitePoolOptions::new().min_connections(2).connect(&url).await?;
        sqlx::migrate!("../sqlx/tests/migrations/sqlite").run(&pool).await?;
        let count = query_scalar(COUNT).fetch_one(&pool).await?;
        pool.close().await;
        Ok(count)
    }

    let (folder, recorder) = (tempfile::tempdir().unwrap(), Recorder::in_memory());
    let url = |name| format!("sqlite://{}", folder.path().join(name).display());
    let live = url("live.db");
    tokio::spawn(recorder.run("start", (), |()| start(live))).await.unwrap().unwrap();
    let (run, other) = (recorder.runs().await.unwrap().remove(0), url("other.db"));
    assert!(!run.to_json().contains("live.db"));

    let replayed = Replay::of(&run).job(move |()| start(other.clone())).unwrap();
    assert_eq!(
        replayed.commands(),
        ["database exists", "create database", "connect", "migrate", "SELECT books", "close"]
    );
    assert_eq!(replayed.into_output().unwrap(), 3);
    assert!(!folder.path().join("other.db").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]
async fn connecting_to_postgres_replays_and_stores_nothing_of_the_url() {
    async fn start(url: String) -> Result<i32> {
        query_scalar("SELECT 7").fetch_one(&PgPool::connect(&url).await?).await
    }

    let (url, recorder) = (std::env::var("TOWER_REPLAY_POSTGRES").unwrap(), Recorder::in_memory());
    recorder.run("start", (), |()| start(url.clone())).await.unwrap();
    let run = recorder.runs().await.unwrap().remove(0);
    assert!(url.split([':', '@']).skip(2).take(2).all(|part| !run.to_json().contains(part)));
    assert_eq!(
        Replay::of(&run).job(|()| start("postgres://127.0.0.1:1/none".to_owned())).unwrap().into_output().unwrap(),
        7
    );
}

#[tokio::test]
async fn a_failed_migration_comes_back_as_itself() {
    let (pool, _database) = crate::cases::sqlite::fresh().await;
    let flow = |pool: SqlitePool| async move {
        let error = sqlx::migrate!("../sqlx/tests/migrations/postgres").run(&pool).await.unwrap_err();
        Ok(matches!(error, MigrateError::VersionMismatch(1)))
    };
    let run = record(&pool, flow).await;
    assert!(replay(Replay::of(&run), &pool, flow).unwrap().into_output().unwrap());
}

on_each_database! {
    async fn every_way_to_a_connection_is_recorded(pool: Pool) {
        let flow = |pool: Pool| async move {
            let mut conn = pool.acquire().await?.detach();
            conn.execute(COUNT).await?;
            if let Some(mut conn) = pool.try_acquire() {
                conn.execute(COUNT).await?;
            }
            if let Some(mut transaction) = pool.try_begin().await? {
                transaction.execute(COUNT).await?;
            }
            Ok((pool.size(), pool.num_idle(), pool.is_closed()))
        };
        let idle = [pool.acquire().await, pool.acquire().await, pool.acquire().await].map(Result::unwrap);
        drop(idle);
        while pool.num_idle() < 3 {
            tokio::task::yield_now().await;
        }
        let run = record(&pool, flow).await;
        let replayed = replay(Replay::of(&run), &pool, flow).unwrap();
        assert_eq!(replayed.commands().iter().filter(|name| **name == "SELECT books").count(), 3);
    }

    async fn the_pool_of_sqlx_works_live_and_replays_only_inside_a_command(pool: Pool) {
        let count = |pool: Pool| async move { query_scalar::<_, i64>(COUNT).fetch_one(&pool.unrecorded()).await };
        let wrapped = move |pool: Pool| command("count").run(move || count(pool));
        let recorder = Recorder::in_memory();
        assert_eq!(recorder.run("bare", (), |()| count(pool.clone())).await.unwrap(), 3);
        let (bare, run) = (recorder.runs().await.unwrap().remove(0), record(&pool, wrapped).await);
        assert_has(&report(&bare, &pool, count), &["outside any command"]);
        assert_eq!(replay(Replay::of(&run), &pool, wrapped).unwrap().into_output().unwrap(), 3);
    }

    async fn the_connection_of_sqlx_works_live_and_the_replay_names_it(pool: Pool) {
        let flow = |pool: Pool| async move {
            let count: i64 = query_scalar(COUNT).fetch_one(pool.acquire().await?.unrecorded()).await?;
            assert_eq!(count, 3);
            Ok(())
        };
        assert_has(&report(&record(&pool, flow).await, &pool, flow), &["call `unrecorded()` inside a command"]);
    }

    async fn preparing_by_hand_works_live_and_the_replay_names_it(pool: Pool) {
        let flow = |pool: Pool| async move {
            #[cfg(sqlx08)]
            let statement = pool.prepare(COUNT).await?;
            #[cfg(not(sqlx08))]
            let statement = pool.prepare(sqlx::SqlStr::from_static(COUNT)).await?;
            sqlx::Statement::query_scalar::<i64>(&statement).fetch_one(&pool).await
        };
        assert_eq!(flow(pool.clone()).await.unwrap(), 3);
        assert_has(&report(&record(&pool, flow).await, &pool, flow), &["prepared by hand"]);
    }
}

#[tokio::test]
async fn the_pool_of_sqlx_on_a_database_in_memory_fails_a_replay_too() {
    let pool = SqlitePool::connect("sqlite::memory:").await.unwrap();
    let flow = |pool: SqlitePool| async move { query_scalar::<_, i64>("SELECT 7").fetch_one(&pool.unrecorded()).await };
    assert_has(&report(&record(&pool, flow).await, &pool, flow), &["`Pool::unrecorded()`"]);
}

#[tokio::test]
async fn another_database_works_live_and_the_replay_names_it() {
    sqlx::any::install_default_drivers();
    let pool = sqlx::AnyPool::connect("sqlite::memory:").await.unwrap();
    let flow = |pool: sqlx::AnyPool| async move {
        assert_eq!(query_scalar::<_, i64>("SELECT 7").fetch_one(&mut *pool.begin().await?).await?, 7);
        Ok(())
    };
    assert_has(&report(&record(&pool, flow).await, &pool, flow), &["only PostgreSQL and SQLite are recorded"]);
}

#[sqlx::test(migrations = "../sqlx/tests/migrations/sqlite")]
async fn the_test_attribute_gives_a_recording_pool(pool: SqlitePool) {
    let run =
        record(&pool, |pool: SqlitePool| async move { query_scalar::<_, i64>(COUNT).fetch_one(&pool).await }).await;
    assert_eq!(run.steps[0].name, "SELECT books");
}

#[sqlx::test(migrations = "../sqlx/tests/migrations/sqlite")]
async fn the_test_attribute_gives_a_connection(mut conn: PoolConnection<Sqlite>) -> Result<()> {
    assert_eq!(query_scalar::<_, i64>(COUNT).fetch_one(&mut *conn).await?, 3);
    Ok(())
}

#[sqlx::test(migrations = "../sqlx/tests/migrations/sqlite")]
async fn the_test_attribute_gives_options(settings: SqlitePoolOptions, options: SqliteConnectOptions) -> Result<()> {
    assert_eq!(query(COUNT).fetch_all(&settings.connect_with(options).await?).await?.len(), 1);
    Ok(())
}

#[sqlx::test(migrations = "../sqlx/tests/migrations/postgres")]
#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]
async fn the_test_attribute_works_on_postgres(pool: PgPool) -> Result<()> {
    assert_eq!(query_scalar::<_, i64>(COUNT).fetch_one(&pool).await?, 3);
    Ok(())
}
