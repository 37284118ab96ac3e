//! Card numbers.

use std::ops::Range;

use smallvec::SmallVec;

use crate::redact::text::{run_end, run_start};

pub(super) const SHORTEST: usize = 13;

/// What may stand between groups of digits. A form spells a space as `+`.
pub(crate) fn is_gap(byte: u8) -> bool {
    matches!(byte, b' ' | b'-' | b'+')
}

/// Card numbers, whole or in groups.
pub(crate) fn find(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let within = |byte: u8| byte.is_ascii_digit() || is_gap(byte);
    let (mut probe, mut starts) = (0, 0..0);
    std::iter::from_fn(move || {
        loop {
            if let Some(card) = starts.find_map(|start| card_at(text, start)) {
                starts.start = card.end;
                return Some(card);
            }
            probe = digit_window(text, probe)?;
            let run = run_start(text, probe, within)..run_end(text, probe, within);
            probe = run.end;
            starts = run.start..(run.end + 1).saturating_sub(SHORTEST);
        }
    })
}

/// Finds six bytes in a row that a card number may have. Trying every eighth place is enough to hit each card.
#[inline]
fn digit_window(text: &[u8], from: usize) -> Option<usize> {
    const ONES: u64 = 0x0101_0101_0101;
    let fits =
        |window: &[u8]| window.len() >= 6 && window[..6].iter().all(|&byte| byte.is_ascii_digit() || is_gap(byte));
    let (words, rest) = text[from..].as_chunks::<8>();
    // Digits and gaps lie in 0x20..0x40, where letters do not.
    let found = words.iter().position(|word| u64::from_le_bytes(*word) & (ONES * 0xe0) == ONES * 0x20 && fits(word));
    found.or_else(|| fits(rest).then_some(words.len())).map(|index| from + 8 * index)
}

/// Whether `text` holds a card number.
pub(crate) fn any_in(text: &[u8]) -> bool {
    digit_window(text, 0).is_some_and(|at| find(&text[at.saturating_sub(SHORTEST)..]).next().is_some())
}

fn card_at(text: &[u8], start: usize) -> Option<Range<usize>> {
    let joined = match text[..start] {
        [.., b'\\', b'n' | b'r' | b't'] | [] => false,
        [.., b'0'..=b'9', b'.'] => true,
        [.., before, b'-'] => before.is_ascii_hexdigit() && text.get(start + 4) == Some(&b'-'),
        [.., before] => before.is_ascii_alphanumeric(),
    };
    if joined || !matches!(text[start], b'2'..=b'6') {
        return None;
    }
    let (mut digits, mut count, mut at) = ([0; 19], 0, start);
    loop {
        let end = run_end(text, at, |byte| byte.is_ascii_digit());
        let group = &text[at..end];
        digits.get_mut(count..count + group.len())?.copy_from_slice(group);
        count += group.len();
        let next = text.get(end).copied().unwrap_or(b'\n');
        // Ungrouped, these lengths are far more often a barcode or a 64-bit id.
        let is_usual = at > start || !matches!(count, 13 | 19);
        if is_usual && is_issued(&digits[..count]) && passes_luhn(&digits[..count]) && !next.is_ascii_alphanumeric() {
            return Some(start..end);
        }
        if !matches!(group.len(), 4 | 6) || !is_gap(next) {
            return None;
        }
        at = end + 1;
    }
}

/// Whether `text` has the start and the usual length of a card number, whatever its checksum.
pub(crate) fn is_shaped(text: &[u8]) -> bool {
    (15..=19).contains(&text.len()) && text.iter().all(|&byte| byte.is_ascii_digit() || is_gap(byte)) && {
        let digits: SmallVec<[u8; 19]> = text.iter().copied().filter(u8::is_ascii_digit).collect();
        matches!(digits.len(), 15 | 16) && is_issued(&digits)
    }
}

/// Whether a card network issues numbers with this start and length.
pub(crate) fn is_issued(digits: &[u8]) -> bool {
    matches!(
        (digits, digits.len()),
        ([b'4', ..], 13 | 16 | 19)
            | ([b'5', b'0'..=b'8', ..] | [b'2', b'2'..=b'7', ..], 16)
            | ([b'3', b'4' | b'7', ..], 15)
            | ([b'3', b'0' | b'6' | b'8' | b'9', ..], 14 | 16)
            | ([b'3', b'5', ..] | [b'6', ..], 16 | 19)
    )
}

pub(crate) fn passes_luhn(digits: &[u8]) -> bool {
    let weighted = digits.iter().rev().enumerate().map(|(place, digit)| u32::from(digit & 15) << (place % 2));
    weighted.map(|value| value / 10 + value % 10).sum::<u32>() % 10 == 0
}
