//! Times are seconds of Unix time, and days are those of UTC.

use std::time::UNIX_EPOCH;

pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 24 * HOUR;

pub(crate) fn now() -> i64 {
    tower_replay::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs().cast_signed())
}

/// When the building opens and closes on the day that `time` is in.
pub(crate) fn opening_hours(time: i64) -> (i64, i64) {
    let midnight = time - time % DAY;
    (midnight.saturating_add(8 * HOUR), midnight.saturating_add(20 * HOUR))
}
