//! What validation found.

use std::fmt;
use std::panic::Location;

use crate::fault::Fault;
use crate::run::narration::Brief;
use crate::run::{Name, RunId, printable};
use crate::schedule::Divergence;
use crate::value::Difference;

/// One thing that validation found. Its values are redacted, and its `Debug` is the text that is logged.
#[derive(Clone)]
#[non_exhaustive]
pub struct Report {
    /// The name of the command, or of the flow whose run did not replay.
    pub name: Name,
    /// Where the source makes the command. A run's [`Divergence`] gives its own source line.
    pub location: Option<&'static Location<'static>>,
    /// What is wrong.
    pub problem: Problem,
}

/// The sorts of [`Report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Problem {
    /// An idempotent command succeeded, and then gave this error or panicked.
    RepeatFailed(Fault),
    /// An idempotent command answered differently. [`Difference::recorded`] is from the first answer.
    RepeatDiffered(Vec<Difference>),
    /// A command [must be safe to repeat](super::Validation::expect_idempotent), and is not marked so.
    NotIdempotent,
    /// The recording of this run does not replay.
    Diverged(RunId, Divergence),
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", printable(&self.name))?;
        if let Some(location) = self.location {
            write!(f, " at {location}")?;
        }
        match &self.problem {
            Problem::RepeatFailed(fault) => {
                write!(f, " is marked idempotent, but failed when repeated: {}", printable(fault.message()))
            }
            Problem::RepeatDiffered(differences) => {
                f.write_str(" is marked idempotent, but answered differently when repeated")?;
                differences.iter().try_for_each(|Difference { at, recorded, actual, .. }| {
                    let [first, second] =
                        [recorded, actual].map(|value| value.as_ref().map_or("nothing", |value| value.as_str()));
                    let at = if at.is_empty() { "the output" } else { at };
                    write!(f, "\n  {}: {}, then {}", Brief(at), Brief(first), Brief(second))
                })
            }
            Problem::NotIdempotent => f.write_str(
                " may run again after a crash, and was not checked: make it safe to repeat, and mark it `.idempotent()`",
            ),
            Problem::Diverged(run, divergence) => write!(f, " has a run, {run}, that does not replay:\n{divergence}"),
        }
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
