//! The statements for the outbox. An event that is set aside is never due.

use std::time::Duration;

use super::database::{Row, Session, params, sql};
use crate::journal::events::{Event, SetAside, Undelivered};

fn event(row: &dyn Row) -> sqlx::Result<Event> {
    Ok(Event { id: row.text(0)?, run: row.id(1)?, name: row.text(2)?, payload: row.text(3)? })
}

pub(super) async fn queue_events(session: &mut dyn Session, events: &[Event]) -> sqlx::Result<()> {
    let queue = sql!(
        "INSERT INTO durable_outbox (id, run, name, payload, due, queued) VALUES ($1, $2, $3, $4," NOW "," NOW ")
         ON CONFLICT (id) DO NOTHING"
    );
    for Event { id, run, name, payload } in events {
        session.query(queue, params![id, *run, name, payload]).await?;
    }
    Ok(())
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
    rows.iter().map(|row| event(&**row)).collect()
}

pub(super) async fn fail_event(session: &mut dyn Session, failure: &Undelivered) -> sqlx::Result<bool> {
    let fail = sql!(
        "UPDATE durable_outbox SET failures = failures + 1, error = $2,
             due = CASE WHEN failures + 1 >= $4 THEN" NEVER "
                        ELSE" NOW "+ $3 * CASE WHEN failures < $5 THEN failures + 1 ELSE $5 END END
         WHERE id = $1 AND due <" NEVER "RETURNING failures"
    );
    let Undelivered { id, error, pause, tries } = failure;
    let row = session.query(fail, params![id, error, *pause, Some(*tries), Undelivered::LONGEST]).await?.pop();
    row.map_or(Ok(false), |row| Ok(row.number(0)? >= *tries))
}

pub(super) async fn set_aside(session: &mut dyn Session, after: u64, limit: usize) -> sqlx::Result<Vec<SetAside>> {
    let find = sql!(
        "SELECT id, run, name, payload, seq, failures, error FROM durable_outbox
         WHERE due =" NEVER "AND seq > $1 ORDER BY seq LIMIT $2"
    );
    let read = |row: Box<dyn Row>| {
        Ok(SetAside { event: event(&*row)?, seq: row.number(4)?, failures: row.number(5)?, error: row.text(6)? })
    };
    session.query(find, params![after, limit]).await?.into_iter().map(read).collect()
}

pub(super) async fn release_event(session: &mut dyn Session, id: &str, resend: bool) -> sqlx::Result<bool> {
    let release = match resend {
        true => sql!(
            "UPDATE durable_outbox SET failures = 0, due =" NOW ", queued =" NOW "WHERE id = $1 AND due =" NEVER "RETURNING id"
        ),
        false => sql!("DELETE FROM durable_outbox WHERE id = $1 AND due =" NEVER "RETURNING id"),
    };
    Ok(!session.query(release, params![id]).await?.is_empty())
}
