//! The statements that create runs, and act on them from outside.

use tower_replay::run::RunId;

use super::database::{Param, Row, Rows, Session, id_list, params, sql};
use crate::journal::requests::{Claim, Control, Created, NewRun, Pick};
use crate::journal::rows::{Flags, Message, RunRow, Status, StepRow};

/// Reads the columns of `RUN`.
pub(super) fn run_rows(rows: Rows) -> sqlx::Result<Vec<RunRow>> {
    let read = |row: Box<dyn Row>| {
        let status = row.text(9)?;
        let unknown = || sqlx::Error::Decode(format!("{status:?} is no status of a run").into());
        Ok(RunRow {
            id: row.id(0)?,
            seq: row.number(1)?,
            flow: row.text(2)?,
            queue: row.text(3)?,
            key: row.optional_text(4)?,
            input: row.text(5)?,
            origin: row.text(6)?,
            parent: row.optional_id(7)?,
            owner: row.id(8)?,
            status: Status::from_word(&status).ok_or_else(unknown)?,
            result: row.optional_text(10)?,
            flags: Flags { cancelled: row.number(11)? != 0, mail: row.number(12)? },
            epoch: row.number(13)?,
            takeovers: row.number(14)?,
            was_parked: row.optional_text(15)?.is_some(),
        })
    };
    rows.into_iter().map(read).collect()
}

pub(super) async fn create(session: &mut dyn Session, new: &NewRun) -> sqlx::Result<Created> {
    let find_parent = sql!("SELECT owner, cancelled FROM durable_runs WHERE id = $1 AND ended IS NULL" LOCK);
    let insert = sql!(
        "INSERT INTO durable_runs (id, flow, queue, key, input, origin, parent, owner, cancelled, due)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9," NOW ") ON CONFLICT (flow, key) DO NOTHING RETURNING id"
    );
    let find_held = sql!("SELECT" RUN "FROM durable_runs WHERE flow = $1 AND key = $2");

    let NewRun { id, flow, queue, key, input, origin, parent, shares_data } = new;
    let inherited = match parent {
        None => Some((*id, false)),
        Some(parent) => match session.query(find_parent, params![*parent]).await?.pop() {
            Some(row) => Some((if *shares_data { row.id(0)? } else { *id }, row.number(1)? != 0)),
            None => None,
        },
    };
    // The run that holds the key may expire between the two statements.
    loop {
        if let Some((owner, cancelled)) = inherited {
            let params = params![*id, flow, queue, key.as_deref(), input, origin, *parent, owner, cancelled];
            if !session.query(insert, params).await?.is_empty() {
                return Ok(Created::New);
            }
        }
        match run_rows(session.query(find_held, params![flow, key.as_deref()]).await?)?.pop() {
            Some(held) => return Ok(Created::Held(Box::new(held))),
            None if inherited.is_none() => return Ok(Created::NoParent),
            None => {}
        }
    }
}

/// How a worker stands in the column `parked_by`, which lists them.
pub(super) fn worker_mark(worker: u64) -> String {
    format!("{worker:016x} ")
}

