//! Finds the table that each column of a result comes from, by the statement's `SELECT` or `RETURNING` list.

use super::names::{Names, Owner};
use super::tokens::{Kind, Token};

#[derive(Debug, Default)]
pub(crate) struct Outputs {
    /// Each item that has a name, with its table if it is a plain column.
    named: Vec<(String, Option<String>)>,
    /// The tables that `*` stands for.
    starred: Vec<String>,
}

impl Outputs {
    pub(super) fn of<'a>(tokens: &[Token<'a>], names: &Names<'a>) -> Self {
        let (mut outputs, mut start, mut depth) = (Self::default(), None, 0_usize);
        for (at, token) in tokens.iter().enumerate() {
            if token.is("( [") {
                depth += 1;
            } else if token.is(") ]") {
                depth = depth.saturating_sub(1);
            } else if depth == 0 && token.is(", ; SELECT DISTINCT RETURNING FROM WHERE UNION ORDER LIMIT") {
                start.inspect(|&start| outputs.add(&tokens[start..at], names));
                let goes_on = token.is("SELECT RETURNING") || start.is_some() && token.is(", DISTINCT");
                start = goes_on.then_some(at + 1);
            }
        }
        start.inspect(|&start| outputs.add(&tokens[start..], names));
        outputs
    }

    fn add<'a>(&mut self, item: &[Token<'a>], names: &Names<'a>) {
        let (owner, column) = match item {
            [qualifier, dot, column @ ..] if dot.is(".") => (qualifier.name().map(Owner::Named), column),
            column => (None, column),
        };
        let table = |owner| names.table(owner).map(str::to_owned);
        match column {
            [star] if star.is("*") && owner.is_some() => self.starred.extend(owner.and_then(table)),
            [star] if star.is("*") && self.starred.is_empty() => {
                self.starred.extend(names.outer_tables.iter().filter_map(|name| table(Owner::Named(name))));
                self.starred.extend(table(Owner::Main).filter(|_| names.outer_tables.is_empty()));
            }
            [first, ..] => {
                let is_plain = column.iter().all(|token| token.kind == Kind::Name || token.is("AS ::"));
                let is_alias =
                    |token: &&Token<'_>| !matches!(column, [.., cast, _] if cast.is("::")) && token.kind == Kind::Name;
                let name = column.last().filter(is_alias).unwrap_or(first).name().unwrap_or_default();
                self.named.push((name.to_owned(), table(owner.unwrap_or(Owner::Main)).filter(|_| is_plain)));
            }
            [] => {}
        }
    }

    /// The table of the column called `name`, where `earlier` columns of the result have that name too.
    pub(crate) fn table(&self, name: &str, earlier: usize) -> Option<&str> {
        match self.named.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name)).nth(earlier) {
            Some((_, table)) => table.as_deref(),
            None => self.starred.get(earlier).or(self.starred.last()).map(String::as_str),
        }
    }

    /// Where the column called `name` stands in the list.
    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.named.iter().position(|(own, _)| bare(own).eq_ignore_ascii_case(name))
    }
}

/// A column's name without what sqlx's macros let it say about its type, as in `"id!: Uuid"`.
pub(crate) fn bare(name: &str) -> &str {
    name.split(['!', '?', ':']).next().filter(|bare| !bare.is_empty()).unwrap_or(name)
}
