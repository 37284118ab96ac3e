//! Migrations. Running them is one step, whose arguments say nothing of them, so a new migration breaks no recording.

mod database;
mod error;
mod migrator;

pub use real::migrate::*;

pub use self::database::MigrateDatabase;
pub use self::migrator::Migrator;
