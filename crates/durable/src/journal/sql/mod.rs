//! The journal on SQLite and on PostgreSQL. The two share their statements.

mod claims;
mod database;
#[cfg(feature = "postgres")]
pub(super) mod insertion;
mod keys;
mod limits;
mod migrate;
mod outbox;
#[cfg(feature = "postgres")]
mod postgres;
mod runs;
mod search;
#[cfg(feature = "sqlite")]
mod sqlite;
mod upkeep;
mod writes;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;
use tower_replay::run::RunId;

use self::database::{Access, Database, Opening, Param, Row, Rows, Sql, is_deadlock, journal_error, params, sql};
use self::runs::run_rows;
use super::contract::Journal;
use super::error::JournalError;
use super::events::{Event, SetAside, Undelivered};
use super::health::Health;
use super::keys::{Posted, Receipt, Reservation, Reserved};
use super::query::Query;
use super::requests::{Claim, Control, Created, NewRun, Tick};
use super::rows::{Datum, Flags, Message, RunRow, StepRow};
use super::writes::Write;

/// A journal in an SQLite file or a PostgreSQL database. Opening it creates or migrates its tables, whose names start
/// with `durable_`.
pub struct SqlJournal {
    database: Arc<dyn Database>,
    /// See [`Journal::postgres_schema`].
    schema: Option<Arc<str>>,
}

impl SqlJournal {
    /// Opens `sqlite://PATH` or `postgres://USER:PASSWORD@HOST/DATABASE`.
    ///
    /// # Errors
    ///
    /// If the URL is of another kind or its feature is off, the database cannot be reached, or its format is newer than
    /// this version's.
    pub async fn open(url: &str) -> Result<Self, JournalError> {
        Self::connect(url, Opening::Migrate).await
    }

    /// Like [`open`](Self::open), but creates and migrates nothing.
    ///
    /// # Errors
    ///
    /// Those of `open`, and if there is no journal or its revision is older than this version's.
    pub async fn open_existing(url: &str) -> Result<Self, JournalError> {
        Self::connect(url, Opening::AsItIs).await
    }

    async fn connect(url: &str, opening: Opening) -> Result<Self, JournalError> {
        match url.split_once("://") {
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) if path.is_empty() || path.contains('?') || path == ":memory:" => {
                Err(JournalError::refusal("a `sqlite://` URL takes the path of a file, and no options"))
            }
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) => Self::file(path.as_ref(), opening).await,
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => {
                let server = postgres::Server::connect(url, opening).await.map_err(journal_error)?;
                migrate::prepare(&server, opening).await?;
                let schema = server.schema().await.map_err(journal_error)?;
                Ok(Self { database: Arc::new(server), schema: Some(schema.into()) })
            }
            // The URL may hold a password, so it is not quoted.
            _ => Err(JournalError::refusal(
                "its URL must start with `sqlite://` or `postgres://`, and the feature of that name must be on",
            )),
        }
    }

    /// Opens an SQLite file. A new one can be read by its owner only.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened, or its format is newer than this version's.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, JournalError> {
        Self::file(path.as_ref(), Opening::Migrate).await
    }

    #[cfg(feature = "sqlite")]
    async fn file(path: &std::path::Path, opening: Opening) -> Result<Self, JournalError> {
        let file = sqlite::File::open(path, opening).await.map_err(journal_error)?;
        migrate::prepare(&file, opening).await?;
        Ok(Self { database: Arc::new(file), schema: None })
    }

    /// Makes a call in a task of its own, which is aborted if this future is dropped.
    ///
    /// A caller may put a future aside while it awaits another, as `buffered` does. If the first held a connection or a
    /// lock, the second would wait for ever. Only the calls that a worker makes one at a time do without this.
    async fn apart<T, Fut>(&self, call: impl FnOnce(Self) -> Fut) -> Result<T, JournalError>
    where
        T: Send + 'static,
        Fut: Future<Output = Result<T, JournalError>> + Send + 'static,
    {
        let mut task = JoinSet::new();
        task.spawn(call(Self { database: self.database.clone(), schema: None }));
        task.join_next().await.expect("it has a task").unwrap_or_else(|error| match error.try_into_panic() {
            Ok(payload) => std::panic::resume_unwind(payload),
            Err(error) => Err(JournalError::unavailable(error)),
        })
    }

    async fn read<T>(
        &self,
        sql: Sql,
        params: &[Param<'_>],
        convert: impl FnOnce(Rows) -> sqlx::Result<T>,
    ) -> Result<T, JournalError> {
        let rows = async {
            let mut session = self.database.session(Access::Read).await?;
            let rows = session.query(sql, params).await?;
            session.commit().await.map(|()| rows)
        };
        rows.await.and_then(convert).map_err(journal_error)
    }
}

