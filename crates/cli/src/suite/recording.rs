//! One run in a suite's folder, and whether the code has outgrown it.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use tower_replay::Run;
use tower_replay::review::{Pending, pins_of};
use tower_replay::run::RunId;

use super::sample::Traits;
use crate::files;

pub(super) struct Recording {
    pub(super) file: PathBuf,
    /// Whether the file holds no other run. One that a person put there may, and is never deleted then.
    pub(super) has_own_file: bool,
    pub(super) is_new: bool,
    /// Set if the last test run found that it needs a new recording.
    pub(super) outdated: Option<Outdated>,
    pub(super) run: RunId,
    pub(super) startup: Option<RunId>,
    pub(super) started: SystemTime,
    pub(super) traits: Traits,
}

#[derive(Clone)]
pub(super) struct Outdated {
    /// Whether the code now takes other steps. If not, it needs other answers on the same path.
    pub(super) has_other_steps: bool,
    /// The command that the code now makes, and that the recording has no answer to.
    pub(super) lacks: Option<String>,
}

impl Recording {
    /// Whether a run on its path was made by the same old code as this outdated recording.
    pub(super) fn is_as_outdated(&self, run: &Run) -> bool {
        self.outdated.as_ref().is_some_and(|outdated| outdated.has_other_steps || run.started <= self.started)
    }

    /// Whether it is outdated, and one of the runs is later and has what it lacks.
    pub(super) fn is_replaced_by(&self, runs: &[Run]) -> bool {
        let Some(Outdated { lacks, .. }) = self.outdated.as_ref().filter(|_| self.has_own_file) else { return false };
        let makes = |run: &Run, name: &String| run.steps.iter().any(|step| step.name == *name);
        runs.iter().any(|run| run.started > self.started && lacks.as_ref().is_none_or(|name| makes(run, name)))
    }

    /// Removes its pins, and what the last test run left for it.
    pub(super) fn remove_side_files(&self) -> Result<()> {
        files::remove(&pins_of(&self.file))?;
        Ok(Pending::discard(&self.file, self.run)?)
    }
}
