//! How much memory the secrets of a run may take, and what is kept of those that do not fit.
//!
//! A secret that does not fit gets no stand-in, so the value that has it is withheld. But the flow may have copied it
//! to where no rule would find it, such as into an error. So a few bits of it are kept, and whatever may have it in it
//! is withheld too. Those bits can accuse clean text, the more often the more secrets there are, and never miss one.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::derived::{Encoding, derived};
use super::dictionary::fold;
use crate::redact::rules::sort::Sort;
use crate::redact::rules::treatment::Reach;
use crate::redact::text::words;

/// What one secret takes in the table, in its index and while it is drawn, apart from its text.
const PER_SECRET: usize = 600;
const PER_EXEMPT: usize = 64;
/// A secret is held as it is spelled, folded, as its stand-in, and in the run's list of stand-ins.
const COPIES: usize = 4;
/// A card in groups gives the card without gaps, and that gives its last four digits.
const DERIVATIONS: usize = 2;

/// The memory that is left.
#[derive(Debug)]
pub(crate) struct Room {
    bytes: usize,
    /// The length of opaque bodies is counted apart, so that one upload does not push out every other secret.
    opaque_bytes: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self { bytes: usize::MAX, opaque_bytes: usize::MAX }
    }
}

impl Room {
    /// Divides `bytes` between the secrets and the bits of those that do not fit.
    pub(super) fn divide(bytes: usize, opaque_bytes: usize) -> (Self, Overflow) {
        (Self { bytes: bytes - bytes / 4, opaque_bytes }, Overflow { words: bytes / 4 / 8, ..Overflow::default() })
    }

    /// Takes what a secret of this length needs, and says whether there was that much.
    pub(super) fn take(&mut self, length: usize, sort: Sort) -> bool {
        match sort {
            // The second secret is its base64.
            Sort::Opaque => self.spend(2 * PER_SECRET, length),
            _ => self.spend(PER_SECRET + COPIES * length, 0),
        }
    }

    /// The same for a value that the user has exempted. One that does not fit is hidden if it is a secret elsewhere.
    pub(super) fn take_for_exempt(&mut self, length: usize) -> bool {
        self.spend(PER_EXEMPT + length, 0)
    }

    fn spend(&mut self, bytes: usize, opaque_bytes: usize) -> bool {
        let fits = bytes <= self.bytes && opaque_bytes <= self.opaque_bytes;
        if fits {
            (self.bytes, self.opaque_bytes) = (self.bytes - bytes, self.opaque_bytes - opaque_bytes);
        }
        fits
    }
}

/// A Bloom filter of how the secrets that did not fit begin.
#[derive(Debug, Default)]
pub(crate) struct Overflow {
    /// Empty until a secret is noted.
    bits: Vec<u64>,
    /// The length that `bits` then gets.
    words: usize,
    hasher: RandomState,
    /// Whether one is an opaque body. The filter knows only how that begins, so it would miss a later chunk of it.
    pub(crate) has_opaque: bool,
}

impl Overflow {
    pub(crate) fn is_empty(&self) -> bool {
        self.bits.is_empty()
    }

    /// Notes a secret, its parts and its encodings.
    pub(super) fn note(&mut self, secret: &[u8], sort: Sort, reach: Reach) {
        if self.is_empty() {
            self.bits = vec![0; self.words.max(1)];
        }
        self.has_opaque |= sort == Sort::Opaque;
        self.note_derived(secret, sort, reach, DERIVATIONS);
    }

    fn note_derived(&mut self, secret: &[u8], sort: Sort, reach: Reach, derivations: usize) {
        if reach > Reach::Here {
            self.set(secret);
        }
        Encoding::ALL.iter().filter_map(|it| it.of(secret, sort, sort.is_credential())).for_each(|it| self.set(&it));
        if derivations > 0 {
            for (part, sort, reach) in derived(secret, sort) {
                self.note_derived(&part, sort, reach, derivations - 1);
            }
        }
    }

    fn set(&mut self, secret: &[u8]) {
        let (word, mask) = self.place(secret);
        self.bits[word] |= mask;
    }

    /// Whether one of the secrets may stand in `text`: a long one anywhere, a short one as all of it or as a word.
    #[inline]
    pub(crate) fn may_be_in(&self, text: &[u8]) -> bool {
        if self.is_empty() {
            return false;
        }
        let short = words(text).map(|word| &text[word]).chain([text]).filter(|word| word.len() < Reach::LONG);
        text.windows(Reach::LONG)
            .chain(short)
            .map(|start| self.place(start))
            .any(|(word, mask)| self.bits[word] & mask == mask)
    }

    /// The bits for how `text` begins, which are all in one word.
    fn place(&self, text: &[u8]) -> (usize, u64) {
        let hash = self.hasher.hash_one(&fold(&text[..text.len().min(Reach::LONG)])[..]);
        let mask = (0..6).fold(0, |mask, index| mask | 1 << (hash >> (6 * index) & 63));
        ((hash >> 36) as usize % self.bits.len(), mask)
    }
}
