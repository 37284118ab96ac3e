//! Secrets in free text that follow their name, as in `password=x`, `token: "x"` and `postgres://user:x@host`.

use std::ops::Range;

use super::looks::{is_digits, is_opaque, is_token};
use super::{personal, settings};
use crate::fault::row_detail::is_row_detail;
use crate::redact::rules::class::Class;
use crate::redact::rules::names::Names;
use crate::redact::rules::vocabulary::Words;
use crate::redact::text::{Escapes, run_end, run_start};
use crate::value::tokens::closing_quote;

/// No longer name is looked for.
const MAX_NAME: usize = 64;
/// No field that is further away belongs to the same record.
const NEAR: usize = 200;

/// The quotes that a word processor makes of JSON's.
const OPENING: &[u8] = "“".as_bytes();
const CLOSING: &[u8] = "”".as_bytes();
const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();

/// What follows a separator.
pub(crate) enum Pair {
    Named(Class, Range<usize>),
    /// The user name and the password of a URL. Either may be empty.
    Credentials(Range<usize>, Range<usize>),
}

/// The name before the `=` or `:` at `separator`, or `None` if a quoted one is too long to find.
pub(crate) fn name_before(text: &[u8], separator: usize) -> Option<Range<usize>> {
    let mut end = run_start(text, separator, |byte| byte.is_ascii_whitespace());
    let from = end.saturating_sub(MAX_NAME);
    match text[..end] {
        [.., b'"'] => return Some(from + memchr::memrchr(b'"', &text[from..end - 1])? + 1..end - 1),
        [.., b'\'' | b']' | b')' | b'`' | b'.'] => end -= 1,
        _ if text[..end].ends_with(NO_BREAK_SPACE) => end -= NO_BREAK_SPACE.len(),
        _ if text[..end].ends_with(CLOSING) => end -= CLOSING.len(),
        _ => {}
    }
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let start = from + run_start(&text[from..], end - from, in_name);
    Some(match text[from..start] {
        // `Last name` says more than `name`.
        [.., b'a'..=b'z' | b'A'..=b'Z', b' '] if Words::NEEDS_ANOTHER.has(&text[start..end]) => {
            from + run_start(&text[from..], start - 1 - from, in_name)..end
        }
        _ => start..end,
    })
}

/// The `grant_type` beside which a `code` is a credential.
pub(crate) const CODE_GRANT: &[u8] = b"authorization_code";

/// Whether `name` is secret in a query, though not in a body.
pub(crate) fn is_oauth(name: &[u8]) -> bool {
    matches!(name, b"code" | b"state")
}

