//! The shop's own database.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;
use tower_replay::command;

#[derive(Serialize)]
pub(crate) struct Product {
    pub(crate) id: u32,
    pub(crate) name: String,
    pub(crate) cents: i64,
    pub(crate) grams: u32,
}

pub(crate) struct Catalog(SqlitePool);

impl Catalog {
    pub(crate) async fn create(path: &Path) -> Result<Self> {
        let pool = SqlitePool::connect_with(SqliteConnectOptions::new().filename(path).create_if_missing(true)).await?;
        sqlx::query("CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, cents INTEGER, grams INTEGER)")
            .execute(&pool)
            .await?;
        Ok(Self(pool))
    }

    /// A pool that never connects, for replays.
    pub(crate) fn offline() -> Self {
        Self(SqlitePool::connect_lazy_with(SqliteConnectOptions::new()))
    }

    /// Saves all of the products or none, and gives the price that is now stored for each.
    #[command]
    pub(crate) async fn save(&self, products: Vec<Product>) -> Result<Vec<i64>> {
        let (mut transaction, mut prices) = (self.0.begin().await?, Vec::new());
        for Product { id, name, cents, grams } in products {
            let insert = sqlx::query_scalar("INSERT INTO products VALUES (?, ?, ?, ?) RETURNING cents");
            prices.push(insert.bind(id).bind(name).bind(cents).bind(grams).fetch_one(&mut *transaction).await?);
        }
        transaction.commit().await?;
        Ok(prices)
    }

    /// The number of products, and the sum of their prices.
    pub(crate) async fn totals(&self) -> Result<(i64, i64)> {
        Ok(sqlx::query_as("SELECT count(*), sum(cents) FROM products").fetch_one(&self.0).await?)
    }
}
