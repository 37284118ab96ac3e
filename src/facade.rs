//! **Unstable.** What a crate needs to make every call of another crate a step, as tower-replay-sqlx does.
//!
//! It may change in any release.

use crate::driver::DriverInfo;
use crate::driver::frame::Frame;
#[cfg(feature = "replay-core")]
#[doc(no_inline)]
pub use crate::replay::unguarded;
pub use crate::value::{EncodedList, Hole, Template};

/// Where the caller stands in a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Current {
    /// What the run's driver says of itself.
    pub info: DriverInfo,
    /// Whether the caller is inside a command, where a step is only detail for the trace and is never answered.
    pub is_in_command: bool,
}

/// `None` outside any run, where nothing hears of a step and so none need be made.
#[inline]
pub fn current() -> Option<Current> {
    Frame::current(|frame| Some(Current { info: frame.driver.as_ref()?.info(), is_in_command: frame.detail }))
}

/// Runs `body` outside a replay's sandbox, of which this build has none.
#[cfg(not(feature = "replay-core"))]
pub fn unguarded<R>(body: impl FnOnce() -> R) -> R {
    body()
}
