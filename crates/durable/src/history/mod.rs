//! A run's steps in memory, and the text that a journal keeps for them: format 1.

mod entry;
mod log;
mod origin;
mod recording;
mod secrets;

pub(crate) use self::entry::StoredRequest;
pub(crate) use self::log::{Log, Take};
pub(crate) use self::origin::{Origin, new_run};
pub(crate) use self::recording::{EMIT, panic_fault};
pub(crate) use self::secrets::Secrets;
