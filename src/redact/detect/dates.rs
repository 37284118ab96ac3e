//! Where the year, the month and the day of a date stand, in the ways that people write one.

use std::ops::Range;

use super::personal::is_letter;
use crate::redact::text::runs;

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
];

/// A year, a month and a day, which need not exist.
pub(crate) type Date = [u16; 3];

pub(crate) struct DateLayout {
    /// Where the year, the month and the day are.
    pub(crate) parts: [Range<usize>; 3],
    pub(crate) date: Date,
    /// Whether the month and the day could also be read the other way round.
    pub(crate) is_ambiguous: bool,
}

/// The month that `word` names in English, in full or by its first letters.
pub(crate) fn month_named(word: &[u8]) -> Option<u16> {
    let fits = |name: &str| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    (1..).zip(MONTHS).find(|(_, name)| word.len() >= 3 && fits(name)).map(|(month, _)| month)
}

/// The name of `month` if it can be written in the place of `word`: as long, and in full if that is.
pub(crate) fn month_like(word: &[u8], month: u16) -> Option<&'static [u8]> {
    let name_of = |month: u16| MONTHS.get(usize::from(month).checked_sub(1)?).map(|name| name.as_bytes());
    let (old, new) = (name_of(month_named(word)?)?, name_of(month)?);
    (old.len() == new.len() || word.len() == 3 && old.len() > 3).then(|| &new[..word.len()])
}

pub(crate) fn exists([year, month, day]: Date) -> bool {
    jiff::civil::Date::new(year as i16, month as i8, day as i8).is_ok()
}

/// Whether `text` is what a database stores for a date that nobody gave.
pub(crate) fn is_unset(text: &[u8]) -> bool {
    [b"0000-00-00", b"0001-01-01", b"9999-12-31"].iter().any(|unset| text.starts_with(*unset))
}

/// Reads `1971-03-09`, `19710309`, `9.3.71`, `03/09/1971` or `March 9, 1971`. A time may follow.
pub(crate) fn layout(text: &[u8]) -> Option<DateLayout> {
    let text = Some(text).filter(|text| text.len() <= 40)?;
    let number = |part: &Range<usize>| str::from_utf8(&text[part.clone()]).ok()?.parse::<u16>().ok();
    let groups: Vec<_> = runs(text, |byte| byte.is_ascii_digit()).take(3).collect();
    let words = runs(&text[..groups.get(1).map_or(0, |second| second.start)], is_letter).filter(|word| word.len() >= 3);
    let word = words.max_by_key(|word| (month_named(&text[word.clone()]).is_some(), word.len()));
    let (parts, is_ambiguous) = match (&groups[..], word.clone()) {
        ([year, day, ..], Some(word)) if year.len() == 4 => ([year.clone(), word, day.clone()], false),
        ([day, year, ..], Some(word)) => ([year.clone(), word, day.clone()], false),
        ([all, ..], _) if *all == (0..8) => ([0..4, 4..6, 6..8], false),
        ([year, month, day], _) if year.len() == 4 => ([year.clone(), month.clone(), day.clone()], false),
        ([first, second, year], _) => {
            let is_american = number(second)? > 12 || number(first)? <= 12 && text[first.end] == b'/';
            let (month, day) = if is_american { (first, second) } else { (second, first) };
            ([year.clone(), month.clone(), day.clone()], number(day)? <= 12)
        }
        _ => return None,
    };
    // What is not a part stays in the stand-in, so it may be only a weekday, a word such as `de`, or a time.
    let (mut in_order, mut end) = (parts.clone(), 0);
    in_order.sort_by_key(|part| part.start);
    let are_close = in_order.iter().all(|part| part.start <= std::mem::replace(&mut end, part.end) + 5);
    let is_time =
        |rest: &[u8]| rest.contains(&b':') && rest.iter().all(|byte| b"0123456789:.+- TZUCAPM".contains(byte));
    (are_close && (text.len() <= end + 2 || is_time(&text[end..]))).then_some(())?;
    let year = match (parts[0].len(), number(&parts[0])?) {
        (2, year) => year + if year > 30 { 1900 } else { 2000 },
        (4, year @ 2..9999) => year,
        _ => return None,
    };
    // A month in another language stays as it is, so any number does for it.
    let month = word.map_or_else(|| number(&parts[1]), |word| month_named(&text[word]).or(Some(6)))?;
    let day = number(&parts[2])?;
    (month < 100 && day < 100).then_some(DateLayout { parts, date: [year, month, day], is_ambiguous })
}
