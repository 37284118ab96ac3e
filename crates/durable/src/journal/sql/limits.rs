//! The statements that say whose turn it is under a [`Limit`].
//!
//! A run with a limit is created like any other, so that starting one takes no lock. Its first claim either admits it
//! or holds it back: it stays queued with no `due`, where no claim has to look at it. After each such decision, and
//! each end of a run, the oldest that is held back under the key is made due again if there is room for it. One lock
//! for all keys puts these decisions in order.

use super::database::{Session, Sql, params, sql};
use crate::journal::rows::{Limit, RunRow};

const IN_TURN: Sql = sql!([EXCLUDE "'limits'"]);

/// Changes the run `$1`, whose `seq` is `$3`, if fewer than `$4` others with the key `$2` are admitted or ahead of it
/// in line.
macro_rules! if_it_has_room {
    ($($change:tt)*) => {
        sql!(
            "UPDATE durable_runs SET" $($change)* "AND id = $1 AND $4 >
                 (SELECT count(*) FROM durable_runs WHERE limit_key = $2 AND ended IS NULL AND admitted = 1) +
                 (SELECT count(*) FROM (
                     SELECT 1 FROM durable_runs WHERE limit_key = $2 AND ended IS NULL AND admitted = 0 AND seq < $3
                       AND (cancelled = 0 OR limit_firm = 1) LIMIT $4
                 ) older)
             RETURNING id"
        )
    };
}

/// Says whether a run that this session has just leased may keep its lease.
pub(super) async fn admit(session: &mut dyn Session, run: &RunRow, limit: &Limit) -> sqlx::Result<bool> {
    let admit = if_it_has_room!("admitted = 1 WHERE true");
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
    wake_next(session, &limit.key).await.map(|()| is_admitted)
}

/// A run with this key has ended, or was cancelled before its turn.
pub(super) async fn pass_turn(session: &mut dyn Session, key: &str) -> sqlx::Result<()> {
    session.query(IN_TURN, &[]).await?;
    wake_next(session, key).await
}

async fn wake_next(session: &mut dyn Session, key: &str) -> sqlx::Result<()> {
    let find = sql!(
        "SELECT id, seq, limit_runs FROM durable_runs WHERE limit_key = $1 AND ended IS NULL AND admitted = 0
           AND status || '' = 'queued' AND due IS NULL ORDER BY seq LIMIT 1"
    );
    // A run that is cancelled or terminated meanwhile passes the turn on by itself.
    let wake = if_it_has_room!("due =" NOW "WHERE status || '' = 'queued' AND due IS NULL");
    if let Some(next) = session.query(find, params![key]).await?.pop() {
        session.query(wake, params![next.id(0)?, key, next.number(1)?, next.number(2)?]).await?;
    }
    Ok(())
}
