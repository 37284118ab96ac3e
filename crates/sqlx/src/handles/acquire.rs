//! Code that takes a pool, a connection or a transaction alike.

use std::ops::DerefMut;

use futures_util::future::{self, BoxFuture};
use real::{Database, Error};

use super::conn::{Conn, PoolConnection};
use super::pool::Pool;
use super::transaction::Transaction;

/// Anything that gives a connection or begins a transaction.
pub trait Acquire<'c> {
    /// The database.
    type Database: Database;
    /// What holds the connection.
    type Connection: DerefMut<Target = Conn<Self::Database>> + Send;

    /// Gives the connection, which a pool takes from its own.
    fn acquire(self) -> BoxFuture<'c, Result<Self::Connection, Error>>;

    /// Begins a transaction, or inside one a savepoint.
    fn begin(self) -> BoxFuture<'c, Result<Transaction<'c, Self::Database>, Error>>;
}

impl<'c, DB: Database> Acquire<'c> for &'_ Pool<DB> {
    type Database = DB;
    type Connection = PoolConnection<DB>;

    fn acquire(self) -> BoxFuture<'c, Result<PoolConnection<DB>, Error>> {
        Box::pin(Pool::acquire(self))
    }

    fn begin(self) -> BoxFuture<'c, Result<Transaction<'c, DB>, Error>> {
        let pool = self.0.clone();
        Box::pin(async move { Transaction::begin_in(&pool, None).await })
    }
}

macro_rules! acquire_from {
    ($($handle:ty),*) => {$(
        impl<'c, DB: Database> Acquire<'c> for &'c mut $handle {
            type Database = DB;
            type Connection = &'c mut Conn<DB>;

            fn acquire(self) -> BoxFuture<'c, Result<Self::Connection, Error>> {
                Box::pin(future::ok(self.as_mut()))
            }

            fn begin(self) -> BoxFuture<'c, Result<Transaction<'c, DB>, Error>> {
                Box::pin(Transaction::begin_on(self.as_mut(), None))
            }
        }
    )*};
}

acquire_from!(Conn<DB>, PoolConnection<DB>, Transaction<'_, DB>);
