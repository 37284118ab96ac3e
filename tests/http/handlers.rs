//! Handlers as people write them.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::{Router, routing};
use http::{StatusCode, Version};
use sqlx::sqlite::{SqlitePool, SqlitePoolOptions};
use tokio::sync::{Notify, OnceCell};
use tower::ServiceExt;
use tower_http::catch_panic::CatchPanicLayer;
use tower_replay::{DivergenceKind, Fault, Recorder, Replay, Retry, command, parallel, resource, spawn, timeout};

use crate::support::*;

#[derive(Clone)]
struct Db(SqlitePool);

impl Db {
    /// It has no tables, so any query that ran would fail.
    fn offline() -> Self {
        Self(SqlitePoolOptions::new().max_connections(1).connect_lazy("sqlite::memory:").unwrap())
    }

    async fn live() -> Self {
        let db = Self::offline();
        sqlx::query("CREATE TABLE users (name TEXT UNIQUE); INSERT INTO users VALUES ('ada')")
            .execute(&db.0)
            .await
            .unwrap();
        db
    }

    #[command]
    async fn insert_user(&self, name: &str) -> sqlx::Result<()> {
        sqlx::query("INSERT INTO users VALUES (?)").bind(name).execute(&self.0).await.map(drop)
    }

    #[command]
    async fn find_user(&self, name: &str) -> sqlx::Result<i64> {
        sqlx::query_scalar("SELECT rowid FROM users WHERE name = ?").bind(name).fetch_one(&self.0).await
    }
}

fn status_of(error: sqlx::Error) -> StatusCode {
    match error {
        sqlx::Error::RowNotFound => StatusCode::NOT_FOUND,
        sqlx::Error::Database(error) if error.is_unique_violation() => StatusCode::UNPROCESSABLE_ENTITY,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn users(db: Db) -> Router {
    let create =
        |State(db): State<Db>, Path(name): Path<String>| async move { db.insert_user(&name).await.map_err(status_of) };
    let show = |State(db): State<Db>, Path(name): Path<String>| async move {
        db.find_user(&name).await.map(|id| id.to_string()).map_err(status_of)
    };
    Router::new().route("/users/{name}", routing::get(show).post(create)).with_state(db)
}

#[tokio::test]
async fn database_errors_map_to_the_same_statuses_without_the_layer_with_it_and_on_replay() {
    let db = Db::live().await;
    for (request, status) in [((|| post("/users/ada", "")) as fn() -> _, 422), (|| get("/users/bob"), 404)] {
        assert_eq!(users(db.clone()).oneshot(request()).await.unwrap().status(), status);
        let server = Server::of(users(db.clone()), Version::HTTP_11).await;
        assert_eq!(server.fetch(request()).await.status(), status);
        assert_eq!(Replay::of(&server.run().await).service(|| users(Db::offline())).unwrap().status(), status);
    }
}

#[tokio::test]
async fn exploring_a_service_gives_each_error_response() {
    let run = record(users(Db::live().await), get("/users/ada")).await;
    let cases = Replay::of(&run).explore().fault(sqlx::Error::RowNotFound).service(|| users(Db::offline())).unwrap();
    let statuses: Vec<_> = cases.iter().map(|case| (&*case.broken.name, case.replayed.status().as_u16())).collect();
    assert_eq!(statuses, [("find_user", 404)]);
}

#[tokio::test]
async fn a_handler_that_turns_everything_into_the_recorded_500_still_diverges() {
    fn app(id: u64) -> Router {
        let awaited = move || command("fetch").arg("id", &id).run(|| async { Err::<(), _>(Fault::new("down")) });
        let panicking =
            move || async move { command("check").arg("id", &id).run_sync_infallible::<()>(|| panic!("bug")) };
        Router::new()
            .route("/awaited", routing::get(awaited))
            .route("/panicking", routing::get(panicking))
            .layer(CatchPanicLayer::new())
    }
    for path in ["/awaited", "/panicking"] {
        let run = record(app(1), get(path)).await;
        assert_eq!(Replay::of(&run).service(|| app(1)).unwrap().status(), 500);
        report(Replay::of(&run).service(|| app(2)), DivergenceKind::Arguments);
    }
}

#[tokio::test]
async fn a_client_built_lazily_inside_the_command_replays_for_first_and_later_requests() {
    fn app() -> Router {
        let handler = |State(client): State<Arc<OnceCell<u64>>>| async move {
            let call = || async { client.get_or_init(|| echo("log_in", 40)).await + 2 };
            command("quote").run_infallible(call).await.to_string()
        };
        Router::new().route("/", routing::get(handler)).with_state(Arc::default())
    }
    let server = Server::of(app(), Version::HTTP_11).await;
    for _ in 0..2 {
        server.fetch(get("/")).await;
    }
    let runs = runs(&server.recorder, 2).await;
    assert_eq!([steps(&runs[0]), steps(&runs[1])], [vec!["quote", "log_in"], vec!["quote"]]);
    for run in runs {
        assert_eq!(Replay::of(&run).service(app).unwrap().text(), "42");
    }
}

#[tokio::test]
async fn a_task_that_outlasts_the_response_is_part_of_the_run() {
    fn app(go: Arc<Notify>) -> Router {
        let handler = || async move {
            drop(spawn(async move {
                command("render").run_infallible(|| go.notified()).await;
                echo("send_receipt", 1).await
            }));
            "accepted"
        };
        Router::new().route("/", routing::get(handler))
    }
    let go = Arc::new(Notify::new());
    let server = Server::of(app(go.clone()), Version::HTTP_11).await;
    assert_eq!(server.fetch(get("/")).await.body(), "accepted");
    assert!(server.recorder.runs().await.unwrap().is_empty());
    go.notify_one();
    let replayed = Replay::of(&server.run().await).service(|| app(Arc::default())).unwrap();
    assert_eq!(replayed.commands(), ["render", "send_receipt"]);
}

#[tokio::test]
async fn a_builder_may_be_async_fail_and_start_background_tasks() {
    async fn build(config: &str) -> Result<Router, std::num::ParseIntError> {
        let period = Duration::from_secs(config.parse()?);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(period).await;
            }
        });
        tokio::spawn(echo("refresh_cache", 1));
        tokio::time::sleep(period).await;
        Ok(users(Db::offline()))
    }
    let run = record(users(Db::live().await), get("/users/ada")).await;
    assert_eq!(Replay::of(&run).allow_outside("refresh_cache").try_service(|| build("3600")).unwrap().text(), "1");
    report(Replay::of(&run).try_service(|| build("3600")), DivergenceKind::OutsideRun);
    assert!(report(Replay::of(&run).try_service(|| build("soon")), DivergenceKind::Setup).contains("invalid digit"));
}

