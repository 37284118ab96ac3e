//! Finds where each column of a result comes from, by the statement's `SELECT` or `RETURNING` list.

use super::names::{Names, Owner};
use super::tokens::{Kind, Token};

/// The functions whose result may be one of their arguments, or hold it.
const PASSING_FUNCTIONS: &str = "array_agg btrim cast coalesce concat concat_ws group_concat ifnull json_agg \
    json_group_array jsonb_agg lower ltrim max min nullif rtrim string_agg trim upper";

/// A column of a table: the table, if it is known, and the name.
pub(crate) type Source = (Option<String>, String);

/// One item of the list.
#[derive(Debug)]
struct Item {
    name: String,
    /// Its table, if it is a plain column.
    table: Option<String>,
    /// The columns of another name whose value it may have.
    sources: Vec<Source>,
}

#[derive(Debug, Default)]
pub(crate) struct Outputs {
    named: Vec<Item>,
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
                let sources =
                    sources(item).into_iter().filter(|(_, source)| !bare(source).eq_ignore_ascii_case(bare(name)));
                self.named.push(Item {
                    name: name.to_owned(),
                    table: table(owner.unwrap_or(Owner::Main)).filter(|_| is_plain),
                    sources: sources.map(|(owner, source)| (table(owner), source.to_owned())).collect(),
                });
            }
            [] => {}
        }
    }

    /// The table and the sources of the column called `name`, where `earlier` columns of the result have that name too.
    pub(crate) fn origin(&self, name: &str, earlier: usize) -> (Option<&str>, &[Source]) {
        match self.named.iter().filter(|item| item.name.eq_ignore_ascii_case(name)).nth(earlier) {
            Some(item) => (item.table.as_deref(), &item.sources),
            None => (self.starred.get(earlier).or(self.starred.last()).map(String::as_str), &[]),
        }
    }

    /// Where the column called `name` stands in the list.
    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.named.iter().position(|item| bare(&item.name).eq_ignore_ascii_case(name))
    }
}

/// The columns whose value `item` may have, as `coalesce(a, b) AS c` has that of `a` or `b`, and `count(a)` has not.
fn sources<'a>(item: &[Token<'a>]) -> Vec<(Owner<'a>, &'a str)> {
    // Whether a column here is passed on, and whether one was before each parenthesis or `CASE` that is open.
    let (mut is_passed, mut outer, mut sources) = (true, Vec::new(), Vec::new());
    for (at, token) in item.iter().enumerate() {
        let near = |by: isize| item.get(at.wrapping_add_signed(by));
        let is = |by: isize, any_of: &str| near(by).is_some_and(|token| token.is(any_of));
        if token.is("( CASE") {
            outer.push(is_passed);
            let is_call =
                near(-1).is_some_and(|before| before.kind == Kind::Name || before.is("EXISTS FILTER ON OVER"));
            is_passed &= token.is("(") && (!is_call || is(-1, PASSING_FUNCTIONS));
        } else if token.is(") END") {
            is_passed = outer.pop().unwrap_or(true);
        } else if token.is("THEN ELSE") {
            is_passed = outer.last() == Some(&true);
        } else if token.is("WHEN FROM ORDER") {
            is_passed = false;
        } else if let Some(name) = token.name() {
            let qualifier = near(-2).and_then(Token::name).filter(|_| is(-1, "."));
            let is_column = is_passed && !is(1, "( .") && !is(-1, "AS ::");
            sources.extend(is_column.then_some((qualifier.map_or(Owner::Main, Owner::Named), name)));
        } else if is_passed && token.is("= <> != < > <= >= + - * / IS IN LIKE ILIKE") {
            return Vec::new();
        }
    }
    sources
}

/// A column's name without what sqlx's macros let it say about its type, as in `"id!: Uuid"`.
pub(crate) fn bare(name: &str) -> &str {
    name.split(['!', '?', ':']).next().filter(|bare| !bare.is_empty()).unwrap_or(name)
}