/// The secret that follows the `=` or `:` at `separator`, if one does.
pub(crate) fn after(text: &[u8], separator: usize, names: &Names) -> Option<Pair> {
    if text[separator..].starts_with(b"://") {
        return credentials(text, separator + 3);
    }
    let range = name_before(text, separator)?;
    let in_query = matches!(text[..range.start], [.., b'?' | b'&' | b'#']);
    let name = Escapes::strip(&text[range.clone()]);
    let class = match names.class(&name) {
        _ if is_row_detail(text, separator) => Class::Secret,
        class if class.is_quiet() && in_query && is_oauth(&name) => Class::Opaque,
        Class::Ip if text[separator..].starts_with(b"::") => return None,
        Class::Allowed | Class::Webhook => return None,
        Class::Value => settings::label_above(text, range.start, names)?,
        Class::Name if !names.keeps_personal_data && is_of_person(text, range.clone(), separator, names) => {
            Class::PersonName
        }
        class @ (Class::Person | Class::Party) => {
            return full_name_after(text, range.start, separator).map(|value| Pair::Named(class, value));
        }
        class if class.is_quiet() => return None,
        class => class,
    };
    let is_credential = matches!(class, Class::Secret | Class::Password | Class::Token);
    if let Some(value) = is_credential.then(|| settings::value(text, range.start, separator, class)).flatten() {
        return Some(Pair::Named(class, value));
    }
    let assigned = text[separator] == b'=';
    // Markdown's `**Phone:** 555`.
    let mut start = separator + if text[separator..].starts_with(b":** ") { 3 } else { 1 };
    if !assigned || text[..separator].ends_with(b" ") {
        start = run_end(text, start, |byte| byte.is_ascii_whitespace() || byte == b'>');
    }
    if text[separator..start].contains(&b'\n') && starts_with_name(&text[start..]) {
        // The value is empty, and that is the next line.
        return None;
    }
    let spaced = start > separator + 1;
    start = inside_wrappers(text, start);

    let (value, quoted) = match *text.get(start)? {
        b'"' if is_credential && text[range.end] == b'"' => (start + 1..last_quote(text, start + 1), true),
        quote @ (b'"' | b'\'') if is_credential => (start + 1..last_quote_of_word(text, start + 1, quote), true),
        quote @ (b'"' | b'\'' | b'`') => (start + 1..closing_quote(text, start + 1, quote), true),
        _ if text[start..].starts_with(OPENING) => {
            let start = start + OPENING.len();
            let is_closing = |&at: &usize| text[at] == b'"' || text[at..].starts_with(CLOSING);
            (start..(start..text.len()).find(is_closing).unwrap_or(text.len()), true)
        }
        b'[' if is_credential => (start + 1..run_end(text, start, |byte| byte != b']'), true),
        b'[' | b'{' | b':' | b'=' | b'\\' => return None,
        // A query's `ANY($1)`.
        _ if text[start..].starts_with(b"ANY(") => return None,
        _ => {
            let is_password = name.windows(4).any(|word| word.eq_ignore_ascii_case(b"pass"));
            let in_object = !assigned && text[range.end] == b'"';
            if !(assigned || spaced || in_object || is_password || name == &b"tel"[..]) {
                return None;
            }
            // A name at the start of a line is a setting's or a header's, as in YAML and in mail.
            let mut indent = run_start(text, range.start, |byte| matches!(byte, b' ' | b'-' | b'*'));
            if class.is_personal() {
                // Its label may have more words: `Date of birth`.
                let from = indent.saturating_sub(MAX_NAME / 2);
                let in_label = |byte: u8| byte.is_ascii_alphabetic() || b" '*-".contains(&byte);
                indent = from + run_start(&text[from..], indent - from, in_label);
            }
            let starts_line = matches!(text[..indent], [.., b'\n'])
                || indent == 0 && memchr::memchr(b'\n', &text[start..text.len().min(start + MAX_NAME)]).is_some();
            let value = start..unquoted_end(text, start, class, in_object, starts_line && !assigned);
            let word = &text[value.clone()];
            // After a colon there may be prose: `invalid token: expired`, `password: must be longer`.
            let is_word =
                word.iter().skip(1).all(u8::is_ascii_lowercase) && text[start].is_ascii_alphabetic() && word.len() < 16;
            let ends_line = matches!(text.get(value.end), None | Some(b'\n' | b'\r'));
            let is_prose =
                is_word && !(starts_line && ends_line) && (!is_password || text.get(value.end) == Some(&b' '));
            let is_member = class == Class::PersonName && matches!(text.get(value.end), Some(b',' | b'}'));
            if is_prose && !assigned && !is_member || is_placeholder(word) {
                return None;
            }
            (value, false)
        }
    };
    let is_vague = matches!(class, Class::Key | Class::Opaque);
    (quoted || !is_vague || is_opaque(&text[value.clone()])).then_some(Pair::Named(class, value))
}

/// Whether `line` starts with a field's name and its `:` or `=`.
fn starts_with_name(line: &[u8]) -> bool {
    let line = &line[..line.len().min(MAX_NAME)];
    let end = run_end(line, 0, |byte| byte.is_ascii_alphanumeric() || b"_- ".contains(&byte));
    end > 0 && matches!(line[end..], [b':' | b'=', b' ' | b'\r' | b'\n', ..])
}

