//! Each query is a command.

use serde::{Deserialize, Serialize};
use sqlx::{Sqlite, SqlitePool, Transaction};
use tower_replay::{Resource, command};

#[derive(Clone)]
pub(super) struct Db(pub(super) SqlitePool);

#[derive(Serialize, Deserialize)]
pub(super) struct Cart {
    pub(super) id: i64,
    pub(super) lines: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub(super) item: String,
    pub(super) cents: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct OrderId(pub(crate) i64);

#[derive(Serialize, Deserialize)]
pub(super) struct User {
    pub(super) id: i64,
    pub(super) password_hash: String,
}

impl Db {
    #[command]
    pub(super) async fn fetch_cart(&self, id: i64) -> sqlx::Result<Cart> {
        let query = sqlx::query_as("SELECT item, cents FROM cart_lines WHERE cart_id = ? ORDER BY item").bind(id);
        let lines: Vec<Line> =
            query.fetch_all(&self.0).await?.into_iter().map(|(item, cents)| Line { item, cents }).collect();
        if lines.is_empty() { Err(sqlx::Error::RowNotFound) } else { Ok(Cart { id, lines }) }
    }

    #[command]
    pub(super) async fn fetch_user(&self, email: &str) -> sqlx::Result<Option<User>> {
        let query = sqlx::query_as("SELECT id, password_hash FROM users WHERE email = ?").bind(email);
        Ok(query.fetch_optional(&self.0).await?.map(|(id, password_hash)| User { id, password_hash }))
    }

    #[command]
    pub(super) async fn latest_orders(&self, user: i64) -> sqlx::Result<Vec<OrderId>> {
        let sql = "SELECT orders.id FROM orders JOIN users USING (email) WHERE users.id = ? ORDER BY 1 DESC LIMIT 20";
        Ok(sqlx::query_scalar(sql).bind(user).fetch_all(&self.0).await?.into_iter().map(OrderId).collect())
    }
}

type Tx = Resource<Transaction<'static, Sqlite>>;

#[command(resource = tx)]
pub(super) async fn save_order(tx: &mut Tx, email: &str, total: i64) -> sqlx::Result<OrderId> {
    let insert = sqlx::query("INSERT INTO orders (email, total) VALUES (?, ?)").bind(email).bind(total);
    Ok(OrderId(insert.execute(&mut **tx).await?.last_insert_rowid()))
}

#[command(resource = tx)]
pub(super) async fn save_lines(tx: &mut Tx, order: OrderId, lines: &[Line]) -> sqlx::Result<()> {
    for line in lines {
        let insert =
            sqlx::query("INSERT INTO order_lines VALUES (?, ?, ?)").bind(order.0).bind(&line.item).bind(line.cents);
        insert.execute(&mut **tx).await?;
    }
    Ok(())
}

#[command(resource = tx)]
pub(super) async fn commit(tx: Tx) -> sqlx::Result<()> {
    tx.commit().await
}