/// Runs `$work` in a session, by default one that writes, and commits it.
macro_rules! transact {
    ($journal:expr, |$session:ident| $work:expr) => {
        transact!($journal, Access::Write, |$session| $work)
    };
    ($journal:expr, $access:expr, |$session:ident| $work:expr) => {
        loop {
            let attempt = async {
                let mut session = $journal.database.session($access).await?;
                let $session = &mut *session;
                let result = $work.await?;
                session.commit().await.map(|()| result)
            };
            match attempt.await {
                Err(error) if is_deadlock(&error) => {}
                result => break result.map_err(journal_error),
            }
        }
    };
}

fn each<T, C: FromIterator<T>>(read: impl Fn(&dyn Row) -> sqlx::Result<T>) -> impl FnOnce(Rows) -> sqlx::Result<C> {
    move |rows| rows.iter().map(|row| read(&**row)).collect()
}

#[async_trait]
impl Journal for SqlJournal {
    async fn create(&self, run: &NewRun) -> Result<Created, JournalError> {
        let run = run.clone();
        self.apart(|this| async move { transact!(this, |session| runs::create(session, &run)) }).await
    }

    async fn claim(&self, claim: &Claim) -> Result<Vec<RunRow>, JournalError> {
        transact!(self, |session| claims::claim(session, claim))
    }

    async fn write(&self, writes: &[Write]) -> Result<Vec<Option<Flags>>, JournalError> {
        if let Some(flags) = writes::write_alone(&*self.database, writes).await {
            return Ok(flags);
        }
        transact!(self, |session| writes::write(session, writes))
    }

    async fn control(&self, run: RunId, control: &Control) -> Result<Vec<RunId>, JournalError> {
        let control = control.clone();
        self.apart(|this| async move { transact!(this, |session| runs::control(session, run, &control)) }).await
    }

    async fn post_once(&self, run: RunId, message: &Message, receipt: &Receipt) -> Result<Posted, JournalError> {
        let (message, receipt) = (message.clone(), receipt.clone());
        self.apart(|this| async move { transact!(this, |session| keys::post_once(session, run, &message, &receipt)) })
            .await
    }

    async fn cancel_overdue(&self, limit: usize) -> Result<Vec<RunId>, JournalError> {
        transact!(self, |session| runs::cancel_overdue(session, limit))
    }

    async fn join_schedule(&self, schedule: &str, rule: &str, from: u64) -> Result<u64, JournalError> {
        transact!(self, |session| keys::join_schedule(session, schedule, rule, from))
    }

    async fn tick(&self, tick: &Tick) -> Result<bool, JournalError> {
        transact!(self, |session| keys::tick(session, tick))
    }

    async fn run(&self, run: RunId) -> Result<Option<RunRow>, JournalError> {
        let find = sql!("SELECT" RUN "FROM durable_runs WHERE id = $1");
        self.apart(|this| async move { Ok(this.read(find, params![run], run_rows).await?.pop()) }).await
    }

    async fn steps(&self, run: RunId) -> Result<Vec<StepRow>, JournalError> {
        let steps = sql!("SELECT step, request, answer, events FROM durable_steps WHERE run = $1 ORDER BY step");
        let read = each(|row| {
            let (request, answer) = (row.optional_text(1)?, row.optional_text(2)?);
            Ok(StepRow { step: row.number(0)? as u32, request, answer, events: row.text(3)? })
        });
        self.apart(|this| async move { this.read(steps, params![run], read).await }).await
    }

