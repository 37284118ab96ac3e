//! Text that is being redacted, and the escapes that a secret may be spelled with.
//!
//! A stand-in is as long as its secret in every spelling. So redaction reads one buffer and overwrites a copy of it,
//! offsets never shift, and `Content-Length` stays true.

use std::borrow::Cow;
use std::ops::Range;

/// How many layers of escapes and embedded JSON are read.
pub(super) const MAX_LAYERS: usize = 16;

/// Text as it was recorded, and the copy that stand-ins are written into.
pub(super) struct Text<'a> {
    pub(super) old: &'a [u8],
    pub(super) new: &'a mut [u8],
}

impl Text<'_> {
    pub(super) fn part(&mut self, range: Range<usize>) -> Text<'_> {
        Text { old: &self.old[range.clone()], new: &mut self.new[range] }
    }

    pub(super) fn all(&mut self) -> Text<'_> {
        Text { old: self.old, new: self.new }
    }

    /// Lets `change` work on the text without `escapes`, and spells each changed character as the old one was.
    pub(super) fn unescaped(self, escapes: Escapes, change: impl FnOnce(Text<'_>)) {
        if !may_have_escapes(self.old) || escapes.find(self.old).next().is_none() {
            return change(self);
        }
        let old = escapes.decode(self.old);
        let mut new = old.clone();
        change(Text { old: &old, new: &mut new });
        if new == old {
            return;
        }
        // Stand-ins that were written before must stay, so only what has changed is copied.
        let copy = |to: &mut [u8], from: usize| {
            let pairs = to.iter_mut().zip(old[from..].iter().zip(&new[from..]));
            pairs.filter(|(_, (old, new))| old != new).for_each(|(to, (_, &new))| *to = new);
        };
        let (mut spelled, mut plain) = (0, 0);
        for (range, unit) in escapes.find(self.old) {
            let literal = range.start - spelled;
            copy(&mut self.new[spelled..range.start], plain);
            let decoded = plain + literal..plain + literal + unit.len();
            (spelled, plain) = (range.end, decoded.end);
            if new[decoded.clone()] != old[decoded.clone()] {
                respell(&mut self.new[range], &new[decoded]);
            }
        }
        copy(&mut self.new[spelled..], plain);
    }
}

/// Overwrites the hex digits of an escape with those of `plain`. Stand-ins keep what has a two-character escape.
fn respell(escape: &mut [u8], plain: &[u8]) {
    let lower = escape[1..].iter().any(|byte| matches!(byte, b'a'..=b'f'));
    let upper = !lower && (escape[0] == b'%' || escape.iter().any(u8::is_ascii_uppercase));
    let write = |digits: &mut [u8], number: u16| {
        for (place, digit) in digits.iter_mut().rev().enumerate() {
            let hex = b"0123456789abcdef"[usize::from(number >> (4 * place) & 15)];
            *digit = if upper { hex.to_ascii_uppercase() } else { hex };
        }
    };
    if escape[0] == b'%' {
        return write(&mut escape[1..], plain[0].into());
    }
    let plain = String::from_utf8_lossy(plain);
    for (escape, unit) in escape.chunks_exact_mut(6).zip(plain.encode_utf16().chain([0xfffd])) {
        write(&mut escape[2..], unit);
    }
}

/// A way to spell characters.
#[derive(Clone, Copy, Debug)]
pub(super) enum Escapes {
    /// As in JSON strings, and mostly in Rust's `Debug`.
    Backslash,
    /// As in URLs, forms and cookies.
    Percent,
}

/// What an escape stands for.
#[derive(Clone, Copy)]
enum Unit {
    Byte(u8),
    Char(char),
}

impl Unit {
    fn len(self) -> usize {
        match self {
            Self::Byte(_) => 1,
            Self::Char(char) => char.len_utf8(),
        }
    }
}

impl Escapes {
    /// The escapes to take off `text` next, if it has any.
    pub(super) fn outermost(text: &[u8]) -> Option<Self> {
        may_have_escapes(text).then_some(())?;
        [Self::Backslash, Self::Percent].into_iter().find(|escapes| escapes.find(text).next().is_some())
    }

