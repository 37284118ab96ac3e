//! Where runs are kept: the [`Journal`] trait, its three implementations, and the suite that states its contract.
//!
//! Most users only open one, with [`SqlJournal`] or [`MemoryJournal`]. The rest is for writing another.
//! The enums that a journal is given are exhaustive, so that one which lacks a new case does not compile.

pub mod conformance;
mod contract;
mod error;
mod events;
mod health;
mod keys;
mod memory;
mod query;
mod requests;
mod rows;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
mod writes;

pub use self::contract::Journal;
pub use self::error::JournalError;
pub use self::events::{Event, SetAside, Undelivered};
pub use self::health::Health;
pub use self::keys::{Posted, Receipt, Reservation, Reserved};
pub use self::memory::MemoryJournal;
pub use self::query::Query;
pub use self::requests::{Claim, Contents, Control, Created, NewRun, Pick, Tick};
pub use self::rows::{Datum, Flags, Limit, Message, RunRow, Status, StepRow};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::sql::SqlJournal;
#[cfg(feature = "postgres")]
pub(crate) use self::sql::insertion::Insertion;
pub use self::writes::{Effect, Then, Write};
