use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteExecutor, SqlitePool};

use crate::bookings::Booking;
use crate::error::{Error, Result, if_taken, require};
use crate::time;

#[derive(Serialize, FromRow)]
pub(crate) struct Member {
    id: i64,
    email: String,
    credit_cents: i64,
}

#[derive(Deserialize)]
pub(crate) struct NewMember {
    email: String,
}

pub(crate) async fn join(
    State(pool): State<SqlitePool>,
    Json(NewMember { email }): Json<NewMember>,
) -> Result<(StatusCode, Json<Member>)> {
    let is_address = email.split_once('@').is_some_and(|(user, domain)| !user.is_empty() && domain.contains('.'));
    require(is_address, "that is no email address")?;
    let insert = sqlx::query("INSERT INTO members (email) VALUES (?)").bind(&email);
    let id = insert.execute(&pool).await.map_err(if_taken("a member has that address"))?.last_insert_rowid();
    Ok((StatusCode::CREATED, Json(Member { id, email, credit_cents: 0 })))
}

#[derive(Serialize)]
pub(crate) struct Overview {
    member: Member,
    upcoming: Vec<Booking>,
    upcoming_hours: f64,
}

pub(crate) async fn show(State(pool): State<SqlitePool>, Path(id): Path<i64>) -> Result<Json<Overview>> {
    let member = find(&pool, id).await?;
    let upcoming: Vec<Booking> =
        sqlx::query_as("SELECT * FROM bookings WHERE member_id = ? AND ends_at > ? ORDER BY starts_at")
            .bind(id)
            .bind(time::now())
            .fetch_all(&pool)
            .await?;
    let seconds: i64 = upcoming.iter().map(|booking| booking.ends_at - booking.starts_at).sum();
    Ok(Json(Overview { member, upcoming, upcoming_hours: seconds as f64 / time::HOUR as f64 }))
}

async fn find(db: impl SqliteExecutor<'_>, id: i64) -> Result<Member> {
    let member = sqlx::query_as("SELECT * FROM members WHERE id = ?").bind(id).fetch_optional(db).await?;
    member.ok_or(Error::Missing("member"))
}

#[derive(Deserialize)]
pub(crate) struct Payment {
    cents: i64,
}

/// A payment of 10,000 cents or more earns 5% on top.
pub(crate) async fn add_credit(
    State(pool): State<SqlitePool>,
    Path(id): Path<i64>,
    Json(Payment { cents }): Json<Payment>,
) -> Result<Json<Member>> {
    require((500..=100_000).contains(&cents), "a payment is 500 to 100,000 cents")?;
    let bonus = if cents >= 10_000 { cents / 20 } else { 0 };
    let update = sqlx::query_as("UPDATE members SET credit_cents = credit_cents + ? WHERE id = ? RETURNING *");
    update.bind(cents + bonus).bind(id).fetch_optional(&pool).await?.map(Json).ok_or(Error::Missing("member"))
}
