//! Finds the tables of a statement, and the column that each bind value and literal is meant for.
//!
//! This is no parser. It reads the tokens once, with a [`Level`] for each open parenthesis, and gives a value the name
//! of the first of these that there is:
//!
//! 1. The column that its own expression begins with: `email = $1`, `price BETWEEN $1 AND $2`.
//! 2. The column at its position in an earlier list: `INSERT INTO users (email, name) VALUES ($1, $2)`.
//! 3. The name that its parentheses have: `email = lower($1)`, `id IN ($1, $2)`.
//! 4. The next column: `$1 = ANY(tags)`, `? IS NULL OR status = ?`.
//!
//! An argument of an unknown function gets no name, since `note = encrypt($1, $2)` says nothing about `$2`.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::tokens::{Kind, Token};

/// The functions whose arguments are of a kind with their result.
const PLAIN_FUNCTIONS: &str = "abs age array array_append array_cat array_remove btrim cast coalesce concat date \
    date_part date_trunc datetime extract greatest ifnull iif instr json json_each json_extract json_patch json_set \
    jsonb jsonb_set julianday least length lower ltrim make_interval max min nullif phraseto_tsquery plainto_tsquery \
    replace round row rtrim similarity starts_with strftime strpos substr substring sum to_char to_date to_jsonb \
    to_timestamp to_tsquery to_tsvector trim ts_rank unaccent unixepoch unnest upper websearch_to_tsquery";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Column<'a> {
    pub(super) owner: Owner<'a>,
    pub(super) name: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner<'a> {
    /// A table or its alias.
    Named(&'a str),
    /// The statement's main table.
    Main,
    /// It is no column but a clause, such as `LIMIT`.
    Nobody,
}

#[derive(Default)]
pub(super) struct Names<'a> {
    /// The column for each value, by the position of its token.
    pub(super) values: BTreeMap<usize, Column<'a>>,
    /// The tables that are named outside any parentheses.
    pub(super) outer_tables: Vec<&'a str>,
    first_table: Option<&'a str>,
    /// The table behind each alias. A common table expression counts as an alias of its first table.
    aliases: BTreeMap<&'a str, &'a str>,
}

impl<'a> Names<'a> {
    pub(super) fn of(tokens: &[Token<'a>]) -> Self {
        let mut reader = Reader { tokens, names: Self::default(), level: Level::default(), outer: Vec::new() };
        let mut at = 0;
        while at < tokens.len() {
            at = reader.read(at);
        }
        reader.names
    }

    pub(super) fn table(&self, owner: Owner<'a>) -> Option<&'a str> {
        let main = self.outer_tables.first().copied().or(self.first_table);
        let table = match owner {
            Owner::Named(name) => self.aliases.get(name).copied().or(main),
            Owner::Main => main,
            Owner::Nobody => None,
        };
        table.map(|table| self.aliases.get(table).copied().unwrap_or(table))
    }
}

fn is_in_key(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || b"'_$.".contains(&byte)
}

/// What is known inside one pair of parentheses or brackets, or between `CASE` and `END`.
#[derive(Default)]
struct Level<'a> {
    /// The first column of the current expression.
    subject: Option<Column<'a>>,
    /// What the enclosing expression is about.
    inherited: Option<Column<'a>>,
    /// The values that wait for the next column.
    waiting: Vec<usize>,
    /// The subjects of the expressions before each comma so far.
    items: Vec<Option<Column<'a>>>,
    /// The columns that this level's expressions stand for, by position.
    positions: Option<Rc<[Column<'a>]>>,
    /// The last list of columns, for the lists of values that follow.
    columns: Option<Rc<[Column<'a>]>>,
    table: Option<&'a str>,
    /// The name of the common table expression that this is in.
    defines: Option<&'a str>,
    is_call: bool,
    is_opaque: bool,
    is_column_list: bool,
    is_in_from: bool,
    is_in_between: bool,
}

impl<'a> Level<'a> {
    fn name(&self) -> Option<Column<'a>> {
        let by_position = || self.positions.as_ref()?.get(self.items.len()).copied();
        self.subject.or_else(by_position).or(self.inherited).filter(|_| !self.is_opaque)
    }
}

struct Reader<'t, 'a> {
    tokens: &'t [Token<'a>],
    names: Names<'a>,
    level: Level<'a>,
    outer: Vec<Level<'a>>,
}

impl<'a> Reader<'_, 'a> {
    fn is(&self, at: usize, any_of: &str) -> bool {
        self.tokens.get(at).is_some_and(|token| token.is(any_of))
    }

