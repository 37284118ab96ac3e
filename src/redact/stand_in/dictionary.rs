//! A set of strings, and the search for all of them at once.
//!
//! An Aho-Corasick automaton takes longer to build than a whole run may take to redact, and hostile secrets make it
//! quadratic. This search samples the text, and gives up past a budget of work per byte.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::redact::rules::treatment::Reach;

/// Every fifth position is tried, since a string of eight bytes has four bytes at five offsets.
const STRIDE: usize = Reach::LONG - 3;
const WORK_PER_BYTE: usize = 32;

/// Text that is needed only for a moment, and is mostly short enough for the stack.
pub(crate) type Folded = SmallVec<[u8; 64]>;

/// A flow may change the case of a secret, and a form spells its spaces as `+`.
static FOLDED: [u8; 256] = {
    let (mut folded, mut byte) = ([0; 256], 0);
    while byte < 256 {
        folded[byte] = (byte as u8).to_ascii_lowercase();
        byte += 1;
    }
    folded[b'+' as usize] = b' ';
    folded
};

pub(crate) fn fold(text: &[u8]) -> Folded {
    let mut folded = Folded::from_slice(text);
    folded.iter_mut().for_each(|byte| *byte = FOLDED[usize::from(*byte)]);
    folded
}

/// The first eight bytes, folded.
fn head(text: &[u8]) -> u64 {
    text.first_chunk().map_or(0, |bytes: &[u8; 8]| u64::from_le_bytes(bytes.map(|byte| FOLDED[usize::from(byte)])))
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
pub(crate) struct TooRepetitive;

/// Strings by their number, equal when [folded](fold).
#[derive(Clone, Debug, Default)]
pub(crate) struct Dictionary {
    numbers: HashMap<Box<[u8]>, usize>,
    /// The heads and lengths of the strings that are searched for, in order.
    heads: Vec<(u64, Reverse<usize>)>,
    /// A bit is set for each of their samples and outlines. Its length is a power of two.
    filter: Vec<u8>,
}

impl Dictionary {
    /// The number of `text`. Strings are numbered from 0 as they come.
    pub(crate) fn insert(&mut self, text: &[u8]) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(fold(text).into_boxed_slice()).or_insert(next)
    }

    pub(crate) fn get(&self, text: &[u8]) -> Option<usize> {
        self.numbers.get(&fold(text)[..]).copied()
    }

    /// Prepares the search for the [long](Reach::LONG) strings that are `wanted`.
    pub(crate) fn index(&mut self, wanted: impl Fn(usize) -> bool) {
        let mut filter = vec![0; (self.numbers.len() * 16).next_power_of_two().clamp(128, 1 << 21)];
        let mut set = |key| {
            let (byte, bit) = slot(key, filter.len());
            filter[byte] |= bit;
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
        has(&self.filter, key)
    }

    /// Offers `take` the strings in `text` from the left, the longest first, and goes on after each that it takes.
    pub(crate) fn search(
        &self,
        text: &[u8],
        mut take: impl FnMut(usize, Range<usize>) -> bool,
    ) -> Result<(), TooRepetitive> {
        if self.heads.is_empty() {
            return Ok(());
        }
        let mut budget = text.len() * WORK_PER_BYTE;
        let mut spend = |work: usize| budget.checked_sub(work).map(|left| budget = left).ok_or(TooRepetitive);
        let mut block = 0;
        while let Some(hit) = self.next_block(text, block) {
            for start in hit..hit + STRIDE {
                let rest = &text[start..];
                let head = head(rest);
                let first = self.heads.partition_point(|entry| *entry < (head, Reverse(rest.len())));
                for &(_, Reverse(length)) in self.heads[first..].iter().take_while(|entry| entry.0 == head) {
                    spend(1)?;
                    if self.may_have(outline(&rest[..length])) {
                        spend(length)?;
                        if self.get(&rest[..length]).is_some_and(|number| take(number, start..start + length)) {
                            block = start + length;
                            break;
                        }
                    }
                }
                if block > start {
                    break;
                }
            }
            block = block.max(hit + STRIDE);
        }
        Ok(())
    }

    /// The first of the next [`STRIDE`] positions, from `start` on, at one of which a string may begin.
    #[inline(never)]
    fn next_block(&self, text: &[u8], start: usize) -> Option<usize> {
        let filter = Some(&self.filter[..]).filter(|filter| !filter.is_empty())?;
        let may_begin = |bytes: &[u8; 4]| has(filter, sample(*bytes));
        let (blocks, rest) = text.get(start + STRIDE - 1..)?.as_chunks::<STRIDE>();
        let block = blocks.iter().position(|[bytes @ .., _]| may_begin(bytes));
        let last = || rest.first_chunk().is_some_and(may_begin).then_some(blocks.len());
        block.or_else(last).map(|block| start + block * STRIDE)
    }
}

/// The byte and the bit for `key` in a filter of this length.
#[inline]
fn slot(key: u64, length: usize) -> (usize, u8) {
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 40) as usize & (length - 1), 1 << (hash >> 61))
}

#[inline]
fn has(filter: &[u8], key: u64) -> bool {
    let (byte, bit) = slot(key, filter.len());
    filter[byte] & bit != 0
}
