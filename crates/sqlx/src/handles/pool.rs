//! The pool of connections.

use std::sync::Arc;
use std::{fmt, future};

use real::pool::CloseEvent;
use real::{Database, Error};
use tower_replay::{capture, command, facade};

use super::Options;
use super::conn::{Conn, PoolConnection, Source};
use super::options::{PoolOptions, inert};
use super::transaction::Transaction;
use crate::server::Server;
use crate::step;
use crate::version::BeginSql;

/// A pool of connections. Clones share them.
pub struct Pool<DB: Database>(pub(super) real::Pool<DB>);

impl<DB: Database> Pool<DB> {
    /// Opens a pool, as a step. The URL is not recorded.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        PoolOptions::new().connect(url).await
    }

    /// Opens a pool, as a step. The options are not recorded.
    pub async fn connect_with(options: Options<DB>) -> Result<Self, Error> {
        PoolOptions::new().connect_with(options).await
    }

    /// Makes a pool that connects when it is first used.
    pub fn connect_lazy(url: &str) -> Result<Self, Error> {
        PoolOptions::new().connect_lazy(url)
    }

    /// Makes a pool that connects when it is first used.
    pub fn connect_lazy_with(options: Options<DB>) -> Self {
        PoolOptions::new().connect_lazy_with(options)
    }

    /// sqlx's own pool, with the same connections, for a crate that takes one.
    ///
    /// Nothing that is done with it is recorded, so use it inside commands. In a replay it is a pool with no
    /// connections, and using it outside a command fails the replay.
    pub fn unrecorded(&self) -> real::Pool<DB> {
        if !facade::current().is_some_and(|run| run.info.is_replay) {
            return self.0.clone();
        }
        // The replay refuses a socket or a file by itself. This catches a database in memory, which needs neither.
        let options = inert(real::pool::PoolOptions::new()).after_connect(|_, _| {
            Box::pin(command("a query on `Pool::unrecorded()`").run(|| future::ready(Ok::<_, Error>(()))))
        });
        options.connect_lazy_with(Options::<DB>::clone(&self.0.connect_options()))
    }

    /// Takes a connection, as a step.
    pub fn acquire(&self) -> impl Future<Output = Result<PoolConnection<DB>, Error>> + 'static + use<DB> {
        let (acquiring, server) = (self.0.clone(), self.server());
        async move {
            let mut conn = Conn::empty(server);
            let live = async { acquiring.acquire().await.map(|real| conn.source = Source::Pooled(real)) };
            step::run(|| server.command::<DB>("acquire").acquires(), live).await?;
            Ok(PoolConnection(conn))
        }
    }

    /// Takes a connection if one is idle, as a step.
    pub fn try_acquire(&self) -> Option<PoolConnection<DB>> {
        let mut conn = Conn::empty(self.server());
        let live = || self.0.try_acquire().map(|real| conn.source = Source::Pooled(real)).is_some();
        command("try acquire").acquires().run_sync_infallible(live).then_some(PoolConnection(conn))
    }

    /// Takes a connection and begins a transaction, as one step.
    pub async fn begin(&self) -> Result<Transaction<'static, DB>, Error> {
        Transaction::begin_in(&self.0, None).await
    }

    /// Like [`begin`](Self::begin), with this statement.
    pub async fn begin_with(&self, statement: impl BeginSql) -> Result<Transaction<'static, DB>, Error> {
        Transaction::begin_in(&self.0, Some(statement.into_sql())).await
    }

    /// Begins a transaction if a connection is idle.
    pub async fn try_begin(&self) -> Result<Option<Transaction<'static, DB>>, Error> {
        let Some(conn) = self.try_acquire() else { return Ok(None) };
        Transaction::begin_owning(conn.0, None).await.map(Some)
    }

    /// Like [`try_begin`](Self::try_begin), with this statement.
    pub async fn try_begin_with(&self, statement: impl BeginSql) -> Result<Option<Transaction<'static, DB>>, Error> {
        let Some(conn) = self.try_acquire() else { return Ok(None) };
        Transaction::begin_owning(conn.0, Some(statement.into_sql())).await.map(Some)
    }

    /// Refuses any further use at once. The future waits until every connection is closed.
    pub fn close(&self) -> impl Future<Output = ()> + '_ {
        let closing = self.0.close();
        async { step::command::<DB>("close").run_infallible(|| closing).await }
    }

    /// A future that is ready once the pool is closed.
    pub fn close_event(&self) -> CloseEvent {
        self.0.close_event()
    }

    /// Whether it was closed, as a step.
    pub fn is_closed(&self) -> bool {
        capture("pool is closed", || self.0.is_closed())
    }

    /// How many connections it has, as a step.
    pub fn size(&self) -> u32 {
        capture("pool size", || self.0.size())
    }

    /// How many of its connections are idle, as a step.
    pub fn num_idle(&self) -> usize {
        capture("idle connections", || self.0.num_idle())
    }

    /// What it opens connections with.
    pub fn connect_options(&self) -> Arc<Options<DB>> {
        self.0.connect_options()
    }

    /// Sets what it opens further connections with.
    pub fn set_connect_options(&self, options: Options<DB>) {
        self.0.set_connect_options(options);
    }

    /// Its settings.
    pub fn options(&self) -> PoolOptions<DB> {
        self.0.options().clone().into()
    }

    pub(crate) fn real(&self) -> Result<&real::Pool<DB>, Error> {
        Ok(&self.0)
    }

    /// A query on the pool is in no transaction.
    pub(crate) fn depth(&self) -> usize {
        0
    }

    pub(crate) fn server(&self) -> Server {
        Server::of::<DB>(&self.0.connect_options())
    }
}

impl<DB: Database> PoolOptions<DB> {
    /// Opens a pool, as a step. The URL is not recorded.
    pub async fn connect(self, url: &str) -> Result<Pool<DB>, Error> {
        self.connect_with(url.parse()?).await
    }

    /// Opens a pool, as a step. The options are not recorded. If the step is answered, the pool is a lazy one.
    pub async fn connect_with(self, options: Options<DB>) -> Result<Pool<DB>, Error> {
        let (mut pool, settings, address) = (None, self.0.clone(), options.clone());
        let live = async { settings.connect_with(address).await.map(|real| pool = Some(Pool(real))) };
        step::run(|| step::command::<DB>("connect"), live).await?;
        Ok(pool.unwrap_or_else(|| self.connect_lazy_with(options)))
    }

    /// Makes a pool that connects when it is first used.
    pub fn connect_lazy(self, url: &str) -> Result<Pool<DB>, Error> {
        Ok(self.connect_lazy_with(url.parse()?))
    }

    /// Makes a pool that connects when it is first used.
    pub fn connect_lazy_with(self, options: Options<DB>) -> Pool<DB> {
        let is_replay = facade::current().is_some_and(|run| run.info.is_replay);
        Pool(if is_replay { inert(self.0) } else { self.0 }.connect_lazy_with(options))
    }
}

/// Records the queries on a pool that another crate has made.
impl<DB: Database> From<real::Pool<DB>> for Pool<DB> {
    fn from(pool: real::Pool<DB>) -> Self {
        Self(pool)
    }
}

impl<DB: Database> Clone for Pool<DB> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<DB: Database> fmt::Debug for Pool<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
