//! Books meeting rooms, on SQLite. The handlers are plain axum and sqlx: `Cargo.toml` makes their queries steps.

mod bookings;
mod error;
mod members;
mod rooms;
mod time;

use axum::Router;
use axum::routing::{delete, get, post};
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;

/// Opens the database at `url`, and creates or migrates it.
pub async fn open(url: &str) -> sqlx::Result<SqlitePool> {
    let pool = SqlitePool::connect_with(url.parse::<SqliteConnectOptions>()?.create_if_missing(true)).await?;
    sqlx::migrate!().run(&pool).await?;
    Ok(pool)
}

/// Builds the service. `main` records this as its start-up, and a replay calls it with no database.
pub async fn app(url: &str) -> sqlx::Result<Router> {
    Ok(routes(open(url).await?))
}

/// The routes.
pub fn routes(pool: SqlitePool) -> Router {
    Router::new()
        .route("/rooms", get(rooms::list).post(rooms::create))
        .route("/rooms/{id}", get(rooms::show).patch(rooms::change).delete(rooms::remove))
        .route("/rooms/{id}/free", get(rooms::free_times))
        .route("/members", post(members::join))
        .route("/members/{id}", get(members::show))
        .route("/members/{id}/credit", post(members::add_credit))
        .route("/bookings", post(bookings::create))
        .route("/bookings/{id}", delete(bookings::cancel))
        .with_state(pool)
}
