//! Runs one flow against its journal.
//!
//! A flow first catches up: the library's `Schedule` answers it from the journal, and nothing runs. Then it is live:
//!
//! 1. A command is held until the journal has its request, and every event before that.
//! 2. It runs, and its answer is written. Only then does the flow see it.
//! 3. The moment at which the flow saw it goes with the next write, as do scopes, drops and synchronous steps.
//!
//! So the journal holds a prefix of what the flow did, and perhaps some answers that the flow has yet to see.

mod catch_up;
mod committer;
mod current;
mod driver;
mod execution;
mod failure;
mod inbox;
mod lease;
mod live;
mod player;
mod setup;
mod state;

pub(crate) use self::committer::Committer;
pub(crate) use self::current::Current;
pub(crate) use self::driver::BUILTIN;
pub(crate) use self::execution::execute;
pub(crate) use self::setup::{Code, Setup};
