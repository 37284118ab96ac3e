//! Times and durations, as people type and read them. Times are in UTC.

use std::time::{Duration, SystemTime};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.and_then(Duration::try_from).map_err(|_| "expected a duration, such as 250ms, 90s, 2h or 7d".to_owned())
}

/// A time with its offset, a date, or how long ago.
pub(crate) fn parse_time(text: &str) -> Result<Timestamp, String> {
    let ago = || Timestamp::now().checked_sub(parse_duration(text).ok()?).ok();
    // `Date::from_str` would also accept `2027-01-31T09:30`, and silently drop the time of day.
    let date = || Date::strptime("%F", text).ok()?.to_zoned_datetime(TimeZone::UTC).ok().map(|start| start.timestamp());
    let time = text.parse().ok().or_else(ago).or_else(date);
    time.ok_or_else(|| "expected how long ago (2h), a date (2027-01-31) or a time (2027-01-31T09:30:00Z)".to_owned())
}

pub(crate) fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX)
}

pub(crate) fn duration_text(duration: Duration) -> String {
    match duration.as_micros() {
        micros @ ..1000 => format!("{micros} µs"),
        ..1_000_000 => format!("{:.1} ms", duration.as_secs_f64() * 1000.0),
        _ => format!("{:.2} s", duration.as_secs_f64()),
    }
}
