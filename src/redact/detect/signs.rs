//! Finds the few places in a text at which the [screen](super::screen) must stop, 64 bytes at a time.
//!
//! A *sign* is a byte of which some kind of secret, or the text before it, always has one. Those that ordinary data is
//! full of, such as the `-` of a date or the `_` of a field's name, are ruled out here by their neighbours. A place too
//! many only costs time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x16, u8x64};

use super::{cards, encoded, shapes};

const BLOCK: usize = 64;

/// So many bytes are read before any of their signs is judged, since a call would push the tables out of the registers.
pub(super) const STRETCH: usize = 8 * BLOCK;

/// How many bytes on either side of a sign are looked at.
const MARGIN: usize = 3;

type Masks = [u64; 1 + STRETCH / BLOCK];

/// The signs of one stretch of a text.
pub(super) struct Signs {
    /// The offsets of the colons that follow a quote, with room for a last group of four.
    keys: [u16; STRETCH / 2 + 4],
    key_count: usize,
    /// For each block, a bit for each other sign.
    others: [u64; STRETCH / BLOCK],
    /// Whether a run of digits and gaps reaches the length of the shortest card number in this stretch.
    pub(super) has_long_number: bool,
    /// The same for the digits that [`encoded::starts_as_text`] reads.
    pub(super) has_long_word: bool,
    /// A bit for each byte that such a number may have, block by block. The last block of the stretch before comes
    /// first, since a number may begin there.
    numeric: Masks,
    /// The same for such a word.
    unbroken: Masks,
}

impl Signs {
    pub(super) fn new() -> Self {
        let (key_count, others, has_long_number, has_long_word, numeric, unbroken) = Default::default();
        Self { keys: [0; _], key_count, others, has_long_number, has_long_word, numeric, unbroken }
    }

    /// Reads the stretch from `start`, which must follow the one that was read before.
    pub(super) fn read(&mut self, text: &[u8], start: usize) {
        dispatch!(Level::new(), simd => self.read_with(simd, text, start));
    }

    #[inline]
    pub(super) fn keys(&self) -> impl Iterator<Item = usize> {
        self.keys[..self.key_count].iter().map(|&offset| offset.into())
    }

    /// Whether any of the signs that end no key `is_suspect`, given its offset.
    #[inline]
    pub(super) fn any_other(&self, mut is_suspect: impl FnMut(usize) -> bool) -> bool {
        self.others.iter().fold(0, |all, bits| all | bits) != 0
            && self.others.into_iter().enumerate().any(|(block, mut bits)| {
                while bits != 0 && !is_suspect(block * BLOCK + bits.trailing_zeros() as usize) {
                    bits &= bits - 1;
                }
                bits != 0
            })
    }

    #[inline(always)]
    fn read_with<S: Simd>(&mut self, simd: S, text: &[u8], start: usize) {
        let mut count = 0;
        for masks in [&mut self.numeric, &mut self.unbroken] {
            *masks = std::array::from_fn(|index| if index == 0 { masks[masks.len() - 1] } else { 0 });
        }
        self.others = [0; _];
        for (index, at) in (0..STRETCH / BLOCK).map(|index| (index, start + index * BLOCK)) {
            if at >= text.len() {
                break;
            }
            let edge;
            let window = match text.get(at.wrapping_sub(MARGIN)..).and_then(<[u8]>::first_chunk) {
                Some(window) => window,
                None => {
                    edge = padded(text, at);
                    &edge
                }
            };
            let block = Block::of(simd, window);
            (self.others[index], self.numeric[index + 1]) = (block.others, block.numeric);
            self.unbroken[index + 1] = block.unbroken;
            count = list_bits(block.keys, at - start, &mut self.keys, count);
        }
        self.key_count = count;
        self.has_long_number = has_run::<{ cards::SHORTEST }>(&self.numeric);
        self.has_long_word = has_run::<{ encoded::START }>(&self.unbroken);
    }
}

/// For each byte, 256 if it is a sign beside some neighbours, and 1 if a card number may have it.
static WEIGHTS: [u16; 256] = {
    let (mut weights, mut byte) = ([0; 256], 0);
    while byte < 256 {
        let sets = BYTE_SETS[0][byte % 16] & BYTE_SETS[1][byte / 16];
        let may_be_sign = sets & ALWAYS_SIGNS != 0 || matches!(byte as u8, b':' | b'-' | b'_');
        weights[byte] = (may_be_sign as u16) << 8 | (sets & DIGITS_AND_GAPS != 0) as u16;
        byte += 1;
    }
    weights
};

#[inline]
pub(super) fn may_be_sign(byte: u8) -> bool {
    WEIGHTS[usize::from(byte)] >= 256
}

