//! The traits that open and use a single connection. sqlx's own can only be implemented for its drivers' types.

use std::fmt::Debug;
use std::str::FromStr;
use std::time::Duration;

use futures_util::future::BoxFuture;
use log::LevelFilter;
use real::database::HasStatementCache;
use real::{Database, Error};
use real_core::Url;

use super::Options;
use super::conn::{Conn, Source};
use super::transaction::Transaction;
use crate::server::Server;
use crate::step;
use crate::version::BeginSql;

/// A single connection. Each call that reaches the database is a step.
pub trait Connection: Send + Sized {
    /// The database that it talks to.
    type Database: Database;
    /// What says where that is.
    type Options: ConnectOptions;

    /// Connects. The URL is not recorded.
    fn connect(url: &str) -> BoxFuture<'static, Result<Self, Error>>;

    /// Connects. The options are not recorded.
    fn connect_with(options: &Self::Options) -> BoxFuture<'_, Result<Self, Error>>;

    /// Says goodbye to the database, and closes.
    fn close(self) -> BoxFuture<'static, Result<(), Error>>;

    #[doc(hidden)]
    fn close_hard(self) -> BoxFuture<'static, Result<(), Error>>;

    /// Checks that the database still answers.
    fn ping(&mut self) -> BoxFuture<'_, Result<(), Error>>;

    /// Begins a transaction, or inside one a savepoint.
    fn begin(&mut self) -> BoxFuture<'_, Result<Transaction<'_, Self::Database>, Error>>;

    /// Begins a transaction with this statement.
    fn begin_with(&mut self, statement: impl BeginSql)
    -> BoxFuture<'_, Result<Transaction<'_, Self::Database>, Error>>;

    /// Whether a transaction is open.
    fn is_in_transaction(&self) -> bool;

    /// Runs `body` in a transaction, which is committed if it succeeds and rolled back if not.
    fn transaction<'a, F, R, E>(&'a mut self, body: F) -> BoxFuture<'a, Result<R, E>>
    where
        for<'c> F: FnOnce(&'c mut Transaction<'_, Self::Database>) -> BoxFuture<'c, Result<R, E>> + 'a + Send + Sync,
        R: Send,
        E: From<Error> + Send,
    {
        Box::pin(async move {
            let mut transaction = self.begin().await?;
            let result = body(&mut transaction).await;
            if result.is_ok() { transaction.commit().await } else { transaction.rollback().await }?;
            result
        })
    }

    /// How many prepared statements it keeps.
    fn cached_statements_size(&self) -> usize
    where
        Self::Database: HasStatementCache;

    /// Closes the prepared statements that it keeps.
    fn clear_cached_statements(&mut self) -> BoxFuture<'_, Result<(), Error>>
    where
        Self::Database: HasStatementCache;

    /// Frees the memory that large queries have left in its buffers.
    fn shrink_buffers(&mut self);
}

impl<DB: Database> Connection for Conn<DB> {
    type Database = DB;
    type Options = Options<DB>;

    fn connect(url: &str) -> BoxFuture<'static, Result<Self, Error>> {
        let options = url.parse();
        Box::pin(async move { Self::connect_with(&options?).await })
    }

    fn connect_with(options: &Self::Options) -> BoxFuture<'_, Result<Self, Error>> {
        Box::pin(async move {
            let server = Server::of::<DB>(options);
            let mut conn = Self::empty(server);
            let live =
                async { real::ConnectOptions::connect(options).await.map(|real| conn.source = Source::Alone(real)) };
            step::run(|| server.command::<DB>("connect").acquires(), live).await?;
            Ok(conn)
        })
    }

    fn close(self) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(self.end(true))
    }

    fn close_hard(self) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(self.end(false))
    }

    fn ping(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        let server = self.server();
        Box::pin(step::run(move || server.command::<DB>("ping"), async { real::Connection::ping(self.real()?).await }))
    }

    fn begin(&mut self) -> BoxFuture<'_, Result<Transaction<'_, DB>, Error>> {
        Box::pin(Transaction::begin_on(self, None))
    }

    fn begin_with(&mut self, statement: impl BeginSql) -> BoxFuture<'_, Result<Transaction<'_, DB>, Error>> {
        Box::pin(Transaction::begin_on(self, Some(statement.into_sql())))
    }

    fn is_in_transaction(&self) -> bool {
        self.depth > 0
    }

    fn cached_statements_size(&self) -> usize
    where
        DB: HasStatementCache,
    {
        tower_replay::capture("cached statements", || match &self.source {
            Source::Answered => 0,
            Source::Pooled(conn) => real::Connection::cached_statements_size(&**conn),
            Source::Alone(conn) => real::Connection::cached_statements_size(conn),
        })
    }

    fn clear_cached_statements(&mut self) -> BoxFuture<'_, Result<(), Error>>
    where
        DB: HasStatementCache,
    {
        let live = async { real::Connection::clear_cached_statements(self.real()?).await };
        Box::pin(step::run(|| step::command::<DB>("clear cached statements"), live))
    }

    fn shrink_buffers(&mut self) {
        self.real().into_iter().for_each(real::Connection::shrink_buffers);
    }
}

/// The methods of `PgConnectOptions` and its like.
pub trait ConnectOptions: 'static + Send + Sync + FromStr<Err = Error> + Debug + Clone {
    /// The connection that it opens.
    type Connection;

    /// Reads the options from a URL.
    fn from_url(url: &Url) -> Result<Self, Error>;

    /// The options as a URL, as far as one can hold them.
    fn to_url_lossy(&self) -> Url;

    /// Connects. The options are not recorded.
    fn connect(&self) -> BoxFuture<'_, Result<Self::Connection, Error>>;

    /// Logs each statement at this level.
    fn log_statements(self, level: LevelFilter) -> Self;

    /// Logs each statement that takes longer than `duration` at this level.
    fn log_slow_statements(self, level: LevelFilter, duration: Duration) -> Self;

    /// Logs no statements.
    fn disable_statement_logging(self) -> Self;
}

impl<T: real::ConnectOptions<Connection: Sized>> ConnectOptions for T {
    type Connection = Conn<<T::Connection as real::Connection>::Database>;

    fn from_url(url: &Url) -> Result<Self, Error> {
        real::ConnectOptions::from_url(url)
    }

    fn to_url_lossy(&self) -> Url {
        real::ConnectOptions::to_url_lossy(self)
    }

    fn connect(&self) -> BoxFuture<'_, Result<<Self as ConnectOptions>::Connection, Error>> {
        Conn::connect_with(self)
    }

    fn log_statements(self, level: LevelFilter) -> Self {
        real::ConnectOptions::log_statements(self, level)
    }

    fn log_slow_statements(self, level: LevelFilter, duration: Duration) -> Self {
        real::ConnectOptions::log_slow_statements(self, level, duration)
    }

    fn disable_statement_logging(self) -> Self {
        real::ConnectOptions::disable_statement_logging(self)
    }
}
