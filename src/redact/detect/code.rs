//! The literals of SQL, GraphQL and scripts. The rest of such text is the program, and is never rewritten.
//!
//! This is no parser. It tells quotes, comments and names apart, and gives a literal the name that was last seen
//! before it, or that of its column in an `INSERT`.

use std::ops::Range;

use super::looks;
use crate::redact::escapes::Escapes;
use crate::redact::text::{is_any, run_end, run_start, runs};
use crate::value::tokens::closing_quote;

/// SQL words that stand between a column and its value.
const OPERATORS: [&str; 9] = ["like", "ilike", "in", "any", "is", "not", "array", "e", "n"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Sql,
    /// GraphQL, JavaScript and CSS, which quote alike.
    Script,
}

pub(crate) struct Literal {
    /// Empty if it has none.
    pub(crate) name: Range<usize>,
    /// Without its quotes.
    pub(crate) value: Range<usize>,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Quoted(Escapes),
    Number,
    /// It only stands for a value that is given beside the query.
    Placeholder,
}

fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The end of the comment at `start`: its `*/`, or else the end of its line.
fn comment_end(text: &[u8], start: usize) -> usize {
    match text[start..].strip_prefix(b"/*") {
        Some(rest) => memchr::memmem::find(rest, b"*/").map_or(text.len(), |length| start + length + 4),
        None => run_end(text, start, |byte| byte != b'\n'),
    }
}

/// The language of `text`, if it is a query. A sentence that merely starts with `Update` or `Select` is none.
pub(crate) fn language(text: &[u8]) -> Option<Language> {
    let mut text = text.trim_ascii_start();
    while let [b'-', b'-', b' ', ..] | [b'#', b' ', ..] | [b'/', b'*', ..] = text {
        text = text[comment_end(text, 0)..].trim_ascii_start();
    }
    let end = run_end(text, 0, in_name);
    let (first, rest) = (&text[..end], &text[end..]);
    let words = || runs(rest, in_name).map(|word| &rest[word]);
    let is_among = |count: usize, of: &[&str]| words().take(count).any(|word| is_any(word, of));
    let is_uniform = first.iter().all(u8::is_ascii_uppercase) || first.iter().all(u8::is_ascii_lowercase);
    let is_sql = match first {
        [] => {
            return (text.starts_with(b"{") && text.ends_with(b"}") && is_selection(text)).then_some(Language::Script);
        }
        b"query" | b"mutation" | b"subscription" | b"fragment" => {
            let head = run_end(rest, 0, |byte| in_name(byte) || byte.is_ascii_whitespace());
            let is_graphql = matches!(rest.get(head), Some(b'{' | b'(')) && rest.trim_ascii_end().ends_with(b"}");
            return is_graphql.then_some(Language::Script);
        }
        _ if !is_uniform || !rest.first().is_some_and(u8::is_ascii_whitespace) => false,
        b"SELECT" => true,
        _ if is_any(first, &["select"]) => is_among(usize::MAX, &["from"]),
        _ if is_any(first, &["insert", "replace", "merge"]) => is_among(3, &["into"]),
        _ if is_any(first, &["update"]) => {
            is_among(5, &["set"]) && !rest.iter().take_while(|&&byte| byte != b'=').any(|&byte| byte == b':')
        }
        _ if is_any(first, &["delete"]) => is_among(1, &["from"]),
        _ if is_any(first, &["with"]) => is_among(8, &["as"]) && is_among(usize::MAX, &["select"]),
        _ if is_any(first, &["create", "alter"]) => is_among(3, &["table", "role", "index", "view"]) || first[0] < b'a',
        _ => false,
    };
    is_sql.then_some(Language::Sql)
}

/// Whether text in braces starts as GraphQL's short form does: a name, then its arguments or its fields.
fn is_selection(text: &[u8]) -> bool {
    let rest = text[1..].trim_ascii_start();
    let name = run_end(rest, 0, in_name);
    name > 0 && matches!(rest[name..].trim_ascii_start(), [b'(' | b'{', ..])
}

/// The columns of an `INSERT`, and which of them the value in hand is for.
#[derive(Default)]
struct Insert {
    columns: Vec<Range<usize>>,
    is_listing: bool,
    column: Option<usize>,
}

impl Insert {
    fn name(&self) -> Option<Range<usize>> {
        self.columns.get(self.column?).cloned()
    }
}

