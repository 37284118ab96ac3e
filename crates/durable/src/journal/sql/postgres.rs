//! The journal's connections to PostgreSQL.
//!
//! A pooler such as PgBouncer may lend a server's connection to another client between any two transactions. So every
//! session is one transaction, which brings its own settings and leaves no prepared statement behind.
//!
//! That takes four round trips, and the server plans the statement each time. Most writes only append steps, so where
//! there is no pooler they go over a [direct](Direct) connection instead, as one prepared statement.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, PgConnection, PgPool, Postgres, Transaction};
use url::Url;

use super::database::{Access, Database, Opening, Param, Rows, Session, Sql, boxed, fetch, millis, sql};
use crate::journal::writes::Write;

/// A stalled worker must not keep rows locked. And a table's statistics may date from when it was small, so the
/// planner is kept to plain scans of indexes, which stop as soon as they have enough.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s';
                     SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;
                     SET LOCAL client_min_messages = warning";

const SEARCH_PATH: &str = "options[search_path]";

pub(super) struct Server {
    pool: PgPool,
    begin: String,
    direct: Option<Direct>,
}

impl Server {
    pub(super) async fn connect(url: &str, opening: Opening) -> sqlx::Result<Self> {
        let mut url = Url::parse(url).map_err(|error| sqlx::Error::Configuration(error.into()))?;
        let whole = PgConnectOptions::from_url(&url)?.extra_float_digits(None);
        // A pooler refuses or drops the settings that come with a connection, so the schema goes with each transaction.
        let (paths, others): (Vec<_>, Vec<_>) = url.query_pairs().into_owned().partition(|(key, _)| key == SEARCH_PATH);
        url.query_pairs_mut().clear().extend_pairs(others);
        let begin = paths.last().map_or(BEGIN.to_owned(), |(_, path)| {
            format!("{BEGIN}; SELECT set_config('search_path', {}, true)", literal(path))
        });
        let options = PgConnectOptions::from_url(&url)?.extra_float_digits(None).statement_cache_capacity(0);
        // A pool would keep trying for half a minute, and then not say what was wrong.
        PgConnection::connect_with(&options).await?.close().await?;
        let pool =
            PgPoolOptions::new().max_connections(8).test_before_acquire(false).before_acquire(|connection, about| {
                let is_fresh = about.idle_for < Duration::from_secs(1);
                Box::pin(async move { Ok(is_fresh || connection.ping().await.is_ok()) })
            });
        let direct = if opening == Opening::Migrate { Direct::open(whole).await } else { None };
        Ok(Self { pool: pool.connect_lazy_with(options), begin, direct })
    }

    /// The quoted database and schema that hold the journal's tables.
    pub(super) async fn schema(&self) -> sqlx::Result<String> {
        let find = sql!(
            "SELECT format('%I.%s', current_database(), relnamespace::regnamespace) FROM pg_class
             WHERE oid = 'durable_runs'::regclass"
        );
        let mut session = self.session(Access::Read).await?;
        let schema = session.query(find, &[]).await?[0].text(0)?;
        session.commit().await.map(|()| schema)
    }
}

/// Connections that have a process of the server to themselves, and so keep their settings and prepared statements.
struct Direct {
    options: PgConnectOptions,
    /// A connection is taken out while it is in use, so one whose call was cut short is never used again.
    idle: Mutex<Vec<PgConnection>>,
}

impl Direct {
    /// Gives `None` behind a pooler.
    async fn open(options: PgConnectOptions) -> Option<Self> {
        let options = options.statement_cache_capacity(1).options([
            ("default_transaction_isolation", "read committed"),
            ("enable_seqscan", "off"),
            ("jit", "off"),
            ("plan_cache_mode", "force_generic_plan"),
        ]);
        let direct = Self { options, idle: Mutex::default() };
        let connection = direct.connect().await?;
        direct.idle.lock().push(connection);
        Some(direct)
    }

    /// A setting has the source `client` only in a process that the server started for the connection that brought it.
    /// A pooler refuses the connection, drops the setting, or sets it by a statement.
    async fn connect(&self) -> Option<PgConnection> {
        let mut connection = PgConnection::connect_with(&self.options).await.ok()?;
        let check = sqlx::raw_sql("SELECT FROM pg_settings WHERE name = 'plan_cache_mode' AND source = 'client'");
        let is_own = !check.fetch_all(&mut connection).await.ok()?.is_empty();
        is_own.then_some(connection)
    }

    async fn append(&self, writes: &[Write]) -> Option<Rows> {
        let idle = self.idle.lock().pop();
        let mut connection = if let Some(connection) = idle { connection } else { self.connect().await? };
        let rows = append(&mut connection, writes, true).await.ok()?;
        self.idle.lock().push(connection);
        Some(rows)
    }
}