pub(super) async fn claim(session: &mut dyn Session, claim: &Claim) -> sqlx::Result<Vec<RunRow>> {
    macro_rules! lease {
        (where [$($filter:tt)*] order $order:literal set $set:literal) => {
            sql!(
                "WITH taken AS MATERIALIZED (
                     SELECT id AS run FROM durable_runs
                     WHERE queue = $1 AND" $($filter)* "AND flow" [IN "$2"] "AND NOT (id" [IN_IDS "$3"] ")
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
    let (flows, except) = (serde_json::json!(claim.flows).to_string(), id_list(claim.except.iter().copied()));
    let params = params![&claim.queue, &flows, &except, claim.limit, claim.lease, bound];
    let mut rows = run_rows(session.query(lease, params).await?)?;
    rows.sort_unstable_by_key(|row| row.seq);
    Ok(rows)
}

pub(super) async fn control(session: &mut dyn Session, run: RunId, control: &Control) -> sqlx::Result<Vec<RunId>> {
    let resume = sql!(
        "UPDATE durable_runs SET status = 'queued', result = NULL, takeovers = 0, parked_by = NULL, on_request = 0,
             due =" NOW "
         WHERE id = $1 AND status = 'parked' RETURNING id"
    );
    let discard = sql!("UPDATE durable_messages SET topic = '' WHERE run = $1 AND number = $2");
    let is_resumed = matches!(control, Control::Resume(_) | Control::Discard(_))
        && !session.query(resume, params![run]).await?.is_empty();
    let has_changed = match control {
        Control::Cancel => return stop(session, run, false).await,
        Control::Terminate => return stop(session, run, true).await,
        Control::Post(message) => post(session, run, message).await?,
        Control::Resume(_) | Control::Discard(_) if !is_resumed => false,
        Control::Resume(steps) => put_steps(session, run, steps).await.map(|()| true)?,
        Control::Discard(number) => session.query(discard, params![run, *number]).await.map(|_| true)?,
    };
    Ok(if has_changed { vec![run] } else { Vec::new() })
}

/// Each run is changed before its children are looked for, so its lock keeps it from starting one unseen.
async fn stop(session: &mut dyn Session, run: RunId, terminate: bool) -> sqlx::Result<Vec<RunId>> {
    let fence = sql!("UPDATE durable_runs SET epoch = epoch + 1 WHERE id = $1 AND ended IS NULL RETURNING id");
    let cancel = sql!(
        "UPDATE durable_runs SET cancelled = 1,
             due = CASE status WHEN 'waiting' THEN" NOW "ELSE due END,
             status = CASE status WHEN 'waiting' THEN 'queued' ELSE status END
         WHERE id = $1 AND ended IS NULL RETURNING id"
    );
    let (mut changed, mut next) = (Vec::new(), vec![run]);
    while let Some(run) = next.pop() {
        if !session.query(if terminate { fence } else { cancel }, params![run]).await?.is_empty() {
            changed.push(run);
            if terminate {
                end(session, run, Status::Terminated, None, None).await?;
            }
        } else if changed.is_empty() {
            break;
        }
        for child in session.query(sql!("SELECT id FROM durable_runs WHERE parent = $1"), params![run]).await? {
            next.push(child.id(0)?);
        }
    }
    Ok(changed)
}

/// Gives whether the run is there to take it.
pub(super) async fn post(session: &mut dyn Session, run: RunId, message: &Message) -> sqlx::Result<bool> {
    let count = sql!(
        "UPDATE durable_runs SET mail = mail + 1,
             due = CASE status WHEN 'waiting' THEN" NOW "ELSE due END,
             status = CASE status WHEN 'waiting' THEN 'queued' ELSE status END
         WHERE id = $1 AND ended IS NULL RETURNING mail"
    );
    let insert = sql!(
        "INSERT INTO durable_messages (run, number, topic, payload, secrets, sent) VALUES ($1, $2, $3, $4, $5, $6)"
    );
    let Some(row) = session.query(count, params![run]).await?.pop() else { return Ok(false) };
    let Message { topic, payload, secrets, sent } = message;
    session.query(insert, params![run, row.number(0)? - 1, topic, payload, secrets.as_deref(), *sent]).await?;
    Ok(true)
}

pub(super) async fn end(
    session: &mut dyn Session,
    run: RunId,
    status: Status,
    result: Option<&str>,
    secrets: Option<&str>,
) -> sqlx::Result<()> {
    let end = sql!("UPDATE durable_runs SET status = $2, result = $3, due = NULL, ended =" NOW "WHERE id = $1 RETURNING parent");
    for row in session.query(end, params![run, status.as_str(), result]).await? {
        if let Some(parent) = row.optional_id(0)? {
            post(session, parent, &Message::ending(run, status, result, secrets)).await?;
        }
    }
    Ok(())
}

pub(super) async fn put_steps(session: &mut dyn Session, run: RunId, steps: &[StepRow]) -> sqlx::Result<()> {
    let put =
        sql!("INSERT INTO durable_steps (run, step, request, answer, events) VALUES ($1, $2, $3, $4, $5)" MERGE_STEP);
    for StepRow { step, request, answer, events } in steps {
        session.query(put, params![run, u64::from(*step), request.as_deref(), answer.as_deref(), events]).await?;
    }
    Ok(())
}
