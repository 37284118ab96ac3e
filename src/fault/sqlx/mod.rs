//! sqlx's error. One file serves 0.9 and 0.8, and takes from here what they do not share.

#![allow(clippy::duplicate_mod, reason = "it is compiled once for each version")]

/// The names that the faults of the two versions carry. Either version reads both, so a recording outlives an upgrade.
const NAMES: [&str; 2] = ["sqlx::Error", "sqlx08::Error"];

#[cfg(feature = "sqlx")]
#[path = "."]
pub(super) mod v09 {
    use ::sqlx as version;

    mod error;

    pub(crate) const NAME: &str = super::NAMES[0];
    const EXCLUSION_VIOLATION: version::error::ErrorKind = version::error::ErrorKind::ExclusionViolation;
}

#[cfg(feature = "sqlx08")]
#[path = "."]
pub(super) mod v08 {
    use ::sqlx08 as version;

    mod error;

    pub(crate) const NAME: &str = super::NAMES[1];
    const EXCLUSION_VIOLATION: version::error::ErrorKind = version::error::ErrorKind::Other;
}
