//! The journal's connections to PostgreSQL.

use std::time::Duration;

use async_trait::async_trait;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection as _, PgConnection, PgPool, Postgres};

use super::database::{Access, Database, Param, Rows, Session, Sql, boxed, fetch, millis, sql};
use crate::journal::requests::Write;

/// A stalled worker must not keep rows locked. And a plan that was made while a table was small must not be used
/// once it is large.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '10s'; SET enable_seqscan = off; SET jit = off;
                        SET plan_cache_mode = force_custom_plan;
                        SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning";

pub(super) struct Server(PgPool);

impl Server {
    pub(super) async fn connect(options: PgConnectOptions) -> sqlx::Result<Self> {
        // A pool would keep trying for half a minute, and then not say what was wrong.
        PgConnection::connect_with(&options).await?.close().await?;
        let pool = PgPoolOptions::new()
            .max_connections(8)
            .after_connect(|connection, _| {
                Box::pin(async { sqlx::raw_sql(SETTINGS).execute(connection).await.map(drop) })
            })
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                let is_fresh = about.idle_for < Duration::from_secs(1);
                Box::pin(async move { Ok(is_fresh || connection.ping().await.is_ok()) })
            });
        Ok(Self(pool.connect_lazy_with(options)))
    }
}

#[async_trait]
impl Database for Server {
    fn migrations(&self) -> &'static [&'static str] {
        &[include_str!("../../../migrations/postgres/1.sql")]
    }

    async fn session(&self, access: Access) -> sqlx::Result<Box<dyn Session>> {
        Ok(Box::new(match access {
            Access::Transaction => Connection::Transaction(self.0.begin().await?),
            Access::Read | Access::Write => Connection::Plain(self.0.acquire().await?),
        }))
    }
}

type Connection = super::connection::Connection<Postgres>;

/// Any number of runs and steps in one round trip. If all are provisional, it does not wait for the disk.
const APPEND: Sql = sql!(
    "WITH held AS (
         UPDATE durable_runs r SET writes = w.number, due =" NOW "+ w.lease
         FROM unnest($1, $2, $3, $4) WITH ORDINALITY AS w (run, epoch, number, lease, write)
         WHERE r.id = ANY ($1) AND r.id = w.run AND r.epoch = w.epoch AND r.writes < w.number
           AND r.status = 'running'
         RETURNING r.id, r.epoch, r.writes, r.cancelled, r.mail, r.owner, w.write
     ), stored AS (
         INSERT INTO durable_steps (run, step, request, answer, events)
         SELECT held.id, s.step, s.request, s.answer, s.events
         FROM unnest($5, $6, $7, $8, $9) AS s (write, step, request, answer, events) JOIN held USING (write)"
         MERGE_STEP
    ") SELECT *, CASE WHEN $10 THEN set_config('synchronous_commit', 'off', true) END FROM held"
);

#[async_trait]
impl Session for Connection {
    async fn query(&mut self, sql: Sql, params: &[Param<'_>]) -> sqlx::Result<Rows> {
        fetch!(self.get() as &mut PgConnection, sql.postgres, params)
    }

    async fn script(&mut self, script: &'static str) -> sqlx::Result<()> {
        sqlx::raw_sql(script).execute(self.get()).await.map(drop)
    }

    async fn append(&mut self, writes: &[Write]) -> sqlx::Result<Rows> {
        let column = |field: fn(&Write) -> i64| writes.iter().map(field).collect::<Vec<_>>();
        let steps = || writes.iter().flat_map(|write| &write.steps);
        let owners = writes.iter().zip(1_i64..).flat_map(|(write, number)| write.steps.iter().map(move |_| number));
        let query = sqlx::query(APPEND.postgres)
            .bind(column(|write| write.run.0.cast_signed()))
            .bind(column(|write| write.epoch.cast_signed()))
            .bind(column(|write| write.number.cast_signed()))
            .bind(column(|write| millis(write.lease)))
            .bind(owners.collect::<Vec<_>>())
            .bind(steps().map(|row| i64::from(row.step)).collect::<Vec<_>>())
            .bind(steps().map(|row| row.request.as_deref()).collect::<Vec<_>>())
            .bind(steps().map(|row| row.answer.as_deref()).collect::<Vec<_>>())
            .bind(steps().map(|row| row.events.as_str()).collect::<Vec<_>>())
            .bind(writes.iter().all(|write| write.provisional));
        query.fetch_all(self.get()).await.map(boxed)
    }

    async fn commit(self: Box<Self>) -> sqlx::Result<()> {
        self.finish().await
    }
}