/// How many bytes of a `text` of under 256 may be signs, and how many may be part of a card number.
#[inline]
pub(super) fn count(text: &[u8]) -> (usize, usize) {
    let sum: usize = text.iter().map(|&byte| usize::from(WEIGHTS[usize::from(byte)])).sum();
    (sum / 256, sum % 256)
}

/// The block at `at` with its margins, and with commas where the text has ended.
#[inline]
fn padded(text: &[u8], at: usize) -> [u8; BLOCK + 2 * MARGIN] {
    let (mut window, first) = ([b','; _], at.saturating_sub(MARGIN));
    let bytes = &text[first..text.len().min(at + BLOCK + MARGIN)];
    window[first + MARGIN - at..][..bytes.len()].copy_from_slice(bytes);
    window
}

/// Whether `LENGTH` set bits stand in a row, within a block or from one into the next. It must be at most 32.
#[inline(always)]
fn has_run<const LENGTH: usize>(masks: &Masks) -> bool {
    let mut found = 0;
    for index in 1..masks.len() {
        let (mut runs, mut length) = ([masks[index], masks[index - 1] >> 32 | masks[index] << 32], 1);
        while length < LENGTH {
            let step = length.min(LENGTH - length);
            (runs, length) = ([runs[0] & runs[0] << step, runs[1] & runs[1] << step], length + step);
        }
        found |= runs[0] | runs[1];
    }
    found != 0
}

