//! SQLite, whose values carry their own types: null, an integer, a real number, text or a blob.

mod binds;
mod scratch;

use real::sqlite::{SqliteQueryResult, SqliteRow, SqliteTypeInfo};
use real::{Decode, Error, Row, Sqlite, TypeInfo, ValueRef};

use super::{Backend, Binds, Done, Item, Table};
use crate::cell::Cell;
use crate::version::Arguments;

impl Backend for Sqlite {
    fn binds(arguments: &mut Arguments<'_, Self>, limit: usize) -> Result<Binds, &'static str> {
        binds::read(arguments, limit).map(|values| Binds { values, types: Vec::new() })
    }

    /// Only owned values are read. Once text has been borrowed, sqlx refuses to read that value as a number.
    #[inline]
    fn cell(row: &SqliteRow, index: usize) -> Cell<'_> {
        let Some(value) = row.try_get_raw(index).ok().filter(|value| !value.is_null()) else { return Cell::Null };
        let text = |bytes| {
            String::from_utf8(bytes).map_or_else(|it| Cell::binary(it.into_bytes()), |it| Cell::Text(it.into()))
        };
        let info = value.type_info().into_owned();
        let cell = match info.name() {
            "INTEGER" => Decode::<Sqlite>::decode(value).map(Cell::Int),
            "REAL" => Decode::<Sqlite>::decode(value).map(Cell::Float),
            "TEXT" => Decode::<Sqlite>::decode(value).map(text),
            _ => Decode::<Sqlite>::decode(value).map(|bytes: Vec<u8>| Cell::Bytes(bytes.into())),
        };
        cell.unwrap_or(Cell::Null)
    }

    fn type_of(info: &SqliteTypeInfo) -> Cell<'_> {
        Cell::label(info.name())
    }

    fn done(result: &SqliteQueryResult) -> Done {
        Done { affected: result.rows_affected(), last_insert_rowid: Some(result.last_insert_rowid()) }
    }

    fn check(table: &Table) -> Result<(), String> {
        scratch::check(table)
    }

    fn rebuild(table: Table) -> Result<Vec<Item<Self>>, Error> {
        scratch::rebuild(&table)
    }
}
