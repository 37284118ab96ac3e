use sqlx::pool::PoolConnection;
use sqlx::{Database, Transaction};

/// A connection that may be in a transaction.
pub(super) enum Connection<Db: Database> {
    Plain(PoolConnection<Db>),
    Transaction(Transaction<'static, Db>),
}

impl<Db: Database> Connection<Db> {
    pub(super) fn get(&mut self) -> &mut Db::Connection {
        match self {
            Self::Plain(connection) => connection,
            Self::Transaction(transaction) => transaction,
        }
    }

    pub(super) async fn finish(self) -> sqlx::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Transaction(transaction) => transaction.commit().await,
        }
    }
}
