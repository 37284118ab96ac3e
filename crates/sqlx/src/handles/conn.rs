//! A connection, alone or from a pool.

use std::fmt;
use std::ops::{Deref, DerefMut};

use real::{Database, Error};
use real_core::transaction::TransactionManager;
use tower_replay::command;

use crate::server::Server;
use crate::step::{self, Unstored};

/// A connection to a database, known as `PgConnection` or `SqliteConnection`.
///
/// It is empty if the step that opened it was answered, as in a replay.
pub struct Conn<DB: Database> {
    pub(super) source: Source<DB>,
    /// How many transactions are open. An empty connection has no driver to ask.
    pub(super) depth: usize,
    server: Server,
}

pub(super) enum Source<DB: Database> {
    Answered,
    Pooled(real::pool::PoolConnection<DB>),
    Alone(DB::Connection),
}

pub(super) fn answered() -> Error {
    Error::InvalidArgument(
        "this call runs for real but its connection was answered: answer both, or neither".to_owned(),
    )
}

impl<DB: Database> Conn<DB> {
    pub(super) fn empty(server: Server) -> Self {
        Self { source: Source::Answered, depth: 0, server }
    }

    /// Records the queries on a connection that sqlx itself has opened.
    pub fn from_unrecorded(conn: DB::Connection) -> Self {
        Self {
            depth: DB::TransactionManager::get_transaction_depth(&conn),
            source: Source::Alone(conn),
            server: Server::UNKNOWN,
        }
    }

    /// sqlx's own connection, for `COPY`, advisory locks, SQLite's hooks and other crates.
    ///
    /// Call it inside a command. Anywhere else it works live, and a replay stops at it.
    ///
    /// # Panics
    ///
    /// If the step that opened the connection was answered, and the command that this is in was not.
    pub fn unrecorded(&mut self) -> &mut DB::Connection {
        const REASON: &str = "sqlx's own connection records nothing: call `unrecorded()` inside a command";
        command("unrecorded connection").run_sync_infallible(|| Unstored((), REASON));
        self.real().unwrap_or_else(|error| panic!("{error}"))
    }

    pub(crate) fn real(&mut self) -> Result<&mut DB::Connection, Error> {
        match &mut self.source {
            Source::Answered => Err(answered()),
            Source::Pooled(conn) => Ok(conn),
            Source::Alone(conn) => Ok(conn),
        }
    }

    pub(crate) fn depth(&self) -> usize {
        self.depth
    }

    pub(crate) fn server(&self) -> Server {
        self.server
    }

    pub(super) async fn end(self, is_polite: bool) -> Result<(), Error> {
        let live = async {
            match self.source {
                Source::Answered => Ok(()),
                Source::Pooled(conn) => conn.close().await,
                Source::Alone(conn) if is_polite => real::Connection::close(conn).await,
                Source::Alone(conn) => real::Connection::close_hard(conn).await,
            }
        };
        step::run(|| self.server.command::<DB>("close"), live).await
    }
}

impl<DB: Database> fmt::Debug for Conn<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conn").finish_non_exhaustive()
    }
}

impl<DB: Database> AsMut<Self> for Conn<DB> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

/// A connection that goes back to its [`Pool`](super::Pool) when it is dropped.
#[derive(Debug)]
pub struct PoolConnection<DB: Database>(pub(super) Conn<DB>);

impl<DB: Database> PoolConnection<DB> {
    /// Closes it, so that the pool may open another.
    pub async fn close(self) -> Result<(), Error> {
        self.0.end(true).await
    }

    /// Has it closed when it is dropped.
    pub fn close_on_drop(&mut self) {
        if let Source::Pooled(conn) = &mut self.0.source {
            conn.close_on_drop();
        }
    }

    /// Takes it out of the pool, which may open another.
    pub fn detach(self) -> Conn<DB> {
        self.leave(real::pool::PoolConnection::detach)
    }

    /// Takes it out of the pool, which still counts it.
    pub fn leak(self) -> Conn<DB> {
        self.leave(real::pool::PoolConnection::leak)
    }

    fn leave(self, how: fn(real::pool::PoolConnection<DB>) -> DB::Connection) -> Conn<DB> {
        match self.0 {
            Conn { source: Source::Pooled(conn), depth, server } => {
                Conn { source: Source::Alone(how(conn)), depth, server }
            }
            conn => conn,
        }
    }
}

impl<DB: Database> From<real::pool::PoolConnection<DB>> for PoolConnection<DB> {
    fn from(conn: real::pool::PoolConnection<DB>) -> Self {
        let depth = DB::TransactionManager::get_transaction_depth(&conn);
        Self(Conn { depth, source: Source::Pooled(conn), server: Server::UNKNOWN })
    }
}

impl<DB: Database> Deref for PoolConnection<DB> {
    type Target = Conn<DB>;

    fn deref(&self) -> &Conn<DB> {
        &self.0
    }
}

impl<DB: Database> DerefMut for PoolConnection<DB> {
    fn deref_mut(&mut self) -> &mut Conn<DB> {
        &mut self.0
    }
}

impl<DB: Database> AsRef<Conn<DB>> for PoolConnection<DB> {
    fn as_ref(&self) -> &Conn<DB> {
        self
    }
}

impl<DB: Database> AsMut<Conn<DB>> for PoolConnection<DB> {
    fn as_mut(&mut self) -> &mut Conn<DB> {
        self
    }
}
