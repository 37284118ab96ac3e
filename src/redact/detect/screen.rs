//! The quick look that most values never get past. It allocates nothing.
//!
//! It reads JSON as plain text. It may suspect a clean value, but never clears one in which the default rules or the
//! user's names would find a secret.

use super::{cards, pairs, shapes};
use crate::redact::rules::names::Names;

const BLOCK: usize = 64;

/// Whether `text` may hold a secret.
pub(crate) fn suspects(text: &[u8], names: &Names) -> bool {
    has_suspect_sign(text, names) || cards::any_in(text)
}

const fn is_sign(byte: u8) -> bool {
    (byte == b':') | (byte == b'=') | (byte == b'@') | (byte == b'%') | (byte == b'\\') | shapes::is_anchor(byte)
}

static SIGNS: [bool; 256] = {
    let (mut signs, mut byte) = ([false; 256], 0);
    while byte < 256 {
        signs[byte] = is_sign(byte as u8);
        byte += 1;
    }
    signs
};

fn has_suspect_sign(text: &[u8], names: &Names) -> bool {
    let (blocks, rest) = text.as_chunks();
    let last = match text.last_chunk() {
        Some(last) if rest.len() > BLOCK / 4 => signs(last) >> (BLOCK - rest.len()),
        _ => rest.iter().rev().fold(0, |signs, &byte| signs * 2 + u64::from(SIGNS[usize::from(byte)])),
    };
    for index in 0..=blocks.len() {
        let mut signs = blocks.get(index).map_or(last, signs);
        while signs != 0 {
            let at = index * BLOCK + signs.trailing_zeros() as usize;
            let suspect = match text[at] {
                b':' => !is_quiet_key(text, at, names) && is_suspect(text, at, names),
                b'=' | b'@' | b'%' | b'\\' => is_suspect(text, at, names),
                _ => shapes::has_prefix_at(text, at),
            };
            if suspect {
                return true;
            }
            signs &= signs - 1;
        }
    }
    false
}

/// A bit for each sign in `block`. Written so that the compiler compares many bytes at once.
#[inline(never)]
fn signs(block: &[u8; BLOCK]) -> u64 {
    let mut flags = [0; BLOCK];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(is_sign(byte));
    }
    let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |signs, flags| signs << 8 | gather(flags))
}

/// Settles the commonest sign, the colon after a short JSON key, with no loop over the key.
#[inline]
fn is_quiet_key(text: &[u8], at: usize, names: &Names) -> bool {
    const ONES: u128 = u128::MAX / 255;
    let [before @ .., b'"'] = &text[..at] else { return false };
    // The nearest byte is the lowest, so the lowest bit of `quotes` is exact.
    let window = match before.last_chunk() {
        Some(window) => u128::from_be_bytes(*window),
        None => before.iter().fold(0, |window, &byte| window << 8 | u128::from(byte)),
    };
    let others = window ^ (ONES * u128::from(b'"'));
    let quotes = others.wrapping_sub(ONES) & !others & (ONES << 7);
    let name = || &text[at - 1 - quotes.trailing_zeros() as usize / 8..at - 1];
    quotes != 0 && names.class_of_packed(window & (quotes ^ (quotes - 1)), name).is_quiet()
}

#[inline(never)]
fn is_suspect(text: &[u8], at: usize, names: &Names) -> bool {
    match text[at..] {
        [b'@', ..] => text[..at].last().is_some_and(|&before| before != b' '),
        [b'%', high, low, ..] => high.is_ascii_hexdigit() && low.is_ascii_hexdigit(),
        [b'\\', next, ..] => matches!(next, b'u' | b'/' | b'\'') || text[..at].ends_with(b"\\"),
        [b':', b'0'..=b'9', ..] if matches!(text[..at], [.., b'T' | b':' | b' ', b'0'..=b'9', b'0'..=b'9']) => false,
        [sign @ (b':' | b'='), ..] => pairs::name_before(text, at).is_none_or(|range| {
            let name = &text[range.clone()];
            let escaped = text[..range.start].ends_with(b"\\");
            escaped || sign == b'=' && pairs::is_oauth(name) || !names.class(name).is_quiet()
        }),
        _ => false,
    }
}
