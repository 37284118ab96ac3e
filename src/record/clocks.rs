use std::time::SystemTime;

use tokio::time::Instant;

/// One moment by both clocks. A replay adds the events' offsets to the start, so a pause between the two readings would
/// shift every time of the run. They are taken again if the thread lost its turn.
pub(super) fn both_clocks() -> (SystemTime, Instant) {
    let read = || (Instant::now(), SystemTime::now(), Instant::now());
    let is_close = |(before, _, after): &(Instant, _, Instant)| (*after - *before).as_micros() < 200;
    let (_, started, now) = std::iter::repeat_with(read).take(3).find(is_close).unwrap_or_else(read);
    (started, now)
}
