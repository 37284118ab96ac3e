//! Stand-ins for personal data that keep what code branches on: an age, a country, an order.

use std::ops::Range;
use std::time::SystemTime;

use foldhash::HashMap;
use rand::Rng;
use rand::rngs::ThreadRng;
use smallvec::SmallVec;

use super::birth::Births;
use super::dictionary::{Dictionary, Folded};
use super::draw::Draw;
use super::order::Ordered;
use super::secret::Secret;
use crate::redact::rules::sort::Sort;
use crate::redact::rules::treatment::Reach;
use crate::redact::text::{runs, words};

/// How many digits at the end of a phone number are the subscriber's. Those before them say where it is.
const SUBSCRIBER: usize = 7;

/// What the stand-ins of one run have in common, so that one date or number is replaced alike in every format.
pub(super) struct Personal {
    words: Ordered,
    phones: HashMap<Box<[u8]>, Box<[u8]>>,
    births: Births,
}

/// The parts of a name or an email address that are put in order, each on its own.
fn ordered_parts(text: &[u8], sort: Sort) -> SmallVec<[Range<usize>; 4]> {
    let is_text = || text.is_ascii() || str::from_utf8(text).is_ok();
    match sort {
        _ if memchr::memchr2(b'\\', b'%', text).is_some() || !is_text() => SmallVec::new(),
        Sort::Email | Sort::Domain => runs(text, |byte| byte != b'@').collect(),
        // A short name is found again only word by word, and one letter is no such word. So the `O` of `O'Neil` stays.
        Sort::Name => words(text)
            .filter(|word| {
                word.len() > 1
                    || word.len() == 1 && !(2..Reach::LONG).contains(&text.len()) && text.get(word.end) != Some(&b'\'')
            })
            .collect(),
        _ => SmallVec::new(),
    }
}

impl Personal {
    /// The `secrets` are the personal ones.
    pub(super) fn new<'a>(
        secrets: impl Iterator<Item = &'a Secret> + Clone,
        now: SystemTime,
        rng: &mut ThreadRng,
    ) -> Self {
        let births = secrets.clone().filter(|secret| secret.sort == Sort::Birth);
        let births = Births::new(births.map(|secret| &secret.text[..]), now);
        let mut words = Dictionary::default();
        for secret in secrets {
            ordered_parts(&secret.text, secret.sort).into_iter().for_each(|part| _ = words.insert(&secret.text[part]));
        }
        Self { words: Ordered::draw(words, rng), phones: HashMap::default(), births }
    }

    /// Overwrites `text` with its stand-in, unless it has not the form of its sort.
    pub(super) fn draw(&mut self, text: &mut [u8], sort: Sort, draw: &mut Draw<'_>) -> bool {
        match sort {
            Sort::Phone => self.phone(text, draw),
            Sort::Birth => self.births.draw(text, draw),
            Sort::Coordinate => {
                // One decimal is about ten kilometres.
                let fine = memchr::memchr(b'.', text).map(|point| point + 2).filter(|&start| start < text.len());
                let digits = fine.into_iter().flat_map(|start| start..text.len()).collect::<Vec<_>>();
                digits.iter().for_each(|&at| text[at] = draw.rng.random_range(b'1'..=b'9'));
                fine.is_some()
            }
            _ => draw.attempt == 0 && self.in_order(text, sort),
        }
    }

    fn in_order(&self, text: &mut [u8], sort: Sort) -> bool {
        let parts = ordered_parts(text, sort);
        for part in &parts {
            let Some(drawn) = self.words.get(&text[part.clone()]) else { return false };
            for (byte, &new) in text[part.clone()].iter_mut().zip(drawn) {
                match byte {
                    b'A'..=b'Z' => *byte = new.to_ascii_uppercase(),
                    b'+' => {}
                    _ => *byte = new,
                }
            }
        }
        !parts.is_empty()
    }

    fn phone(&mut self, text: &mut [u8], draw: &mut Draw<'_>) -> bool {
        let old: Folded = text.iter().copied().filter(u8::is_ascii_digit).collect();
        // The longest code of a country has three digits, and an area code follows it.
        let kept = match old.len() {
            0 => return false,
            length @ ..=SUBSCRIBER => length / 6,
            length @ ..=15 => (length - SUBSCRIBER).clamp(if length > 8 { 3 } else { 1 }, 6),
            _ => 0,
        };
        let mut new = Box::<[u8]>::from(&old[kept..]);
        draw.digits(&mut new);
        // No exchange in North America starts with 0 or 1.
        new[0] = draw.rng.random_range(b'2'..=b'9');
        let known = self.phones.entry(old[kept..].into()).or_insert_with(|| new.clone());
        let new = if draw.attempt == 0 { known } else { &new };
        text.iter_mut().filter(|byte| byte.is_ascii_digit()).skip(kept).zip(new).for_each(|(byte, &new)| *byte = new);
        true
    }
}
