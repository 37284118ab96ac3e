use std::fmt;

use crate::import::LoadError;
use crate::schedule::Divergence;

/// Why a replay failed. Its `Debug` is the report, so a test can return it or unwrap it.
pub struct ReplayError(pub(super) Cause);

pub(super) enum Cause {
    Divergence(Divergence),
    Load(LoadError),
    /// The failures among this many recordings.
    Many(Vec<ReplayError>, usize),
}

impl ReplayError {
    /// The divergence, unless a recording did not load or this is the error of a whole folder.
    pub fn divergence(&self) -> Option<&Divergence> {
        if let Cause::Divergence(divergence) = &self.0 { Some(divergence) } else { None }
    }

    /// Each failure: several for a [folder](super::Replay::all), and otherwise just this one.
    pub fn failures(&self) -> &[Self] {
        if let Cause::Many(failures, _) = &self.0 { failures } else { std::slice::from_ref(self) }
    }
}

impl From<Divergence> for ReplayError {
    fn from(divergence: Divergence) -> Self {
        Self(Cause::Divergence(divergence))
    }
}

impl From<LoadError> for ReplayError {
    fn from(error: LoadError) -> Self {
        Self(Cause::Load(error))
    }
}

impl fmt::Display for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Divergence(divergence) => divergence.fmt(f),
            Cause::Load(error) => error.fmt(f),
            Cause::Many(failures, total) => {
                write!(f, "{} of {total} recordings failed", failures.len())?;
                failures.iter().zip(1..).try_for_each(|(failure, number)| write!(f, "\n\n--- {number} ---\n{failure}"))
            }
        }
    }
}

impl fmt::Debug for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ReplayError {}
