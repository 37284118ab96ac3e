//! **Unstable.** The files beside a recording, which tests and the command line share.
//!
//! When a recording in a folder fails, `Replay::all` leaves a [`Pending`] beside it. `tower-replay review` moves the
//! [changes](Change) that a person accepts from there into the recording's file of pins. This module exists for the
//! command line, and may change in any release.

mod orphans;
mod pending;
mod pinned;

pub use self::pending::{Change, Pending, Proposal, Remedy};
pub use self::pinned::pins_of;
#[cfg(feature = "replay-core")]
pub(crate) use self::pinned::{AcceptedValue, Found, Pinned};

/// Whether the variable `CI` is set. Nothing is then written beside a recording.
pub fn is_ci() -> bool {
    std::env::var_os("CI").is_some_and(|ci| !(ci.is_empty() || ci == "false" || ci == "0"))
}
