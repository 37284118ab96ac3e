//! Stand-ins for personal data that keep what code branches on: an age, a country, an order.

use std::ops::Range;
use std::time::SystemTime;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::tz::Offset;
use rand::Rng;
use rand::rngs::ThreadRng;

use super::dictionary::{Folded, fold};
use super::draw::Draw;
use super::order;
use super::secret::Secret;
use crate::redact::detect::personal::date_layout;
use crate::redact::rules::sort::Sort;
use crate::redact::rules::treatment::Reach;
use crate::redact::text::{runs, words};

/// How many digits at the end of a phone number are the subscriber's. Those before them say where it is.
const SUBSCRIBER: usize = 7;

/// What the stand-ins of one run have in common, so that one date or number is replaced alike in every format.
pub(super) struct Personal {
    words: HashMap<Box<[u8]>, Box<[u8]>>,
    phones: HashMap<Box<[u8]>, Box<[u8]>>,
    births: HashMap<[u16; 3], [u16; 3]>,
    now: SystemTime,
}

/// The parts of a name or an email address that are put in order, each on its own.
fn ordered_parts(text: &[u8], sort: Sort) -> Vec<Range<usize>> {
    match sort {
        _ if str::from_utf8(text).is_err() || text.iter().any(|byte| matches!(byte, b'\\' | b'%')) => Vec::new(),
        Sort::Email | Sort::Domain => runs(text, |byte| byte != b'@').collect(),
        // A short name is found again only word by word, and one letter is no such word. So the `O` of `O'Neil` stays.
        Sort::Name => words(text)
            .filter(|word| {
                word.len() > 1
                    || word.len() == 1 && !(2..Reach::LONG).contains(&text.len()) && text.get(word.end) != Some(&b'\'')
            })
            .collect(),
        _ => Vec::new(),
    }
}

impl Personal {
    pub(super) fn new<'a>(secrets: impl Iterator<Item = &'a Secret>, now: SystemTime, rng: &mut ThreadRng) -> Self {
        let ordered = secrets.filter(|secret| secret.sort.is_personal());
        let parts = ordered.flat_map(|secret| {
            ordered_parts(&secret.text, secret.sort).into_iter().map(|part| fold(&secret.text[part]).into_boxed_slice())
        });
        let parts: Vec<_> = parts.collect();
        let words = if parts.is_empty() { HashMap::default() } else { order::draw(parts, rng) };
        Self { words, phones: HashMap::default(), births: HashMap::default(), now }
    }

    /// Overwrites `text` with its stand-in, unless it has not the form of its sort.
    pub(super) fn draw(&mut self, text: &mut [u8], sort: Sort, draw: &mut Draw<'_>) -> bool {
        match sort {
            Sort::Phone => self.phone(text, draw),
            Sort::Birth => self.birth(text, draw),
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
            let Some(drawn) = self.words.get(&fold(&text[part.clone()])[..]) else { return false };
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

    fn birth(&mut self, text: &mut [u8], draw: &mut Draw<'_>) -> bool {
        let Some(layout) = date_layout(text) else { return false };
        let today = Offset::UTC.to_datetime(Timestamp::try_from(self.now).unwrap_or_default());
        let today = [today.year() as u16, today.month() as u16, today.day() as u16];
        let mut new = same_age(layout.date, layout.is_ambiguous, today, draw.rng);
        if draw.attempt == 0 {
            new = *self.births.entry(layout.date).or_insert(new);
        }
        for (part, number) in layout.parts.into_iter().zip(new) {
            text[part.clone()].copy_from_slice(format!("{number:0width$}", width = part.len()).as_bytes());
        }
        true
    }
}

/// Another birth date that gives the same age `today`, and whose month and day have as many digits.
fn same_age(old: [u16; 3], is_ambiguous: bool, today: [u16; 3], rng: &mut ThreadRng) -> [u16; 3] {
    let age = |[year, month, day]: [u16; 3]| {
        i32::from(today[0]) - i32::from(year) - i32::from([month, day] > [today[1], today[2]])
    };
    let swapped = |[year, month, day]: [u16; 3]| [year, day, month];
    let like = |old: u16, most: u16| if old < 10 { 1..=9 } else { 10..=most };
    let mut fitting = None;
    for _ in 0..200 {
        let year = rng.random_range(old[0] - 1..=old[0] + 1);
        let new = [
            year,
            rng.random_range(like(old[1], 12)),
            rng.random_range(like(old[2], if is_ambiguous { 12 } else { 28 })),
        ];
        if new != old && age(new) == age(old) && (!is_ambiguous || age(swapped(new)) == age(swapped(old))) {
            // In another time zone it may be another day, so a birthday within a day of today is the last choice.
            if new[1] != today[1] || new[2].abs_diff(today[2]) > 1 {
                return new;
            }
            fitting = Some(new);
        }
    }
    fitting.unwrap_or([old[0], old[1], if old[2] < 10 { old[2] % 9 + 1 } else { 10 + (old[2] - 9) % 19 }])
}
