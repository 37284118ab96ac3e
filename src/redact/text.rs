//! Text that is being redacted.
//!
//! A stand-in is as long as its secret in every spelling. So redaction reads one buffer and overwrites a copy of it,
//! offsets never shift, and `Content-Length` stays true.

use std::ops::Range;

pub(super) use super::escapes::Escapes;

/// The byte order mark, which editors and spreadsheets put at the start of a file.
pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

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

    /// Lets `change` work on a form's value with a space for each `+`.
    pub(super) fn with_spaces(self, change: impl FnOnce(Text<'_>)) {
        let old: Vec<u8> = self.old.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        let mut new = old.clone();
        change(Text { old: &old, new: &mut new });
        copy_changes(self.new, &old, &new);
    }

    /// Lets `change` work on text that was broken into lines as if it were one. A blank after a break is part of it.
    pub(super) fn unbroken(self, change: impl FnOnce(Text<'_>)) {
        if !self.old.contains(&b'\n') {
            return change(self);
        }
        let is_break = |at: usize| matches!(self.old[..=at], [.., b'\r' | b'\n'] | [.., b'\n', b' ' | b'\t']);
        let places = || (0..self.old.len()).filter(|&at| !is_break(at));
        let old: Vec<u8> = places().map(|at| self.old[at]).collect();
        let mut new = old.clone();
        change(Text { old: &old, new: &mut new });
        let changed = places().zip(new).filter(|&(at, new)| new != self.old[at]);
        changed.for_each(|(at, new)| self.new[at] = new);
    }

    /// Lets `change` work on the text without `escapes`, and spells each changed character as the old one was.
    #[inline]
    pub(super) fn unescaped(self, escapes: Escapes, change: impl FnOnce(Text<'_>)) {
        if !escapes.are_in(self.old) {
            return change(self);
        }
        let old = escapes.decode(self.old);
        let mut new = old.clone();
        change(Text { old: &old, new: &mut new });
        if new == old {
            return;
        }
        let copy = |to: &mut [u8], from: usize| copy_changes(to, &old[from..], &new[from..]);
        let (mut spelled, mut plain) = (0, 0);
        for (range, unit) in escapes.find(self.old) {
            let literal = range.start - spelled;
            copy(&mut self.new[spelled..range.start], plain);
            let decoded = plain + literal..plain + literal + unit.len();
            (spelled, plain) = (range.end, decoded.end);
            if new[decoded.clone()] != old[decoded.clone()] {
                escapes.respell(&mut self.new[range], &new[decoded]);
            }
        }
        copy(&mut self.new[spelled..], plain);
    }
}

/// Stand-ins that were written before must stay, so only what has changed is copied.
fn copy_changes(to: &mut [u8], old: &[u8], new: &[u8]) {
    let pairs = to.iter_mut().zip(old.iter().zip(new));
    pairs.filter(|(_, (old, new))| old != new).for_each(|(to, (_, &new))| *to = new);
}

/// Whether `word` is one of some others, in any case.
pub(super) fn is_any(word: &[u8], of: &[&str]) -> bool {
    of.iter().any(|listed| listed.as_bytes().eq_ignore_ascii_case(word))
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

/// Where `part`, which is a slice of `text`, lies in it.
pub(super) fn range_in(text: &[u8], part: &[u8]) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
    (start + part.len() <= text.len()).then(|| start..start + part.len())
}

/// The character that `text` starts with, if it is UTF-8 there.
#[inline]
pub(super) fn first_char(text: &[u8]) -> Option<char> {
    match text {
        [first @ ..128, ..] => Some(char::from(*first)),
        _ => text[..text.len().min(4)].utf8_chunks().next()?.valid().chars().next(),
    }
}

/// The words in which a short secret is looked for. A date, a decimal or a UUID is one word, and the mask before the
/// last digits of a card is none.
pub(super) fn words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // For each byte, whether it belongs to a word, or `None` if only its whole character tells.
    static IN_WORD: [Option<bool>; 256] = {
        let (mut table, mut byte) = ([None; 256], 0_u8);
        while byte < 128 {
            table[byte as usize] = Some(byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-'));
            byte += 1;
        }
        table
    };
    let pass_over = move |mut at: usize, in_word: bool| loop {
        at = run_end(text, at, |byte| IN_WORD[usize::from(byte)] == Some(in_word));
        if text.get(at).is_none_or(u8::is_ascii) {
            return at;
        }
        let char = first_char(&text[at..]);
        if char.is_none_or(|char| char.is_alphanumeric() || char == char::REPLACEMENT_CHARACTER) != in_word {
            return at;
        }
        at += char.map_or(1, char::len_utf8);
    };
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = pass_over(end, false);
        end = pass_over(start, true);
        // Most words have nothing to take off.
        if matches!(text[start..end], [b'a'..=b'w' | b'A'..=b'W', .., b'a'..=b'z']) {
            return Some(start..end);
        }
        let word = trim(text, start..end, |byte| matches!(byte, b'.' | b'-'));
        let digits = run_end(&text[..word.end], word.start, |byte| matches!(byte, b'x' | b'X' | b'-'))..word.end;
        let masked = digits.start >= word.start + 4 && text[digits.clone()].iter().all(u8::is_ascii_digit);
        (start < end).then_some(if masked { digits } else { word })
    })
}
