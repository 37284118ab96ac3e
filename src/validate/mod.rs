//! Checks for development and tests: that commands are safe to repeat, and that each live run would replay.
//!
//! [`Validation`] is the way in, and the manual's page on validation is the guide.

mod backlog;
mod effects;
mod findings;
mod flows;
mod mode;
mod report;
mod validation;

pub use self::findings::Counts;
pub use self::mode::{Mode, ParseModeError};
pub use self::report::{Problem, Report};
pub use self::validation::Validation;
