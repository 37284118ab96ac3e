//! The one order in which runs give way, wherever there is not room for all.

use super::pool::Pool;
use crate::run::Run;

/// How much a run matters, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Worth {
    Success,
    /// Nothing went wrong, but the user's keep rule chose it.
    Chosen,
    /// It did not fail, but one of its commands did, or its caller left in the middle of one.
    StepFailed,
    /// It failed or panicked.
    Failed,
}

impl Worth {
    pub(crate) const COUNT: usize = Self::Failed as usize + 1;

    pub(crate) fn went_wrong(self) -> bool {
        self >= Self::StepFailed
    }
}

/// A finished run, in whatever form the worker can make a [`Run`] of.
pub(crate) trait Queued: Sized + Send + 'static {
    /// Gives `pool` the memory that the `Run` does not need. The work itself may take `room` bytes.
    fn into_run(self, pool: &Pool, room: usize) -> Run;

    /// A hash of its route and status. Runs of one worth share what room there is by it, so that a storm on one route
    /// cannot hide a rare failure on another. It is only asked for when room is short.
    fn group(&self) -> u64;

    /// The bytes of its values and bodies.
    fn size(&self) -> usize;

    /// The most of those bytes that one of its spans will hold.
    fn largest_span(&self) -> usize;

    /// The smallest copy that still reports the failure, and its size in bytes.
    fn stub(&self) -> (Self, usize);
}
