//! Why a replay, or a folder of them, failed.

mod groups;

use std::{fmt, io};

use super::values::pattern;
use crate::import::LoadError;
use crate::review::Pending;
use crate::run::narration::Brief;
use crate::schedule::Divergence;

/// Why a replay failed. Its `Debug` is the report, so a test can return it or unwrap it.
pub struct ReplayError(pub(super) Cause);

pub(super) enum Cause {
    Divergence(Box<Failure>),
    Load(LoadError),
    Folder(Folder),
}

/// A recording that diverged.
pub(super) struct Failure {
    pub(super) divergence: Divergence,
    /// Its first difference, in words that are the same for every recording that has it.
    pub(super) cause: String,
    /// What would mend it, if that was looked into and anything would.
    pub(super) pending: Option<Pending>,
}

/// The failures among the recordings of a folder.
pub(super) struct Folder {
    pub(super) failures: Vec<ReplayError>,
    /// The flow of each failure that is a whole run's.
    pub(super) flows: Vec<Option<String>>,
    pub(super) total: usize,
    /// Why nothing could be left for `tower-replay review`.
    pub(super) unwritten: Option<io::Error>,
}

impl ReplayError {
    /// The divergence, unless a recording did not load or this is the error of a whole folder.
    pub fn divergence(&self) -> Option<&Divergence> {
        self.failure().map(|failure| &failure.divergence)
    }

    /// Each failure: several for a [folder](super::Replay::all), and otherwise just this one.
    pub fn failures(&self) -> &[Self] {
        if let Cause::Folder(folder) = &self.0 { &folder.failures } else { std::slice::from_ref(self) }
    }

    fn failure(&self) -> Option<&Failure> {
        if let Cause::Divergence(failure) = &self.0 { Some(failure) } else { None }
    }

    pub(super) fn pending(&self) -> Option<&Pending> {
        self.failure()?.pending.as_ref()
    }
}

/// The headline of a report, with the place of its first difference.
pub(super) fn cause_of(divergence: &Divergence) -> String {
    match divergence.differences().first().filter(|first| !first.at.is_empty()) {
        Some(first) => format!("{}, at `{}`", divergence.gist(), Brief(&pattern(&first.at))),
        None => divergence.gist().to_owned(),
    }
}

impl From<Divergence> for ReplayError {
    fn from(divergence: Divergence) -> Self {
        Self(Cause::Divergence(Box::new(Failure { cause: cause_of(&divergence), divergence, pending: None })))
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
            Cause::Divergence(failure) => failure.divergence.fmt(f),
            Cause::Load(error) => error.fmt(f),
            Cause::Folder(folder) => groups::write(f, folder),
        }
    }
}

impl fmt::Debug for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ReplayError {}
