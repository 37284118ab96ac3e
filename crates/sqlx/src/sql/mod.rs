//! Reads from a statement's text what its step needs: a name, the text without literals, and a name for each value.

mod names;
mod outputs;
#[cfg(test)]
mod tests;
mod tokens;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use real::Database;
use tower_replay::facade::{Hole, Template};
use tower_replay::run::Label;

use self::names::{Names, Owner};
use self::outputs::Outputs;
pub(crate) use self::outputs::bare;
use self::tokens::{Dialect, Kind, Token, tokens};
use crate::cell::Cell;
use crate::layout::{Layout, Slot};

/// The key of the values for which no column was found.
const OTHER: &str = "other";

/// The key under which a row repeats a renamed value by its own column's name, for redaction to know it by that too.
const SOURCES: &str = "(sources)";

/// Each thread remembers this many statements, of up to this many bytes each.
const KEPT: usize = 512;
const KEPT_BYTES: usize = 8 << 10;

/// All that follows from a statement's text.
#[derive(Debug)]
pub(crate) struct Shape {
    /// Such as `SELECT users`.
    pub(crate) name: String,
    pub(crate) operation: String,
    pub(crate) table: Option<String>,
    /// With regular spacing, no comments, and a `?` for each literal.
    pub(crate) text: Template,
    /// The literals by column, if it has any.
    pub(crate) literals: Option<Template>,
    /// A hole for each bind value by table and column, if it has any.
    pub(crate) binds: Option<Template>,
    /// The indexes of the bind values for which a column was found.
    pub(crate) named_binds: BTreeSet<usize>,
    pub(crate) outputs: Outputs,
    dialect: Dialect,
    last_columns: Mutex<Option<Arc<Columns>>>,
}

/// How the rows of a result are stored.
#[derive(Debug)]
pub(crate) struct Columns {
    names: Vec<String>,
    /// A row, with a hole for each column's value.
    pub(crate) row: Template,
    /// The name, the type and the table of each column, with a hole for the type.
    pub(crate) described: Template,
}

impl Columns {
    fn new(names: Vec<String>, outputs: &Outputs) -> Self {
        let (mut list, mut copies) = (Vec::new(), Vec::new());
        for (index, name) in names.iter().enumerate() {
            let (table, sources) = outputs.origin(name, names[..index].iter().filter(|other| *other == name).count());
            list.push((name.as_str(), table));
            copies.extend(sources.iter().map(|(table, name)| Slot { index, table: table.as_deref(), name }));
        }
        let described = list.iter().zip(0..).map(|((name, table), at)| (Label(name), Hole(at), table.map(Label)));
        let described = Template::of(&Vec::from_iter(described));
        Self { row: Self::layout(&list).with(SOURCES, &copies).template(), described, names }
    }

    /// `list` has the name and the table of each column.
    pub(crate) fn layout(list: &[(&str, Option<&str>)]) -> Layout {
        let slots = list.iter().enumerate().map(|(index, &(name, table))| Slot { index, table, name: bare(name) });
        Layout::new(&Vec::from_iter(slots))
    }
}

impl Shape {
    pub(crate) fn of<DB: Database>(sql: &str) -> Arc<Self> {
        thread_local!(static SEEN: RefCell<HashMap<String, Arc<Shape>, FixedState>> = RefCell::default());

        let dialect = match DB::NAME {
            "PostgreSQL" => Dialect::Postgres,
            "SQLite" => Dialect::Sqlite,
            _ => Dialect::Other,
        };
        let remembered = SEEN.try_with(|seen| seen.borrow().get(sql).filter(|shape| shape.dialect == dialect).cloned());
        remembered.ok().flatten().unwrap_or_else(|| {
            let shape = Arc::new(Self::read(sql, dialect));
            if sql.len() <= KEPT_BYTES {
                _ = SEEN.try_with(|seen| {
                    let mut seen = seen.borrow_mut();
                    if seen.len() == KEPT {
                        seen.clear();
                    }
                    seen.insert(sql.to_owned(), shape.clone());
                });
            }
            shape
        })
    }