/// The full name after `separator`, in quotes or as in the line `Author: Ada Lovelace`.
///
/// In the middle of a line it is more likely a message: `no such user: Not Found`.
fn full_name_after(text: &[u8], name: usize, separator: usize) -> Option<Range<usize>> {
    let start = run_end(text, separator + 1, |byte| matches!(byte, b' ' | b'\t'));
    let is_quoted = text.get(start) == Some(&b'"');
    (is_quoted || settings::line_start(text, name).is_some()).then_some(())?;
    let start = start + usize::from(is_quoted);
    Some(start..personal::name_end(text, start)).filter(|value| personal::is_full_name(&text[value.clone()]))
}

/// Whether the plain `name` before `separator` is a person's, by the few fields on either side of it.
fn is_of_person(text: &[u8], name: Range<usize>, separator: usize, names: &Names) -> bool {
    let in_record = |&at: &usize| !matches!(text[at], b'{' | b'}');
    let is_separator = |&at: &usize| matches!(text[at], b':' | b'=');
    let before = (name.start.saturating_sub(NEAR)..name.start).rev().take_while(in_record).filter(is_separator);
    let after = (separator + 1..text.len().min(separator + NEAR)).take_while(in_record).filter(is_separator);
    let mut is_of_thing = false;
    for at in before.take(3).chain(after.take(3)) {
        let Some(other) = name_before(text, at).map(|other| &text[other]) else { continue };
        let line = text[at + 1..text.len().min(at + MAX_NAME)].split(|&byte| byte == b'\n').next().unwrap_or_default();
        match names.class(other) {
            Class::Phone | Class::Street | Class::Birth => return true,
            Class::Address if personal::is_street(line) => return true,
            Class::Email if line.windows(2).any(|pair| pair[0] != b' ' && pair[1] == b'@') => return true,
            class => is_of_thing |= class == Class::Thing || Words::OF_GOODS.has(other),
        }
    }
    // A contact form's mail starts so.
    text[name.start..].starts_with(b"Name:")
        && !is_of_thing
        && full_name_after(text, name.start, separator).is_some_and(|value| personal::is_name_of_person(&text[value]))
}

/// The quote that ends a JSON string, past those in it that nobody escaped.
fn last_quote(text: &[u8], start: usize) -> usize {
    let ends_member = |quote: usize| match text[quote + 1..].trim_ascii_start() {
        [b',', next @ ..] => matches!(next.trim_ascii_start(), [] | [b'"' | b'}', ..]),
        next => matches!(next, [] | [b'}' | b']', ..]),
    };
    let mut end = closing_quote(text, start, b'"');
    while end < text.len() && !ends_member(end) {
        let next = closing_quote(text, end + 1, b'"');
        let is_joined = !text[end + 1].is_ascii_whitespace() && !b",)\"\\".contains(&text[end + 1]);
        if next == text.len() || !is_joined && (!ends_member(next) || text[end..next].contains(&b'\n')) {
            break;
        }
        end = next;
    }
    end
}

/// The same where there is no JSON to go by: a quote in the middle of a word ends nothing, as in `'it's'`.
fn last_quote_of_word(text: &[u8], start: usize, quote: u8) -> usize {
    let mut end = closing_quote(text, start, quote);
    while text.get(end + 1).is_some_and(u8::is_ascii_alphanumeric) {
        let next = closing_quote(text, end + 1, quote);
        if next == text.len() || text[end..next].iter().any(|&byte| byte.is_ascii_whitespace() || byte == b'=') {
            break;
        }
        end = next;
    }
    end
}

/// Whether `word` stands where a value would, as in a query that an error quotes.
fn is_placeholder(word: &[u8]) -> bool {
    match word {
        b"None" | b"null" | b"NULL" | b"?" | b"String!" => true,
        [b'$' | b'?', number @ ..] => is_digits(number),
        _ => false,
    }
}

