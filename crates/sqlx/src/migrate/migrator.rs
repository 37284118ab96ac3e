//! What `migrate!` makes.

use std::borrow::Cow;
use std::slice;

use futures_util::TryFutureExt;
use real::Database;
use real::migrate::{Migrate, MigrateError, Migration, MigrationSource};

use super::error::MigrateFailure;
use crate::handles::Acquire;
use crate::step;

/// A set of migrations, ready to run.
// `migrate!` expands to a literal of this type, so it has the fields of sqlx's own.
#[derive(Debug)]
pub struct Migrator {
    #[doc(hidden)]
    pub migrations: Cow<'static, [Migration]>,
    #[doc(hidden)]
    pub ignore_missing: bool,
    #[doc(hidden)]
    pub locking: bool,
    #[doc(hidden)]
    pub no_tx: bool,
    #[cfg(not(sqlx08))]
    #[doc(hidden)]
    pub table_name: Cow<'static, str>,
    #[cfg(not(sqlx08))]
    #[doc(hidden)]
    pub create_schemas: Cow<'static, [Cow<'static, str>]>,
}

/// Runs a method of sqlx's own migrator on the connection that `$source` gives, all in one step.
macro_rules! migrate {
    ($step:expr, $source:expr, |$conn:ident| $live:expr) => {{
        let live = Box::pin(async {
            let mut held = $source.acquire().await?;
            let $conn = held.real()?;
            $live.await
        });
        $step.run(|| live.map_err(MigrateFailure)).await.map_err(|failure| failure.0)
    }};
}

impl Migrator {
    #[doc(hidden)]
    pub const DEFAULT: Self = Self {
        migrations: Cow::Borrowed(&[]),
        ignore_missing: false,
        locking: true,
        no_tx: false,
        #[cfg(not(sqlx08))]
        table_name: Cow::Borrowed("_sqlx_migrations"),
        #[cfg(not(sqlx08))]
        create_schemas: Cow::Borrowed(&[]),
    };

    /// Reads the migrations from `source`, such as a folder.
    pub async fn new<'s, S: MigrationSource<'s>>(source: S) -> Result<Self, MigrateError> {
        Ok(Self { migrations: real::migrate::Migrator::new(source).await?.migrations, ..Self::DEFAULT })
    }

    /// sqlx's own migrator, with the same migrations and settings.
    pub fn unrecorded(&self) -> real::migrate::Migrator {
        real::migrate::Migrator {
            migrations: self.migrations.clone(),
            ignore_missing: self.ignore_missing,
            locking: self.locking,
            no_tx: self.no_tx,
            #[cfg(not(sqlx08))]
            table_name: self.table_name.clone(),
            #[cfg(not(sqlx08))]
            create_schemas: self.create_schemas.clone(),
        }
    }

    /// Whether to pass over applied migrations that are not in this set.
    pub fn set_ignore_missing(&mut self, ignore_missing: bool) -> &mut Self {
        self.ignore_missing = ignore_missing;
        self
    }

    /// Whether to lock the database while migrating.
    pub fn set_locking(&mut self, locking: bool) -> &mut Self {
        self.locking = locking;
        self
    }

    /// The migrations.
    pub fn iter(&self) -> slice::Iter<'_, Migration> {
        self.migrations.iter()
    }

    /// Whether one of them has this version.
    pub fn version_exists(&self, version: i64) -> bool {
        self.iter().any(|migration| migration.version == version)
    }

    /// Applies the migrations that the database lacks.
    pub async fn run<'a, A>(&self, source: A) -> Result<(), MigrateError>
    where
        A: Acquire<'a, Database: Database<Connection: Migrate>>,
    {
        let (step, real) = (step::command::<A::Database>("migrate"), self.unrecorded());
        #[cfg(sqlx08)]
        return migrate!(step, source, |conn| real.run_direct(conn));
        #[cfg(not(sqlx08))]
        return migrate!(step, source, |conn| real.run_direct(None, conn, false));
    }

    /// Reverts the migrations after `target`.
    pub async fn undo<'a, A>(&self, source: A, target: i64) -> Result<(), MigrateError>
    where
        A: Acquire<'a, Database: Database<Connection: Migrate>>,
    {
        let (step, real) = (step::command::<A::Database>("undo migrations").arg("target", &target), self.unrecorded());
        migrate!(step, source, |conn| real.undo(Lent::<A::Database>(conn), target))
    }
}

#[cfg(not(sqlx08))]
impl Migrator {
    /// A set of these migrations.
    pub fn with_migrations(migrations: Vec<Migration>) -> Self {
        Self { migrations: real::migrate::Migrator::with_migrations(migrations).migrations, ..Self::DEFAULT }
    }

    /// Sets the table that lists the applied migrations. Under a new name, none seem to be applied.
    pub fn dangerous_set_table_name(&mut self, table_name: impl Into<Cow<'static, str>>) -> &Self {
        self.table_name = table_name.into();
        self
    }

    /// Has this schema created first, if it is missing.
    pub fn create_schema(&mut self, schema_name: impl Into<Cow<'static, str>>) -> &Self {
        self.create_schemas.to_mut().push(schema_name.into());
        self
    }

    /// Like [`run`](Self::run), up to the version `target`.
    pub async fn run_to<'a, A>(&self, target: i64, source: A) -> Result<(), MigrateError>
    where
        A: Acquire<'a, Database: Database<Connection: Migrate>>,
    {
        let (step, real) = (step::command::<A::Database>("migrate").arg("target", &target), self.unrecorded());
        migrate!(step, source, |conn| real.run_direct(Some(target), conn, false))
    }

    /// Lists the migrations up to `target` as applied, without running them.
    pub async fn skip<'a, A>(&self, source: A, target: Option<i64>) -> Result<(), MigrateError>
    where
        A: Acquire<'a, Database: Database<Connection: Migrate>>,
    {
        let (step, real) = (step::command::<A::Database>("skip migrations").arg("target", &target), self.unrecorded());
        migrate!(step, source, |conn| real.run_direct(target, conn, true))
    }
}

/// sqlx implements its `Acquire` for each driver's connection, but not for that of any `DB`.
struct Lent<'c, DB: Database>(&'c mut DB::Connection);

impl<'c, DB: Database> real::Acquire<'c> for Lent<'c, DB> {
    type Database = DB;
    type Connection = &'c mut DB::Connection;

    fn acquire(self) -> futures_util::future::BoxFuture<'c, Result<Self::Connection, real::Error>> {
        Box::pin(std::future::ready(Ok(self.0)))
    }

    fn begin(self) -> futures_util::future::BoxFuture<'c, Result<real::Transaction<'c, DB>, real::Error>> {
        Box::pin(real::Connection::begin(self.0))
    }
}
