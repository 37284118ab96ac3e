//! The statements that apply what the holders of leases write.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::iter;

use tower_replay::run::RunId;

use super::database::{Row, Session, id_list, params, sql};
use super::runs::{create, end, post, worker_mark};
use crate::journal::requests::{Effect, Then, Write};
use crate::journal::rows::{Datum, Event, Flags, Message};

pub(super) async fn write(session: &mut dyn Session, all: &[Write]) -> sqlx::Result<Vec<Option<Flags>>> {
    let mut writes = Cow::Borrowed(all);
    if all.iter().any(|write| !write.effects.is_empty() || write.then != Then::Continue) {
        let cancelled = lock(session, all).await?;
        let is_too_late = |write: &Write| {
            matches!(write.then, Then::Close { unless_cancelled: true, .. }) && cancelled.contains(&write.run)
        };
        if all.iter().any(is_too_late) {
            writes.to_mut().retain(|write| !is_too_late(write));
        }
    }
    let (writes, mut heads) = (&*writes, Heads::default());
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
    Ok(all.iter().map(|write| heads.of(write).map(|(flags, _)| flags)).collect())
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
/// its data. Gives those that are cancelled.
async fn lock(session: &mut dyn Session, writes: &[Write]) -> sqlx::Result<HashSet<RunId>> {
    let lock = sql!(
        "SELECT id, cancelled FROM durable_runs WHERE id" [IN_QUERY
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
    let rows = session.query(lock, params![&runs, &reaching]).await?;
    rows.iter().filter(|row| matches!(row.number(1), Ok(1))).map(|row| row.id(0)).collect()
}

async fn apply(session: &mut dyn Session, run: RunId, owner: RunId, effect: &Effect) -> sqlx::Result<()> {
    let get = sql!("SELECT value FROM durable_data WHERE owner = $1 AND name = $2");
    let delete = sql!("DELETE FROM durable_data WHERE owner = $1 AND name = $2");
    let set = sql!(
        "INSERT INTO durable_data (owner, name, value, secrets) VALUES ($1, $2, $3, $4)
         ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value, secrets = excluded.secrets"
    );
    match effect {
        Effect::Post(to, message) => _ = post(session, *to, message).await?,
        Effect::Start(new) => _ = create(session, new).await?,
        Effect::Set { name, datum: Some(Datum { value, secrets }) } => {
            _ = session.query(set, params![owner, name, value, secrets.as_deref()]).await?
        }
        Effect::Set { name, datum: None } => _ = session.query(delete, params![owner, name]).await?,
        Effect::Increment { name, by, reply } => {
            let value = session.query(get, params![owner, name]).await?.pop().map(|row| row.text(0)).transpose()?;
            let sum = Effect::sum(value.as_deref(), *by);
            if let Some(sum) = &sum {
                session.query(set, params![owner, name, sum, None::<&str>]).await?;
            }
            post(session, run, &Message::new(reply.clone(), sum.unwrap_or_default())).await?;
        }
    }
    Ok(())
}

async fn move_on(session: &mut dyn Session, run: RunId, then: &Then) -> sqlx::Result<()> {
    let release = sql!("UPDATE durable_runs SET status = 'queued', due =" NOW "WHERE id = $1");
    let park = sql!(
        "UPDATE durable_runs SET status = 'parked', result = $2, due = NULL, on_request = $3,
             parked_by = coalesce(parked_by, '') || $4
         WHERE id = $1"
    );
    let wait = sql!(
        "UPDATE durable_runs SET status = CASE WHEN cancelled = $2 AND mail = $3 THEN 'waiting' ELSE 'queued' END,
             due =" NOW "+ CASE WHEN cancelled = $2 AND mail = $3 THEN $4 ELSE 0 END
         WHERE id = $1"
    );
    let queue_event = sql!("INSERT INTO durable_outbox (id, run, name, payload, due) VALUES ($1, $2, $3, $4," NOW ")");
    match then {
        Then::Continue => {}
        Then::Release => _ = session.query(release, params![run]).await?,
        Then::Park { report, by } => {
            let mark = by.map(worker_mark).unwrap_or_default();
            session.query(park, params![run, report, by.is_none(), &mark]).await?;
        }
        Then::Wait { seen, at_most } => {
            _ = session.query(wait, params![run, seen.cancelled, seen.mail, *at_most]).await?
        }
        Then::Close { status, result, events, secrets, .. } => {
            for Event { id, run, name, payload } in events {
                session.query(queue_event, params![id, *run, name, payload]).await?;
            }
            end(session, run, *status, Some(result), secrets.as_deref()).await?;
        }
    }
    Ok(())
}
