//! What personal data looks like. A name such as `phone` says where to look, and these say whether it is there.

use std::ops::Range;

use super::looks::starts_like;
use crate::redact::rules::vocabulary::List;
use crate::redact::text::{run_end, run_start, runs, trim, words};

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || !byte.is_ascii()
}

/// Whether `text` says what is wrong with a field, as a form's answer does: `{"street": "is required"}`.
pub(crate) fn is_complaint(text: &[u8]) -> bool {
    let mut words = text.split(|byte| matches!(byte, b' ' | b'\'' | b'.'));
    words.any(|word| word.first().is_some_and(u8::is_ascii_lowercase) && List::Complaint.has(word))
}

/// The same, but surely enough to be said of a password.
pub(crate) fn is_verdict(text: &[u8]) -> bool {
    const STARTS: [&str; 7] =
        ["must be at ", "must contain ", "must include ", "is required", "is invalid", "is too ", "can't be blank"];
    STARTS.iter().any(|start| text.starts_with(start.as_bytes()))
}

/// Whether `text` could be a person's name, unlike `#1001` or `shop/site`.
pub(crate) fn is_name(text: &[u8]) -> bool {
    text.trim_ascii().first().is_some_and(|&first| is_letter(first))
        && !text.iter().any(|byte| matches!(byte, b'/' | b'@' | b':' | b'{'))
        && !is_complaint(text)
}

pub(crate) fn starts_name(byte: u8) -> bool {
    byte.is_ascii_uppercase() || !byte.is_ascii()
}

/// Whether `text` is surely a name: two to four words, with capitals at the first and the last.
pub(crate) fn is_full_name(text: &[u8]) -> bool {
    let mut words = runs(text, |byte| !matches!(byte, b' ' | b'+'));
    text.first().is_some_and(|&first| starts_name(first))
        && text.iter().all(|&byte| is_letter(byte) || b" +.,'-".contains(&byte))
        && words.by_ref().skip(1).take(3).last().is_some_and(|last| starts_name(text[last.start]))
        && words.next().is_none()
}

/// The name in `Ada Lovelace <ada@engine.example>`, given where the address starts.
pub(crate) fn name_before_email(text: &[u8], email: usize) -> Option<Range<usize>> {
    let before = text[..email].strip_suffix(b" <")?;
    let end = run_start(before, before.len(), |byte| byte == b'"');
    let from = end.saturating_sub(64);
    let start = from + run_start(&before[from..], end - from, |byte| is_letter(byte) || b" .'-".contains(&byte));
    let words: Vec<_> = words(&text[start..end]).filter(|word| !word.is_empty()).collect();
    let first = words.iter().rev().take(4).take_while(|word| starts_name(text[start + word.start])).last()?;
    Some(start + first.start..end)
}

/// Whether `text` could be a street address, unlike a host, a wallet or an email address.
pub(crate) fn is_street(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    text.iter().any(|&byte| is_letter(byte))
        && text.iter().any(|&byte| matches!(byte, b' ' | b'+' | b'%') || !byte.is_ascii())
        && !text.iter().any(|byte| matches!(byte, b'@' | b':'))
        && !is_complaint(text)
}

fn in_phone(byte: u8) -> bool {
    byte.is_ascii_digit() || matches!(byte, b' ' | b'-' | b'+' | b'(' | b')' | b'.' | b'/')
}

fn digits(text: &[u8]) -> usize {
    text.iter().filter(|byte| byte.is_ascii_digit()).count()
}

/// The phone numbers in a value that is named as holding some.
pub(crate) fn phones(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    runs(text, in_phone).filter_map(|run| {
        let end = run.start + run_start(&text[run.clone()], run.len(), |byte| !byte.is_ascii_digit());
        let phone = trim(text, run.start..end, |byte| b" -./)".contains(&byte));
        let is_in_word = text[..phone.start].last().is_some_and(u8::is_ascii_alphabetic) || text.starts_with(b"/");
        (digits(&text[phone.clone()]) >= 5 && !is_in_word).then_some(phone)
    })
}

