//! The output of a query's step.
//!
//! ```text
//! {"rows": [{"users": {"id": 7}}], "columns": [["id", "int8", "users"]], "affected": 1}
//! ```
//!
//! The results of further statements are listed under `then`, and `more` says that another step follows.

use std::sync::Arc;

use real::{Column, Either, Error, Row};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tower_replay::run::Label;

use super::call::Call;
use crate::backend::{Backend, Item, Table};
use crate::cell::Cell;
use crate::sql::Shape;

pub(super) struct Batch<DB: Backend> {
    content: Content<DB>,
    pub(super) more: bool,
}

enum Content<DB: Backend> {
    /// The driver's own items, which the flow gets untouched. They are stored only if there is a shape.
    Live(Vec<Item<DB>>, Option<Arc<Shape>>),
    Stored(Vec<Table>),
}

impl<DB: Backend> Batch<DB> {
    pub(super) fn live(call: &Call, items: Vec<Item<DB>>, more: bool) -> Self {
        Self { content: Content::Live(items, (!call.run.is_in_command).then(|| call.shape.clone())), more }
    }

    pub(super) fn into_items(self, call: &Call) -> Result<Vec<Item<DB>>, Error> {
        let tables = match self.content {
            Content::Live(items, _) => return Ok(items),
            Content::Stored(tables) => tables,
        };
        let mut items = Vec::new();
        for mut table in tables {
            table.sort_unordered(|name| call.shape.outputs.position(name));
            items.extend(DB::rebuild(table)?);
        }
        Ok(items)
    }
}

impl<DB: Backend> Serialize for Batch<DB> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Content::Live(items, Some(shape)) = &self.content else { return to.serialize_unit() };
        if let Some(reason) = DB::UNRECORDED {
            return Err(serde::ser::Error::custom(reason));
        }
        let mut statements = items.split_inclusive(Either::is_left);
        let mut map = to.serialize_map(None)?;
        write_statement::<DB, _>(statements.next().unwrap_or_default(), shape, &mut map)?;
        let further: Vec<_> = statements.map(|items| Further::<DB>(items, shape)).collect();
        if !further.is_empty() {
            map.serialize_entry("then", &further)?;
        }
        if self.more {
            map.serialize_entry("more", &true)?;
        }
        map.end()
    }
}

fn write_statement<DB: Backend, M: SerializeMap>(
    items: &[Item<DB>],
    shape: &Shape,
    map: &mut M,
) -> Result<(), M::Error> {
    if let Some(Either::Right(first)) = items.first() {
        let columns = shape.columns(first.columns().iter().map(Column::name));
        let rows = items.iter().filter_map(|item| item.as_ref().right());
        map.serialize_entry("rows", &List(rows.map(|row| columns.layout.of(move |index| DB::cell(row, index)))))?;
        let described = columns.list.iter().zip(first.columns());
        let described = described
            .map(|((name, table), column)| (Label(name), DB::type_of(column.type_info()), table.as_deref().map(Label)));
        map.serialize_entry("columns", &List(described))?;
        if DB::is_text(first) {
            map.serialize_entry("as_text", &true)?;
        }
    }
    if let Some(Either::Left(result)) = items.last() {
        let done = DB::done(result);
        map.serialize_entry("affected", &done.affected)?;
        done.last_insert_rowid.iter().try_for_each(|id| map.serialize_entry("last_insert_rowid", id))?;
    }
    Ok(())
}

struct Further<'a, DB: Backend>(&'a [Item<DB>], &'a Shape);

impl<DB: Backend> Serialize for Further<'_, DB> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        write_statement::<DB, _>(self.0, self.1, &mut map)?;
        map.end()
    }
}

struct List<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.clone())
    }
}

/// It only checks, and builds no rows: redaction calls it in production, to see that its stand-ins fit their columns.
impl<'de, DB: Backend> Deserialize<'de> for Batch<DB> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let stored = Cell::deserialize(from)?;
        let further = stored.get("then").and_then(Cell::as_list).unwrap_or_default();
        let tables = [&stored].into_iter().chain(further).map(|stored| {
            let table = Table::read(stored)?;
            DB::check(&table).map(|()| table)
        });
        let tables = tables.collect::<Result<_, _>>().map_err(serde::de::Error::custom)?;
        Ok(Self { content: Content::Stored(tables), more: stored.get("more") == Some(&Cell::Bool(true)) })
    }
}
