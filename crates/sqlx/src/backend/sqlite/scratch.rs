//! Makes SQLite's rows and results by selecting the stored values from a scratch database in memory.

use futures_executor::block_on;
use parking_lot::Mutex;
use real::query::Query;
use real::sqlite::{SqliteConnectOptions, SqliteQueryResult};
use real::{ConnectOptions, Either, Error, Sqlite, SqliteConnection};
use tower_replay::facade;

use crate::backend::{Done, Item, Table, aside};
use crate::cell::Cell;
use crate::version::{Arguments, trusted};

/// The declared types that sqlx tells apart. The empty table `declared` has a column of each, by that name.
const TYPES: [&str; 8] = ["INTEGER", "REAL", "TEXT", "BLOB", "BOOLEAN", "DATE", "TIME", "DATETIME"];

/// A count is made by changing that many rows, which past this takes too long.
const MOST_AFFECTED: u64 = 100_000_000;

/// How many values one statement selects. SQLite allows at least 999.
const VALUES_AT_ONCE: usize = 900;

pub(super) fn check(table: &Table) -> Result<(), String> {
    if table.done.is_some_and(|done| done.affected > MOST_AFFECTED) {
        return Err(format!("a statement that affects over {MOST_AFFECTED} rows cannot be replayed"));
    }
    let fits = |cell: &Cell<'_>| match cell {
        Cell::List(_) => cell.as_bytes().is_some(),
        Cell::Object(_) => cell.as_binary().is_some(),
        _ => true,
    };
    let misfit = table.rows.iter().flat_map(|row| row.iter().zip(&table.columns)).find(|(cell, _)| !fits(cell));
    misfit.map_or(Ok(()), |(_, column)| Err(format!("`{}` is no null, number, text or list of bytes", column.name)))
}

pub(super) fn rebuild(table: &Table) -> Result<Vec<Item<Sqlite>>, Error> {
    static SCRATCH: Mutex<Option<SqliteConnection>> = Mutex::new(None);

    // Each trip to the scratch database wakes a thread, and a start-up is answered again for every try.
    let is_blank = |done: Done| done.affected == 0 && done.last_insert_rowid.unwrap_or(0) == 0;
    if table.rows.is_empty() && table.done.is_none_or(is_blank) {
        return Ok(table.done.iter().map(|_| Either::Left(SqliteQueryResult::default())).collect());
    }
    // SQLite has a thread of its own and needs no runtime, so only starting that thread is done aside.
    facade::unguarded(|| {
        let mut scratch = SCRATCH.lock();
        let conn = match &mut *scratch {
            Some(conn) => conn,
            none => none.insert(aside(|| block_on(open()))?),
        };
        let mut items = block_on(rows(conn, table))?;
        if let Some(done) = table.done {
            items.push(Either::Left(block_on(result(conn, done))?));
        }
        Ok(items)
    })
}

async fn open() -> Result<SqliteConnection, Error> {
    let mut conn = SqliteConnectOptions::new().in_memory(true).disable_statement_logging().connect().await?;
    let columns = TYPES.map(|name| format!("\"{name}\" {name}")).join(", ");
    let schema = format!("CREATE TABLE declared ({columns}); CREATE TABLE changed (unused)");
    real::query(trusted(&schema)).execute(&mut conn).await?;
    Ok(conn)
}

/// The first half of the union has no rows, and gives the columns their names and declared types.
async fn rows(conn: &mut SqliteConnection, table: &Table) -> Result<Vec<Item<Sqlite>>, Error> {
    let columns = table.columns.iter().map(|column| {
        let declared =
            TYPES.iter().find(|name| column.type_.as_text().is_some_and(|own| own.eq_ignore_ascii_case(name)));
        let source = declared.map_or("NULL".to_owned(), |name| format!("\"{name}\""));
        format!("{source} AS \"{}\"", column.name.replace('"', "\"\""))
    });
    let (columns, mut items) = (columns.collect::<Vec<_>>().join(", "), Vec::new());
    for rows in table.rows.chunks((VALUES_AT_ONCE / table.columns.len().max(1)).max(1)) {
        let placeholder = |cell: &Cell<'_>| if matches!(cell, Cell::Object(_)) { "CAST(? AS TEXT)" } else { "?" };
        let values: Vec<_> = rows.iter().map(|row| row.iter().map(placeholder).collect::<Vec<_>>().join(",")).collect();
        let sql = format!("SELECT {columns} FROM declared UNION ALL VALUES ({})", values.join("),("));
        let query = rows.iter().flatten().fold(real::query(trusted(&sql)), bind);
        items.extend(query.fetch_all(&mut *conn).await?.into_iter().map(Either::Right));
    }
    Ok(items)
}

fn bind<'q>(
    query: Query<'q, Sqlite, Arguments<'q, Sqlite>>,
    cell: &Cell<'_>,
) -> Query<'q, Sqlite, Arguments<'q, Sqlite>> {
    match cell {
        Cell::Bool(value) => query.bind(*value),
        Cell::Int(value) => query.bind(*value),
        Cell::Float(value) => query.bind(*value),
        Cell::Text(text) => query.bind(text.to_string()),
        other => query.bind(other.as_bytes().or_else(|| other.as_binary())),
    }
}

/// Writes the row with the stored id, once for each row that was affected.
async fn result(conn: &mut SqliteConnection, done: Done) -> Result<SqliteQueryResult, Error> {
    const WRITE: &str = "WITH RECURSIVE times(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM times WHERE n < ?) \
                         REPLACE INTO changed (rowid) SELECT ? FROM times";
    let write = real::query(WRITE).bind(done.affected as i64).bind(done.last_insert_rowid.unwrap_or(0));
    let written = write.execute(&mut *conn).await?;
    // `WRITE` always affects a row. For a count of 0, a statement that affects none follows, and reports the same last
    // id.
    if done.affected == 0 { real::query("DELETE FROM changed WHERE 0").execute(conn).await } else { Ok(written) }
}
