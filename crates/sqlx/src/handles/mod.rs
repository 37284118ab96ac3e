//! Pools, connections and transactions, with sqlx's names and methods.
//!
//! None of them derefs to sqlx's own, since a method that was not replaced would then go unrecorded without a sign.

mod acquire;
mod conn;
mod connection;
mod options;
mod pool;
mod transaction;

pub use self::acquire::Acquire;
pub use self::conn::{Conn, PoolConnection};
pub use self::connection::{ConnectOptions, Connection};
pub use self::options::PoolOptions;
pub use self::pool::Pool;
pub use self::transaction::Transaction;
pub(crate) use crate::server::Options;
