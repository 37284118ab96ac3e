//! The real binary, in temporary folders and with no environment.

mod backends;
mod files;
#[cfg(feature = "journal")]
mod journal;
mod pull;
mod reports;
#[path = "../../../../tests/servers/mod.rs"]
mod servers;
mod suite;
mod support;
mod tempo;
