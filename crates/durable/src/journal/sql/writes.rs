//! The statements that apply what the holders of leases write.

use std::collections::HashMap;
use std::iter;

use tower_replay::run::RunId;

use super::database::{Access, Row, Session, id_list, params, sql};
use super::runs::{create, end, post};
use crate::journal::requests::{Effect, Then, Write};
use crate::journal::rows::{Event, Flags, Message, Status};

pub(super) fn access(writes: &[Write]) -> Access {
    let only_steps = writes.iter().all(|write| write.effects.is_empty() && write.then == Then::Continue);
    if only_steps { Access::Write } else { Access::Transaction }
}

pub(super) async fn write(session: &mut dyn Session, writes: &[Write]) -> sqlx::Result<Vec<Option<Flags>>> {
    if access(writes) == Access::Transaction {
        lock(session, writes).await?;
    }
    let mut heads = Heads::default();
    heads.read(session.append(writes).await?)?;
    let mut is_current = heads.0.len() == writes.len();
    for write in writes {
        let Some((_, owner)) = heads.of(write) else { continue };
        for effect in &write.effects {
            apply(session, write.run, owner, effect).await?;
            is_current = false;
        }
        move_on(session, write.run, &write.then).await?;
    }
    // A write that was not applied may be a repeat, and effects may have changed the flags.
    if !is_current {
        let read = sql!("SELECT id, epoch, writes, cancelled, mail, owner FROM durable_runs WHERE id" [IN_IDS "$1"]);
        heads.read(session.query(read, params![&id_list(writes.iter().map(|write| write.run))]).await?)?;
    }
    Ok(writes.iter().map(|write| heads.of(write).map(|(flags, _)| flags)).collect())
}

/// The flags and the owner of runs, by their id, their epoch and the number of their last write.
#[derive(Default)]
struct Heads(HashMap<(RunId, u64, u64), (Flags, RunId)>);

impl Heads {
    fn read(&mut self, rows: Vec<Box<dyn Row>>) -> sqlx::Result<()> {
        for row in rows {
            let flags = Flags { cancelled: row.number(3)? != 0, mail: row.number(4)? };
            self.0.insert((row.id(0)?, row.number(1)?, row.number(2)?), (flags, row.id(5)?));
        }
        Ok(())
    }

    fn of(&self, write: &Write) -> Option<(Flags, RunId)> {
        self.0.get(&(write.run, write.epoch, write.number)).copied()
    }
}

/// Locks every run that the writes may touch, in one order so that workers do not deadlock. An owner's lock also covers
/// its data.
async fn lock(session: &mut dyn Session, writes: &[Write]) -> sqlx::Result<()> {
    let lock = sql!(
        "SELECT id FROM durable_runs WHERE id" [IN_QUERY
            "SELECT id FROM durable_runs WHERE id" [IN_IDS "$1"] "
             UNION SELECT parent FROM durable_runs WHERE id" [IN_IDS "$2"] "
             UNION SELECT owner FROM durable_runs WHERE id" [IN_IDS "$2"]
        ] "ORDER BY id" LOCK
    );
    let recipient = |effect: &Effect| if let Effect::Post(to, _) = effect { Some(*to) } else { None };
    let runs = id_list(
        writes.iter().flat_map(|write| iter::once(write.run).chain(write.effects.iter().filter_map(recipient))),
    );
    let reaching = writes.iter().filter(|write| !write.effects.is_empty() || matches!(write.then, Then::Close { .. }));
    let reaching = id_list(reaching.map(|write| write.run));
    session.query(lock, params![&runs, &reaching]).await.map(drop)
}

async fn apply(session: &mut dyn Session, run: RunId, owner: RunId, effect: &Effect) -> sqlx::Result<()> {
    let get = sql!("SELECT value FROM durable_data WHERE owner = $1 AND name = $2");
    let delete = sql!("DELETE FROM durable_data WHERE owner = $1 AND name = $2");
    let set = sql!(
        "INSERT INTO durable_data (owner, name, value) VALUES ($1, $2, $3)
         ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value"
    );
    match effect {
        Effect::Post(to, message) => _ = post(session, *to, message).await?,
        Effect::Start(new) => _ = create(session, new).await?,
        Effect::Set { name, value: Some(value) } => _ = session.query(set, params![owner, name, value]).await?,
        Effect::Set { name, value: None } => _ = session.query(delete, params![owner, name]).await?,
        Effect::Increment { name, by, reply } => {
            let value = session.query(get, params![owner, name]).await?.pop().map(|row| row.text(0)).transpose()?;
            let sum = Effect::sum(value.as_deref(), *by);
            if let Some(sum) = &sum {
                session.query(set, params![owner, name, sum]).await?;
            }
            post(session, run, &Message { topic: reply.clone(), payload: sum.unwrap_or_default() }).await?;
        }
    }
    Ok(())
}

async fn move_on(session: &mut dyn Session, run: RunId, then: &Then) -> sqlx::Result<()> {
    let set = sql!("UPDATE durable_runs SET status = $2, result = $3, due =" NOW "+ $4 WHERE id = $1");
    let wait = sql!(
        "UPDATE durable_runs SET status = CASE WHEN cancelled = $2 AND mail = $3 THEN 'waiting' ELSE 'queued' END,
             due =" NOW "+ CASE WHEN cancelled = $2 AND mail = $3 THEN $4 ELSE 0 END
         WHERE id = $1"
    );
    let queue_event = sql!("INSERT INTO durable_outbox (id, run, name, payload, due) VALUES ($1, $2, $3, $4," NOW ")");
    let (status, report, due_in) = match then {
        Then::Continue => return Ok(()),
        Then::Release => (Status::Queued, None, Some(std::time::Duration::ZERO)),
        Then::Park(report) => (Status::Parked, Some(report.as_str()), None),
        Then::Wait { seen, at_most } => {
            return session.query(wait, params![run, seen.cancelled, seen.mail, *at_most]).await.map(drop);
        }
        Then::Close { status, result, events } => {
            for Event { id, run, name, payload } in events {
                session.query(queue_event, params![id, *run, name, payload]).await?;
            }
            return end(session, run, *status, Some(result)).await;
        }
    };
    session.query(set, params![run, status.as_str(), report, due_in]).await.map(drop)
}