/// It compiles only if every part's future is `Send`, with arguments borrowed across awaits.
async fn everything(State(db): State<Db>, Path(names): Path<String>) -> Result<String, StatusCode> {
    let names: Vec<&str> = names.split(',').collect();
    let mut tx = resource("begin", || db.0.begin()).await.map_err(status_of)?;
    for name in &names {
        let insert = command("insert").arg("name", name).run_with(&mut tx, |tx| async move {
            sqlx::query("INSERT INTO users VALUES (?)").bind(*name).execute(&mut **tx).await.map(drop)
        });
        insert.await.map_err(status_of)?;
    }
    command("commit").run_consuming(tx, |tx| tx.commit()).await.map_err(status_of)?;
    let ids = parallel(0..names.len()).limit(2).run(|index| db.find_user(names[index])).await.map_err(status_of)?;
    let first = Retry::times(2).run(|| db.find_user(names[0])).await.map_err(status_of)?;
    let count = || sqlx::query_scalar::<_, i64>("SELECT count(*) FROM users").fetch_one(&db.0);
    let count =
        timeout(Duration::from_secs(60), command("count").retries(2).run(count)).await.unwrap().map_err(status_of)?;
    let audit = spawn(echo("write_audit", 9)).await.unwrap();
    Ok(format!("{ids:?} {first} {count} {audit}"))
}

#[tokio::test]
async fn a_handler_that_uses_the_whole_vocabulary_replays() {
    let app = |db| Router::new().route("/{names}", routing::get(everything)).with_state(db);
    let run = record_with(&Recorder::in_memory(), app(Db::live().await), get("/bob,eve,kim")).await;
    assert_eq!(Replay::of(&run).service(move || app(Db::offline())).unwrap().text(), "[2, 3, 4] 2 4 9");
}
