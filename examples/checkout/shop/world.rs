//! What the shop depends on, for real: an SQLite file, and a payment gateway on loopback.

use argon2::{Argon2, PasswordHasher};
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing::post};
use serde::Deserialize;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::state::Shop;

const SCHEMA: &str = "
    CREATE TABLE cart_lines (cart_id INTEGER, item TEXT, cents INTEGER);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, email TEXT, total INTEGER);
    CREATE TABLE order_lines (order_id INTEGER, item TEXT, cents INTEGER);
    CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT UNIQUE, password_hash TEXT);
    INSERT INTO cart_lines VALUES (1, 'kettle', 3400), (1, 'tea', 800);
";

pub(crate) struct World {
    pub(crate) shop: Shop,
    folder: TempDir,
    stop_gateway: oneshot::Sender<()>,
    gateway: JoinHandle<std::io::Result<()>>,
}

impl World {
    pub(crate) async fn start() -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = SqliteConnectOptions::new().filename(folder.path().join("shop.db")).create_if_missing(true);
        let file = file.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Normal);
        // SQLite has one writer at a time, so orders queue for one connection rather than find the file locked.
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(file).await?;
        sqlx::raw_sql(SCHEMA).execute(&pool).await?;
        let hash = Argon2::default().hash_password(b"open sesame 42").map_err(anyhow::Error::msg)?.to_string();
        sqlx::query("INSERT INTO users VALUES (1, 'customer@example.com', ?)").bind(hash).execute(&pool).await?;

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let shop = Shop::new(pool, format!("http://{}", listener.local_addr()?), rand::random());
        let (stop_gateway, stopped) = oneshot::channel();
        let gateway = axum::serve(listener, Router::new().route("/charges", post(charge)));
        let gateway = tokio::spawn(gateway.with_graceful_shutdown(async { _ = stopped.await }).into_future());
        Ok(Self { shop, folder, stop_gateway, gateway })
    }

    /// Stops the gateway, and closes and deletes the database.
    pub(crate) async fn stop(self) -> anyhow::Result<()> {
        _ = self.stop_gateway.send(());
        self.gateway.await??;
        self.shop.db.0.close().await;
        Ok(self.folder.close()?)
    }
}

#[derive(Deserialize)]
struct Charge {
    cents: i64,
}

async fn charge(headers: HeaderMap, Json(charge): Json<Charge>) -> Result<Json<String>, (StatusCode, &'static str)> {
    let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok()?.get(..8));
    match key {
        _ if charge.cents <= 0 => Err((StatusCode::UNPROCESSABLE_ENTITY, "the amount must be positive")),
        Some(key) => Ok(Json(format!("ch_{key}"))),
        None => Err((StatusCode::BAD_REQUEST, "an idempotency key is required")),
    }
}
