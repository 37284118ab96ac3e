//! A set of strings, and the search for all of them at once.
//!
//! An Aho-Corasick automaton takes longer to build than a whole run may take to redact, and hostile secrets make it
//! quadratic. This search samples the text, and gives up past a budget of work per byte.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::redact::rules::treatment::Reach;

/// A *sample* is four bytes in a row. A string of `n` bytes has `n - 3` of them, so a search that samples the text at
/// that stride cannot miss it. A longer stride than this would save less than noting its samples costs.
const LONGEST_STRIDE: usize = 13;
const WORK_PER_BYTE: usize = 32;

/// Text that is needed only for a moment, and is mostly short enough for the stack.
pub(crate) type Folded = SmallVec<[u8; 64]>;

/// A flow may change the case of a secret, and a form spells its spaces as `+`. This undoes both in eight bytes.
#[inline]
fn fold_word(word: u64) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    // The top bit of each byte says whether its other bits are at least `least`.
    let at_least = |least: u8| (word & (ONES * 0x7f)) + ONES * u64::from(0x80 - least);
    let between = |first: u8, last: u8| at_least(first) & !at_least(last + 1) & !word & (ONES * 0x80);
    (word | between(b'A', b'Z') >> 2) ^ ((between(b'+', b'+') >> 7) * u64::from(b'+' ^ b' '))
}

#[inline]
fn folded(word: &[u8; 8]) -> u64 {
    fold_word(u64::from_le_bytes(*word))
}

/// `text` in words of eight bytes: all but the last as they are, and the last one folded. The last may overlap the one
/// before, and is padded if it is the only one.
#[inline(always)]
fn words_of(text: &[u8]) -> (&[[u8; 8]], u64) {
    match text.last_chunk() {
        Some(last) => (text[..text.len() - 1].as_chunks().0, folded(last)),
        None => (&[], fold_word(text.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))),
    }
}

#[inline]
fn fold_in_place(text: &mut [u8]) {
    let last = words_of(text).1.to_le_bytes();
    text.as_chunks_mut().0.iter_mut().for_each(|word| *word = folded(word).to_le_bytes());
    match text.last_chunk_mut() {
        Some(place) => *place = last,
        None => text.iter_mut().zip(last).for_each(|(byte, new)| *byte = new),
    }
}

pub(crate) fn fold(text: &[u8]) -> Folded {
    let mut folded = Folded::from_slice(text);
    fold_in_place(&mut folded);
    folded
}

/// Whether two texts are equal when [folded](fold).
#[inline]
pub(super) fn are_alike(one: &[u8], other: &[u8]) -> bool {
    let ((one_words, one_last), (other_words, other_last)) = (words_of(one), words_of(other));
    (one.len(), one_last) == (other.len(), other_last)
        && one_words.iter().zip(other_words).all(|(a, b)| a == b || folded(a) == folded(b))
}

/// A hash that is the same for texts that [are alike](are_alike).
#[inline]
pub(super) fn folded_hash(text: &[u8], seed: &impl BuildHasher) -> u64 {
    let (mut hasher, (words, last)) = (seed.build_hasher(), words_of(text));
    hasher.write_u128(u128::from(last) << 64 | text.len() as u128);
    for word in words {
        hasher.write_u128(folded(word).into());
    }
    hasher.finish()
}

/// The first eight bytes, folded.
#[inline]
fn head(text: &[u8]) -> u64 {
    text.first_chunk().map_or(0, folded)
}

/// Both ends of a string and its length.
#[inline]
fn outline(text: &[u8]) -> u64 {
    head(text).rotate_left(29) ^ head(&text[text.len() - 8..]) ^ text.len() as u64
}

#[inline]
fn sample(bytes: [u8; 4]) -> u64 {
    u64::from(u32::from_le_bytes(bytes) | 0x2020_2020)
}

/// The search gave up.
#[derive(Debug)]
pub(crate) struct TooRepetitive;

/// Strings by their number, equal when [folded](fold).
#[derive(Clone, Debug, Default)]
pub(crate) struct Dictionary {
    /// The strings, folded, one after another.
    text: Vec<u8>,
    /// Where each is in `text`.
    places: Vec<Range<usize>>,
    /// By the hash of a string or, if another has that, by the next number that is free.
    numbers: HashMap<u64, usize>,
    /// The heads and lengths of the strings that are searched for, in order.
    heads: Vec<(u64, Reverse<usize>)>,
    /// A bit is set for each of their samples, heads and outlines. Its length is a power of two.
    filter: Vec<u8>,
    stride: usize,
}

impl Dictionary {
    /// The number of `text`. Strings are numbered from 0 as they come.
    pub(crate) fn insert(&mut self, text: &[u8]) -> usize {
        self.find(text).unwrap_or_else(|key| self.add(key, text))
    }

    /// The same, unless it is new and `has_room` says no.
    pub(crate) fn insert_if(&mut self, text: &[u8], has_room: impl FnOnce() -> bool) -> Option<usize> {
        self.find(text).map_or_else(|key| has_room().then(|| self.add(key, text)), Some)
    }

