use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteConnection, SqlitePool};

use crate::error::{Error, Result, require};
use crate::rooms::Room;
use crate::time::{self, DAY, HOUR};

#[derive(Serialize, FromRow)]
pub(crate) struct Booking {
    id: i64,
    room_id: i64,
    member_id: i64,
    pub(crate) starts_at: i64,
    pub(crate) ends_at: i64,
    price_cents: i64,
}

#[derive(Deserialize)]
pub(crate) struct NewBooking {
    room_id: i64,
    member_id: i64,
    people: i64,
    starts_at: i64,
    ends_at: i64,
}

impl NewBooking {
    fn check(&self) -> Result<()> {
        let &Self { people, starts_at, ends_at, .. } = self;
        require(people > 0, "a meeting needs somebody")?;
        require(starts_at > time::now(), "that time has passed")?;
        require(ends_at > starts_at, "a booking must end after it starts")?;
        require(starts_at % (HOUR / 2) == 0 && ends_at % (HOUR / 2) == 0, "rooms go by the half hour")?;
        let (opens, closes) = time::opening_hours(starts_at);
        require(starts_at >= opens && ends_at <= closes, "the building is open from 8:00 to 20:00")
    }

    /// Four hours or more are a fifth cheaper.
    fn price(&self, room: &Room) -> i64 {
        let seconds = self.ends_at - self.starts_at;
        let full = room.cents_per_hour * seconds / HOUR;
        if seconds >= 4 * HOUR { full - full / 5 } else { full }
    }
}

pub(crate) async fn create(
    State(pool): State<SqlitePool>,
    Json(new): Json<NewBooking>,
) -> Result<(StatusCode, Json<Booking>)> {
    new.check()?;
    let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
    let room = Room::find(&mut *transaction, new.room_id).await?;
    require(new.people <= room.seats, "the room is too small")?;
    if !room.is_open {
        return Err(Error::Conflict("the room is closed"));
    }
    let overlapping = sqlx::query("SELECT id FROM bookings WHERE room_id = ? AND starts_at < ? AND ends_at > ?")
        .bind(new.room_id)
        .bind(new.ends_at)
        .bind(new.starts_at)
        .fetch_optional(&mut *transaction)
        .await?;
    if overlapping.is_some() {
        return Err(Error::Conflict("the room is booked then"));
    }
    let price_cents = new.price(&room);
    change_credit(&mut transaction, new.member_id, -price_cents).await?;
    let booking = sqlx::query_as(
        "INSERT INTO bookings (room_id, member_id, starts_at, ends_at, price_cents) VALUES (?, ?, ?, ?, ?) RETURNING *",
    )
    .bind(new.room_id)
    .bind(new.member_id)
    .bind(new.starts_at)
    .bind(new.ends_at)
    .bind(price_cents)
    .fetch_one(&mut *transaction)
    .await?;
    transaction.commit().await?;
    Ok((StatusCode::CREATED, Json(booking)))
}

#[derive(Serialize)]
pub(crate) struct Refund {
    refund_cents: i64,
}

/// Refunds all with a week's notice, half with a day's, and otherwise nothing.
pub(crate) async fn cancel(State(pool): State<SqlitePool>, Path(id): Path<i64>) -> Result<Json<Refund>> {
    let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
    let delete = sqlx::query_as("DELETE FROM bookings WHERE id = ? RETURNING *").bind(id);
    let booking: Booking = delete.fetch_optional(&mut *transaction).await?.ok_or(Error::Missing("booking"))?;
    let refund_cents = match booking.starts_at - time::now() {
        notice if notice >= 7 * DAY => booking.price_cents,
        notice if notice >= DAY => booking.price_cents / 2,
        notice if notice > 0 => 0,
        _ => return Err(Error::Conflict("the booking has begun")),
    };
    if refund_cents > 0 {
        change_credit(&mut transaction, booking.member_id, refund_cents).await?;
    }
    transaction.commit().await?;
    Ok(Json(Refund { refund_cents }))
}

async fn change_credit(conn: &mut SqliteConnection, member_id: i64, cents: i64) -> Result<()> {
    let select = sqlx::query_scalar::<_, i64>("SELECT credit_cents FROM members WHERE id = ?").bind(member_id);
    let credit = select.fetch_optional(&mut *conn).await?.ok_or(Error::Missing("member"))? + cents;
    if credit < 0 {
        return Err(Error::TooLittleCredit { missing_cents: -credit });
    }
    sqlx::query("UPDATE members SET credit_cents = ? WHERE id = ?").bind(credit).bind(member_id).execute(conn).await?;
    Ok(())
}
