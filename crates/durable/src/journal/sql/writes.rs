//! The statements that apply what the holders of leases write.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::iter;

use tower_replay::run::RunId;

use super::claims::worker_mark;
use super::database::{Database, Row, Session, id_list, params, sql};
use super::outbox::queue_events;
use super::runs::{control, create, end, post, put_datum};
use crate::journal::requests::Control;
use crate::journal::rows::{Datum, Flags, Message};
use crate::journal::writes::{Effect, Then, Write};

fn only_appends(write: &Write) -> bool {
    write.effects.is_empty() && write.then == Then::Continue
}

/// Applies writes that need no session, and gives their flags. With `None` they are to be [written](write) as usual,
/// which takes those that were applied for repeats.
pub(super) async fn write_alone(database: &dyn Database, writes: &[Write]) -> Option<Vec<Option<Flags>>> {
    if !writes.iter().all(only_appends) {
        return None;
    }
    let mut heads = Heads::default();
    heads.read(database.append_alone(writes).await?).ok()?;
    writes.iter().map(|write| heads.of(write).map(|(flags, _)| Some(flags))).collect()
}

pub(super) async fn write(session: &mut dyn Session, all: &[Write]) -> sqlx::Result<Vec<Option<Flags>>> {
    let mut writes = Cow::Borrowed(all);
    if !all.iter().all(only_appends) {
        let cancelled = lock(session, all).await?;
        let is_too_late = |write: &Write| write.then.yields_to_cancel() && cancelled.contains(&write.run);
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
        is_current &= !matches!(write.then, Then::Restart { .. });
    }
    // Cancels come last, since the runs that close here were found not to be cancelled.
    for effect in writes.iter().filter(|write| heads.of(write).is_some()).flat_map(|write| &write.effects) {
        if let Effect::Cancel(run) = effect {
            control(session, *run, &Control::Cancel).await?;
        }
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
    let recipient = |effect: &Effect| match effect {
        Effect::Post(run, _) | Effect::Cancel(run) => Some(*run),
        Effect::TryStart { run, .. } => run.parent,
        _ => None,
    };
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
    match effect {
        Effect::Post(to, message) => _ = post(session, *to, message).await?,
        Effect::Start(new) => _ = create(session, new).await?,
        Effect::TryStart { run: new, reply } => {
            let payload = create(session, new).await?.reply(new);
            post(session, run, &Message::new(reply.clone(), payload)).await?;
        }
        Effect::Cancel(_) => {}
        Effect::Set { name, datum: Some(datum) } => put_datum(session, owner, name, datum).await?,
        Effect::Set { name, datum: None } => _ = session.query(delete, params![owner, name]).await?,
        Effect::Increment { name, by, reply } => {
            let value = session.query(get, params![owner, name]).await?.pop().map(|row| row.text(0)).transpose()?;
            let sum = Effect::sum(value.as_deref(), *by);
            if let Some(sum) = &sum {
                put_datum(session, owner, name, &Datum { value: sum.clone(), secrets: None }).await?;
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
        Then::Restart { origin, events, forget, .. } => {
            queue_events(session, events).await?;
            restart(session, run, origin, forget).await?;
        }
        Then::Close { status, result, events, secrets, .. } => {
            queue_events(session, events).await?;
            end(session, run, *status, Some(result), secrets.as_deref()).await?;
        }
    }
    Ok(())
}

async fn restart(session: &mut dyn Session, run: RunId, origin: &str, forget: &[u64]) -> sqlx::Result<()> {
    let delete = sql!("DELETE FROM durable_messages WHERE run = $1 AND number" [IN_IDS "$2"]);
    // By way of negative numbers, since no two rows may have the same even for a moment.
    let renumber = [
        sql!(
            "UPDATE durable_messages SET number = -kept.place FROM (
                 SELECT number AS earlier, row_number() OVER (ORDER BY number) AS place FROM durable_messages WHERE run = $1
             ) kept WHERE run = $1 AND number = kept.earlier"
        ),
        sql!("UPDATE durable_messages SET number = -number - 1 WHERE run = $1"),
    ];
    let queue = sql!(
        "UPDATE durable_runs SET status = 'queued', origin = $2, due =" NOW ", restarted =" NOW ",
             mail = (SELECT count(*) FROM durable_messages WHERE run = $1)
         WHERE id = $1"
    );
    session.query(sql!("DELETE FROM durable_steps WHERE run = $1"), params![run]).await?;
    if !forget.is_empty() {
        session.query(delete, params![run, &serde_json::json!(forget).to_string()]).await?;
        for statement in renumber {
            session.query(statement, params![run]).await?;
        }
    }
    session.query(queue, params![run, origin]).await.map(drop)
}
