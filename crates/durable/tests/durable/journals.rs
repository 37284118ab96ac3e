//! The three journals.

use std::time::{Duration, SystemTime};

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tower_replay::Value;
use tower_replay_durable::journal::{MemoryJournal, SqlJournal, conformance};
use tower_replay_durable::{Durable, ErrorKind, Query};

use crate::support::Backend;
use crate::tampered::{Mode, Tampered};

on_each_journal!(keeps_the_contract);

async fn keeps_the_contract(backend: Backend) {
    match backend {
        Backend::Memory => conformance::check(async || MemoryJournal::new()).await,
        _ => conformance::check(async || SqlJournal::open(&backend.url().await).await.unwrap()).await,
    }
}

#[tokio::test]
#[should_panic(expected = "an earlier holder is fenced out")]
async fn the_suite_fails_a_journal_with_no_fence() {
    let unfenced = async || std::sync::Arc::into_inner(Tampered::new(&Backend::Memory.journal().await, Mode::Unfenced));
    conformance::check(async || unfenced().await.unwrap()).await;
}

#[cfg(unix)]
#[tokio::test]
async fn every_sqlite_file_is_for_its_owner_only() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let _journal = SqlJournal::sqlite(folder.path().join("runs.db")).await.unwrap();
    let files = std::fs::read_dir(folder.path()).unwrap();
    let modes: Vec<_> = files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600; 3]);
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let backend = Backend::sqlite();
    let url = backend.url().await;
    drop(Durable::open(&url).await.unwrap());
    let mut connection = SqliteConnection::connect(&url).await.unwrap();
    sqlx::query("INSERT INTO durable_format (version) VALUES (2)").execute(&mut connection).await.unwrap();
    let error = Durable::open(&url).await.unwrap_err().to_string();
    assert!(error.contains("format 2") && error.contains("upgrade"), "{error}");
}

