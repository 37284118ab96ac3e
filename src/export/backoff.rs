use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The longest pause while a flush or a shutdown waits.
const HURRIED_PAUSE: Duration = Duration::from_millis(200);

/// A count of failures in a row, and the growing pause after the last.
#[derive(Clone, Copy)]
pub(super) struct Backoff {
    pub(super) failures: u32,
    since: Instant,
    pause: Duration,
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self { failures: 0, since: Instant::now(), pause: Duration::ZERO }
    }

    pub(super) fn fail(&mut self) {
        let pause = (FIRST_PAUSE * (1 << self.failures.min(8))).min(LONGEST_PAUSE);
        // The jitter keeps a fleet from coming back all at once.
        let pause = pause.mul_f64(0.5 + rand::random::<f64>() / 2.0);
        *self = Self { failures: self.failures.saturating_add(1), since: Instant::now(), pause };
    }

    pub(super) fn end(&self, is_hurried: bool) -> Instant {
        self.since + if is_hurried { self.pause.min(HURRIED_PAUSE) } else { self.pause }
    }
}
