//! Finds UUIDs, times and long tokens in text.

use std::iter;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use uuid::{Uuid, Variant};

/// The ways to write a date. `0` is any digit, and `_` is what may stand between a date and its time.
const CALENDARS: [&str; 6] = [
    "0000-00-00_00:00:00",
    "0000-00-00_00%3A00%3A00",
    "0000-000_00:00:00",
    "00000000T000000",
    "0000-00-00_00:00",
    "0000-00-00",
];

/// The length of a date, and of the seconds since 1970.
const SHORTEST: usize = 10;

/// A shorter token may be in two places by chance.
pub(super) const LONG: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Uuid(Uuid),
    Time(Time),
}

/// Two times of one form compare as their numbers do. A zone is the text after the time, so it must be equal.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Time {
    form: Form,
    whole: u128,
    fraction: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Form {
    /// One of [`CALENDARS`], and what stands for its `_`.
    Calendar(&'static str, Option<u8>),
    Http,
    /// Seconds since 1970, or any smaller unit.
    Number,
}

impl Time {
    /// Whether both could be readings of one clock, at most `span` apart. That tells a time from a hash of one.
    pub(super) fn is_near(self, other: Self, span: Duration) -> bool {
        // In any unit, a second is less than a billionth of the time since 1970.
        let most = self.whole as f64 * (span.as_secs_f64() + 1.0) / 1e9;
        self.form == other.form && (self.form != Form::Number || self.whole.abs_diff(other.whole) as f64 <= most)
    }

    /// Whether a process that was running at `then` could have read this from its clock. A bare date and a whole minute
    /// are taken for constants, and so is a number that is no time of the year before.
    pub(super) fn could_be_read_by(self, then: SystemTime) -> bool {
        const YEAR: u128 = 365 * 24 * 3600;
        let then = u128::from(then.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs());
        match self.form {
            Form::Calendar(form, _) => {
                let has_seconds = !matches!(form, "0000-00-00" | "0000-00-00_00:00");
                has_seconds && (!self.whole.is_multiple_of(100) || self.fraction > 0.0)
            }
            Form::Http => !self.whole.is_multiple_of(60),
            Form::Number => [1_u128, 1000, 1_000_000, 1_000_000_000]
                .iter()
                .any(|per_second| (then.saturating_sub(YEAR)..=then).contains(&(self.whole / per_second))),
        }
    }
}

/// The UUIDs and times in `text`, from the left.
pub(super) fn find(text: &str) -> impl Iterator<Item = (Range<usize>, Mark)> {
    let (bytes, mut next) = (text.as_bytes(), 0);
    iter::from_fn(move || {
        let (start, (length, mark)) = (next..(bytes.len() + 1).saturating_sub(SHORTEST)).find_map(|start| {
            let starts_word = start == 0 || !bytes[start - 1].is_ascii_alphanumeric();
            match (starts_word, bytes[start + 8]) {
                (true, _) => Some((start, leading(&bytes[start..])?)),
                (false, b'-') => Some((start, hyphenated(&bytes[start..])?)),
                (false, _) => None,
            }
        })?;
        next = start + length;
        Some((start..next, mark))
    })
}

/// The mark that `text` starts with, and its length.
pub(super) fn leading(text: &[u8]) -> Option<(usize, Mark)> {
    let time =
        || if text.first()?.is_ascii_digit() { calendar(text).or_else(|| number(text)) } else { http_date(text) };
    hyphenated(text).or_else(|| simple(text)).or_else(|| time().map(|(length, time)| (length, Mark::Time(time))))
}

fn hyphenated(text: &[u8]) -> Option<(usize, Mark)> {
    let text = text.get(..36).filter(|text| text[8] == b'-')?;
    Some((36, Mark::Uuid(Uuid::try_parse_ascii(text).ok()?)))
}

/// Without hyphens, only its version tells a UUID from a hash.
fn simple(text: &[u8]) -> Option<(usize, Mark)> {
    let id = Uuid::try_parse_ascii(text.get(..32).filter(|_| ends_word(text, 32))?).ok()?;
    (id.get_variant() == Variant::RFC4122 && matches!(id.get_version_num(), 4 | 7)).then_some((32, Mark::Uuid(id)))
}

fn calendar(text: &[u8]) -> Option<(usize, Time)> {
    // Most digits start no date, and every form shows that at one of two places.
    (text.get(4) == Some(&b'-') || text.get(8) == Some(&b'T')).then_some(())?;
    let fits = |(wanted, byte): (u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b'_' => b"T +".contains(byte),
        _ => wanted == *byte,
    };
    let form = CALENDARS.into_iter().find(|form| text.len() >= form.len() && form.bytes().zip(text).all(fits))?;
    let digits = form.bytes().zip(text).filter(|(wanted, _)| *wanted == b'0');
    let whole = digits.fold(0, |whole, (_, digit)| 10 * whole + u128::from(digit - b'0'));
    Some(with_fraction(text, form.len(), Form::Calendar(form, form.find('_').map(|at| text[at])), whole))
}

fn http_date(text: &[u8]) -> Option<(usize, Time)> {
    let text = text.get(..29).filter(|text| text[3] == b',')?;
    let time = httpdate::parse_http_date(str::from_utf8(text).ok()?).ok()?;
    let whole = time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs().into();
    Some((29, Time { form: Form::Http, whole, fraction: 0.0 }))
}

fn number(text: &[u8]) -> Option<(usize, Time)> {
    let length = Some(digits(text)).filter(|&length| (SHORTEST..=20).contains(&length) && ends_word(text, length))?;
    Some(with_fraction(text, length, Form::Number, str::from_utf8(&text[..length]).ok()?.parse().ok()?))
}

fn with_fraction(text: &[u8], length: usize, form: Form, whole: u128) -> (usize, Time) {
    let end = length + 1 + text[length..].strip_prefix(b".").map_or(0, digits);
    let fraction = text.get(length..end).filter(|fraction| fraction.len() > 1);
    match fraction.and_then(|fraction| str::from_utf8(fraction).ok()?.parse().ok()) {
        Some(fraction) => (end, Time { form, whole, fraction }),
        None => (length, Time { form, whole, fraction: 0.0 }),
    }
}

fn digits(text: &[u8]) -> usize {
    text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len())
}

fn ends_word(text: &[u8], at: usize) -> bool {
    !text.get(at).is_some_and(u8::is_ascii_alphanumeric)
}

/// Cuts `text` into the tokens that ids, keys and addresses are, and the text between them. Every other piece is a
/// token, starting with the first, and any may be empty.
pub(super) fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let (mut rest, mut wants_token) = (text, false);
    iter::from_fn(move || {
        wants_token = !wants_token;
        let is_inside = |byte: &u8| matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b'@');
        let end = rest.as_bytes().iter().position(|byte| is_inside(byte) != wants_token);
        let (piece, after) = rest.split_at(end.unwrap_or(rest.len()));
        (!std::mem::replace(&mut rest, after).is_empty()).then_some(piece)
    })
}

/// The [long](LONG) tokens in `text`.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).step_by(2).map(|token| token.trim_end_matches('.')).filter(|token| token.len() >= LONG)
}

/// `text` with each range replaced. The ranges come from the left and do not overlap.
pub(super) fn splice<R: AsRef<str>>(text: &str, changes: impl IntoIterator<Item = (Range<usize>, R)>) -> String {
    let (mut spliced, mut done) = (String::with_capacity(text.len()), 0);
    for (range, new) in changes {
        spliced.extend([&text[done..range.start], new.as_ref()]);
        done = range.end;
    }
    spliced + &text[done..]
}
