//! Stand-ins for words that sort as the words do.
//!
//! Think of the words as a tree, in which those with the same start share a branch. At each fork the letters that lead
//! on are replaced by other letters in the same order, drawn anew for that fork. So any two words differ first at the
//! same place as before, and in the same direction, with or without regard to case. With many words a fork may have
//! every letter, and then those letters stay: that much follows from the order itself.

use std::ops::Range;

use rand::Rng;
use rand::rngs::ThreadRng;
use smallvec::SmallVec;

use super::dictionary::Dictionary;
use super::draw::{alphabet, below};
use crate::redact::text::first_char;

/// The words that go on with one character: that character, and their places in the sorted list.
type Branch = (char, Range<usize>);

/// Words, and a stand-in for each.
pub(super) struct Ordered {
    words: Dictionary,
    /// Laid out as the words are.
    stand_ins: Vec<u8>,
}

impl Ordered {
    /// The `words` must be UTF-8.
    pub(super) fn draw(words: Dictionary, rng: &mut ThreadRng) -> Self {
        let (text, places) = words.strings();
        let (mut stand_ins, mut places) = (text.to_vec(), places.to_vec());
        // Comparing how they start, as one number, settles nearly every pair.
        let start =
            |word: &[u8]| (0..8).fold(0, |start, at| start << 8 | word.get(at).map_or(0, |&byte| u64::from(byte)));
        places.sort_by_cached_key(|place| (start(&text[place.clone()]), &text[place.clone()]));
        let mut forks = Vec::from_iter((!places.is_empty()).then_some((0..places.len(), 0)));
        while let Some((range, depth)) = forks.pop() {
            // Most words soon have their branch to themselves.
            if let [place] = &places[range.clone()] {
                let mut at = place.start + depth;
                while let Some(old) = first_char(&text[at..place.end]) {
                    at += other(old, rng).encode_utf8(&mut stand_ins[at..]).len();
                }
                continue;
            }
            let mut branches = SmallVec::<[Branch; 8]>::new();
            for index in range {
                match (first_char(&text[places[index].clone()][depth..]), branches.last_mut()) {
                    (None, _) => {}
                    (Some(char), Some((last, range))) if *last == char => range.end = index + 1,
                    (Some(char), _) => branches.push((char, index..index + 1)),
                }
            }
            for alike in branches.chunk_by(|a, b| alphabet(a.0) == alphabet(b.0)) {
                for (new, (old, range)) in others(alike, rng).into_iter().zip(alike) {
                    places[range.clone()].iter().for_each(|it| _ = new.encode_utf8(&mut stand_ins[it.start + depth..]));
                    forks.push((range.clone(), depth + old.len_utf8()));
                }
            }
        }
        Self { words, stand_ins }
    }

    /// The stand-in for `word`, in lower case.
    pub(super) fn get(&self, word: &[u8]) -> Option<&[u8]> {
        Some(&self.stand_ins[self.words.strings().1[self.words.get(word)?].clone()])
    }
}

#[inline]
fn other(old: char, rng: &mut ThreadRng) -> char {
    if old.is_ascii_lowercase() { char::from(b'a' + below(26, rng) as u8) } else { rng.random_range(alphabet(old)) }
}

/// As many characters as there are `branches`, in order, from the alphabet that those share.
fn others(branches: &[Branch], rng: &mut ThreadRng) -> SmallVec<[char; 8]> {
    if let [(old, _)] = branches {
        return SmallVec::from_slice(&[other(*old, rng)]);
    }
    let alphabet = alphabet(branches[0].0);
    let (first, size) = (*alphabet.start(), alphabet.count());
    let mut picks = rand::seq::index::sample(rng, size, branches.len().min(size)).into_vec();
    picks.sort_unstable();
    let picks = picks.into_iter().cycle().take(branches.len());
    picks.map(|pick| char::from_u32(u32::from(first) + pick as u32).unwrap_or(first)).collect()
}
