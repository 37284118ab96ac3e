//! sqlx, with every query a step that tower-replay records and replays. Depend on it under the name `sqlx`:
//!
//! ```toml
//! sqlx = { package = "tower-replay-sqlx", version = "0.1", features = ["postgres", "runtime-tokio"] }
//! ```
//!
//! `tower-replay-sqlx` is sqlx 0.9, and `tower-replay-sqlx08` is sqlx 0.8. Both take sqlx's features by their own
//! names.
//!
//! Only the handles that a query runs on are replaced: [`Pool`], the connections, [`Transaction`], and the traits that
//! give them out. Rows, arguments, errors, macros and [`Executor`] are sqlx's own, and so is what happens outside a
//! run. [`unrecorded`] has sqlx's own handles. `docs/queries.md` in tower-replay is the manual.

#![cfg_attr(
    not(all(feature = "postgres", feature = "_sqlite", feature = "migrate")),
    allow(dead_code, unused_imports, unused_macros, reason = "shared by the databases; the full build checks it")
)]

// tower-replay-sqlx08 has this file as a module, whose parts it must see.
pub(crate) mod backend;
pub(crate) mod cell;
pub(crate) mod handles;
pub(crate) mod layout;
#[cfg(feature = "migrate")]
pub mod migrate;
pub(crate) mod queries;
pub(crate) mod server;
pub(crate) mod sql;
pub(crate) mod step;
#[cfg(feature = "migrate")]
#[doc(hidden)]
pub mod testing;
pub(crate) mod version;

// A name that is declared below hides the one that this brings in.
pub use real::*;

pub use crate::handles::{Acquire, Conn, ConnectOptions, Connection, Pool, Transaction};

/// sqlx itself, whose handles record nothing.
pub mod unrecorded {
    pub use real::*;
}

/// The connection pool.
pub mod pool {
    pub use real::pool::*;

    pub use crate::handles::{Pool, PoolConnection, PoolOptions};
}

/// The traits that most code needs.
pub mod prelude {
    pub use real::prelude::*;

    pub use crate::handles::{Acquire, ConnectOptions, Connection};
}

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/queries.md")]
mod manual {}

/// Declares sqlx's module for one database, with our handles under sqlx's names for them.
macro_rules! database {
    ($module:ident, $db:ident, $pool:ident, $options:ident, $connection:ident $(, $transaction:ident)?) => {
        pub use self::$module::{$connection, $pool $(, $transaction)?};

        #[doc = concat!("The driver for [`", stringify!($db), "`].")]
        pub mod $module {
            pub use real::$module::*;

            /// A [`Pool`](crate::Pool) for this database.
            pub type $pool = crate::Pool<$db>;
            /// [`PoolOptions`](crate::pool::PoolOptions) for this database.
            pub type $options = crate::pool::PoolOptions<$db>;
            /// A connection to this database.
            pub type $connection = crate::Conn<$db>;
            $(
                /// A [`Transaction`](crate::Transaction) in this database.
                pub type $transaction<'c> = crate::Transaction<'c, $db>;
            )?
        }
    };
}

#[cfg(feature = "postgres")]
database!(postgres, Postgres, PgPool, PgPoolOptions, PgConnection, PgTransaction);
#[cfg(feature = "_sqlite")]
database!(sqlite, Sqlite, SqlitePool, SqlitePoolOptions, SqliteConnection, SqliteTransaction);
#[cfg(feature = "mysql")]
database!(mysql, MySql, MySqlPool, MySqlPoolOptions, MySqlConnection, MySqlTransaction);
#[cfg(feature = "any")]
database!(any, Any, AnyPool, AnyPoolOptions, AnyConnection);
