//! The statements for `durable_keys`, which holds what happens once: reserved work, the receipts of messages, and the
//! ticks of schedules. A schedule's row has its rule as the fingerprint, and its mark as the token.

use std::time::Duration;

use tower_replay::run::RunId;

use super::database::{Session, params, sql};
use super::runs::{create, post, put_receipt, receipt_key};
use crate::journal::keys::{Posted, Receipt, Reservation, Reserved};
use crate::journal::requests::{Created, Tick};
use crate::journal::rows::Message;

pub(super) async fn reserve(session: &mut dyn Session, bid: &Reservation, lease: Duration) -> sqlx::Result<Reserved> {
    // Each bid clears away more keys than it adds, so the table needs no other upkeep.
    let sweep = sql!(
        "DELETE FROM durable_keys WHERE key IN (SELECT key FROM durable_keys WHERE due <=" NOW "LIMIT 8" SKIP_LOCKED ")"
    );
    let take = sql!(
        "INSERT INTO durable_keys (key, fingerprint, token, due) VALUES ($1, $2, $3," NOW "+ $4)
         ON CONFLICT (key) DO UPDATE
         SET fingerprint = excluded.fingerprint, token = excluded.token, response = NULL, due = excluded.due
         WHERE durable_keys.due <=" NOW "RETURNING key"
    );
    let find = sql!("SELECT fingerprint, response FROM durable_keys WHERE key = $1");
    // A conflict locks the row, so it is still there to be read.
    if session.query(take, params![&bid.key, &bid.fingerprint, bid.token, lease]).await?.is_empty() {
        let row = session.query(find, params![&bid.key]).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        return Ok(Reserved::Held { fingerprint: row.text(0)?, response: row.optional_text(1)? });
    }
    session.query(sweep, &[]).await?;
    Ok(Reserved::Granted)
}

pub(super) async fn post_once(
    session: &mut dyn Session,
    run: RunId,
    message: &Message,
    receipt: &Receipt,
) -> sqlx::Result<Posted> {
    session.query(sql!("SELECT id FROM durable_runs WHERE id = $1" LOCK), params![run]).await?;
    let find = sql!("SELECT fingerprint FROM durable_keys WHERE key = $1");
    if let Some(held) = session.query(find, params![&receipt_key(run, &receipt.key)]).await?.pop() {
        return held.text(0).map(Posted::Held);
    } else if !post(session, run, message).await? {
        return Ok(Posted::NoRun);
    }
    put_receipt(session, run, receipt).await.map(|()| Posted::New)
}

pub(super) async fn join_schedule(
    session: &mut dyn Session,
    schedule: &str,
    rule: &str,
    from: u64,
) -> sqlx::Result<u64> {
    let join = sql!(
        "INSERT INTO durable_keys (key, fingerprint, token, due) VALUES ('schedule ' || $1, $2, $3," NEVER ")
         ON CONFLICT (key) DO UPDATE SET fingerprint = $2,
             token = CASE WHEN durable_keys.fingerprint <> $2 AND durable_keys.token < $3 THEN $3 ELSE durable_keys.token END
         RETURNING token"
    );
    session.query(join, params![schedule, rule, from]).await?[0].number(0)
}

pub(super) async fn tick(session: &mut dyn Session, tick: &Tick) -> sqlx::Result<bool> {
    let advance =
        sql!("UPDATE durable_keys SET token = $2 WHERE key = 'schedule ' || $1 AND token < $2 RETURNING token");
    let find_busy = sql!("SELECT id FROM durable_runs WHERE limit_key = $1 AND ended IS NULL LIMIT 1");
    if session.query(advance, params![&tick.schedule, tick.at]).await?.is_empty() {
        return Ok(false);
    }
    if let Some(limit) = tick.run.limit.as_ref().filter(|_| tick.unless_busy)
        && !session.query(find_busy, params![&limit.key]).await?.is_empty()
    {
        return Ok(false);
    }
    Ok(create(session, &tick.run).await? == Created::New)
}
