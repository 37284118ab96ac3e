//! The journal on SQLite and on PostgreSQL. The two share their statements.

mod database;
mod migrate;
#[cfg(feature = "postgres")]
mod postgres;
mod runs;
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

use self::database::{Access, Database, Param, Row, Rows, Sql, is_deadlock, journal_error, params, sql};
use self::runs::run_rows;
use super::contract::Journal;
use super::error::JournalError;
use super::query::Query;
use super::requests::{Claim, Control, Created, NewRun, Reservation, Reserved, Write};
use super::rows::{Datum, Event, Flags, Message, RunRow, Status, StepRow};

/// A journal in an SQLite file or a PostgreSQL database. Opening it creates or migrates its tables, whose names start
/// with `durable_`.
pub struct SqlJournal(Arc<dyn Database>);

impl SqlJournal {
    /// Opens `sqlite://PATH` or `postgres://USER:PASSWORD@HOST/DATABASE`.
    ///
    /// # Errors
    ///
    /// If the URL is of another kind or its feature is off, the database cannot be reached, or its format is newer than
    /// this version's.
    pub async fn open(url: &str) -> Result<Self, JournalError> {
        match url.split_once("://") {
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) if path.is_empty() || path.contains('?') || path == ":memory:" => {
                Err(JournalError::refusal("a `sqlite://` URL takes the path of a file, and no options"))
            }
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) => Self::sqlite(path).await,
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => Self::migrated(postgres::Server::connect(url).await).await,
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
        Self::migrated(sqlite::File::open(path.as_ref()).await).await
    }

    async fn migrated(database: sqlx::Result<impl Database>) -> Result<Self, JournalError> {
        let database = database.map_err(journal_error)?;
        migrate::migrate(&database).await?;
        Ok(Self(Arc::new(database)))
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
        task.spawn(call(Self(self.0.clone())));
        task.join_next().await.expect("it has a task").unwrap_or_else(|error| match error.try_into_panic() {
            Ok(payload) => std::panic::resume_unwind(payload),
            Err(error) => Err(JournalError::unavailable(error)),
        })
    }

    async fn search(&self, query: &Query) -> Result<Vec<RunRow>, JournalError> {
        let Query { flow, status, parent, data, after, limit } = query;
        let (flow, status, wanted) = (flow.as_deref(), status.map(Status::as_str), serde_json::json!(data).to_string());
        let params = params![flow, status, *after, *limit, *parent, &wanted, data.len()];
        if data.is_empty() {
            // SQLite plans a statement before it has the parameters, and would not use the index of parents.
            let list = match parent {
                Some(_) => sql!("SELECT" RUN "FROM durable_runs WHERE" QUERY "AND parent = $5 ORDER BY seq LIMIT $4"),
                None => sql!("SELECT" RUN "FROM durable_runs WHERE" QUERY "AND $5 IS NULL ORDER BY seq LIMIT $4"),
            };
            return self.read(list, &params[..5], run_rows).await;
        }
        let search = sql!(
            "SELECT" RUN "FROM durable_runs
             WHERE" QUERY "AND ($5 IS NULL OR parent = $5) AND owner IN (
                 SELECT d.owner FROM" [ENTRIES "$6"] "wanted CROSS JOIN durable_data d
                 WHERE d.name = wanted.key AND substr(d.value, 1, 200) = substr(wanted.value, 1, 200)
                   AND d.value = wanted.value
                 GROUP BY d.owner HAVING count(*) = $7
             ) ORDER BY seq LIMIT $4"
        );
        self.read(search, params, run_rows).await
    }

    async fn read<T>(
        &self,
        sql: Sql,
        params: &[Param<'_>],
        convert: impl FnOnce(Rows) -> sqlx::Result<T>,
    ) -> Result<T, JournalError> {
        let rows = async {
            let mut session = self.0.session(Access::Read).await?;
            let rows = session.query(sql, params).await?;
            session.commit().await.map(|()| rows)
        };
        rows.await.and_then(convert).map_err(journal_error)
    }
}

/// Runs `$work` in a session and commits it.
macro_rules! change {
    ($journal:expr, |$session:ident| $work:expr) => {
        loop {
            let attempt = async {
                let mut session = $journal.0.session(Access::Write).await?;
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
        self.apart(|this| async move { change!(this, |session| runs::create(session, &run)) }).await
    }

    async fn claim(&self, claim: &Claim) -> Result<Vec<RunRow>, JournalError> {
        change!(self, |session| runs::claim(session, claim))
    }

    async fn write(&self, writes: &[Write]) -> Result<Vec<Option<Flags>>, JournalError> {
        change!(self, |session| writes::write(session, writes))
    }

    async fn control(&self, run: RunId, control: &Control) -> Result<Vec<RunId>, JournalError> {
        let control = control.clone();
        self.apart(|this| async move { change!(this, |session| runs::control(session, run, &control)) }).await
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
        self.apart(|this| async move { this.search(&query).await }).await
    }

    async fn expire(&self, age: Duration, limit: usize) -> Result<usize, JournalError> {
        change!(self, |session| upkeep::expire(session, age, limit))
    }

    async fn take_events(&self, limit: usize, lease: Duration) -> Result<Vec<Event>, JournalError> {
        change!(self, |session| upkeep::take_events(session, limit, lease))
    }

    async fn remove_events(&self, ids: &[String]) -> Result<(), JournalError> {
        let (remove, ids) = (sql!("DELETE FROM durable_outbox WHERE id" [IN "$1"]), serde_json::json!(ids).to_string());
        let params = params![&ids];
        change!(self, |session| session.query(remove, params)).map(drop)
    }

    async fn reserve(&self, reservation: &Reservation, lease: Duration) -> Result<Reserved, JournalError> {
        let bid = reservation.clone();
        self.apart(|this| async move { change!(this, |session| upkeep::reserve(session, &bid, lease)) }).await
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
            change!(this, |session| session.query(settle, params)).map(drop)
        })
        .await
    }
}

impl fmt::Debug for SqlJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlJournal").finish_non_exhaustive()
    }
}
