//! Where the keys and scalars of JSON text lie, which no serde parser tells.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::text::run_end;

/// A part of JSON text. The range of a key or a string is without its quotes.
pub(super) enum Token {
    Open,
    Close,
    Key(Range<usize>),
    String(Range<usize>),
    /// Without its sign.
    Number(Range<usize>),
}

/// The tokens of `json`, at any depth of nesting. Null, booleans and whatever is not JSON are passed over.
pub(super) fn tokens(json: &[u8]) -> impl Iterator<Item = Token> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = run_end(json, at, |byte| !matches!(byte, b'{' | b'[' | b'}' | b']' | b'"' | b'0'..=b'9'));
        at = json.len().min(start + 1);
        Some(match json.get(start)? {
            b'{' | b'[' => Token::Open,
            b'}' | b']' => Token::Close,
            b'"' => {
                let range = at..closing_quote(json, at, b'"');
                at = json.len().min(range.end + 1);
                let next = json.get(run_end(json, at, |byte| byte.is_ascii_whitespace()));
                if next == Some(&b':') { Token::Key(range) } else { Token::String(range) }
            }
            _ => {
                at = run_end(json, start, |byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
                Token::Number(start..at)
            }
        })
    })
}

/// Where the first unescaped `quote` from `start` is, or else the end.
pub(super) fn closing_quote(text: &[u8], mut start: usize, quote: u8) -> usize {
    while let Some(length) = text.get(start..).and_then(|rest| memchr::memchr2(quote, b'\\', rest)) {
        if text[start + length] == quote {
            return start + length;
        }
        start += length + 2;
    }
    text.len()
}

pub(super) fn is_valid(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

/// Whether `text` is a JSON object or array.
pub(super) fn is_document(text: &[u8]) -> bool {
    matches!(text.trim_ascii(), [b'{', .., b'}'] | [b'[', .., b']']) && is_valid(text)
}