    fn name_at(&self, at: usize) -> Option<&'a str> {
        self.tokens.get(at)?.name()
    }

    /// Reads what begins at `at`, and gives the position after it.
    fn read(&mut self, at: usize) -> usize {
        let (token, before) = (self.tokens[at], at.wrapping_sub(1));
        match token.kind {
            Kind::Name => return self.name(at),
            // A key of a JSON column names the value better than the column does, unless the key looks like data.
            Kind::Text if self.is(before, "-> ->>") && token.raw.bytes().all(is_in_key) => {
                self.level.subject = Some(Column { owner: Owner::Nobody, name: token.raw.trim_matches('\'') });
            }
            Kind::Text | Kind::Number | Kind::Bind(_) => self.value(at),
            _ if token.is("( [ CASE") => self.open(at),
            _ if token.is(") ] END") => self.close(),
            Kind::Mark if token.is(",") => {
                self.level.items.push(self.level.subject);
                if self.level.is_call && self.level.positions.is_none() {
                    return at + 1;
                }
                self.level.subject = None;
                self.level.waiting.clear();
            }
            Kind::Mark if token.is(";") => self.level = Level::default(),
            Kind::Mark => {}
            Kind::Keyword => self.keyword(at),
        }
        at + 1
    }

    fn keyword(&mut self, at: usize) {
        let (token, is_comparison) = (self.tokens[at], self.is(at.wrapping_sub(1), "DISTINCT"));
        let level = &mut self.level;
        if token.is("BETWEEN") || token.is("AND") && level.is_in_between {
            level.is_in_between = token.is("BETWEEN");
        } else if token.is("AND OR WHEN THEN ELSE") {
            (level.subject, level.columns) = (None, None);
        } else if token.is("FROM") && (level.is_call || is_comparison) {
        } else if token.is("SELECT FROM JOIN WHERE SET ON BY HAVING RETURNING VALUES LIMIT OFFSET") {
            let columns = level.columns.take().filter(|_| token.is("SELECT FROM VALUES"));
            let clause = ["limit", "offset"].into_iter().find(|clause| token.is(clause));
            *level = Level {
                subject: clause.map(|name| Column { owner: Owner::Nobody, name }),
                positions: columns.clone().filter(|_| token.is("SELECT")),
                columns,
                table: level.table.filter(|_| !token.is("SELECT")),
                defines: level.defines,
                is_in_from: token.is("FROM"),
                ..Level::default()
            };
        }
    }

    fn name(&mut self, start: usize) -> usize {
        let mut last = start;
        while self.is(last + 1, ".") && self.name_at(last + 2).is_some() {
            last += 2;
        }
        let (name, before) = (self.name_at(last).unwrap_or_default(), start.wrapping_sub(1));
        let is_called = self.is(last + 1, "(");
        let is_listed = self.level.is_in_from && self.is(before, "FROM , ONLY") || self.is(before, "JOIN UPDATE USING");
        let follows_or = self.is(start.wrapping_sub(3), "UPDATE") && self.is(start.wrapping_sub(2), "OR");
        if self.is(before, "INTO TABLE EXISTS") || follows_or || is_listed && !is_called {
            return self.table(name, last + 1);
        }
        let is_type = self.is(before, "::") || self.level.is_call && self.is(before, "AS");
        if !is_called && !is_type {
            let qualifier = (last > start).then(|| self.name_at(last - 2)).flatten();
            self.column(Column { owner: qualifier.or(self.level.table).map_or(Owner::Main, Owner::Named), name });
        }
        last + 1
    }

    /// Notes a table, and its alias if one stands at `next`.
    fn table(&mut self, table: &'a str, next: usize) -> usize {
        let alias_at = next + usize::from(self.is(next, "AS"));
        let alias = self.name_at(alias_at);
        for name in [Some(table), alias, self.level.defines].into_iter().flatten() {
            self.names.aliases.entry(name).or_insert(table);
        }
        self.names.first_table.get_or_insert(table);
        self.names.outer_tables.extend(self.outer.is_empty().then_some(table));
        self.level.table.get_or_insert(table);
        if alias.is_some() { alias_at + 1 } else { next }
    }

    fn column(&mut self, column: Column<'a>) {
        self.level.subject.get_or_insert(column);
        self.names.values.extend(self.level.waiting.drain(..).map(|at| (at, column)));
    }

    fn value(&mut self, at: usize) {
        // As in `PASSWORD 'x'`.
        let introduced = self.name_at(at.wrapping_sub(1)).map(|name| Column { owner: Owner::Nobody, name });
        match introduced.or(self.level.name()) {
            Some(column) => _ = self.names.values.insert(at, column),
            None if self.level.is_opaque => {}
            None => self.level.waiting.push(at),
        }
    }

    fn open(&mut self, at: usize) {
        let back = |steps: usize| at.wrapping_sub(steps);
        let is_column_list = self.is(back(2), "INTO") || self.is(back(4), "INTO") && self.is(back(2), ". AS");
        let is_call = self.is(at, "(") && self.name_at(back(1)).is_some() && !is_column_list;
        let holds_lists = self.is(at + 1, "VALUES") || self.is(at + 1, "(") && self.is(back(1), "IN");
        let is_list = if is_call { self.is(back(1), "unnest") } else { self.is(at, "(") && !holds_lists };
        let columns = self.level.columns.clone().filter(|_| self.level.positions.is_none());
        let defined = self.name_at(back(2)).filter(|_| self.is(back(1), "AS"));
        let inner = Level {
            inherited: self.level.name(),
            positions: columns.clone().filter(|_| is_list),
            columns: columns.filter(|_| holds_lists),
            table: self.level.table,
            defines: defined.or(self.level.defines),
            is_call,
            is_opaque: self.level.is_opaque || is_call && !self.is(back(1), PLAIN_FUNCTIONS),
            is_column_list,
            ..Level::default()
        };
        self.outer.push(std::mem::replace(&mut self.level, inner));
    }

    fn close(&mut self) {
        let Some(outer) = self.outer.pop() else { return };
        let mut inner = std::mem::replace(&mut self.level, outer);
        inner.items.push(inner.subject);
        // Appending the shorter to the longer keeps deep nesting from taking quadratic time.
        if inner.waiting.len() > self.level.waiting.len() {
            std::mem::swap(&mut inner.waiting, &mut self.level.waiting);
        }
        self.level.waiting.append(&mut inner.waiting);
        if inner.is_column_list || !inner.is_call && inner.items.len() > 1 {
            if inner.positions.is_none() {
                self.level.columns = inner.items.into_iter().collect();
            }
        } else if let Some(column) = inner.subject.filter(|_| inner.positions.is_none()) {
            self.column(column);
        }
    }
}