/// Writes the places of `bits` into `list` from `count` on, and gives the new count. Four are written whether or not
/// there are so many, since the end of an exact loop is what the processor would mispredict most.
#[inline(always)]
fn list_bits(mut bits: u64, offset: usize, list: &mut [u16], count: usize) -> usize {
    let total = count + bits.count_ones() as usize;
    for group in list[count..].as_chunks_mut::<4>().0 {
        for place in group {
            *place = offset as u16 + bits.trailing_zeros() as u16;
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
    total
}

/// Two tables of 16 bytes. A pair of indexes is in a set if its two entries share that set's bit.
type Sets = [[u8; 16]; 2];

/// Sets of bytes, by their low and their high half. The bytes of one set have the same high half.
const BYTES: [&[u8]; 8] = [b"$%&'+", b"<=", b"@ABIJK", b"W[\\", b"0123456789", b" +-", b" \",-.", b"_"];
const ALWAYS_SIGNS: u8 = 0b1111;
const DIGITS_AND_GAPS: u8 = 0b11_0000;
const WORD_BREAKS: u8 = 0b1100_0000;

const BYTE_SETS: Sets = {
    let (mut sets, mut set) = ([[0; 16]; 2], 0);
    while set < BYTES.len() {
        let mut rest = BYTES[set];
        while let [byte, tail @ ..] = rest {
            assert!(*byte >> 4 == BYTES[set][0] >> 4);
            sets[0][*byte as usize % 16] |= 1 << set;
            sets[1][*byte as usize / 16] |= 1 << set;
            rest = tail;
        }
        set += 1;
    }
    sets
};

/// The low halves of the two bytes before the `-` or `_` of a well-known prefix.
const PREFIX_SETS: Sets = {
    let (mut sets, mut index, mut taken) = ([[0; 16]; 2], 0, 0);
    while let Some(prefix) = shapes::up_to_anchor(index) {
        if let [.., b'-' | b'_'] = prefix {
            let (first, second) = (prefix[prefix.len() - 3] as usize % 16, prefix[prefix.len() - 2] as usize % 16);
            if sets[0][first] == 0 {
                sets[0][first] = 1 << (taken % 8);
                taken += 1;
            }
            sets[1][second] |= sets[0][first];
        }
        index += 1;
    }
    sets
};

/// A bit for each byte of a block.
struct Block {
    keys: u64,
    others: u64,
    numeric: u64,
    unbroken: u64,
}

impl Block {
    #[inline(always)]
    fn of<S: Simd>(simd: S, window: &[u8; BLOCK + 2 * MARGIN]) -> Self {
        let [third, second, before, here, after, last] = [
            Bytes::at(simd, window, 0),
            Bytes::at(simd, window, 1),
            Bytes::at(simd, window, 2),
            Bytes::at(simd, window, 3),
            Bytes::at(simd, window, 4),
            Bytes::at(simd, window, 6),
        ];
        let sets = here.pair_in(Bytes(here.0 >> 4), &BYTE_SETS);
        let (colons, hyphens) = (here.are(b':'), here.are(b'-'));
        let among_digits = second.are_digits() & before.are_digits() & after.are_digits();
        let keys = colons & before.are(b'"');
        let in_times = among_digits & (third.are(b'T') | third.are(b':') | third.are(b' '));
        let in_phones = hyphens & among_digits & last.are_digits();
        let in_prefixes = (hyphens | here.are(b'_')) & !second.pair_in(before, &PREFIX_SETS).are(0);
        Self {
            keys: keys.to_bitmask(),
            others: (!sets.lack(ALWAYS_SIGNS) | colons & !(keys | in_times) | in_phones | in_prefixes).to_bitmask(),
            numeric: !sets.lack(DIGITS_AND_GAPS).to_bitmask(),
            unbroken: sets.lack(WORD_BREAKS).to_bitmask(),
        }
    }
}

/// Closures would not be compiled for the processor that was found, so these tests are functions that are always
/// inlined.
#[derive(Clone, Copy)]
struct Bytes<S: Simd>(u8x64<S>);

impl<S: Simd> Bytes<S> {
    #[inline(always)]
    fn at(simd: S, window: &[u8], offset: usize) -> Self {
        Self(u8x64::from_slice(simd, &window[offset..offset + BLOCK]))
    }

    #[inline(always)]
    fn are(self, byte: u8) -> mask8x64<S> {
        self.0.simd_eq(byte)
    }

    #[inline(always)]
    fn are_digits(self) -> mask8x64<S> {
        (self.0 - b'0').simd_le(9)
    }

    #[inline(always)]
    fn lack(self, bits: u8) -> mask8x64<S> {
        (self.0 & bits).simd_eq(0)
    }

    /// The `sets` that the low halves of these bytes and of the `others` are in.
    #[inline(always)]
    fn pair_in(self, others: Self, sets: &Sets) -> Self {
        Self(self.look_up(&sets[0]) & others.look_up(&sets[1]))
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16]) -> u8x64<S> {
        u8x64::block_splat(u8x16::from_slice(self.0.simd, table)).swizzle_dyn_within_blocks(self.0 & 15)
    }
}

#[test]
fn no_sign_is_missed_at_any_offset() {
    use super::personal;

    let prefixes = (0..).map_while(shapes::up_to_anchor).map(|prefix| str::from_utf8(prefix).unwrap());
    let words = "\" \": : :// = @ % & ' + < [ \\ $2b$ _ - T12:30 x12:30 Bearer 4242 424242424242 é , . cGxhbj1wcm8mcGFzc3dvcmQ9";
    let words: Vec<_> =
        words.split(' ').chain(prefixes).chain([" ", "(415) 555-0143", "4242 4242 4242 4242"]).collect();
    let (rng, mut found) = (&mut fastrand::Rng::with_seed(1), [0; 3]);
    for _ in 0..20_000 {
        let padding = "z,".repeat(300);
        let lead = [rng.usize(..140), rng.usize(STRETCH - 40..STRETCH + 8)][rng.usize(..2)];
        let middle: String = (0..rng.usize(1..5)).map(|_| *rng.choice(&words).unwrap()).collect();
        let text = [&padding[600 - lead..], &middle, &padding[1..rng.choice([1, 3, 70]).unwrap()]].concat();
        let (text, mut signs) = (text.as_bytes(), Signs::new());
        let (mut places, mut has_number, mut has_word) = (Vec::new(), false, false);
        for start in (0..text.len()).step_by(STRETCH) {
            signs.read(text, start);
            places.extend(signs.keys().map(|offset| start + offset));
            signs.any_other(|offset| {
                places.push(start + offset);
                false
            });
            (has_number, has_word) = (has_number | signs.has_long_number, has_word | signs.has_long_word);
        }
        for at in lead..lead + middle.len() {
            let is_sign = match text[at..] {
                [b':', b'0'..=b'9', ..] if text[..at].ends_with(b"T12") => continue,
                [b':', b'0'..=b'9', ..] if matches!(text[..at], [.., b':' | b' ', b'0'..=b'9', b'0'..=b'9']) => {
                    continue;
                }
                [b':' | b'=' | b'@' | b'%' | b'&' | b'\'' | b'+' | b'<' | b'[' | b'\\', ..] => true,
                [b'-', ..] if personal::american_number_at(text, at).is_some() => true,
                _ => at >= 2 && shapes::has_prefix_at(text, at),
            };
            let is_word = encoded::starts_as_text(&text[at..]);
            assert!((!is_sign || places.contains(&at)) && (!is_word || has_word), "{at} in {}", text.escape_ascii());
            found = [found[0] + usize::from(is_sign), found[1] + usize::from(is_word), found[2]];
        }
        assert!(has_number || !cards::any_in(text), "{}", text.escape_ascii());
        assert!(places.iter().all(|at| (lead..lead + middle.len()).contains(at)), "{}", text.escape_ascii());
        found[2] += usize::from(cards::any_in(text));
    }
    assert!(found.iter().all(|count| *count > 100), "{found:?}");
}
