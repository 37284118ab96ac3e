//! The outside world: bookings and payments in SQLite. Each method is one command.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use tower_replay::{command, idempotency_key};

const SCHEMA: &str = "
    CREATE TABLE bookings (id INTEGER PRIMARY KEY AUTOINCREMENT, request TEXT UNIQUE, traveller TEXT, item TEXT);
    CREATE TABLE wallets (traveller TEXT PRIMARY KEY, cents INTEGER CONSTRAINT enough_money CHECK (cents >= 0));
    INSERT INTO wallets VALUES ('Ada', 200000), ('Bob', 500);";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BookingId(i64);

#[derive(Clone)]
pub(crate) struct Agency(SqlitePool);

impl Agency {
    pub(crate) async fn create(file: &Path) -> sqlx::Result<Self> {
        let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await?;
        sqlx::raw_sql(SCHEMA).execute(&pool).await?;
        Ok(Self(pool))
    }

    /// The key makes a retry find the first attempt's booking, rather than make a second one.
    #[command(idempotent, retries = 2)]
    pub(crate) async fn book(self, traveller: String, item: &'static str) -> sqlx::Result<BookingId> {
        let insert = "INSERT INTO bookings (request, traveller, item) VALUES (?, ?, ?)
                      ON CONFLICT (request) DO UPDATE SET request = request RETURNING id";
        let query = sqlx::query_scalar(insert).bind(idempotency_key().to_string()).bind(traveller).bind(item);
        query.fetch_one(&self.0).await.map(BookingId)
    }

    #[command(idempotent, retries = 2)]
    pub(crate) async fn cancel(self, booking: BookingId) -> sqlx::Result<()> {
        sqlx::query("DELETE FROM bookings WHERE id = ?").bind(booking.0).execute(&self.0).await.map(drop)
    }

    #[command]
    pub(crate) async fn pay(&self, traveller: &str, cents: i64) -> sqlx::Result<i64> {
        let debit = "UPDATE wallets SET cents = cents - ? WHERE traveller = ? RETURNING cents";
        sqlx::query_scalar(debit).bind(cents).bind(traveller).fetch_one(&self.0).await
    }

    pub(crate) async fn booked_for(&self, traveller: &str) -> sqlx::Result<Vec<String>> {
        let select = "SELECT item FROM bookings WHERE traveller = ? ORDER BY item";
        sqlx::query_scalar(select).bind(traveller).fetch_all(&self.0).await
    }

    pub(crate) async fn close(&self) {
        self.0.close().await;
    }
}