    fn add(&mut self, key: u64, text: &[u8]) -> usize {
        if self.places.is_empty() {
            // Enough for a token and a cookie with their encodings, which most runs have.
            self.text.reserve(512);
            self.places.reserve(12);
            self.numbers.reserve(12);
        }
        self.numbers.insert(key, self.places.len());
        let start = self.text.len();
        self.places.push(start..start + text.len());
        self.text.extend_from_slice(text);
        fold_in_place(&mut self.text[start..]);
        self.places.len() - 1
    }

    pub(crate) fn get(&self, text: &[u8]) -> Option<usize> {
        self.find(text).ok()
    }

    /// All the strings, folded, and where each is among them.
    pub(super) fn strings(&self) -> (&[u8], &[Range<usize>]) {
        (&self.text, &self.places)
    }

    /// The number of `text`, or else the key for it.
    #[inline]
    fn find(&self, text: &[u8]) -> Result<usize, u64> {
        let mut key = folded_hash(text, self.numbers.hasher());
        loop {
            match self.numbers.get(&key) {
                Some(&number) if are_alike(&self.text[self.places[number].clone()], text) => return Ok(number),
                Some(_) => key = key.wrapping_add(1),
                None => return Err(key),
            }
        }
    }

    /// Prepares the search for the [long](Reach::LONG) strings that are `wanted`.
    pub(crate) fn index(&mut self, wanted: impl Fn(usize) -> bool) {
        let places = self.places.iter().enumerate().filter(|(number, it)| it.len() >= Reach::LONG && wanted(*number));
        let strings = places.map(|(_, place)| &self.text[place.clone()]);
        let Some(shortest) = strings.clone().map(<[u8]>::len).min() else { return };
        // With many strings, noting samples costs more than the search.
        self.stride = if self.places.len() > 64 { Reach::LONG - 3 } else { (shortest - 3).min(LONGEST_STRIDE) };
        let mut filter = vec![0; (self.places.len() * 32).next_power_of_two().clamp(4096, 1 << 21)];
        let mut set = |key| {
            let (byte, bit) = slot(key, filter.len());
            filter[byte] |= bit;
        };
        self.heads.reserve(self.places.len());
        for text in strings {
            self.heads.push((head(text), Reverse(text.len())));
            set(head(text));
            set(outline(text));
            let start = &text[..self.stride + 3];
            start.array_windows().for_each(|&bytes| set(sample(bytes)));
            let has_space = start.iter().fold(false, |found, byte| found | (*byte == b' '));
            for bytes in start.array_windows::<4>().take_while(|_| has_space).filter(|bytes| bytes.contains(&b' ')) {
                for pluses in 1..16 {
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
            for start in hit..hit + self.stride {
                let rest = &text[start..];
                let head = head(rest);
                if !self.may_have(head) {
                    continue;
                }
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
            block = block.max(hit + self.stride);
        }
        Ok(())
    }

    /// The first of the next `stride` positions, from `start` on, at one of which a string may begin.
    #[inline(never)]
    fn next_block(&self, text: &[u8], start: usize) -> Option<usize> {
        let filter = Some(&self.filter[..]).filter(|filter| !filter.is_empty())?;
        let mut at = start + self.stride - 1;
        while !has(filter, sample(*text.get(at..at + 4)?.first_chunk()?)) {
            at += self.stride;
        }
        Some(at + 1 - self.stride)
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

#[test]
fn every_string_is_found_at_every_offset_and_in_any_case() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for length in Reach::LONG..24 {
        let (secret, mut dictionary) = (&b"Zq9 x@[`{\xc3\x81Ab+4f9Kq2LmZx81"[..length], Dictionary::default());
        assert_eq!([b"short", secret, secret].map(|text| dictionary.insert(text)), [0, 1, 1]);
        dictionary.index(|_| true);
        for (before, after) in (0..30).flat_map(|before| [(before, 0), (before, 1), (before, 20)]) {
            let respell = |&byte: &u8| match byte {
                b' ' | b'+' => rng.choice(*b" +").unwrap(),
                _ => rng.choice([byte.to_ascii_lowercase(), byte.to_ascii_uppercase()]).unwrap(),
            };
            let text = [vec![b'.'; before], secret.iter().map(respell).collect(), vec![b'.'; after]].concat();
            let mut found = Vec::new();
            let take = |number, range| {
                found.push((number, range));
                true
            };
            dictionary.search(&text, take).unwrap();
            assert_eq!(found, [(1, before..before + length)]);
        }
    }
    for length in (0..40).cycle().take(400) {
        let one = Vec::from_iter((0..length).map(|_| rng.choice(*b"aA+ \0").unwrap()));
        let mut other = one.to_ascii_uppercase();
        other.iter_mut().skip(rng.usize(..=length)).take(1).for_each(|byte| *byte = b'a');
        assert_eq!(are_alike(&one, &other), fold(&one) == fold(&other));
        assert!(are_alike(&one, &fold(&one)) && !are_alike(&one, &[&[0], &one[..]].concat()));
    }
    let bytes: Vec<u8> = (0..=255).collect();
    assert!(bytes.chunks(1).flat_map(fold).eq(fold(&bytes)));
}
