//! The statements that say whose turn it is under a [`Limit`].
//!
//! A run with a limit is created like any other, so that starting one takes no lock. Its first claim either admits it or
//! holds it back: it stays queued with no `due`, where no claim has to look at it. The end of a run makes the oldest such
//! run of its key due again. One lock for all keys puts these decisions in order, and cannot deadlock with itself.

use super::database::{Session, Sql, params, sql};
use crate::journal::rows::{Limit, RunRow};

const IN_TURN: Sql = sql!([EXCLUDE "'limits'"]);

/// Says whether a run that this session has just leased may keep its lease.
pub(super) async fn admit(session: &mut dyn Session, run: &RunRow, limit: &Limit) -> sqlx::Result<bool> {
    let admit = sql!(
        "UPDATE durable_runs SET admitted = 1 WHERE id = $1 AND $4 >
             (SELECT count(*) FROM durable_runs WHERE limit_key = $2 AND ended IS NULL AND admitted = 1) +
             (SELECT count(*) FROM (
                 SELECT 1 FROM durable_runs WHERE limit_key = $2 AND ended IS NULL AND admitted = 0 AND seq < $3 LIMIT $4
             ) older)
         RETURNING id"
    );
    // The younger runs of its key would only be claimed to be held back in turn.
    let hold_back = sql!(
        "UPDATE durable_runs SET status = 'queued', due = NULL WHERE id" [IN_QUERY
            "SELECT id FROM durable_runs WHERE limit_key = $2 AND ended IS NULL AND admitted = 0 AND seq >= $3
               AND (id = $1 OR (status || '' = 'queued' AND due + 0 IS NOT NULL AND cancelled = 0))" SKIP_LOCKED
        ]
    );
    session.query(IN_TURN, &[]).await?;
    let params = params![run.id, &limit.key, run.seq, Some(limit.at_most)];
    let is_admitted = !session.query(admit, params).await?.is_empty();
    if !is_admitted {
        session.query(hold_back, &params[..3]).await?;
    }
    Ok(is_admitted)
}

/// A run with this key has ended.
pub(super) async fn pass_turn(session: &mut dyn Session, key: &str) -> sqlx::Result<()> {
    let wake = sql!(
        "UPDATE durable_runs SET due =" NOW "WHERE id" [IN_QUERY
            "SELECT id FROM durable_runs WHERE limit_key = $1 AND ended IS NULL AND admitted = 0
               AND status || '' = 'queued' AND due IS NULL ORDER BY seq LIMIT 1" LOCK
        ]
    );
    session.query(IN_TURN, &[]).await?;
    session.query(wake, params![key]).await.map(drop)
}
