//! The statements that lease runs.

use super::database::{Param, Session, id_list, params, sql};
use super::limits::admit;
use super::runs::{ADMITTED, run_rows};
use crate::journal::requests::{Claim, Pick};
use crate::journal::rows::RunRow;

/// How often one claim looks again because limits have held runs back. Its locks are held meanwhile.
const ROUNDS: usize = 8;

/// How a worker stands in the column `parked_by`, which lists them.
pub(super) fn worker_mark(worker: u64) -> String {
    format!("{worker:016x} ")
}

pub(super) async fn claim(session: &mut dyn Session, claim: &Claim) -> sqlx::Result<Vec<RunRow>> {
    let count = sql!(
        "SELECT count(*), count(CASE WHEN due <=" NOW "THEN 1 END) FROM durable_runs
         WHERE status = 'running' AND queue = $1"
    );
    let mut rows = match claim.running_at_most {
        None => take(session, claim, claim.limit, None).await?,
        Some(at_most) => {
            session.query(sql!([EXCLUDE "'queue ' || $1"]), params![&claim.queue]).await?;
            let counts = session.query(count, params![&claim.queue]).await?;
            let (room, lapsed) = (at_most.saturating_sub(counts[0].number(0)?), counts[0].number(1)?);
            let mut rows = take(session, claim, claim.limit.min(lapsed as usize), Some(true)).await?;
            let limit = (claim.limit - rows.len()).min(room.try_into().unwrap_or(usize::MAX));
            rows.extend(take(session, claim, limit, Some(false)).await?);
            rows
        }
    };
    rows.sort_unstable_by_key(|row| row.seq);
    Ok(rows)
}

/// Leases up to `limit` runs whose turn it is: only those that are `running` already, only the others, or both.
async fn take(
    session: &mut dyn Session,
    claim: &Claim,
    limit: usize,
    running: Option<bool>,
) -> sqlx::Result<Vec<RunRow>> {
    macro_rules! lease {
        (where [$($filter:tt)*] order $order:literal set $set:literal) => {
            sql!(
                "WITH taken AS MATERIALIZED (
                     SELECT id AS run FROM durable_runs
                     WHERE queue = $1 AND" $($filter)* "AND flow || ''" [IN "$2"] "AND NOT (id" [IN_IDS "$3"] ")
                       AND ($7 IS NULL OR $7 = CASE status WHEN 'running' THEN 1 ELSE 0 END)
                     ORDER BY" $order "LIMIT $4" SKIP_LOCKED "
                 ) UPDATE durable_runs SET status = 'running', epoch = epoch + 1, writes = 0, due =" NOW "+ $5,
                     takeovers =" TAKEOVERS $set "
                 WHERE id" [IN_QUERY "SELECT run FROM taken"] "RETURNING" RUN
            )
        };
    }
    let mark;
    let (lease, bound) = match claim.pick {
        Pick::Due => {
            (lease!(where ["due <=" NOW "AND" TAKEOVERS "< $6"] order "due, seq" set ""), Pick::SUSPECT.into())
        }
        Pick::Suspect => {
            (lease!(where ["due <=" NOW "AND" TAKEOVERS ">= $6"] order "due, seq" set ""), Pick::SUSPECT.into())
        }
        Pick::Parked(worker) => {
            mark = format!("%{}%", worker_mark(worker));
            let lease = lease!(
                where ["status = 'parked' AND on_request = 0 AND coalesce(parked_by, '') NOT LIKE $6"]
                order "seq"
                set ", result = NULL, parked_by = coalesce(parked_by, '')"
            );
            (lease, Param::from(&mark))
        }
    };
    let (flows, mut taken) = (serde_json::json!(claim.flows).to_string(), Vec::<RunRow>::new());
    for _ in (0..ROUNDS).filter(|_| limit > 0) {
        let except = id_list(claim.except.iter().copied().chain(taken.iter().map(|row| row.id)));
        let (before, running) = (taken.len(), running.map(u64::from));
        let params = params![&claim.queue, &flows, &except, limit - before, claim.lease, bound, running];
        let mut rows = session.query(lease, params).await?;
        rows.sort_by_cached_key(|row| row.number(1).ok());
        let admitted = rows.iter().map(|row| row.number(ADMITTED)).collect::<sqlx::Result<Vec<_>>>()?;
        for (row, admitted) in run_rows(rows)?.into_iter().zip(&admitted) {
            match row.limit.as_ref().filter(|limit| *admitted == 0 && (limit.is_firm || !row.flags.cancelled)) {
                Some(limit) if !admit(session, &row, limit).await? => {}
                _ => taken.push(row),
            }
        }
        if taken.len() == before + admitted.len() {
            break;
        }
    }
    Ok(taken)
}
