//! The statements that create runs, and act on them from outside.

use std::time::SystemTime;

use tower_replay::run::RunId;

use super::database::{Row, Rows, Session, params, sql};
use super::limits::pass_turn;
use crate::journal::keys::Receipt;
use crate::journal::requests::{Contents, Control, Created, NewRun};
use crate::journal::rows::{Datum, Flags, Limit, Message, RunRow, Status, StepRow};

/// The place of `admitted` among the columns of `RUN`.
pub(super) const ADMITTED: usize = 23;

/// Reads the columns of `RUN`.
pub(super) fn run_rows(rows: Rows) -> sqlx::Result<Vec<RunRow>> {
    let read = |row: Box<dyn Row>| {
        let status = row.text(9)?;
        let unknown = || sqlx::Error::Decode(format!("{status:?} is no status of a run").into());
        let (began, ended) = (row.time(16)?.unwrap_or(SystemTime::UNIX_EPOCH), row.time(18)?);
        let (at_most, is_firm) = (row.number(21)?, row.number(22)? != 0);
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
            began,
            // Workers of earlier revisions end a run and do not note the move.
            moved: row.time(17)?.max(ended).unwrap_or(began),
            ended,
            deadline: row.time(19)?,
            limit: row.optional_text(20)?.map(|key| Limit { key, at_most, is_firm }),
        })
    };
    rows.into_iter().map(read).collect()
}

pub(super) async fn create(session: &mut dyn Session, new: &NewRun) -> sqlx::Result<Created> {
    let find_parent = sql!("SELECT owner, cancelled FROM durable_runs WHERE id = $1 AND ended IS NULL" LOCK);
    let insert = sql!(
        "INSERT INTO durable_runs (id, flow, queue, key, input, origin, parent, owner, cancelled, mail, epoch, limit_key,
             limit_runs, limit_firm, deadline, began, due)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14," NOW "+ $15," NOW "," NOW ")
         ON CONFLICT (flow, key) DO NOTHING RETURNING id"
    );
    let take_key = sql!(
        "UPDATE durable_runs SET key = NULL WHERE flow = $1 AND key = $2 AND parent + 0 IS NOT NULL AND owner = id
           AND status || '' IN ('compensated', 'cancelled')
           AND NOT EXISTS (SELECT 1 FROM durable_runs up WHERE up.id = durable_runs.parent AND up.id <> $3 AND up.ended IS NULL)"
    );
    let find_held = sql!("SELECT" RUN "FROM durable_runs WHERE flow = $1 AND key = $2");

    let NewRun { id, flow, queue, key, input, origin, parent, shares_data, limit, deadline, contents } = new;
    let inherited = match parent {
        None => Some((*id, false)),
        Some(parent) => match session.query(find_parent, params![*parent]).await?.pop() {
            Some(row) => Some((if *shares_data { row.id(0)? } else { *id }, row.number(1)? != 0)),
            None => None,
        },
    };
    if inherited.is_some() && parent.is_some() && key.is_some() && !shares_data {
        session.query(take_key, params![flow, key.as_deref(), *parent]).await?;
    }
    let (limit, mail, epoch) = (limit.as_ref(), contents.messages.len(), !contents.steps.is_empty());
    let (limit_key, at_most) = (limit.map(|limit| &*limit.key), limit.map(|limit| limit.at_most));
    let is_firm = limit.is_some_and(|limit| limit.is_firm);
    // The run that holds the key may expire between the two statements.
    loop {
        if let Some((owner, cancelled)) = inherited {
            let params = params![
                *id,
                flow,
                queue,
                key.as_deref(),
                input,
                origin,
                *parent,
                owner,
                cancelled,
                mail,
                epoch,
                limit_key,
                at_most,
                is_firm,
                *deadline
            ];
            if !session.query(insert, params).await?.is_empty() {
                return fill(session, *id, contents).await.map(|()| Created::New);
            }
        }
        match run_rows(session.query(find_held, params![flow, key.as_deref()]).await?)?.pop() {
            Some(held) => return Ok(Created::Held(Box::new(held))),
            None if inherited.is_none() => return Ok(Created::NoParent),
            None => {}
        }
    }
}

async fn fill(session: &mut dyn Session, run: RunId, contents: &Contents) -> sqlx::Result<()> {
    put_steps(session, run, &contents.steps).await?;
    for (message, number) in contents.messages.iter().zip(0..) {
        put_message(session, run, number, message).await?;
    }
    for (name, datum) in &contents.data {
        put_datum(session, run, name, datum).await?;
    }
    if let Some(receipt) = &contents.receipt {
        put_receipt(session, run, receipt).await?;
    }
    if let Some(other) = contents.receipts_of {
        let copy = sql!(
            "INSERT INTO durable_keys (key, fingerprint, run, token, due)
             SELECT $1 || substr(key, length($2) + 1), fingerprint, $3, token, due FROM durable_keys WHERE run = $4"
        );
        session.query(copy, params![&receipt_key(run, ""), &receipt_key(other, ""), run, other]).await?;
    }
    Ok(())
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
        Control::Reopen { epoch, origin, steps } => reopen(session, run, *epoch, origin, steps).await?,
    };
    Ok(if has_changed { vec![run] } else { Vec::new() })
}

