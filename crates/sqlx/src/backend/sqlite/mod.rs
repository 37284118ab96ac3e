//! SQLite, whose values carry their own types: null, an integer, a real number, text or a blob.

mod binds;
mod scratch;

use std::cell::RefCell;
use std::convert::Infallible;
use std::str::FromStr;

use real::sqlite::{SqliteQueryResult, SqliteRow, SqliteTypeInfo, SqliteValueRef};
use real::types::Text;
use real::{Decode, Error, Row, Sqlite, TypeInfo, ValueRef};
use serde::{Serialize, Serializer};
use tower_replay::run::Label;

use super::{Backend, Binds, Done, Item, Table};
use crate::cell::Cell;
use crate::version::Arguments;

impl Backend for Sqlite {
    fn binds(arguments: &mut Arguments<'_, Self>, limit: usize) -> Result<Binds, &'static str> {
        binds::read(arguments, limit).map(|values| Binds { values, types: Vec::new() })
    }

    /// Text is copied and not borrowed: once a value has been borrowed as text, sqlx refuses to read it as a number.
    #[inline]
    fn write_value<S: Serializer>(row: &SqliteRow, index: usize, to: S) -> Result<S::Ok, S::Error> {
        let Some(value) = row.try_get_raw(index).ok().filter(|value| !value.is_null()) else {
            return to.serialize_unit();
        };
        let info = value.type_info().into_owned();
        match info.name() {
            "INTEGER" => to.serialize_i64(read(value)?),
            "REAL" => to.serialize_f64(read(value)?),
            "TEXT" if read::<Text<Copied>, S::Error>(value).is_ok() => COPY.with_borrow(|text| to.serialize_str(text)),
            _ => write_bytes(row, index, info.name() == "TEXT", to),
        }
    }

    fn write_type<S: Serializer>(info: &SqliteTypeInfo, to: S) -> Result<S::Ok, S::Error> {
        Label(info.name()).serialize(to)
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

#[inline]
fn read<'r, T: Decode<'r, Sqlite>, E: serde::ser::Error>(value: SqliteValueRef<'r>) -> Result<T, E> {
    T::decode(value).map_err(E::custom)
}

/// Writes a blob, or text that is not UTF-8.
fn write_bytes<S: Serializer>(row: &SqliteRow, index: usize, is_text: bool, to: S) -> Result<S::Ok, S::Error> {
    let bytes: Vec<u8> = row.try_get_unchecked(index).map_err(serde::ser::Error::custom)?;
    if is_text { Cell::binary(bytes) } else { Cell::Bytes(bytes.into()) }.serialize(to)
}

thread_local!(static COPY: RefCell<String> = const { RefCell::new(String::new()) });

/// Parsing it leaves the text in [`COPY`]. That is the only way in which sqlx shows text without lending or allocating
/// it.
struct Copied;

impl FromStr for Copied {
    type Err = Infallible;

    #[inline]
    fn from_str(text: &str) -> Result<Self, Infallible> {
        const KEPT_BYTES: usize = 64 << 10;
        COPY.with_borrow_mut(|copy| {
            copy.clear();
            copy.shrink_to(KEPT_BYTES);
            copy.push_str(text);
        });
        Ok(Self)
    }
}
