//! One statement's result, as it is read from a recording or from a test's answer.

use crate::cell::Cell;
use crate::sql::Columns;

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) columns: Vec<StoredColumn>,
    pub(crate) rows: Vec<Vec<Cell<'static>>>,
    pub(crate) is_text: bool,
    /// `None` if the statement had not ended.
    pub(crate) done: Option<Done>,
    /// Whether the columns come from the keys of an answer, whose order means nothing.
    is_unordered: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct StoredColumn {
    pub(crate) name: String,
    /// Its type as the backend wrote it, or `Null` if an answer did not say.
    pub(crate) type_: Cell<'static>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Done {
    pub(crate) affected: u64,
    pub(crate) last_insert_rowid: Option<i64>,
}

impl Table {
    /// A test may answer with just a list of rows, or just the number of rows affected.
    pub(crate) fn read(stored: &Cell<'static>) -> Result<Self, String> {
        const FORMS: &str = "a query's answer is a list of rows, or the number of rows affected";
        let count = |cell: &Cell<'_>| cell.as_int().ok_or(FORMS);
        let is_known =
            |key: &str| ["rows", "columns", "as_text", "affected", "last_insert_rowid", "then", "more"].contains(&key);
        let (rows, affected) = match stored {
            Cell::List(rows) => (&rows[..], Some(rows.len() as u64)),
            Cell::Object(fields) if fields.iter().all(|(key, _)| is_known(key)) => {
                let rows = stored.get("rows").map_or(Some(&[][..]), Cell::as_list).ok_or(FORMS)?;
                (rows, stored.get("affected").map(count).transpose()?)
            }
            other => (&[][..], Some(count(other)?)),
        };
        let mut table = match stored.get("columns") {
            Some(columns) => Self::recorded(columns, rows)?,
            None => Self::answered(rows)?,
        };
        let last_insert_rowid = stored.get("last_insert_rowid").and_then(Cell::as_int);
        table.is_text = stored.get("as_text") == Some(&Cell::Bool(true));
        table.done = affected.map(|affected| Done { affected, last_insert_rowid });
        Ok(table)
    }

    fn recorded<'a>(columns: &'a Cell<'static>, rows: &[Cell<'static>]) -> Result<Self, String> {
        let column = |column: &'a Cell<'static>| {
            let [name, type_, table] = column.as_list()? else { return None };
            let name = name.as_text()?;
            Some(((name, table.as_text()), StoredColumn { name: name.to_owned(), type_: type_.clone() }))
        };
        let columns: Option<(Vec<_>, Vec<_>)> = columns.as_list().and_then(|list| list.iter().map(column).collect());
        let (names, columns) = columns.ok_or("each column must be a list of its name, type and table")?;
        let layout = Columns::layout(&names);
        let row = |row| {
            let mut values = vec![Cell::Null; columns.len()];
            layout.read(row, &mut values).map(|()| values)
        };
        Ok(Self { rows: rows.iter().map(row).collect::<Result<_, _>>()?, columns, ..Self::default() })
    }

    /// Each row is an object by column. A key may give the type, as in `id::int4`.
    fn answered(rows: &[Cell<'static>]) -> Result<Self, String> {
        let keys: Vec<&str> = match rows.first() {
            None => Vec::new(),
            Some(Cell::Object(fields)) => fields.iter().map(|(key, _)| &**key).collect(),
            Some(_) => return Err("each row must be an object by column".to_owned()),
        };
        let column = |key: &&str| match key.split_once("::") {
            Some((name, type_)) => StoredColumn { name: name.to_owned(), type_: Cell::Text(type_.to_owned().into()) },
            None => StoredColumn { name: (*key).to_owned(), type_: Cell::Null },
        };
        let row = |row: &Cell<'static>| {
            keys.iter().map(|key| row.get(key).cloned().ok_or_else(|| format!("a row has no `{key}`"))).collect()
        };
        let (columns, rows) = (keys.iter().map(column).collect(), rows.iter().map(row).collect::<Result<_, _>>()?);
        Ok(Self { columns, rows, is_unordered: true, ..Self::default() })
    }

    /// Puts an answer's columns in the order of the query's list, since tuples and sqlx's macros read by position.
    pub(crate) fn sort_unordered(&mut self, position: impl Fn(&str) -> Option<usize>) {
        fn pick<T: Clone>(items: &mut Vec<T>, order: &[usize]) {
            *items = order.iter().map(|&index| items[index].clone()).collect();
        }

        if self.is_unordered {
            let mut order: Vec<_> = (0..self.columns.len()).collect();
            order.sort_by_key(|&index| position(&self.columns[index].name).unwrap_or(usize::MAX));
            pick(&mut self.columns, &order);
            self.rows.iter_mut().for_each(|row| pick(row, &order));
        }
    }
}
