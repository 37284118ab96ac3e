//! SQLite, whose values carry their own types: null, an integer, a real number, text or a blob.

mod binds;
mod scratch;

use std::convert::Infallible;
use std::str::FromStr;

use real::sqlite::{SqliteQueryResult, SqliteRow, SqliteTypeInfo, SqliteValueRef};
use real::types::Text;
use real::{Decode, Error, Row, Sqlite, TypeInfo, ValueRef};

use super::{Backend, Done, Item, Table};
use crate::cell::Cell;
use crate::version::Arguments;

impl Backend for Sqlite {
    fn binds(arguments: &mut Arguments<'_, Self>, limit: usize) -> Result<Vec<Cell<'static>>, &'static str> {
        binds::read(arguments, limit)
    }

    fn size(row: &SqliteRow) -> usize {
        let size = |index| match class(row, index) {
            Class::Text => read::<Text<Length>>(row, index).map_or(0, |length| length.0.0),
            Class::Blob => read::<Vec<u8>>(row, index).map_or(0, |bytes| bytes.len()),
            _ => 0,
        };
        (0..row.len()).map(|index| size(index) + 24).sum()
    }

    /// Only owned values are read. Once text has been borrowed, sqlx refuses to read that value as a number.
    fn cell(row: &SqliteRow, index: usize) -> Cell<'_> {
        let bytes = || read::<Vec<u8>>(row, index).unwrap_or_default();
        match class(row, index) {
            Class::Null => Cell::Null,
            Class::Integer => read(row, index).map_or(Cell::Null, Cell::Int),
            Class::Real => read(row, index).map_or(Cell::Null, Cell::Float),
            Class::Text => String::from_utf8(bytes())
                .map_or_else(|invalid| Cell::binary(invalid.into_bytes()), |text| Cell::Text(text.into())),
            Class::Blob => Cell::Bytes(bytes().into()),
        }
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

enum Class {
    Null,
    Integer,
    Real,
    Text,
    Blob,
}

fn class(row: &SqliteRow, index: usize) -> Class {
    let value = row.try_get_raw(index).ok().filter(|value| !value.is_null());
    value.as_ref().map_or(Class::Null, |value: &SqliteValueRef<'_>| match value.type_info().name() {
        "INTEGER" => Class::Integer,
        "REAL" => Class::Real,
        "TEXT" => Class::Text,
        _ => Class::Blob,
    })
}

fn read<'r, T: Decode<'r, Sqlite>>(row: &'r SqliteRow, index: usize) -> Option<T> {
    T::decode(row.try_get_raw(index).ok()?).ok()
}

/// Measures text without copying it.
struct Length(usize);

impl FromStr for Length {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.len()))
    }
}