/// Passes over what `Debug` and PostgreSQL put before a value: `Some(`, `String(`, `(`.
fn inside_wrappers(text: &[u8], mut start: usize) -> usize {
    for _ in 0..3 {
        let end = run_end(text, start, |byte| byte.is_ascii_alphabetic());
        let quoted = text.get(end + 1) == Some(&b'"');
        if text.get(end) != Some(&b'(') || !(quoted || matches!(&text[start..end], b"" | b"Some" | b"Number")) {
            break;
        }
        start = end + 1;
    }
    start
}

fn unquoted_end(text: &[u8], start: usize, class: Class, in_object: bool, has_line: bool) -> usize {
    let in_line = |byte: u8| !matches!(byte, b'\n' | b'\r' | b'"' | b'\\' | b'&' | b'<' | b'>');
    let in_word = |byte: u8| in_line(byte) && !byte.is_ascii_whitespace() && !(in_object && byte == b',');
    let word_end = || run_end(text, start, in_word);
    let end = match class {
        Class::Key | Class::Opaque => {
            run_end(text, run_end(text, start, |byte| is_token(byte) || byte == b'%'), |byte| byte == b'=')
        }
        Class::Phone => run_end(text, start, |byte| byte.is_ascii_digit() || b" +-().%B".contains(&byte)),
        Class::Secret | Class::Card | Class::Bank | Class::Identifier if text[word_end() - 1].is_ascii_digit() => {
            groups_end(text, word_end())
        }
        _ if class.is_personal() && has_line => run_end(text, start, in_line),
        Class::PersonName => word_end().max(personal::name_end(text, start)),
        // JSON's member ends at a comma or a brace, whatever is in a password that lost its quotes.
        Class::Password if in_object => run_end(text, start, |byte| !b",}\r\n".contains(&byte)),
        Class::Cookies | Class::SetCookie => run_end(text, start, in_line),
        Class::Authorization => {
            let scheme = run_end(text, start, |byte| byte.is_ascii_alphanumeric() || byte == b'-');
            run_end(text, scheme + usize::from(text.get(scheme) == Some(&b' ')), in_word)
        }
        _ => word_end(),
    };
    start + run_start(&text[start..], end - start, |byte| b",;.)]}' ".contains(&byte))
}

/// The end of a number that goes on from `end` in groups, as a card's and an IBAN do.
fn groups_end(text: &[u8], mut end: usize) -> usize {
    while matches!(text[end - 1..], [b'0'..=b'9', b' ', b'0'..=b'9', ..]) {
        end = run_end(text, end + 1, |byte| byte.is_ascii_digit());
    }
    end
}

/// The credentials of the URL whose authority begins at `start`.
pub(crate) fn credentials(text: &[u8], start: usize) -> Option<Pair> {
    let in_url = |byte: u8| !byte.is_ascii_whitespace() && !matches!(byte, b'"' | b'<' | b'>');
    let in_authority = |byte: u8| in_url(byte) && !matches!(byte, b'/' | b'?' | b'#');
    let mut end = run_end(text, start, in_authority);
    let colon = memchr::memchr(b':', &text[start..end]).map(|length| start + length);
    let is_port = |colon: usize| text[start] == b'[' || text[colon + 1..end].iter().all(u8::is_ascii_digit);
    if !text[start..end].contains(&b'@') && colon.is_some_and(|colon| !is_port(colon)) {
        // A password with a slash that nobody escaped.
        end = text.len().min(run_end(text, end, |byte| in_url(byte) && !matches!(byte, b'@' | b':')) + 1);
    }
    let mut at = start + memchr::memrchr(b'@', &text[start..end])?;
    if colon.is_some_and(|colon| colon < at) && !text[at..end].iter().any(|byte| matches!(byte, b'.' | b':')) {
        // What follows may be no host, but more of a password that has both an `@` and a slash.
        let rest = run_end(text, end, |byte| in_url(byte) && !matches!(byte, b'@' | b':' | b'='));
        at = if text.get(rest) == Some(&b'@') && text[rest - 1] != b'/' { rest } else { at };
    }
    Some(match colon.filter(|&colon| colon < at) {
        Some(colon) => Pair::Credentials(start..colon, colon + 1..at),
        None => Pair::Credentials(start..at, at..at),
    })
}