pub(crate) fn literals(text: &[u8], language: Language) -> Vec<Literal> {
    let is_sql = language == Language::Sql;
    let (mut found, mut insert) = (Vec::new(), Insert::default());
    // The last name, how deep in brackets it stood, and whether `=` or `:` has followed it.
    let (mut name, mut name_depth, mut is_assigned) = (0..0, 0, false);
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(&byte) = text.get(at) {
        let next_sign = |end: usize| text.get(end..).and_then(|rest| rest.trim_ascii_start().first().copied());
        let start = at;
        at += 1;
        let word = match byte {
            b'-' | b'/' if is_sql && matches!(text[start..], [b'-', b'-', ..] | [b'/', b'*', ..]) => {
                at = comment_end(text, start);
                continue;
            }
            b'\'' if !is_sql && is_apostrophe(text, start) => continue,
            b'\'' | b'"' | b'`' => {
                let end = if is_sql { closing_doubled(text, at, byte) } else { closing_quote(text, at, byte) };
                let value = at..end;
                at = end + 1;
                let is_name = match is_sql {
                    true => byte != b'\'' && (!is_assigned || next_sign(at) == Some(b'.')),
                    false => next_sign(at) == Some(b':') && !is_assigned,
                };
                if !is_name {
                    let name = insert.name().unwrap_or(if is_sql || is_assigned { name.clone() } else { 0..0 });
                    let form = Form::Quoted(if is_sql { Escapes::Doubled(byte) } else { Escapes::Backslash });
                    found.push(Literal { name, value, form });
                    continue;
                }
                value
            }
            // A placeholder is no name and no number.
            b'$' | b'?' | b'@' => {
                at = run_end(text, at, in_name);
                if is_sql && placeholder_digits(&text[start..at]).is_some() {
                    let name = insert.name().unwrap_or(name.clone());
                    found.push(Literal { name, value: start..at, form: Form::Placeholder });
                }
                continue;
            }
            _ if in_name(byte) => {
                at = run_end(text, at, in_name);
                if looks::is_digits(&text[start..at]) {
                    if is_assigned && matches!(text[..start].trim_ascii_end(), [.., b'=' | b':']) && at - start > 1 {
                        found.push(Literal { name: name.clone(), value: start..at, form: Form::Number });
                    }
                    continue;
                }
                start..at
            }
            _ => {
                match byte {
                    b'(' | b'[' => depth += 1,
                    b')' | b']' => depth = depth.saturating_sub(1),
                    b'=' | b':' => is_assigned = true,
                    _ => {}
                }
                match (byte, depth) {
                    (b'(', 1) => insert.column = insert.column.map(|_| 0),
                    (b',', 1) => insert.column = insert.column.map(|column| column + 1),
                    _ => {}
                }
                // In `lower(surname) LIKE 'x'` the column still names the literal.
                if is_sql && byte == b')' && name.end == start {
                    name_depth = depth;
                }
                if depth < name_depth || matches!(byte, b',' | b';' | b'{' | b'}') && depth == name_depth {
                    (name, is_assigned) = (0..0, false);
                }
                continue;
            }
        };
        let spelled = &text[word.clone()];
        if is_sql && depth == 0 {
            insert.column = (insert.is_listing && is_any(spelled, &["values"])).then_some(0);
            insert.is_listing = insert.is_listing && insert.column.is_none() || is_any(spelled, &["into"]);
        } else if insert.is_listing {
            insert.columns.push(word.clone());
        }
        // In `password = crypt('x')` the literal is still the password.
        if !(is_sql && (is_any(spelled, &OPERATORS) || is_assigned && text.get(at) == Some(&b'('))) {
            (name, name_depth, is_assigned) = (word, depth, false);
        }
    }
    found
}

/// The number in `$1`, `?1` or `@P1`, or nothing for `?`, if `word` is one of those.
fn placeholder_digits(word: &[u8]) -> Option<&[u8]> {
    let ([b'$' | b'?', digits @ ..] | [b'@', b'p' | b'P', digits @ ..]) = word else { return None };
    (looks::is_digits(digits) && (word == b"?" || !digits.is_empty())).then_some(digits)
}

/// Whether `text` may have SQL with a `?`, a `$1` or an `@P1` in it.
pub(super) fn may_have_placeholder(text: &[u8]) -> bool {
    memchr::memchr3_iter(b'?', b'$', b'@', text).any(|at| match (&text[..at], &text[at..]) {
        ([.., b' ' | b'(' | b',' | b'='], [b'?', ..] | [b'@', b'p' | b'P', b'1', ..]) => true,
        (_, [b'$', b'1', next @ ..]) => !matches!(next, [b'0'..=b'9' | b'.', ..]),
        _ => false,
    })
}

/// The column of each parameter of `text`, in their order, if it is SQL that has some.
pub(crate) fn parameters(text: &[u8]) -> Option<Vec<&[u8]>> {
    (may_have_placeholder(text) && language(text) == Some(Language::Sql)).then_some(())?;
    let (literals, mut columns) = (literals(text, Language::Sql), Vec::<&[u8]>::new());
    for literal in literals.iter().filter(|literal| literal.form == Form::Placeholder) {
        let number = str::from_utf8(placeholder_digits(&text[literal.value.clone()])?).ok()?.parse().ok();
        let number = Some(number.unwrap_or(columns.len() + 1)).filter(|it| (1..=literals.len()).contains(it))?;
        columns.resize(columns.len().max(number), b"");
        if columns[number - 1].is_empty() {
            columns[number - 1] = &text[literal.name.clone()];
        }
    }
    Some(columns)
}

/// Each argument of GraphQL that is given a variable, with that variable: `password: $p`.
pub(crate) fn variables(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    memchr::memchr_iter(b'$', text).filter_map(|at| {
        let before = text[..at].trim_ascii_end().strip_suffix(b":")?;
        Some((&before[run_start(before, before.len(), in_name)..], &text[at + 1..run_end(text, at + 1, in_name)]))
    })
}

/// Whether the `'` at `at` is part of a word in a comment, such as `don't`, and so opens no literal.
fn is_apostrophe(text: &[u8], at: usize) -> bool {
    matches!(text[..at], [.., b'a'..=b'z' | b'A'..=b'Z'])
        && matches!(
            text[at + 1..],
            [b's' | b't' | b'd' | b'm', b' ', ..] | [b'r' | b'v', b'e', b' ', ..] | [b'l', b'l', b' ', ..]
        )
}

/// Where the first `quote` from `start` is that is not doubled, or else the end.
fn closing_doubled(text: &[u8], mut start: usize, quote: u8) -> usize {
    loop {
        start = run_end(text, start, |byte| byte != quote);
        if text.get(start + 1) != Some(&quote) {
            return start;
        }
        start += 2;
    }
}