/// The international phone number whose `+` is at `at`, which needs no name.
#[inline]
pub(crate) fn phone_at(text: &[u8], at: usize) -> Option<Range<usize>> {
    let is_joined = match text[..at] {
        [.., b'\\', b'n' | b'r' | b't'] | [] => false,
        [.., before] => before.is_ascii_alphanumeric() || matches!(before, b'+' | b'/'),
    };
    if is_joined || !matches!(text.get(at + 1), Some(b'1'..=b'9')) {
        return None;
    }
    let window = &text[..text.len().min(at + 24)];
    let end = run_end(window, at + 1, |byte| byte.is_ascii_digit() || b" -()".contains(&byte));
    let end = run_start(text, end, |byte| !byte.is_ascii_digit());
    let goes_on =
        matches!(text[end..], [b'.', b'0'..=b'9', ..]) || text.get(end).is_some_and(u8::is_ascii_alphanumeric);
    ((10..=15).contains(&digits(&text[at..end])) && !goes_on).then_some(at..end)
}

/// The phone number whose `-` is at `at`, if it is written as `(415) 555-0143`, which needs no name either.
#[inline]
pub(crate) fn american_phone_at(text: &[u8], at: usize) -> Option<Range<usize>> {
    let start = at.checked_sub(9).filter(|&start| text[start] == b'(')?;
    let is_phone = starts_like(&text[start..], b"(000) 000-0000") && !text.get(at + 5).is_some_and(u8::is_ascii_digit);
    is_phone.then_some(start..at + 5)
}

/// Whether `text` is only a number, perhaps in groups or partly masked, with at least this many digits.
pub(crate) fn is_number(text: &[u8], least: usize) -> bool {
    digits(text) >= least
        && text.iter().all(|&byte| byte.is_ascii_digit() || b" -+*xX".contains(&byte) || !byte.is_ascii())
}

/// Whether `text` is a number with a few capitals in it, as some accounts have.
pub(crate) fn is_code(text: &[u8]) -> bool {
    digits(text) >= 4 && text.len() <= 20 && text.iter().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}

/// Where the parts of a date are in its text.
pub(crate) struct DateLayout {
    /// The year, the month and the day.
    pub(crate) parts: [Range<usize>; 3],
    pub(crate) date: [u16; 3],
    /// Whether the month and the day could also be read the other way round.
    pub(crate) is_ambiguous: bool,
}

/// Reads `1971-03-09`, `19710309`, `9.3.1971` or `03/09/1971`.
pub(crate) fn date_layout(text: &[u8]) -> Option<DateLayout> {
    let number = |part: &Range<usize>| str::from_utf8(&text[part.clone()]).ok()?.parse::<u16>().ok();
    let groups: Vec<_> = runs(text, |byte| byte.is_ascii_digit()).take(4).collect();
    let (parts, is_ambiguous) = match &groups[..] {
        _ if text.len() > 10 => return None,
        [all] if all.len() == 8 && text.len() == 8 => ([0..4, 4..6, 6..8], false),
        [year, month, day] if year.len() == 4 => ([year.clone(), month.clone(), day.clone()], false),
        [first, second, year] if year.len() == 4 => {
            let is_american = number(second)? > 12 || number(first)? <= 12 && text[first.end] == b'/';
            let (month, day) = if is_american { (first, second) } else { (second, first) };
            ([year.clone(), month.clone(), day.clone()], number(day)? <= 12)
        }
        _ => return None,
    };
    let date @ [year, month, day] = [number(&parts[0])?, number(&parts[1])?, number(&parts[2])?];
    let is_valid = (1001..9999).contains(&year) && (1..=12).contains(&month) && (1..=31).contains(&day);
    is_valid.then_some(DateLayout { parts, date, is_ambiguous })
}