    fn read(sql: &str, dialect: Dialect) -> Self {
        let tokens = tokens(sql, dialect);
        let names = Names::of(&tokens);
        let (mut text, mut literals, mut literal_slots) = (String::new(), Vec::new(), Vec::new());
        let (mut named, mut unnamed) = (BTreeSet::new(), BTreeSet::new());
        for (at, token) in tokens.iter().enumerate() {
            if at > 0 && is_spaced(&tokens[at - 1], token) {
                text.push(' ');
            }
            let column = names.values.get(&at);
            if let Some(literal) = write_token(token, &mut text) {
                // With no table: a constant such as `scope = 'read'` is no secret for standing in `api_keys`.
                literal_slots.push(Slot {
                    index: literals.len(),
                    table: None,
                    name: column.map_or(OTHER, |it| it.name),
                });
                literals.push(literal);
            }
            match (token.kind, column) {
                (Kind::Bind(index), Some(column)) => _ = named.insert((index, names.table(column.owner), column.name)),
                (Kind::Bind(index), None) => _ = unnamed.insert(index),
                _ => {}
            }
        }
        let named_binds: BTreeSet<_> = named.iter().map(|(index, ..)| *index).collect();
        let binds = named.into_iter().chain(unnamed.difference(&named_binds).map(|&index| (index, None, OTHER)));
        let template = |slots: &[Slot<'_>]| (!slots.is_empty()).then(|| Layout::new(slots).template());
        let (operation, table) = (operation(&tokens), names.table(Owner::Main).map(str::to_owned));
        Self {
            name: table.as_ref().map_or_else(|| operation.clone(), |table| format!("{operation} {table}")),
            operation,
            table,
            text: Template::of(&Label(&text)),
            literals: template(&literal_slots).map(|holes| Template::of(&holes.fill(|index| &literals[index]))),
            binds: template(&binds.map(|(index, table, name)| Slot { index, table, name }).collect::<Vec<_>>()),
            named_binds,
            outputs: Outputs::of(&tokens, &names),
            dialect,
            last_columns: Mutex::new(None),
        }
    }

    /// The columns of a result of this statement that has these names.
    pub(crate) fn columns<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Arc<Columns> {
        let mut last = self.last_columns.lock();
        last.take_if(|last| !last.names.iter().map(String::as_str).eq(names.clone()));
        last.get_or_insert_with(|| Arc::new(Columns::new(names.map(str::to_owned).collect(), &self.outputs))).clone()
    }
}

/// Appends the token to `text`, or else a `?`, and gives the literal that this stands for.
fn write_token(token: &Token<'_>, text: &mut String) -> Option<Cell<'static>> {
    match token.kind {
        Kind::Text => {
            let (prefix, body) = token.text();
            text.extend([prefix, "'?'"]);
            Some(Cell::Text(body.into_owned().into()))
        }
        // A number under 100 is no secret, and `LIMIT 10` reads better with it.
        Kind::Number if token.raw.len() > 2 => {
            text.push('?');
            let int = token.raw.parse().ok().filter(|_| !token.raw.starts_with('0'));
            Some(int.map_or_else(|| Cell::Spelled(token.raw.to_owned()), Cell::Int))
        }
        _ => {
            text.push_str(token.raw);
            None
        }
    }
}

fn is_spaced(before: &Token<'_>, token: &Token<'_>) -> bool {
    !(before.is("( [ . ::") || token.is(", ; ) ] . ::") || before.kind == Kind::Name && token.is("( ["))
}

/// The first word, or after `WITH` that of the main statement.
fn operation(tokens: &[Token<'_>]) -> String {
    let first =
        tokens.iter().find(|token| !token.is("(")).filter(|token| token.raw.bytes().all(|b| b.is_ascii_alphabetic()));
    let mut depth = 0_isize;
    let main = first.filter(|first| first.is("WITH")).and_then(|_| {
        tokens.iter().find(|token| {
            depth += isize::from(token.is("(")) - isize::from(token.is(")"));
            depth == 0 && token.is("SELECT INSERT UPDATE DELETE MERGE")
        })
    });
    main.or(first).map_or("SQL", |token| token.raw).to_ascii_uppercase()
}