    /// `text` with every layer of escapes taken off.
    pub(super) fn strip(text: &[u8]) -> Cow<'_, [u8]> {
        let mut text = Cow::Borrowed(text);
        for _ in 0..MAX_LAYERS {
            let Some(escapes) = Self::outermost(&text) else { break };
            text = Cow::Owned(escapes.decode(&text));
        }
        text
    }

    fn decode(self, text: &[u8]) -> Vec<u8> {
        let mut plain = Vec::with_capacity(text.len());
        let mut done = 0;
        for (range, unit) in self.find(text) {
            plain.extend_from_slice(&text[done..range.start]);
            match unit {
                Unit::Byte(byte) => plain.push(byte),
                Unit::Char(char) => plain.extend_from_slice(char.encode_utf8(&mut [0; 4]).as_bytes()),
            }
            done = range.end;
        }
        plain.extend_from_slice(&text[done..]);
        plain
    }

    fn find(self, text: &[u8]) -> impl Iterator<Item = (Range<usize>, Unit)> {
        let lead = if matches!(self, Self::Percent) { b'%' } else { b'\\' };
        let mut done = 0;
        memchr::memchr_iter(lead, text).filter_map(move |at| {
            let (length, unit) = if at < done { None } else { read_escape(&text[at..]) }?;
            done = at + length;
            Some((at..done, unit))
        })
    }
}

#[inline]
fn may_have_escapes(text: &[u8]) -> bool {
    if text.len() < 16 {
        return text.iter().any(|byte| matches!(byte, b'\\' | b'%'));
    }
    memchr::memchr2(b'\\', b'%', text).is_some()
}

fn read_escape(text: &[u8]) -> Option<(usize, Unit)> {
    let hex = |range: Range<usize>| {
        text.get(range)?.iter().try_fold(0, |number, &digit| Some(number << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let byte = match *text.first_chunk()? {
        [b'%', _] => return Some((3, Unit::Byte(hex(1..3)? as u8))),
        [_, b'u'] => {
            let second = hex(8..12).filter(|_| &text[6..8] == b"\\u");
            let char = char::decode_utf16([hex(2..6)?].into_iter().chain(second)).next()?.ok()?;
            return Some((6 * char.len_utf16(), Unit::Char(char)));
        }
        [_, byte @ (b'"' | b'\'' | b'\\' | b'/')] => byte,
        [_, b'n'] => b'\n',
        [_, b'r'] => b'\r',
        [_, b't'] => b'\t',
        [_, b'b'] => 8,
        [_, b'f'] => 12,
        _ => return None,
    };
    Some((2, Unit::Byte(byte)))
}

/// The end of the run of bytes from `start` that are `within`.
pub(super) fn run_end(text: &[u8], start: usize, within: impl Fn(u8) -> bool) -> usize {
    text[start..].iter().position(|&byte| !within(byte)).map_or(text.len(), |length| start + length)
}

/// The start of the run of bytes up to `end` that are `within`.
pub(super) fn run_start(text: &[u8], end: usize, within: impl Fn(u8) -> bool) -> usize {
    text[..end].iter().rposition(|&byte| !within(byte)).map_or(0, |before| before + 1)
}

/// Every run of bytes that are `within`.
pub(super) fn runs(text: &[u8], within: impl Fn(u8) -> bool + Copy) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = run_end(text, end, |byte| !within(byte));
        end = run_end(text, start, within);
        (start < end).then_some(start..end)
    })
}

/// `range` without the bytes at its ends that are `unwanted`.
pub(super) fn trim(text: &[u8], range: Range<usize>, unwanted: impl Fn(u8) -> bool + Copy) -> Range<usize> {
    let part = &text[range.clone()];
    let start = run_end(part, 0, unwanted);
    range.start + start..range.start + run_start(part, part.len(), unwanted).max(start)
}

/// The words in which a short secret is looked for. A date, a decimal or a UUID is one word, and the mask before the
/// last digits of a card is none.
pub(super) fn words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    runs(text, |byte| byte.is_ascii_alphanumeric() || !byte.is_ascii() || matches!(byte, b'.' | b'-')).map(|range| {
        let word = trim(text, range, |byte| !byte.is_ascii_alphanumeric());
        let digits = run_end(&text[..word.end], word.start, |byte| matches!(byte, b'x' | b'X' | b'-'))..word.end;
        let masked = digits.start >= word.start + 4 && text[digits.clone()].iter().all(u8::is_ascii_digit);
        if masked { digits } else { word }
    })
}
