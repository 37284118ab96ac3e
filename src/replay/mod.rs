//! Replaying recordings, and testing flows without them.
//!
//! [`Replay`], [`Answers`] and [`Walk`] are the ways in, and are also at the top of the crate.

mod answers;
mod attempt;
mod builder;
mod chooser;
mod compare;
mod error;
mod folder;
mod job;
mod lineup;
mod mode;
mod options;
mod outside;
mod replayed;
mod resolver;
mod runtime;
mod script;
mod service;
mod stage;
mod subject;
mod tries;
mod unrecorded;
mod unused;
mod walk;
mod watchdog;

pub use self::answers::Answers;
pub use self::builder::Replay;
pub use self::error::ReplayError;
pub use self::mode::{AfterChange, Amendable, Explore, Explored, Mode, Strict};
pub use self::replayed::Replayed;
pub use self::resolver::Resolver;
pub use self::service::RecordedBody;
pub use self::walk::{Prompt, Walk};
