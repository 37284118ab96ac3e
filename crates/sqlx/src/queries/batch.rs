//! The output of a query's step.
//!
//! ```text
//! {"rows": [{"users": {"id": 7}}], "columns": [["id", "int8", "users"]], "affected": 1}
//! ```
//!
//! The results of further statements are listed under `then`, and `more` says that another step follows.

use std::sync::Arc;

use real::{Column, Either, Error, Row};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tower_replay::facade::EncodedList;

use super::call::Call;
use crate::backend::{Backend, Done, Item, Table};
use crate::cell::Cell;
use crate::sql::Columns;

pub(super) struct Batch<DB: Backend> {
    content: Content<DB>,
    pub(super) more: bool,
}

enum Content<DB: Backend> {
    Live(Live<DB>),
    Stored(Vec<Table>),
}

/// The driver's own items, which the flow gets untouched, and what is stored of them.
pub(super) struct Live<DB: Backend> {
    items: Vec<Item<DB>>,
    ended: Vec<Statement>,
    /// The statement of the last item.
    last: Statement,
    bytes: usize,
}

#[derive(Default)]
struct Statement {
    rows: Option<Rows>,
    done: Option<Done>,
}

struct Rows {
    list: EncodedList,
    columns: Arc<Columns>,
    /// Where the first of them is among the items.
    first: usize,
}

impl<DB: Backend> Live<DB> {
    pub(super) fn new() -> Self {
        Self { items: Vec::new(), ended: Vec::new(), last: Statement::default(), bytes: 0 }
    }

    /// Encodes a row as it comes, which is the only way to know its size.
    #[inline]
    pub(super) fn push(&mut self, item: Item<DB>, call: &Call) {
        if self.last.done.is_some() {
            self.ended.push(std::mem::take(&mut self.last));
        }
        match &item {
            Either::Left(result) => self.last.done = Some(DB::done(result)),
            Either::Right(row) => {
                let rows = self.last.rows.get_or_insert_with(|| Rows {
                    list: EncodedList::default(),
                    columns: call.shape.columns(row.columns().iter().map(Column::name)),
                    first: self.items.len(),
                });
                let before = rows.list.size();
                rows.list.push(&rows.columns.row.fill(|index| ValueAt::<DB>(row, index)), call.run.info.value_limit);
                self.bytes += rows.list.size() - before;
            }
        }
        self.items.push(item);
    }

    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    /// How many bytes its rows take in a recording.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn finish(self, more: bool) -> Batch<DB> {
        Batch { content: Content::Live(self), more }
    }

    fn statement(&self, index: usize) -> StoredStatement<'_, DB> {
        StoredStatement(self.ended.get(index).unwrap_or(&self.last), &self.items)
    }
}

impl<DB: Backend> Batch<DB> {
    pub(super) fn into_items(self, call: &Call) -> Result<Vec<Item<DB>>, Error> {
        let tables = match self.content {
            Content::Live(live) => return Ok(live.items),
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
        let Content::Live(live) = &self.content else { return to.serialize_unit() };
        let mut fields = to.serialize_struct("Batch", 7)?;
        live.statement(0).write(&mut fields)?;
        if !live.ended.is_empty() {
            fields.serialize_field("then", &Vec::from_iter((1..=live.ended.len()).map(|at| live.statement(at))))?;
        }
        if self.more {
            fields.serialize_field("more", &true)?;
        }
        fields.end()
    }
}

struct ValueAt<'a, DB: Backend>(&'a DB::Row, usize);

impl<DB: Backend> Serialize for ValueAt<'_, DB> {
    #[inline]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        DB::write_value(self.0, self.1, to)
    }
}

struct TypeOf<'a, DB: Backend>(&'a DB::TypeInfo);

impl<DB: Backend> Serialize for TypeOf<'_, DB> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        DB::write_type(self.0, to)
    }
}

struct StoredStatement<'a, DB: Backend>(&'a Statement, &'a [Item<DB>]);

impl<DB: Backend> StoredStatement<'_, DB> {
    fn write<S: SerializeStruct>(&self, fields: &mut S) -> Result<(), S::Error> {
        let Self(Statement { rows, done }, items) = self;
        if let Some(rows) = rows
            && let Either::Right(first) = &items[rows.first]
        {
            let type_of = |index: usize| TypeOf::<DB>(first.columns()[index].type_info());
            fields.serialize_field("rows", &rows.list)?;
            fields.serialize_field("columns", &rows.columns.described.fill(type_of))?;
            if DB::is_text(first) {
                fields.serialize_field("as_text", &true)?;
            }
        }
        if let Some(done) = done {
            fields.serialize_field("affected", &done.affected)?;
            done.last_insert_rowid.iter().try_for_each(|id| fields.serialize_field("last_insert_rowid", id))?;
        }
        Ok(())
    }
}

impl<DB: Backend> Serialize for StoredStatement<'_, DB> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut fields = to.serialize_struct("Statement", 5)?;
        self.write(&mut fields)?;
        fields.end()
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
