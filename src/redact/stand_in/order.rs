//! Stand-ins for words that sort as the words do.
//!
//! Think of the words as a tree, in which those with the same start share a branch. At each fork the letters that lead
//! on are replaced by other letters in the same order, drawn anew for that fork. So any two words differ first at the
//! same place as before, and in the same direction, with or without regard to case. With many words a fork may have
//! every letter, and then those letters stay: that much follows from the order itself.

use foldhash::HashMap;
use rand::Rng;
use rand::rngs::ThreadRng;
use smallvec::SmallVec;

use super::draw::alphabet;
use crate::redact::text::first_char;

/// The words that go on with one character: that character, and their places in the sorted list.
type Branch = (char, std::ops::Range<usize>);

/// The stand-in for each of `words`, which are folded to lower case and are UTF-8.
pub(super) fn draw(mut words: Vec<Box<[u8]>>, rng: &mut ThreadRng) -> HashMap<Box<[u8]>, Box<[u8]>> {
    words.sort_unstable();
    words.dedup();
    let mut drawn = words.clone();
    let mut forks = vec![(0..words.len(), 0)];
    while let Some((range, depth)) = forks.pop() {
        let mut branches = SmallVec::<[Branch; 8]>::new();
        for index in range {
            match (first_char(&words[index][depth..]), branches.last_mut()) {
                (None, _) => {}
                (Some(char), Some((last, range))) if *last == char => range.end = index + 1,
                (Some(char), _) => branches.push((char, index..index + 1)),
            }
        }
        for alike in branches.chunk_by(|a, b| alphabet(a.0) == alphabet(b.0)) {
            for (new, (old, range)) in others(alike, rng).into_iter().zip(alike) {
                drawn[range.clone()].iter_mut().for_each(|word| _ = new.encode_utf8(&mut word[depth..]));
                forks.push((range.clone(), depth + old.len_utf8()));
            }
        }
    }
    words.into_iter().zip(drawn).collect()
}

/// As many characters as there are `branches`, in order, from the alphabet that those share.
fn others(branches: &[Branch], rng: &mut ThreadRng) -> SmallVec<[char; 8]> {
    let alphabet = alphabet(branches[0].0);
    if branches.len() == 1 {
        return SmallVec::from_slice(&[rng.random_range(alphabet)]);
    }
    let (first, size) = (*alphabet.start(), alphabet.count());
    let mut picks = rand::seq::index::sample(rng, size, branches.len().min(size)).into_vec();
    picks.sort_unstable();
    let picks = picks.into_iter().cycle().take(branches.len());
    picks.map(|pick| char::from_u32(u32::from(first) + pick as u32).unwrap_or(first)).collect()
}
