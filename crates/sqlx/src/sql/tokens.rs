//! Splits SQL into tokens. It never fails: what is not closed runs to the end of the text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use foldhash::fast::FixedState;

/// The rules for quotes, comments and placeholders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dialect {
    Postgres,
    Sqlite,
    /// MySQL's, in which the most is taken for a literal. It serves for any database that is not known.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Keyword,
    /// The name of a table, a column, a function or a type, with or without quotes.
    Name,
    Text,
    Number,
    /// A placeholder for the bind value with this index.
    Bind(usize),
    /// An operator or punctuation.
    Mark,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) raw: &'a str,
}

/// The words that are never a column's name unless they are quoted.
const KEYWORDS: &str = "ALL AND ANY AS ASC AT BETWEEN BY CASE COLLATE CONFLICT CREATE CROSS DEFAULT DELETE DESC \
    DISTINCT DO ELSE END ESCAPE EXCEPT EXISTS FALSE FILTER FOR FROM FULL GLOB GROUP HAVING IF IGNORE ILIKE IN INNER \
    INSERT INTERSECT INTO IS JOIN LATERAL LEFT LIKE LIMIT MATCH MATERIALIZED MERGE NATURAL NOT NOTHING NULL NULLS \
    OFFSET ON ONLY OR ORDER OUTER OVER RECURSIVE REGEXP RETURNING RIGHT SELECT SET SOME TABLE THEN TO TRUE UNION \
    UPDATE USING VALUES WHEN WHERE WITH";

const OPERATORS: &[u8] = b"+-*/<>=~!@#%^&|";

impl<'a> Token<'a> {
    /// Whether it is one of these words or marks, which are separated by spaces. Case makes no difference.
    #[inline]
    pub(super) fn is(&self, any_of: &str) -> bool {
        let is_own = |word: &[u8]| word.eq_ignore_ascii_case(self.raw.as_bytes());
        matches!(self.kind, Kind::Keyword | Kind::Name | Kind::Mark)
            && any_of.as_bytes().split(|byte| *byte == b' ').any(is_own)
    }

    /// A name without its quotes.
    pub(super) fn name(&self) -> Option<&'a str> {
        (self.kind == Kind::Name).then(|| self.raw.trim_matches(['"', '`', '[', ']']))
    }

    /// What stands before the opening quote of a text, such as the `x` of `x'ff'`, and what is between its quotes.
    pub(super) fn text(&self) -> (&'a str, Cow<'a, str>) {
        if let Some(tag) = dollar_tag(self.raw) {
            let body = &self.raw[tag.len()..];
            return ("", body.strip_suffix(tag).unwrap_or(body).into());
        }
        let (prefix, quoted) = self.raw.split_at(self.raw.find(['\'', '"']).unwrap_or(0));
        let (quote, body) = quoted.split_at(1);
        let body = body.strip_suffix(quote).unwrap_or(body);
        (prefix, if body.contains(quote) { body.replace(&quote.repeat(2), quote).into() } else { body.into() })
    }
}

/// The tokens of `sql`, without its white space and comments.
pub(super) fn tokens(sql: &str, dialect: Dialect) -> Vec<Token<'_>> {
    let (mut tokens, mut rest, mut anonymous) = (Vec::new(), sql, 0..);
    while !rest.is_empty() {
        let (kind, length) = first(rest, dialect, &mut anonymous);
        let raw;
        (raw, rest) = rest.split_at(length);
        tokens.extend(kind.map(|kind| Token { kind, raw }));
    }
    if dialect == Dialect::Sqlite {
        find_double_quoted_text(&mut tokens);
    }
    tokens
}