async fn reopen(
    session: &mut dyn Session,
    run: RunId,
    epoch: u64,
    origin: &str,
    steps: &[StepRow],
) -> sqlx::Result<bool> {
    let reopen = sql!(
        "UPDATE durable_runs SET status = 'queued', origin = $3, result = NULL, ended = NULL, deadline = NULL,
             admitted = 0, limit_firm = 1, due =" NOW "
         WHERE id = $1 AND epoch = $2 AND status || '' = 'failed' RETURNING id"
    );
    if session.query(reopen, params![run, epoch, origin]).await?.is_empty() {
        return Ok(false);
    }
    session.query(sql!("DELETE FROM durable_steps WHERE run = $1"), params![run]).await?;
    put_steps(session, run, steps).await.map(|()| true)
}

pub(super) async fn cancel_overdue(session: &mut dyn Session, limit: usize) -> sqlx::Result<Vec<RunId>> {
    let find = sql!(
        "SELECT id FROM durable_runs WHERE deadline <=" NOW "AND ended IS NULL AND cancelled = 0
         ORDER BY deadline LIMIT $1" SKIP_LOCKED
    );
    let mut changed = Vec::new();
    for row in session.query(find, params![limit]).await? {
        changed.extend(stop(session, row.id(0)?, false).await?);
    }
    Ok(changed)
}

/// Each run is changed before its children are looked for, so its lock keeps it from starting one unseen.
async fn stop(session: &mut dyn Session, run: RunId, terminate: bool) -> sqlx::Result<Vec<RunId>> {
    let fence = sql!(
        "UPDATE durable_runs SET epoch = epoch + 1
         WHERE id = $1 AND (ended IS NULL OR ($2 = 1 AND status || '' = 'failed')) RETURNING id"
    );
    let cancel = sql!(
        "UPDATE durable_runs SET cancelled = 1,
             due = CASE status WHEN 'waiting' THEN" NOW "WHEN 'queued' THEN coalesce(due," NOW ") ELSE due END,
             status = CASE status WHEN 'waiting' THEN 'queued' ELSE status END
         WHERE id = $1 AND ended IS NULL RETURNING CASE admitted WHEN 0 THEN limit_key END"
    );
    let (mut changed, mut next) = (Vec::new(), vec![run]);
    while let Some(run) = next.pop() {
        let mut rows = match terminate {
            true => session.query(fence, params![run, changed.is_empty()]).await?,
            false => session.query(cancel, params![run]).await?,
        };
        if let Some(row) = rows.pop() {
            changed.push(run);
            if terminate {
                end(session, run, Status::Terminated, None, None).await?;
            } else if let Some(key) = row.optional_text(0)? {
                pass_turn(session, &key).await?;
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
    let Some(row) = session.query(count, params![run]).await?.pop() else { return Ok(false) };
    put_message(session, run, row.number(0)? - 1, message).await.map(|()| true)
}

pub(super) async fn end(
    session: &mut dyn Session,
    run: RunId,
    status: Status,
    result: Option<&str>,
    secrets: Option<&str>,
) -> sqlx::Result<()> {
    let end = sql!("UPDATE durable_runs SET status = $2, result = $3, due = NULL, ended =" NOW "WHERE id = $1 RETURNING parent, limit_key");
    for row in session.query(end, params![run, status.as_str(), result]).await? {
        if let Some(parent) = row.optional_id(0)? {
            post(session, parent, &Message::ending(run, status, result, secrets)).await?;
        }
        if let Some(key) = row.optional_text(1)? {
            pass_turn(session, &key).await?;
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

async fn put_message(session: &mut dyn Session, run: RunId, number: u64, message: &Message) -> sqlx::Result<()> {
    let put = sql!(
        "INSERT INTO durable_messages (run, number, topic, payload, secrets, sent) VALUES ($1, $2, $3, $4, $5, $6)"
    );
    let Message { topic, payload, secrets, sent } = message;
    session.query(put, params![run, number, topic, payload, secrets.as_deref(), *sent]).await.map(drop)
}

pub(super) async fn put_datum(session: &mut dyn Session, owner: RunId, name: &str, datum: &Datum) -> sqlx::Result<()> {
    let put = sql!(
        "INSERT INTO durable_data (owner, name, value, secrets) VALUES ($1, $2, $3, $4)
         ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value, secrets = excluded.secrets"
    );
    session.query(put, params![owner, name, &datum.value, datum.secrets.as_deref()]).await.map(drop)
}

/// A receipt's key in `durable_keys`. Those of reservations are hashes, which have no space.
pub(super) fn receipt_key(run: RunId, key: &str) -> String {
    format!("receipt {run} {key}")
}

pub(super) async fn put_receipt(session: &mut dyn Session, run: RunId, receipt: &Receipt) -> sqlx::Result<()> {
    let put = sql!("INSERT INTO durable_keys (key, fingerprint, run, token, due) VALUES ($1, $2, $3, 0," NEVER ")");
    session.query(put, params![&receipt_key(run, &receipt.key), &receipt.fingerprint, run]).await.map(drop)
}
