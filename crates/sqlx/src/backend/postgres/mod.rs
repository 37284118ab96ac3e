//! PostgreSQL. Values are stored in readable form alone, so that a secret's stand-in is all that is left of it, and
//! are encoded for the wire again when a step is answered.

mod binds;
mod catalog;
mod decode;
mod encode;
pub(crate) mod errors;
mod numeric;
mod server;
mod stand_in;
mod types;
mod wire;

use real::postgres::{PgQueryResult, PgRow, PgTypeInfo, PgValueFormat};
use real::{Column, Either, Error, Postgres, Row, ValueRef};
use serde::{Serialize, Serializer};
use tower_replay::run::Label;

use self::types::Type;
use self::wire::{Reply, Rows};
use super::{Backend, Binds, Done, Item, Table};
use crate::cell::Cell;
use crate::version::Arguments;

impl Backend for Postgres {
    fn binds(arguments: &mut Arguments<'_, Self>, limit: usize) -> Result<Binds, &'static str> {
        binds::read(arguments, limit)
    }

    #[inline]
    fn write_value<S: Serializer>(row: &PgRow, index: usize, to: S) -> Result<S::Ok, S::Error> {
        let Some(value) = row.try_get_raw(index).ok().filter(|value| !value.is_null()) else {
            return to.serialize_unit();
        };
        let (info, bytes) = (row.columns()[index].type_info(), value.as_bytes().unwrap_or_default());
        if value.format() == PgValueFormat::Text {
            return decode::unknown(bytes).serialize(to);
        }
        match decode::plain(info.oid().map_or(0, |oid| oid.0), bytes) {
            Some(plain) => plain.serialize(to),
            None => decode::column(info, bytes).serialize(to),
        }
    }

    fn write_type<S: Serializer>(info: &PgTypeInfo, to: S) -> Result<S::Ok, S::Error> {
        match info.oid().and_then(|oid| types::built_in_name(oid.0)) {
            Some(name) => Label(name).serialize(to),
            None => types::describe(info).serialize(to),
        }
    }

    fn is_text(row: &PgRow) -> bool {
        row.try_get_raw(0).is_ok_and(|value| value.format() == PgValueFormat::Text)
    }

    fn done(result: &PgQueryResult) -> Done {
        Done { affected: result.rows_affected(), last_insert_rowid: None }
    }

    fn check(table: &Table) -> Result<(), String> {
        on_the_wire(table).map(drop)
    }

    fn rebuild(table: Table) -> Result<Vec<Item<Self>>, Error> {
        if table.rows.is_empty() && table.done.is_none_or(|done| done.affected == 0) {
            return Ok(table.done.map(|_| Either::Left(PgQueryResult::default())).into_iter().collect());
        }
        let mut items = stand_in::read(Reply::Rows(on_the_wire(&table).map_err(Error::Protocol)?))?;
        items.retain(|item| item.is_right() || table.done.is_some());
        Ok(items)
    }
}

fn on_the_wire(table: &Table) -> Result<Rows, String> {
    let mut columns = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let type_ = match &column.type_ {
            Cell::Null => Some(Type::suiting(table.rows.iter().map(|row| &row[index]))),
            stored => Type::read(stored),
        };
        let type_ = type_.filter(|_| !column.name.contains('\0'));
        columns
            .push((column.name.clone(), type_.ok_or_else(|| format!("the type of `{}` is not known", column.name))?));
    }
    let value = |(cell, (name, type_)): (&Cell<'_>, &(String, Type))| {
        let type_ = if table.is_text { &Type::Unresolved } else { type_ };
        encode::nullable(type_, cell).ok_or_else(|| format!("the value of `{name}` does not fit its type"))
    };
    let rows = table.rows.iter().map(|row| row.iter().zip(&columns).map(value).collect()).collect::<Result<_, _>>()?;
    Ok(Rows { columns, rows, is_text: table.is_text, affected: table.done.map_or(0, |done| done.affected) })
}
