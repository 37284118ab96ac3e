//! Where runs are kept: the [`Journal`] trait, its three implementations, and the suite that states its contract.
//!
//! Most users only open one, with [`SqlJournal`] or [`MemoryJournal`]. The rest is for writing another.

pub mod conformance;
mod contract;
mod error;
mod memory;
mod query;
mod requests;
mod rows;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;

pub use self::contract::Journal;
pub use self::error::JournalError;
pub use self::memory::MemoryJournal;
pub use self::query::Query;
pub use self::requests::{Claim, Control, Created, Effect, NewRun, Pick, Reservation, Reserved, Then, Write};
pub use self::rows::{Datum, Event, Flags, Message, RunRow, Status, StepRow};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::sql::SqlJournal;
