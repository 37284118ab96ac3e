//! The statements that expire runs, and that count them.

use std::time::Duration;

use super::database::{Row, Session, id_list, params, sql};
use crate::journal::health::Health;
use crate::journal::rows::Status;

pub(super) async fn expire(session: &mut dyn Session, age: Duration, limit: usize) -> sqlx::Result<usize> {
    let find = sql!(
        "SELECT id FROM durable_runs r WHERE ended <=" NOW "- $1 AND status || '' <> 'failed'
           AND NOT EXISTS (SELECT 1 FROM durable_runs side WHERE side.owner = r.id AND side.id <> r.id)
           AND NOT EXISTS (SELECT 1 FROM durable_runs up WHERE up.id = r.parent AND r.owner = r.id
                           AND (up.ended IS NULL OR up.status || '' = 'failed')
                           AND coalesce(up.restarted, 0) <= r.ended)
         LIMIT $2" SKIP_LOCKED
    );
    let rows = session.query(find, params![age, limit]).await?;
    let ids = id_list(rows.iter().map(|row| row.id(0)).collect::<sqlx::Result<Vec<_>>>()?);
    for delete in [
        sql!("DELETE FROM durable_steps WHERE run" [IN_IDS "$1"]),
        sql!("DELETE FROM durable_messages WHERE run" [IN_IDS "$1"]),
        sql!("DELETE FROM durable_data WHERE owner" [IN_IDS "$1"]),
        sql!("DELETE FROM durable_keys WHERE run" [IN_IDS "$1"]),
        sql!("DELETE FROM durable_runs WHERE id" [IN_IDS "$1"]),
    ] {
        session.query(delete, params![&ids]).await?;
    }
    Ok(rows.len())
}

pub(super) async fn health(session: &mut dyn Session) -> sqlx::Result<Health> {
    let runs = sql!("SELECT flow, status, count(*) FROM durable_runs GROUP BY flow, status");
    let due = sql!("SELECT queue," NOW "- min(due) FROM durable_runs WHERE due <=" NOW "GROUP BY queue");
    // An event that an earlier revision has queued has no time of its own.
    let undelivered = sql!("SELECT count(*)," NOW "- min(coalesce(queued, due)) FROM durable_outbox WHERE due <" NEVER);
    let set_aside = sql!("SELECT count(*) FROM durable_outbox WHERE due =" NEVER);
    let age = |row: &dyn Row| Ok::<_, sqlx::Error>(Duration::from_millis(row.int(1)?.unwrap_or(0).max(0) as u64));

    let mut health = Health::default();
    for row in session.query(runs, &[]).await? {
        if let Some(status) = Status::from_word(&row.text(1)?) {
            health.runs.insert((row.text(0)?, status), row.number(2)?);
        }
    }
    for row in session.query(due, &[]).await? {
        health.oldest_due.insert(row.text(0)?, age(&*row)?);
    }
    let events = session.query(undelivered, &[]).await?;
    (health.undelivered, health.oldest_undelivered) = (events[0].number(0)?, age(&*events[0])?);
    health.set_aside = session.query(set_aside, &[]).await?[0].number(0)?;
    Ok(health)
}