#[tokio::test]
async fn a_later_revision_opens_and_the_format_stays() {
    let backend = Backend::sqlite();
    let url = backend.url().await;
    drop(Durable::open(&url).await.unwrap());
    let mut connection = SqliteConnection::connect(&url).await.unwrap();
    let later = "ALTER TABLE durable_runs ADD COLUMN later TEXT; UPDATE durable_format SET revision = 99";
    sqlx::raw_sql(later).execute(&mut connection).await.unwrap();
    Durable::open(&url).await.unwrap().start(tower_replay_durable::Flow::<(), ()>::new("job"), "1", &()).await.unwrap();
    // The first release refuses any format but 1.
    let format = sqlx::query_as("SELECT max(version), max(revision) FROM durable_format").fetch_one(&mut connection);
    assert_eq!(format.await.ok(), Some((1_i64, 99_i64)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn workers_can_migrate_postgres_at_the_same_time() {
    let url = Backend::Postgres.url().await;
    futures_util::future::try_join_all((0..4).map(|_| Durable::open(&url))).await.unwrap();
}

#[tokio::test]
async fn a_bad_url_is_named_as_the_cause_and_not_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let missing = format!("sqlite://{}/no/such/folder.db", folder.path().display());
    for (url, cause) in [
        ("mysql://root:hunter2@db/runs", "must start with"),
        ("runs.db", "must start with"),
        ("sqlite://", "path of a file"),
        ("sqlite://runs.db?mode=memory", "no options"),
        (&missing, "cannot create"),
    ] {
        let error = Durable::open(url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Journal);
        assert!(error.to_string().contains(cause) && !error.to_string().contains("hunter2"), "{url}: {error}");
    }
}

#[tokio::test]
async fn runs_of_the_first_revision_have_their_times_on_sqlite() {
    first_revision_runs_have_their_times(Backend::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn runs_of_the_first_revision_have_their_times_on_postgres() {
    first_revision_runs_have_their_times(Backend::Postgres).await;
}

/// One run is there before the migration, and a worker of that revision adds another after it.
async fn first_revision_runs_have_their_times(backend: Backend) {
    let (url, is_sqlite) = (backend.url().await, matches!(backend, Backend::Sqlite(_)));
    let insert = |id: u8| {
        let origin =
            r#"{"started":{"secs_since_epoch":1700000000,"nanos_since_epoch":250000999},"context":{"a":"\u0000"}}"#;
        format!(
            "INSERT INTO durable_runs (id, owner, flow, queue, input, origin, due)
             VALUES ({id}, {id}, 'job', 'default', 'null', '{origin}', 1700000009000);
             INSERT INTO durable_data (owner, name, value) VALUES ({id}, 'a', '1');"
        )
    };
    let format = "CREATE TABLE durable_format (version BIGINT PRIMARY KEY); INSERT INTO durable_format VALUES (1);";
    let tables = [include_str!("../../migrations/postgres/1.sql"), include_str!("../../migrations/sqlite/1.sql")];
    execute(&url, [format, tables[usize::from(is_sqlite)], &insert(1)].concat()).await;
    assert!(SqlJournal::open_existing(&url).await.unwrap_err().to_string().contains("has revision 1"));
    let durable = Durable::open(&url).await.unwrap();
    execute(&url, insert(2)).await;

    let began = SystemTime::UNIX_EPOCH + Duration::from_millis(1_700_000_000_250);
    let rows = durable.list(&Query::new().since(began)).await.unwrap();
    assert_eq!((rows.len(), rows[0].began, rows[0].moved), (2, began, began));
    assert!(rows[1].began > began);
    assert_eq!(durable.list(&Query::new().data("a", &Value::from_encoded("1"))).await.unwrap(), rows);
}

async fn execute(url: &str, script: String) {
    let script = sqlx::raw_sql(AssertSqlSafe(script));
    if url.starts_with("sqlite") {
        script.execute(&mut SqliteConnection::connect(&format!("{url}?mode=rwc")).await.unwrap()).await.unwrap();
    } else {
        script.execute(&mut PgConnection::connect(url).await.unwrap()).await.unwrap();
    }
}

#[tokio::test]
async fn runs_are_found_by_data_that_many_have_on_sqlite() {
    runs_are_found_by_data_that_many_have(Backend::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn runs_are_found_by_data_that_many_have_on_postgres() {
    runs_are_found_by_data_that_many_have(Backend::Postgres).await;
}

/// The oldest 2,000 runs lack the entry, and so do more of the newest. Two runs begin at each time, and every tenth is
/// a side flow.
async fn runs_are_found_by_data_that_many_have(backend: Backend) {
    let url = backend.url().await;
    let durable = Durable::open(&url).await.unwrap();
    let fill = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 7500)
                INSERT INTO durable_runs (id, owner, flow, queue, input, origin, began)
                SELECT n, CASE n % 10 WHEN 3 THEN n - 1 ELSE n END, 'job', 'default', '', '', 1 + (n - 1) / 2 FROM numbers;
                INSERT INTO durable_data (owner, name, value)
                SELECT id, 'late', '1' FROM durable_runs WHERE id = owner AND id BETWEEN 2001 AND 5004";
    execute(&url, fill.to_owned()).await;
    let late = Query::new().data("late", &Value::from_encoded("1")).limit(4);
    let at = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    let last = durable.list(&late).await.unwrap().pop().unwrap();
    for (query, ids) in [
        (late.clone(), &[2001, 2002, 2003, 2004][..]),
        (late.clone().after(&last), &[2005, 2006, 2007, 2008]),
        (late.clone().newest_first().flow("job"), &[5004, 5003, 5002, 5001]),
        (late.clone().newest_first().after(&last), &[2003, 2002, 2001]),
        (late.clone().since(at(2502)), &[5003, 5004]),
        (late.clone().until(at(1003)).limit(9), &[2001, 2002, 2003, 2004]),
    ] {
        assert_eq!(Vec::from_iter(durable.list(&query).await.unwrap().iter().map(|row| row.id.0)), ids, "{query:?}");
    }
}
