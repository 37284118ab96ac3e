//! How one try orders tokio's timers among the recorded answers.

use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::time;

use crate::schedule::TIMER_LATENESS;

pub(super) const MILLISECOND: Duration = Duration::from_millis(1);

/// Whether one of tokio's timers or a recorded answer comes first, when the timer is up before the answer.
///
/// tokio's timers are not recorded. Live, one that was up may still have lost, because the thread was busy until both
/// were ready. So the answer usually wins a close race, and tries differ in what they take for close.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimerRule {
    /// A timer that was up this long before an answer fires ahead of it.
    pub(super) margin: Option<Duration>,
    /// Whatever the margin, a timer does not lose by more than this, or by a quarter of the wait if that is longer.
    /// Otherwise a timeout that was made far shorter than its call would never fire.
    pub(super) lateness: Duration,
    /// tokio rounds deadlines up to its next millisecond, so it matters where in one the run begins.
    phase: Duration,
}

impl TimerRule {
    pub(crate) fn of_try(number: u32) -> Self {
        const MARGINS: [u32; 5] = [3, 1, 0, 2, 8];
        let margin = (number % 3 == 1 && number > 1).then(|| MARGINS[(number / 3 - 1) as usize % MARGINS.len()]);
        Self {
            margin: margin.map(|margin| margin * MILLISECOND),
            lateness: TIMER_LATENESS - number * 7 % 50 * MILLISECOND,
            phase: number * 3 % 10 * MILLISECOND / 10,
        }
    }

    /// Every timer fires on time, give or take tokio's rounding. As live, one of no length is not up at once.
    pub(crate) fn punctual() -> Self {
        Self { margin: Some(MILLISECOND), lateness: Duration::ZERO, phase: MILLISECOND / 10 }
    }

    /// Call it just before the run begins.
    pub(crate) fn shift_clock(self, runtime: &Runtime) {
        if !self.phase.is_zero() {
            runtime.block_on(time::advance(self.phase));
        }
    }
}
