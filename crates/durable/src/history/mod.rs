//! A run's steps in memory, and the text that a journal keeps for them: format 1.

mod data;
mod entry;
mod first_revision;
mod fork;
mod log;
mod origin;
mod own_step;
mod recording;
mod redo;
mod rewind;
mod secrets;
mod successor;

pub(crate) use self::entry::{Entry, StoredRequest};
pub(crate) use self::first_revision::secrets_entry;
pub(crate) use self::log::{Log, Take};
pub(crate) use self::origin::{Origin, Redo, derived_id, new_run};
pub(crate) use self::own_step::{OwnStep, Verb};
pub(crate) use self::recording::panic_fault;
pub(crate) use self::secrets::{read_list, write_list};
