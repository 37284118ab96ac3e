//! Where the parts of JSON text lie, which no serde parser tells.
//!
//! The tokenizer checks no grammar, so it also reads text that is broken or cut short. A caller that needs valid JSON
//! asks serde_json first.

use std::ops::Range;

/// A part of JSON text. Commas and colons give none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// `{`
    Object,
    /// `[`
    List,
    /// `}` or `]`
    Close,
    /// A string, with its quotes.
    String,
    /// A string that the text ends in, from its opening quote.
    Unclosed,
    /// A number, with its sign.
    Number,
    Null,
    Bool,
    /// A run of white space.
    Space,
    /// What JSON has no place for.
    Stray,
}

/// The tokens of `json` with their places. Nothing recurses, so no nesting is too deep.
#[inline]
pub(crate) fn tokens(json: &[u8]) -> Tokens<'_> {
    Tokens { json, end: 0 }
}

pub(crate) struct Tokens<'a> {
    json: &'a [u8],
    /// Where the last token ended.
    end: usize,
}

impl Iterator for Tokens<'_> {
    type Item = (Token, Range<usize>);

    // A caller matches on the token, and once this is inlined the two matches become one.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (json, mut start) = (self.json, self.end);
        while let b',' | b':' = json.get(start)? {
            start += 1;
        }
        let run =
            |within: fn(&u8) -> bool| start + 1 + json[start + 1..].iter().take_while(|byte| within(byte)).count();
        let token;
        (token, self.end) = match json[start] {
            b'"' => match closing_quote(json, start + 1, b'"') {
                quote if quote < json.len() => (Token::String, quote + 1),
                end => (Token::Unclosed, end),
            },
            b'{' => (Token::Object, start + 1),
            b'[' => (Token::List, start + 1),
            b'}' | b']' => (Token::Close, start + 1),
            b'-' | b'0'..=b'9' => {
                (Token::Number, run(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-')))
            }
            b' ' | b'\n' | b'\r' | b'\t' => (Token::Space, run(u8::is_ascii_whitespace)),
            _ => match &json[start..run(u8::is_ascii_alphanumeric)] {
                b"null" => (Token::Null, start + 4),
                word @ (b"true" | b"false") => (Token::Bool, start + word.len()),
                word => (Token::Stray, start + word.len()),
            },
        };
        Some((token, start..self.end))
    }
}

/// Where the first `quote` from `start` is that no backslash escapes, or else the end.
#[inline(always)]
pub(crate) fn closing_quote(text: &[u8], mut start: usize, quote: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Most strings end within a few words, which is sooner than a call to `memchr` pays.
    for word in text.get(start..).unwrap_or_default().as_chunks().0.iter().take(4) {
        // The lowest bit that is set is exact.
        let equal_to = |byte: u8| {
            let others = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            others.wrapping_sub(ONES) & !others & (ONES << 7)
        };
        let found = equal_to(quote) | equal_to(b'\\');
        start += found.trailing_zeros() as usize / 8;
        match found {
            0 => {}
            _ if text[start] == quote => return start,
            _ => break,
        }
    }
    far_closing_quote(text, start, quote)
}

#[inline(never)]
fn far_closing_quote(text: &[u8], mut start: usize, quote: u8) -> usize {
    while let Some(length) = text.get(start..).and_then(|rest| memchr::memchr2(quote, b'\\', rest)) {
        if text[start + length] == quote {
            return start + length;
        }
        start += length + 2;
    }
    text.len()
}