/// The kind and the length of what `sql` begins with. `anonymous` numbers the placeholders that are a bare `?`.
fn first(sql: &str, dialect: Dialect, anonymous: &mut impl Iterator<Item = usize>) -> (Option<Kind>, usize) {
    let bytes = sql.as_bytes();
    let run = |from: usize, is_part: fn(u8) -> bool| from + bytes[from..].iter().take_while(|b| is_part(**b)).count();
    let through = |from: usize, end: &str| sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len());
    let (is_postgres, is_other) = (dialect == Dialect::Postgres, dialect == Dialect::Other);
    let (kind, length) = match bytes {
        [byte, ..] if byte.is_ascii_whitespace() => return (None, 1),
        [b'-', b'-', ..] => return (None, through(2, "\n")),
        [b'#', ..] if is_other => return (None, through(1, "\n")),
        [b'/', b'*', ..] => return (None, if is_postgres { nested_comment(bytes) } else { through(2, "*/") }),
        [b'\'', ..] => (Kind::Text, quoted(bytes, is_other)),
        [b'"', ..] if is_other => (Kind::Text, quoted(bytes, true)),
        [b'e' | b'E', b'\'', ..] if is_postgres => (Kind::Text, 1 + quoted(&bytes[1..], true)),
        [b'x' | b'X' | b'b' | b'B' | b'n' | b'N', b'\'', ..] => (Kind::Text, 1 + quoted(&bytes[1..], is_other)),
        [b'"' | b'`', ..] => (Kind::Name, quoted(bytes, false)),
        [b'[', ..] if dialect == Dialect::Sqlite => (Kind::Name, through(1, "]")),
        [mark @ (b'$' | b'?'), b'0'..=b'9', ..] if *mark == b'$' || !is_postgres => {
            let length = run(1, |byte| byte.is_ascii_digit());
            (Kind::Bind(sql[1..length].parse().unwrap_or(0_usize).wrapping_sub(1)), length)
        }
        [b'?', ..] if !is_postgres => (Kind::Bind(anonymous.next().unwrap_or(0)), 1),
        [b'$', ..] => dollar_tag(sql).map_or((Kind::Mark, 1), |tag| (Kind::Text, through(tag.len(), tag))),
        [b'0'..=b'9', ..] => (Kind::Number, run(1, |byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))),
        [byte, ..] if is_word(*byte) => {
            let length = run(1, |byte| is_word(byte) || byte == b'$');
            (if is_keyword(&sql[..length]) { Kind::Keyword } else { Kind::Name }, length)
        }
        [b':', b':', ..] => (Kind::Mark, 2),
        [byte, ..] if OPERATORS.contains(byte) || *byte == b'?' => {
            let is_comment = |at: usize| bytes[at..].starts_with(b"--") || bytes[at..].starts_with(b"/*");
            (
                Kind::Mark,
                (1..bytes.len()).find(|&at| !OPERATORS.contains(&bytes[at]) || is_comment(at)).unwrap_or(bytes.len()),
            )
        }
        _ => (Kind::Mark, 1),
    };
    (Some(kind), length)
}

fn is_keyword(word: &str) -> bool {
    static SET: LazyLock<HashSet<&str, FixedState>> = LazyLock::new(|| KEYWORDS.split(' ').collect());
    SET.contains(&*word.to_ascii_uppercase())
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The length of what the first byte quotes. A quote is escaped by doubling it, or else by a backslash.
fn quoted(bytes: &[u8], has_backslashes: bool) -> usize {
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\\' if has_backslashes => at += 2,
            _ if byte != bytes[0] => at += 1,
            _ if bytes.get(at + 1) == Some(&byte) => at += 2,
            _ => return at + 1,
        }
    }
    bytes.len()
}

fn nested_comment(bytes: &[u8]) -> usize {
    let (mut at, mut depth) = (2, 1_usize);
    while depth > 0 && at < bytes.len() {
        (at, depth) = match bytes[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

/// The `$tag$` that opens and closes a dollar-quoted text.
fn dollar_tag(sql: &str) -> Option<&str> {
    let length = sql.strip_prefix('$')?.bytes().take_while(|byte| is_word(*byte)).count();
    (sql.as_bytes().get(length + 1) == Some(&b'$')).then(|| &sql[..length + 2])
}

/// SQLite reads `"x"` as text if no column has that name. Where a value is expected, it is treated as one.
fn find_double_quoted_text(tokens: &mut [Token<'_>]) {
    let mut is_in_values = false;
    for at in 1..tokens.len() {
        let (before, is_qualifier) = (tokens[at - 1], tokens.get(at + 1).is_some_and(|next| next.is(". (")));
        if before.kind == Kind::Keyword && !before.is("NULL TRUE FALSE DEFAULT") {
            is_in_values = before.is("VALUES IN");
        }
        if tokens[at].raw.starts_with('"') && !is_qualifier && (is_in_values || before.is("= == != <> LIKE")) {
            tokens[at].kind = Kind::Text;
        }
    }
}
