//! The statements for retention, the outbox, and keys.

use std::time::Duration;

use super::database::{Session, id_list, params, sql};
use crate::journal::requests::{Reservation, Reserved};
use crate::journal::rows::Event;

pub(super) async fn expire(session: &mut dyn Session, age: Duration, limit: usize) -> sqlx::Result<usize> {
    let find = sql!(
        "SELECT id FROM durable_runs r WHERE ended <=" NOW "- $1
           AND NOT EXISTS (SELECT 1 FROM durable_runs side WHERE side.owner = r.id AND side.id <> r.id)
           AND NOT EXISTS (SELECT 1 FROM durable_runs up WHERE up.id = r.parent AND r.owner = r.id AND up.ended IS NULL)
         LIMIT $2" SKIP_LOCKED
    );
    let rows = session.query(find, params![age, limit]).await?;
    let ids = id_list(rows.iter().map(|row| row.id(0)).collect::<sqlx::Result<Vec<_>>>()?);
    for delete in [
        sql!("DELETE FROM durable_steps WHERE run" [IN_IDS "$1"]),
        sql!("DELETE FROM durable_messages WHERE run" [IN_IDS "$1"]),
        sql!("DELETE FROM durable_data WHERE owner" [IN_IDS "$1"]),
        sql!("DELETE FROM durable_runs WHERE id" [IN_IDS "$1"]),
    ] {
        session.query(delete, params![&ids]).await?;
    }
    Ok(rows.len())
}

pub(super) async fn take_events(session: &mut dyn Session, limit: usize, lease: Duration) -> sqlx::Result<Vec<Event>> {
    let take = sql!(
        "WITH taken AS MATERIALIZED (
             SELECT seq AS event FROM durable_outbox WHERE due <=" NOW "ORDER BY due, seq LIMIT $1" SKIP_LOCKED "
         ) UPDATE durable_outbox SET due =" NOW "+ $2 WHERE seq" [IN_QUERY "SELECT event FROM taken"]
        "RETURNING id, run, name, payload, seq"
    );
    let mut rows = session.query(take, params![limit, lease]).await?;
    rows.sort_by_cached_key(|row| row.number(4).ok());
    rows.iter()
        .map(|row| Ok(Event { id: row.text(0)?, run: row.id(1)?, name: row.text(2)?, payload: row.text(3)? }))
        .collect()
}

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