    async fn messages(&self, run: RunId, skip: u64) -> Result<Vec<Message>, JournalError> {
        let messages = sql!(
            "SELECT topic, payload, secrets, sent FROM durable_messages WHERE run = $1 AND number >= $2 ORDER BY number"
        );
        let read = each(|row| {
            Ok(Message {
                topic: row.text(0)?,
                payload: row.text(1)?,
                secrets: row.optional_text(2)?,
                sent: row.number(3)?,
            })
        });
        self.apart(|this| async move { this.read(messages, params![run, skip], read).await }).await
    }

    async fn data(&self, owner: RunId, name: Option<&str>) -> Result<BTreeMap<String, Datum>, JournalError> {
        let entries = match name {
            Some(_) => sql!("SELECT name, value, secrets FROM durable_data WHERE owner = $1 AND name = $2"),
            None => sql!("SELECT name, value, secrets FROM durable_data WHERE owner = $1 AND $2 IS NULL"),
        };
        let (name, read) = (
            name.map(str::to_owned),
            each(|row| Ok((row.text(0)?, Datum { value: row.text(1)?, secrets: row.optional_text(2)? }))),
        );
        self.apart(|this| async move { this.read(entries, params![owner, name.as_deref()], read).await }).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunRow>, JournalError> {
        let query = query.clone();
        self.apart(|this| async move { transact!(this, Access::Read, |session| search::search(session, &query)) }).await
    }

    async fn expire(&self, age: Duration, limit: usize) -> Result<usize, JournalError> {
        transact!(self, |session| upkeep::expire(session, age, limit))
    }

    async fn take_events(&self, limit: usize, lease: Duration) -> Result<Vec<Event>, JournalError> {
        transact!(self, |session| outbox::take_events(session, limit, lease))
    }

    async fn remove_events(&self, ids: &[String]) -> Result<(), JournalError> {
        let (remove, ids) = (sql!("DELETE FROM durable_outbox WHERE id" [IN "$1"]), serde_json::json!(ids).to_string());
        let params = params![&ids];
        transact!(self, |session| session.query(remove, params)).map(drop)
    }

    async fn fail_event(&self, failure: &Undelivered) -> Result<bool, JournalError> {
        transact!(self, |session| outbox::fail_event(session, failure))
    }

    async fn events_set_aside(&self, after: u64, limit: usize) -> Result<Vec<SetAside>, JournalError> {
        self.apart(
            |this| async move { transact!(this, Access::Read, |session| outbox::set_aside(session, after, limit)) },
        )
        .await
    }

    async fn release_event(&self, id: &str, resend: bool) -> Result<bool, JournalError> {
        let id = id.to_owned();
        self.apart(|this| async move { transact!(this, |session| outbox::release_event(session, &id, resend)) }).await
    }

    async fn health(&self) -> Result<Health, JournalError> {
        self.apart(|this| async move { transact!(this, Access::Read, |session| upkeep::health(session)) }).await
    }

    async fn reserve(&self, reservation: &Reservation, lease: Duration) -> Result<Reserved, JournalError> {
        let bid = reservation.clone();
        self.apart(|this| async move { transact!(this, |session| keys::reserve(session, &bid, lease)) }).await
    }

    async fn settle(
        &self,
        reservation: &Reservation,
        response: Option<&str>,
        keep: Duration,
    ) -> Result<(), JournalError> {
        let settle = sql!("UPDATE durable_keys SET response = $3, due =" NOW "+ $4 WHERE key = $1 AND token = $2");
        let (bid, response) = (reservation.clone(), response.map(str::to_owned));
        self.apart(|this| async move {
            let params = params![&bid.key, bid.token, response.as_deref(), keep];
            transact!(this, |session| session.query(settle, params)).map(drop)
        })
        .await
    }

    fn postgres_schema(&self) -> Option<&str> {
        self.schema.as_deref()
    }
}

impl fmt::Debug for SqlJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlJournal").finish_non_exhaustive()
    }
}
