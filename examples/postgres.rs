//! sqlx on PostgreSQL: a transfer between accounts, in a transaction that commits or rolls back.
//!
//! It takes the server's URL from `TOWER_REPLAY_POSTGRES`, and makes only a temporary table. To have a server started:
//!
//! ```sh
//! .ci/with-postgres cargo run --example postgres
//! ```

use anyhow::{Context, ensure};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgConnectOptions, PgPool, PgPoolOptions, PgTransaction};
use tokio::net::TcpListener;
use tower_replay::{Recorder, Replay, Resource, command, resource};

const SCHEMA: &str = "
    CREATE TEMPORARY TABLE accounts (id BIGINT PRIMARY KEY, cents BIGINT CONSTRAINT in_credit CHECK (cents >= 0));
    INSERT INTO accounts VALUES (1, 5000), (2, 0);
";

/// The transaction when live, and empty on replay.
type Tx = Resource<PgTransaction<'static>>;

/// Gives the new balance.
#[command(resource = tx)]
async fn adjust(tx: &mut Tx, id: i64, cents: i64) -> sqlx::Result<i64> {
    let update = sqlx::query_scalar("UPDATE accounts SET cents = cents + $1 WHERE id = $2 RETURNING cents");
    update.bind(cents).bind(id).fetch_one(&mut **tx).await
}

#[command(resource = tx)]
async fn commit(tx: Tx) -> sqlx::Result<()> {
    tx.commit().await
}

#[derive(Serialize, Deserialize)]
struct Transfer {
    from: i64,
    to: i64,
    cents: u32,
}

async fn transfer(State(pool): State<PgPool>, Json(transfer): Json<Transfer>) -> Result<Json<i64>, StatusCode> {
    // An early return drops the transaction, which rolls it back.
    let mut tx = resource("begin", || pool.begin()).await.map_err(status)?;
    adjust(&mut tx, transfer.to, transfer.cents.into()).await.map_err(status)?;
    let left = adjust(&mut tx, transfer.from, -i64::from(transfer.cents)).await.map_err(status)?;
    commit(tx).await.map_err(status)?;
    Ok(Json(left))
}

/// A replay rebuilds the error with its variant, SQLSTATE and constraint, so this decides as it did live.
fn status(error: sqlx::Error) -> StatusCode {
    match error {
        sqlx::Error::RowNotFound => StatusCode::NOT_FOUND,
        sqlx::Error::Database(error) if error.constraint() == Some("in_credit") => StatusCode::UNPROCESSABLE_ENTITY,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn routes(pool: PgPool) -> Router {
    Router::new().route("/transfers", post(transfer)).with_state(pool)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("TOWER_REPLAY_POSTGRES").context("set TOWER_REPLAY_POSTGRES to a PostgreSQL URL")?;
    // A temporary table belongs to one connection.
    let pool = PgPoolOptions::new().max_connections(1).connect(&url).await?;
    sqlx::raw_sql(SCHEMA).execute(&pool).await?;

    let (recorder, listener) = (Recorder::in_memory(), TcpListener::bind("127.0.0.1:0").await?);
    let url = format!("http://{}/transfers", listener.local_addr()?);
    let server = tokio::spawn(axum::serve(listener, routes(pool.clone()).layer(recorder.layer())).into_future());
    let client = reqwest::Client::builder().no_proxy().build()?;
    for (from, cents) in [(1, 1200), (1, 9000), (3, 100)] {
        client.post(&url).json(&Transfer { from, to: 2, cents }).send().await?.bytes().await?;
    }
    let balances: Vec<i64> = sqlx::query_scalar("SELECT cents FROM accounts ORDER BY id").fetch_all(&pool).await?;
    ensure!(balances == [3800, 1200], "only the first transfer should count, but the balances are {balances:?}");
    server.abort();
    recorder.shutdown().await?;
    pool.close().await;

    // A lazy pool connects on its first query, and a replay makes none.
    let offline = || routes(PgPool::connect_lazy_with(PgConnectOptions::new().host("offline.invalid")));
    let mut statuses = Vec::new();
    for run in recorder.runs().await? {
        statuses.push(Replay::of(&run).narrate().service(offline)?.status());
    }
    ensure!(statuses == [200, 422, 404], "the replays ended with {statuses:?}");
    Ok(())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_transactions_replay() -> anyhow::Result<()> {
    main()
}