/// Text as a string constant, for the one statement that can have no parameter.
fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

#[async_trait]
impl Database for Server {
    fn migrations(&self) -> &'static [&'static str] {
        &[
            include_str!("../../../migrations/postgres/1.sql"),
            include_str!("../../../migrations/postgres/2.sql"),
            include_str!("../../../migrations/postgres/3.sql"),
        ]
    }

    async fn session(&self, _: Access) -> sqlx::Result<Box<dyn Session>> {
        Ok(Box::new(self.pool.begin_with(AssertSqlSafe(self.begin.clone())).await?))
    }

    async fn append_alone(&self, writes: &[Write]) -> Option<Rows> {
        self.direct.as_ref()?.append(writes).await
    }
}

/// Any number of runs and steps in one statement. If all are provisional, it does not wait for the disk. The `|| ''`
/// keeps the planner off the index of statuses, where each write leaves a dead entry.
const APPEND: Sql = sql!(
    "WITH held AS (
         UPDATE durable_runs r SET writes = w.number, due =" NOW "+ w.lease,
             takeovers = CASE WHEN w.is_sound THEN 0 ELSE r.takeovers END,
             moved = CASE WHEN w.has_moved THEN" NOW "ELSE r.moved END
         FROM unnest($1, $2, $3, $4, $11, $12)
             WITH ORDINALITY AS w (run, epoch, number, lease, is_sound, has_moved, write)
         WHERE r.id = ANY ($1) AND r.id = w.run AND r.epoch = w.epoch AND r.writes < w.number
           AND r.status || '' = 'running'
         RETURNING r.id, r.epoch, r.writes, r.cancelled, r.mail, r.owner, w.write
     ), stored AS (
         INSERT INTO durable_steps (run, step, request, answer, events)
         SELECT held.id, s.step, s.request, s.answer, s.events
         FROM unnest($5, $6, $7, $8, $9) AS s (write, step, request, answer, events) JOIN held USING (write)"
         MERGE_STEP
    ") SELECT *, CASE WHEN $10 THEN set_config('synchronous_commit', 'off', true) END FROM held"
);

async fn append(connection: &mut PgConnection, writes: &[Write], stays_prepared: bool) -> sqlx::Result<Rows> {
    let column = |field: fn(&Write) -> i64| writes.iter().map(field).collect::<Vec<_>>();
    let steps = || writes.iter().flat_map(|write| &write.steps);
    let owners = writes.iter().zip(1_i64..).flat_map(|(write, number)| write.steps.iter().map(move |_| number));
    let query = sqlx::query(APPEND.postgres)
        .persistent(stays_prepared)
        .bind(column(|write| write.run.0.cast_signed()))
        .bind(column(|write| write.epoch.cast_signed()))
        .bind(column(|write| write.number.cast_signed()))
        .bind(column(|write| millis(write.lease)))
        .bind(owners.collect::<Vec<_>>())
        .bind(steps().map(|row| i64::from(row.step)).collect::<Vec<_>>())
        .bind(steps().map(|row| row.request.as_deref()).collect::<Vec<_>>())
        .bind(steps().map(|row| row.answer.as_deref()).collect::<Vec<_>>())
        .bind(steps().map(|row| row.events.as_str()).collect::<Vec<_>>())
        .bind(writes.iter().all(|write| write.provisional))
        .bind(writes.iter().map(|write| write.is_sound).collect::<Vec<_>>())
        .bind(writes.iter().map(Write::has_moved).collect::<Vec<_>>());
    query.fetch_all(connection).await.map(boxed)
}

#[async_trait]
impl Session for Transaction<'static, Postgres> {
    async fn query(&mut self, sql: Sql, params: &[Param<'_>]) -> sqlx::Result<Rows> {
        fetch!(&mut **self, sqlx::query(sql.postgres).persistent(false), params)
    }

    async fn query_joined(&mut self, sql: String, params: &[Param<'_>]) -> sqlx::Result<Rows> {
        fetch!(&mut **self, sqlx::query(AssertSqlSafe(sql)).persistent(false), params)
    }

    async fn script(&mut self, script: &'static str) -> sqlx::Result<()> {
        sqlx::raw_sql(script).execute(&mut **self).await.map(drop)
    }

    async fn append(&mut self, writes: &[Write]) -> sqlx::Result<Rows> {
        append(self, writes, false).await
    }

    async fn commit(self: Box<Self>) -> sqlx::Result<()> {
        Transaction::commit(*self).await
    }
}
