//! The journal's connections to SQLite.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::pool::PoolConnection;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, Sqlite, SqliteConnection, SqlitePool, Transaction};

use super::database::{Access, Database, Opening, Param, Rows, Session, Sql, fetch, params, sql};
use super::runs::put_steps;
use crate::journal::writes::Write;

/// Writers queue for one connection, which is fairer and quicker than having them poll for SQLite's lock.
pub(super) struct File {
    writer: SqlitePool,
    readers: SqlitePool,
}

impl File {
    pub(super) async fn open(path: &Path, opening: Opening) -> sqlx::Result<Self> {
        // An absolute path cannot be taken for `:memory:` or a `file:` URI.
        let path = std::path::absolute(path)?;
        let mut options = SqliteConnectOptions::new()
            .filename(&path)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(Duration::from_secs(30));
        if opening == Opening::Migrate {
            create_private(&path)?;
            options = options.journal_mode(SqliteJournalMode::Wal);
        } else if !path.is_file() {
            let why = path.metadata().map_or_else(|error| error.to_string(), |_| "it is no file".to_owned());
            return Err(sqlx::Error::Configuration(format!("cannot open {path:?}: {why}").into()));
        }
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
        Ok(Self { writer: pool(1).connect_with(options.clone()).await?, readers: pool(2).connect_lazy_with(options) })
    }
}

/// SQLite gives its other files the permissions of this one. A file that exists is not opened, since closing it again
/// would release the locks that this process holds on it.
fn create_private(path: &Path) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(std::io::Error::new(error.kind(), format!("cannot create {path:?}: {error}")))
        }
        _ => Ok(()),
    }
}

#[async_trait]
impl Database for File {
    fn migrations(&self) -> &'static [&'static str] {
        &[
            include_str!("../../../migrations/sqlite/1.sql"),
            include_str!("../../../migrations/sqlite/2.sql"),
            include_str!("../../../migrations/sqlite/3.sql"),
        ]
    }

    async fn session(&self, access: Access) -> sqlx::Result<Box<dyn Session>> {
        Ok(Box::new(match access {
            Access::Read => Connection::Plain(self.readers.acquire().await?),
            Access::Write => Connection::Transaction(self.writer.begin_with("BEGIN IMMEDIATE").await?),
        }))
    }
}

enum Connection {
    Plain(PoolConnection<Sqlite>),
    Transaction(Transaction<'static, Sqlite>),
}

impl Connection {
    fn get(&mut self) -> &mut SqliteConnection {
        match self {
            Self::Plain(connection) => connection,
            Self::Transaction(transaction) => transaction,
        }
    }
}

#[async_trait]
impl Session for Connection {
    async fn query(&mut self, sql: Sql, params: &[Param<'_>]) -> sqlx::Result<Rows> {
        fetch!(self.get(), sqlx::query(sql.sqlite), params)
    }

    async fn query_joined(&mut self, sql: String, params: &[Param<'_>]) -> sqlx::Result<Rows> {
        fetch!(self.get(), sqlx::query(AssertSqlSafe(sql)), params)
    }

    async fn script(&mut self, script: &'static str) -> sqlx::Result<()> {
        sqlx::raw_sql(script).execute(self.get()).await.map(drop)
    }

    async fn append(&mut self, writes: &[Write]) -> sqlx::Result<Rows> {
        let renew = sql!(
            "UPDATE durable_runs SET writes = $3, due =" NOW "+ $4, takeovers = takeovers * (1 - $5),
                 moved = CASE $6 WHEN 1 THEN" NOW "ELSE moved END
             WHERE id = $1 AND epoch = $2 AND writes < $3 AND status = 'running'
             RETURNING id, epoch, writes, cancelled, mail, owner"
        );
        let mut held = Vec::with_capacity(writes.len());
        for write in writes {
            if let Some(row) = self
                .query(
                    renew,
                    params![write.run, write.epoch, write.number, write.lease, write.is_sound, write.has_moved()],
                )
                .await?
                .pop()
            {
                put_steps(self, write.run, &write.steps).await?;
                held.push(row);
            }
        }
        Ok(held)
    }

    async fn commit(self: Box<Self>) -> sqlx::Result<()> {
        match *self {
            Self::Plain(_) => Ok(()),
            Self::Transaction(transaction) => transaction.commit().await,
        }
    }
}
