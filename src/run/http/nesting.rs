//! Whether a body can stand inside a value as JSON, which people can then read in a trace viewer.

use crate::value::tokens::{Token, tokens};

/// A body that nests deeper is stored as text, so that the value around it stays within what readers accept.
const MAX_DEPTH: u32 = 64;

/// Whether UTF-8 `text` is JSON that means the same inside a value as outside it.
///
/// Values give a meaning to white space and to keys that start with `$`, and their strings are Unicode. The grammar is
/// checked in the same pass, since asking serde_json as well would double the time that a large body takes.
pub(super) fn can_nest(text: &[u8]) -> bool {
    let has_controls = |block: &[u8]| block.iter().fold(false, |found, byte| found | (*byte < b' '));
    if text.chunks(256).any(has_controls) {
        return false;
    }
    let mut escapes = memchr::memchr_iter(b'\\', text).peekable();
    // A bit for each open bracket, the innermost lowest, which is set for an object.
    let (mut objects, mut depth) = (0_u128, 0);
    let (mut last, mut end) = (Last::Opening, 0);
    for (token, range) in tokens(text) {
        let (gap, is_in_object) = (&text[end..range.start], objects & 1 == 1);
        let is_key = is_in_object && last != Last::Key && token != Token::Close;
        let is_in_place = match (last, token, gap) {
            (Last::Opening | Last::Value, Token::Close, []) => depth > 0 && is_in_object == (text[range.start] == b'}'),
            (_, Token::Close, _) => false,
            (Last::Opening, _, []) | (Last::Key, _, [b':']) => true,
            (Last::Value, _, [b',']) => depth > 0,
            _ => false,
        };
        end = range.end;
        let is_valid = match (token, &text[range]) {
            (Token::String, [_, b'$', ..] | [_, b'\\', b'u', b'0', b'0', b'2', b'4', ..]) if is_key => false,
            (Token::String, string) => {
                escapes.peek().is_none_or(|at| *at >= end) || {
                    while escapes.next_if(|at| *at < end).is_some() {}
                    is_unicode(string)
                }
            }
            _ if is_key => false,
            (Token::Object | Token::List, _) => {
                (objects, depth) = (objects << 1 | u128::from(token == Token::Object), depth + 1);
                depth <= MAX_DEPTH
            }
            (Token::Close, _) => {
                (objects, depth) = (objects >> 1, depth.saturating_sub(1));
                true
            }
            (Token::Number, number) => is_number(number),
            (Token::Null | Token::Bool, _) => true,
            (Token::Space | Token::Unclosed | Token::Stray, _) => false,
        };
        if !(is_in_place && is_valid) {
            return false;
        }
        last = match token {
            Token::Object | Token::List => Last::Opening,
            _ if is_key => Last::Key,
            _ => Last::Value,
        };
    }
    (last, depth, end) == (Last::Value, 0, text.len())
}

/// What the token before was.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    /// An opening bracket, or nothing yet.
    Opening,
    Key,
    Value,
}

#[inline]
fn is_number(text: &[u8]) -> bool {
    let is_plain = matches!(text, [b'1'..=b'9', ..] | [b'0']) && text.iter().all(u8::is_ascii_digit);
    is_plain || serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}

#[inline(never)]
fn is_unicode(string: &[u8]) -> bool {
    serde_json::from_slice::<String>(string).is_ok()
}

#[test]
fn it_agrees_with_serde_json() {
    use serde_json::Value;

    fn fits(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().all(fits),
            Value::Object(members) => members.iter().all(|(key, value)| !key.starts_with('$') && fits(value)),
            _ => true,
        }
    }
    const PARTS: [&str; 24] = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        r#"{"k":"#,
        r#","l":"#,
        r#""a, b: }""#,
        r#""$m""#,
        r#""\u0024n""#,
        r#""\"\\""#,
        r#""\ud83d\ude00""#,
        r#""\ud83d""#,
        r#""\x""#,
        "\"\t\"",
        "\"",
        "0",
        "12",
        "-",
        ".5",
        "true",
        "null",
        "é",
    ];
    let (mut random, mut valid) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..200_000 {
        let (open, close) = random.choice([("", ""), ("[", "]"), ("{", "}"), (r#"{"j":["#, "]}")]).unwrap();
        let inner: String = (0..random.usize(..6)).map(|_| PARTS[random.usize(..PARTS.len())]).collect();
        let text = [open, &inner, close].concat();
        let has_space = tokens(text.as_bytes()).any(|(token, _)| token == Token::Space);
        let expected = !has_space && serde_json::from_str(&text).is_ok_and(|value| fits(&value));
        assert_eq!(can_nest(text.as_bytes()), expected, "{text}");
        valid += usize::from(expected);
    }
    assert!(valid > 20_000, "{valid}");
    let nested = |depth| can_nest(["[".repeat(depth), "]".repeat(depth)].concat().as_bytes());
    assert!(nested(64) && !nested(65) && !can_nest(b"[1, 2]") && can_nest(b"[1e999]"));
}
