use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, QueryBuilder, SqliteExecutor, SqlitePool};

use crate::error::{Error, Result, if_taken, require};
use crate::time;

#[derive(Serialize, FromRow)]
pub(crate) struct Room {
    id: i64,
    label: String,
    pub(crate) seats: i64,
    pub(crate) cents_per_hour: i64,
    pub(crate) is_open: bool,
}

impl Room {
    pub(crate) async fn find(db: impl SqliteExecutor<'_>, id: i64) -> Result<Self> {
        let room = sqlx::query_as("SELECT * FROM rooms WHERE id = ?").bind(id).fetch_optional(db).await?;
        room.ok_or(Error::Missing("room"))
    }
}

fn check(seats: i64, cents_per_hour: i64) -> Result<()> {
    require((1..=200).contains(&seats), "a room has 1 to 200 seats")?;
    require((0..=100_000).contains(&cents_per_hour), "an hour costs 0 to 100,000 cents")
}

#[derive(Deserialize)]
pub(crate) struct NewRoom {
    label: String,
    seats: i64,
    cents_per_hour: i64,
}

pub(crate) async fn create(
    State(pool): State<SqlitePool>,
    Json(new): Json<NewRoom>,
) -> Result<(StatusCode, Json<Room>)> {
    let label = new.label.trim();
    require(!label.is_empty() && label.chars().count() <= 40, "a label has 1 to 40 characters")?;
    check(new.seats, new.cents_per_hour)?;
    let room = sqlx::query_as("INSERT INTO rooms (label, seats, cents_per_hour) VALUES (?, ?, ?) RETURNING *")
        .bind(label)
        .bind(new.seats)
        .bind(new.cents_per_hour)
        .fetch_one(&pool)
        .await
        .map_err(if_taken("a room has that label"))?;
    Ok((StatusCode::CREATED, Json(room)))
}

#[derive(Deserialize)]
pub(crate) struct Search {
    seats: Option<i64>,
    after: Option<i64>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(crate) struct Page {
    rooms: Vec<Room>,
    /// The value of `after` for the next page, if there is one.
    next: Option<i64>,
}

pub(crate) async fn list(State(pool): State<SqlitePool>, Query(search): Query<Search>) -> Result<Json<Page>> {
    let limit = search.limit.unwrap_or(20);
    require((1..=100).contains(&limit), "a page has 1 to 100 rooms")?;
    let mut select = QueryBuilder::new("SELECT * FROM rooms WHERE is_open");
    if let Some(seats) = search.seats {
        select.push(" AND seats >= ").push_bind(seats);
    }
    if let Some(after) = search.after {
        select.push(" AND id > ").push_bind(after);
    }
    // One more than the page holds shows whether another follows.
    select.push(" ORDER BY id LIMIT ").push_bind(limit as i64 + 1);
    let mut rooms: Vec<Room> = select.build_query_as().fetch_all(&pool).await?;
    let next = (rooms.len() > limit).then(|| rooms[limit - 1].id);
    rooms.truncate(limit);
    Ok(Json(Page { rooms, next }))
}

pub(crate) async fn show(State(pool): State<SqlitePool>, Path(id): Path<i64>) -> Result<Json<Room>> {
    Room::find(&pool, id).await.map(Json)
}

#[derive(Deserialize)]
pub(crate) struct Change {
    seats: Option<i64>,
    cents_per_hour: Option<i64>,
    is_open: Option<bool>,
}

pub(crate) async fn change(
    State(pool): State<SqlitePool>,
    Path(id): Path<i64>,
    Json(change): Json<Change>,
) -> Result<Json<Room>> {
    let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
    let mut room = Room::find(&mut *transaction, id).await?;
    room.seats = change.seats.unwrap_or(room.seats);
    room.cents_per_hour = change.cents_per_hour.unwrap_or(room.cents_per_hour);
    room.is_open = change.is_open.unwrap_or(room.is_open);
    check(room.seats, room.cents_per_hour)?;
    sqlx::query("UPDATE rooms SET seats = ?, cents_per_hour = ?, is_open = ? WHERE id = ?")
        .bind(room.seats)
        .bind(room.cents_per_hour)
        .bind(room.is_open)
        .bind(id)
        .execute(&mut *transaction)
        .await?;
    transaction.commit().await?;
    Ok(Json(room))
}

pub(crate) async fn remove(State(pool): State<SqlitePool>, Path(id): Path<i64>) -> Result<StatusCode> {
    let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
    let upcoming: i64 = sqlx::query_scalar("SELECT count(*) FROM bookings WHERE room_id = ? AND ends_at > ?")
        .bind(id)
        .bind(time::now())
        .fetch_one(&mut *transaction)
        .await?;
    if upcoming > 0 {
        return Err(Error::Conflict("the room is still booked"));
    }
    if sqlx::query("DELETE FROM rooms WHERE id = ?").bind(id).execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(Error::Missing("room"));
    }
    transaction.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub(crate) struct Day {
    /// Any time in it.
    day: i64,
}

/// The beginning and the end of each stretch of a day for which the room can be booked.
pub(crate) async fn free_times(
    State(pool): State<SqlitePool>,
    Path(id): Path<i64>,
    Query(Day { day }): Query<Day>,
) -> Result<Json<Vec<(i64, i64)>>> {
    require(day >= 0, "the day is before 1970")?;
    if !Room::find(&pool, id).await?.is_open {
        return Ok(Json(Vec::new()));
    }
    let (opens, closes) = time::opening_hours(day);
    let booked: Vec<(i64, i64)> = sqlx::query_as(
        "SELECT starts_at, ends_at FROM bookings WHERE room_id = ? AND starts_at BETWEEN ? AND ? ORDER BY starts_at",
    )
    .bind(id)
    .bind(opens)
    .bind(closes)
    .fetch_all(&pool)
    .await?;
    let (mut free, mut from) = (Vec::new(), opens);
    for (starts_at, ends_at) in booked.into_iter().chain([(closes, closes)]) {
        if starts_at > from {
            free.push((from, starts_at));
        }
        from = ends_at;
    }
    Ok(Json(free))
}
