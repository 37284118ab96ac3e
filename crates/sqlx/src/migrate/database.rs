//! Creating and dropping whole databases.

use futures_util::future::BoxFuture;
use real::migrate::MigrateDatabase as Real;
use real::{Database, Error};

use crate::step;

macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident($step:literal) -> $type:ty;)*) => {
        /// Creates and drops databases. Each call is a step, and the URL is not recorded.
        pub trait MigrateDatabase {
            $($(#[$doc])* fn $name(url: &str) -> BoxFuture<'_, Result<$type, Error>>;)*
        }

        impl<DB: Database + Real> MigrateDatabase for DB {$(
            fn $name(url: &str) -> BoxFuture<'_, Result<$type, Error>> {
                Box::pin(step::run(|| step::command::<DB>($step), async { <DB as Real>::$name(url).await }))
            }
        )*}
    };
}

calls! {
    /// Creates the database.
    create_database("create database") -> ();
    /// Whether the database is there.
    database_exists("database exists") -> bool;
    /// Drops the database.
    drop_database("drop database") -> ();
    /// Drops the database, though others are connected to it.
    force_drop_database("force drop database") -> ();
}
