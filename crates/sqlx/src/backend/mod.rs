//! What differs between databases: reading sqlx's values, and making them again from a recording.
//!
//! sqlx's rows have no constructors. So each backend has sqlx itself read them from a stand-in for the database, which
//! starts when the first step is answered: in a replay, or when a durable run resumes.

#[cfg(any(feature = "any", feature = "mysql"))]
mod others;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "_sqlite")]
mod sqlite;
mod table;

use real::{Database, Either, Error};
use serde::Serializer;
use tower_replay::facade;

pub(crate) use self::table::{Done, Table};
use crate::cell::Cell;
use crate::version::Arguments;

/// A row, or the end of a statement.
pub(crate) type Item<DB> = Either<<DB as Database>::QueryResult, <DB as Database>::Row>;

#[derive(Default)]
pub(crate) struct Binds {
    pub(crate) values: Vec<Cell<'static>>,
    /// The name of each value's type, if the database is told it. A UUID and its text read alike, and only one may
    /// work.
    pub(crate) types: Vec<Cell<'static>>,
}

pub(crate) trait Backend: Database {
    /// Why its results are not stored, if they are not.
    const UNRECORDED: Option<&'static str> = None;

    /// The bind values, or why they cannot be stored. It may give up on more than `limit` bytes.
    fn binds(arguments: &mut Arguments<'_, Self>, limit: usize) -> Result<Binds, &'static str>;

    /// Writes a column's value, as a [`Cell`] would be written.
    fn write_value<S: Serializer>(row: &Self::Row, index: usize, to: S) -> Result<S::Ok, S::Error>;

    fn write_type<S: Serializer>(info: &Self::TypeInfo, to: S) -> Result<S::Ok, S::Error>;

    /// Whether every value came as text, whatever its type.
    fn is_text(_row: &Self::Row) -> bool {
        false
    }

    fn done(result: &Self::QueryResult) -> Done;

    /// Whether every value fits its column.
    fn check(table: &Table) -> Result<(), String>;

    /// Makes sqlx's own items for a table that was checked.
    fn rebuild(table: Table) -> Result<Vec<Item<Self>>, Error>;
}

const TOO_LARGE: &str = "the bind values are over the limit on a value's size";

/// Does a stand-in's `work` on an ordinary thread, and waits for it.
///
/// Waiting by blocking is the point: the flow has its rows in the poll in which it has the answer, so neither a
/// replay's paused clock nor its schedule sees the stand-in.
fn aside<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    facade::unguarded(|| {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("sqlx-stand-in".to_owned()).spawn_scoped(scope, work)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
