//! Transactions and savepoints.

use std::ops::{Deref, DerefMut};

use real::{Database, Error};
use real_core::transaction::TransactionManager;

use super::conn::{Conn, Source};
use crate::server::Server;
use crate::step::{self, with_sql};
use crate::version::OwnedSql;

/// A transaction or a savepoint. `BEGIN`, `COMMIT` and `ROLLBACK` are steps.
///
/// Dropping it rolls it back, which is no step. So a commit that is lost shows as a missing `COMMIT`.
#[derive(Debug)]
pub struct Transaction<'c, DB: Database> {
    conn: Held<'c, DB>,
    is_open: bool,
}

#[derive(Debug)]
enum Held<'c, DB: Database> {
    Owned(Conn<DB>),
    Borrowed(&'c mut Conn<DB>),
}

impl<'c, DB: Database> Transaction<'c, DB> {
    pub(super) async fn begin_on(conn: &'c mut Conn<DB>, statement: Option<OwnedSql>) -> Result<Self, Error> {
        Self::start(Held::Borrowed(conn), None, statement).await
    }

    pub(super) async fn begin_owning(conn: Conn<DB>, statement: Option<OwnedSql>) -> Result<Self, Error> {
        Self::start(Held::Owned(conn), None, statement).await
    }

    /// Takes a connection from the pool in the same step.
    pub(super) async fn begin_in(pool: &real::Pool<DB>, statement: Option<OwnedSql>) -> Result<Self, Error> {
        Self::start(Held::Owned(Conn::empty(Server::of::<DB>(&pool.connect_options()))), Some(pool), statement).await
    }

    async fn start(
        conn: Held<'c, DB>,
        pool: Option<&real::Pool<DB>>,
        statement: Option<OwnedSql>,
    ) -> Result<Self, Error> {
        let mut transaction = Self { conn, is_open: false };
        transaction.depth += 1;
        let (server, depth, sql) = (transaction.server(), transaction.depth, statement.clone());
        let step = || {
            let step = Self::step(server, "BEGIN", depth).acquires();
            if let Some(sql) = sql { with_sql::<DB>(step, sql.as_ref()) } else { step }
        };
        let live = async {
            if let Some(pool) = pool {
                transaction.source = Source::Pooled(pool.acquire().await?);
            }
            // sqlx 0.9 rolls back a transaction whose beginning is interrupted, and 0.8 does not.
            transaction.is_open = cfg!(not(sqlx08));
            DB::TransactionManager::begin(transaction.real()?, statement).await
        };
        step::run(step, live).await?;
        transaction.is_open = true;
        Ok(transaction)
    }

    /// Commits the transaction, or releases the savepoint.
    pub async fn commit(mut self) -> Result<(), Error> {
        let (server, depth) = (self.server(), self.depth);
        step::run(|| Self::step(server, "COMMIT", depth), async { DB::TransactionManager::commit(self.real()?).await })
            .await?;
        self.is_open = false;
        Ok(())
    }

    /// Rolls back the transaction, or to the savepoint.
    pub async fn rollback(mut self) -> Result<(), Error> {
        let (server, depth) = (self.server(), self.depth);
        let live = async { DB::TransactionManager::rollback(self.real()?).await };
        step::run(|| Self::step(server, "ROLLBACK", depth), live).await?;
        self.is_open = false;
        Ok(())
    }

    fn step(server: Server, name: &'static str, depth: usize) -> tower_replay::Command {
        let step = server.command::<DB>(name);
        if depth > 1 { step.arg("savepoint", &(depth - 1)) } else { step }
    }
}

impl<DB: Database> Drop for Transaction<'_, DB> {
    fn drop(&mut self) {
        self.depth -= 1;
        if self.is_open {
            self.real().into_iter().for_each(DB::TransactionManager::start_rollback);
        }
    }
}

impl<DB: Database> Deref for Transaction<'_, DB> {
    type Target = Conn<DB>;

    fn deref(&self) -> &Conn<DB> {
        match &self.conn {
            Held::Owned(conn) => conn,
            Held::Borrowed(conn) => conn,
        }
    }
}

impl<DB: Database> DerefMut for Transaction<'_, DB> {
    fn deref_mut(&mut self) -> &mut Conn<DB> {
        match &mut self.conn {
            Held::Owned(conn) => conn,
            Held::Borrowed(conn) => conn,
        }
    }
}

impl<DB: Database> AsMut<Conn<DB>> for Transaction<'_, DB> {
    fn as_mut(&mut self) -> &mut Conn<DB> {
        self
    }
}
