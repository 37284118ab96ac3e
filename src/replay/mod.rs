//! Replaying recordings, and testing flows without them.
//!
//! [`Replay`], [`Answers`] and [`Walk`] are the ways in, and are also at the top of the crate.

mod accept;
mod answers;
mod attempt;
mod builder;
mod by_name;
mod edits;
mod error;
mod failures;
mod findings;
mod folder;
mod job;
mod known_causes;
mod losers;
mod matcher;
mod mode;
mod options;
mod perform;
mod pins;
mod recorded_body;
mod replayed;
mod resolver;
mod runtime;
pub(crate) mod sandbox;
mod service;
mod subject;
mod trials;
mod tries;
mod unrecorded;
mod unused;
mod values;
mod walk;

pub use self::answers::Answers;
pub use self::builder::Replay;
pub use self::error::ReplayError;
pub use self::mode::{AfterChange, Amendable, Explore, Explored, ReplayMode, Strict};
pub use self::recorded_body::RecordedBody;
pub use self::replayed::Replayed;
pub use self::resolver::Resolver;
pub use self::sandbox::unguarded;
pub use self::walk::{Prompt, Walk};
