//! A set of strings, and the search for all of them at once.
//!
//! An Aho-Corasick automaton takes longer to build than a whole run may take to redact, and hostile secrets make it
//! quadratic. This search samples the text, and gives up past a budget of work per byte.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::rule::Reach;

/// Every fifth position is tried, since a string of eight bytes has four bytes at five offsets.
const STRIDE: usize = Reach::LONG - 3;
const WORK_PER_BYTE: usize = 64;

pub(super) type Folded = SmallVec<[u8; 48]>;

/// A flow may change the case of a secret, and a form spells its spaces as `+`.
fn fold_byte(byte: u8) -> u8 {
    if byte == b'+' { b' ' } else { byte.to_ascii_lowercase() }
}

pub(super) fn fold(text: &[u8]) -> Folded {
    let mut folded = Folded::from_slice(text);
    folded.iter_mut().for_each(|byte| *byte = fold_byte(*byte));
    folded
}

/// The first eight bytes, folded.
fn head(text: &[u8]) -> u64 {
    text.first_chunk().map_or(0, |bytes: &[u8; 8]| u64::from_le_bytes(bytes.map(fold_byte)))
}

/// Both ends of a string and its length.
fn outline(text: &[u8]) -> u64 {
    head(text).rotate_left(29) ^ head(&text[text.len() - 8..]) ^ text.len() as u64
}

fn sample(bytes: [u8; 4]) -> u64 {
    u64::from(u32::from_le_bytes(bytes) | 0x2020_2020)
}

/// The search gave up.
#[derive(Debug)]
pub(super) struct TooRepetitive;

/// Strings by their number, equal when [folded](fold).
#[derive(Clone, Debug, Default)]
pub(super) struct Dictionary {
    numbers: HashMap<Folded, usize>,
    /// The heads and lengths of the strings that are searched for, in order.
    heads: Vec<(u64, Reverse<usize>)>,
    /// A bit for each of their samples and outlines. Its length is a power of two.
    filter: Vec<u64>,
}

impl Dictionary {
    /// The number of `text`. Strings are numbered from 0 as they come.
    pub(super) fn insert(&mut self, text: &[u8]) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(fold(text)).or_insert(next)
    }

    pub(super) fn get(&self, text: &[u8]) -> Option<usize> {
        self.numbers.get(&fold(text)).copied()
    }

    /// Prepares the search for the [long](Reach::LONG) strings that are `wanted`.
    pub(super) fn index(&mut self, wanted: impl Fn(usize) -> bool) {
        let mut filter = vec![0; (self.numbers.len() * 16).next_power_of_two().max(64)];
        let mut set = |key| {
            let (word, bit) = slot(key, filter.len());
            filter[word] |= bit;
        };
        for (text, _) in self.numbers.iter().filter(|(text, number)| text.len() >= Reach::LONG && wanted(**number)) {
            self.heads.push((head(text), Reverse(text.len())));
            set(outline(text));
            for &bytes in text[..Reach::LONG].array_windows::<4>() {
                for pluses in 0..if bytes.contains(&b' ') { 16 } else { 1 } {
                    let spell = |at: usize| if bytes[at] == b' ' && pluses >> at & 1 == 1 { b'+' } else { bytes[at] };
                    set(sample(std::array::from_fn(spell)));
                }
            }
        }
        self.heads.sort_unstable();
        self.heads.dedup();
        self.filter = filter;
    }

    #[inline]
    fn may_have(&self, key: u64) -> bool {
        let (word, bit) = slot(key, self.filter.len());
        self.filter[word] & bit != 0
    }

    /// Offers `take` the strings in `text` from the left, the longest first, and goes on after each that it takes.
    pub(super) fn search(
        &self,
        text: &[u8],
        mut take: impl FnMut(usize, Range<usize>) -> bool,
    ) -> Result<(), TooRepetitive> {
        if self.heads.is_empty() {
            return Ok(());
        }
        let mut budget = text.len() * WORK_PER_BYTE;
        let mut spend = |work: usize| budget.checked_sub(work).map(|left| budget = left).ok_or(TooRepetitive);
        let mut done = 0;
        let blocks = text.get(STRIDE - 1..).unwrap_or_default();
        let (whole, rest) = blocks.as_chunks::<STRIDE>();
        let samples = whole.iter().map(|&[a, b, c, d, _]| [a, b, c, d]).chain(rest.first_chunk().copied());
        samples.enumerate().try_for_each(|(block, bytes)| {
            if !self.may_have(sample(bytes)) {
                return Ok(());
            }
            for start in block * STRIDE..(block + 1) * STRIDE {
                if start < done {
                    continue;
                }
                let rest = &text[start..];
                let head = head(rest);
                let first = self.heads.partition_point(|entry| *entry < (head, Reverse(rest.len())));
                for &(_, Reverse(length)) in self.heads[first..].iter().take_while(|entry| entry.0 == head) {
                    spend(1)?;
                    if self.may_have(outline(&rest[..length])) {
                        spend(length)?;
                        if self.get(&rest[..length]).is_some_and(|number| take(number, start..start + length)) {
                            done = start + length;
                            break;
                        }
                    }
                }
            }
            Ok(())
        })
    }
}

#[inline]
fn slot(key: u64, words: usize) -> (usize, u64) {
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 36) as usize & (words - 1), 1 << (hash >> 58))
}
