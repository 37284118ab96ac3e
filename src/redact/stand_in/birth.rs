//! Stand-ins for birth dates: another date of the same age, which fits every format that the run has it in.

use std::time::SystemTime;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::tz::Offset;
use rand::Rng;
use rand::rngs::ThreadRng;
use rand::seq::IteratorRandom;

use super::draw::Draw;
use crate::redact::detect::dates::{self, Date};

pub(super) struct Births {
    dates: HashMap<Date, Birth>,
    today: Date,
}

/// What the spellings of one date ask of its stand-in.
#[derive(Default)]
struct Birth {
    /// A bit for each month whose name does not fit where the old one is written out.
    unfit_months: u16,
    /// Whether the month and the day could also be read the other way round.
    is_ambiguous: bool,
    /// Whether the month has a name in another language, so that it is not known which one it is.
    has_foreign_month: bool,
    drawn: Option<Date>,
}

impl Births {
    pub(super) fn new<'a>(spellings: impl Iterator<Item = &'a [u8]>, now: SystemTime) -> Self {
        let mut births = HashMap::<Date, Birth>::default();
        for (text, layout) in spellings.filter_map(|text| Some((text, dates::layout(text)?))) {
            let (birth, old) = (births.entry(layout.date).or_default(), &text[layout.parts[1].clone()]);
            let fits =
                |month| old[0].is_ascii_digit() || month == layout.date[1] || dates::month_like(old, month).is_some();
            (1..=12).filter(|&month| !fits(month)).for_each(|month| birth.unfit_months |= 1 << month);
            birth.is_ambiguous |= layout.is_ambiguous;
            birth.has_foreign_month |= !old[0].is_ascii_digit() && dates::month_named(old).is_none();
        }
        let today = Offset::UTC.to_datetime(Timestamp::try_from(now).unwrap_or_default());
        Self { dates: births, today: [today.year() as u16, today.month() as u16, today.day() as u16] }
    }

    /// Overwrites `text` with its stand-in, unless it is no date.
    pub(super) fn draw(&mut self, text: &mut [u8], draw: &mut Draw<'_>) -> bool {
        let Some(layout) = dates::layout(text) else { return false };
        let birth = self.dates.entry(layout.date).or_default();
        let mut new = birth.another(layout.date, self.today, draw.rng);
        if draw.attempt == 0 {
            new = *birth.drawn.get_or_insert(new);
        }
        let suffix = layout.parts[2].end..layout.parts[2].end + 2;
        if let Some(suffix) = text.get_mut(suffix).filter(|it| matches!(&**it, b"st" | b"nd" | b"rd" | b"th")) {
            suffix.copy_from_slice(match new[2] {
                1 | 21 | 31 => b"st",
                2 | 22 => b"nd",
                3 | 23 => b"rd",
                _ => b"th",
            });
        }
        for (part, number) in layout.parts.into_iter().zip(new) {
            let part = &mut text[part];
            if part[0].is_ascii_digit() {
                let digits = format!("{number:0width$}", width = part.len());
                part.copy_from_slice(&digits.as_bytes()[digits.len() - part.len()..]);
            } else if let Some(name) = dates::month_like(part, number) {
                let in_case = |old: u8, new: u8| if old.is_ascii_uppercase() { new.to_ascii_uppercase() } else { new };
                part.iter_mut().zip(name).for_each(|(old, &new)| *old = in_case(*old, new));
            }
        }
        true
    }
}

impl Birth {
    /// A date whose month and day have as many digits as those of `old`, and that gives the same age `today`.
    ///
    /// If `old` does not exist, neither does this one: the flow must refuse it on replay too.
    fn another(&self, old: Date, today: Date, rng: &mut ThreadRng) -> Date {
        let age = |[year, month, day]: Date| {
            i32::from(today[0]) - i32::from(year) - i32::from([month, day] > [today[1], today[2]])
        };
        let swapped = |[year, month, day]: Date| [year, day, month];
        let like = |old: u16, most: u16| if old < 10 { 1..=9 } else { 10..=most };
        let exists = dates::exists(old);
        let mut fitting = None;
        for attempt in 0..2000 {
            // Few dates give the same ages when read either way round, and perhaps none. Then the usual reading counts.
            let either_way = self.is_ambiguous && (attempt < 1000 || fitting.is_some());
            let month = match old[1] {
                1..=12 => like(old[1], 12).filter(|month| self.unfit_months >> month & 1 == 0).choose(rng),
                13..=31 => Some(rng.random_range(13..=28)),
                _ => None,
            };
            let day = match old[2] {
                day @ (0 | 29..) if !exists => day,
                day => rng.random_range(like(day, if self.is_ambiguous || old[1] > 12 { 12 } else { 28 })),
            };
            let new = [rng.random_range(old[0] - 1..=old[0] + 1), month.unwrap_or(old[1]), day];
            let is_as_old = match self.has_foreign_month {
                true => new[0] == old[0] && (new[2] > today[2]) == (old[2] > today[2]),
                false => age(new) == age(old) && (!either_way || age(swapped(new)) == age(swapped(old))),
            };
            if new != old && if exists { is_as_old } else { !dates::exists(new) } {
                // In another time zone it may be another day, so a birthday within a day of today is the last choice.
                if new[1] != today[1] || new[2].abs_diff(today[2]) > 1 {
                    return new;
                }
                fitting = Some(new);
            }
        }
        fitting.unwrap_or([old[0], old[1], if old[2] < 10 { old[2] % 9 + 1 } else { 10 + (old[2] - 9) % 19 }])
    }
}
