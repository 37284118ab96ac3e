//! Decides on replay whether a value differs from its recording only by secrets that the flow made.
//!
//! A stand-in that was handed to the flow comes back as it is, so plain equality covers it. A secret that the flow
//! made, such as a fresh token or a key from its configuration, is a hole in the recorded text. The first text that
//! fills a hole must fill it from then on.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use memchr::memmem;

use super::rules::treatment::Reach;
use super::stand_in::dictionary::{Dictionary, fold};
use super::text::{Escapes, words};
use crate::run::Run;

/// What fills a hole.
#[derive(Clone, Debug)]
struct Filling {
    /// The stand-in as it was spelled at first sight.
    recorded: Vec<u8>,
    actual: Vec<u8>,
}

/// What a replay has learned about the secrets that its flow makes.
#[derive(Clone, Debug, Default)]
pub(crate) struct StandIns {
    made: Arc<Dictionary>,
    fillings: HashMap<usize, Filling>,
    /// The holes in the order in which they were filled, each with its place.
    filled: Vec<(usize, String)>,
    committed: usize,
}

impl StandIns {
    pub(crate) fn of(run: &Run) -> Self {
        let mut made = Dictionary::default();
        for stand_in in run.redacted.iter().flat_map(|redacted| &redacted.made) {
            made.insert(stand_in.as_bytes());
        }
        made.index(|_| true);
        Self { made: Arc::new(made), ..Self::default() }
    }

    /// Whether `actual` may stand where `recorded` did. What it learns is tentative until [`Self::commit`].
    pub(crate) fn same(&mut self, place: &str, recorded: &str, actual: &str) -> bool {
        let before = self.filled.len();
        let same = recorded == actual
            || self.fill(place, &Escapes::strip(recorded.as_bytes()), &Escapes::strip(actual.as_bytes())).is_some();
        if !same {
            self.forget_from(before);
        }
        same
    }

    pub(crate) fn commit(&mut self) {
        self.committed = self.filled.len();
    }

    pub(crate) fn rollback(&mut self) {
        self.forget_from(self.committed);
    }

    /// The places where a secret that the flow made matched at first sight.
    pub(crate) fn matched(&self) -> Vec<String> {
        let mut places: Vec<String> = self.filled.iter().map(|(_, place)| place.clone()).collect();
        places.dedup();
        places
    }

    fn forget_from(&mut self, count: usize) {
        for (hole, _) in self.filled.drain(count..) {
            self.fillings.remove(&hole);
        }
    }

    fn holes(&self, recorded: &[u8]) -> Vec<(usize, Range<usize>)> {
        let sign = usize::from(recorded.starts_with(b"-"));
        let whole = [0, sign].into_iter().find_map(|start| Some((self.made.get(&recorded[start..])?, start)));
        if let Some((hole, start)) = whole {
            return vec![(hole, start..recorded.len())];
        }
        let mut holes = Vec::new();
        // A search that gives up leaves text that must be equal.
        let _ = self.made.search(recorded, |hole, range| {
            holes.push((hole, range));
            true
        });
        // A short one is a word, or the value of a parameter or a cookie.
        let values = super::text::runs(recorded, |byte| !b"=&;/ \"".contains(&byte));
        let short = words(recorded).chain(values).filter(|word| word.len() < Reach::LONG);
        holes.extend(short.filter_map(|word| Some((self.made.get(&recorded[word.clone()])?, word))));
        holes.sort_by_key(|(_, range)| (range.start, std::cmp::Reverse(range.end)));
        holes.dedup_by(|(_, later), (_, earlier)| later.start < earlier.end);
        holes
    }

    fn fill(&mut self, place: &str, recorded: &[u8], actual: &[u8]) -> Option<()> {
        let holes = self.holes(recorded);
        let mut rest = actual.strip_prefix(&recorded[..holes.first()?.1.start])?;
        for (index, (hole, range)) in holes.iter().enumerate() {
            let next = holes.get(index + 1);
            let stand_in = &recorded[range.clone()];
            let after = &recorded[range.end..next.map_or(recorded.len(), |(_, next)| next.start)];
            let fits = |length: usize| match rest.get(length..) {
                Some(tail) if next.is_some() => tail.starts_with(after),
                tail => tail == Some(after),
            };
            let length = if rest.starts_with(stand_in) && fits(stand_in.len()) {
                stand_in.len()
            } else if let Some(filling) = self.fillings.get(hole) {
                let again = rest.get(..filling.actual.len())?;
                let recased = filling.recorded != stand_in;
                let equal =
                    again.iter().zip(&filling.actual).all(|(a, b)| recased || a == b || !a.is_ascii_alphabetic());
                (equal && fold(again) == fold(&filling.actual) && fits(again.len())).then_some(again.len())?
            } else {
                let length = match next {
                    None => rest.strip_suffix(after)?.len(),
                    Some(_) if fits(stand_in.len()) => stand_in.len(),
                    Some(_) => memmem::find(rest, after)?,
                };
                // Inside longer text, a hole must not swallow a parameter, an attribute or a line that was added.
                let adds = |byte: &u8| rest[..length].contains(byte) && !stand_in.contains(byte);
                if range.len() < recorded.len() && length != stand_in.len() && b"&;?\"\n".iter().any(adds) {
                    return None;
                }
                self.fillings.insert(*hole, Filling { recorded: stand_in.to_vec(), actual: rest[..length].to_vec() });
                self.filled.push((*hole, place.to_owned()));
                length
            };
            rest = &rest[length + after.len()..];
        }
        Some(())
    }
}
