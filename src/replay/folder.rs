use std::path::Path;

use super::builder::Replay;
use super::error::{Cause, ReplayError};
use crate::import::Runs;
use crate::run::Run;

impl Replay {
    /// Calls `replay` for every run in a folder or a file, and gives how many there were.
    ///
    /// ```no_run
    /// # use tower_replay::{Fault, Replay, ReplayError};
    /// # async fn remind(user: u64) -> Result<(), Fault> { Ok(()) }
    /// Replay::all("tests/runs", |replay| replay.job(remind))?;
    /// # Ok::<(), ReplayError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// With every run that is damaged or diverges, not just the first, and every export that is empty or can be read only
    /// in part, as after a merge conflict. Finding no run is an error too.
    pub fn all<T>(
        path: impl AsRef<Path>,
        mut replay: impl FnMut(Self) -> Result<T, ReplayError>,
    ) -> Result<usize, ReplayError> {
        let runs = Runs::load(path)?;
        let mut failures: Vec<ReplayError> =
            runs.damaged().iter().chain(&runs.contents().flaws).cloned().map(Into::into).collect();
        let total = runs.len() + failures.len();
        if total == 0 {
            return Err(runs.only().expect_err("there is no run").into());
        }
        failures.extend(runs.iter().filter_map(|run| replay(Self::of(run)).err()));
        if failures.is_empty() { Ok(total) } else { Err(ReplayError(Cause::Many(failures, total))) }
    }

    /// The recording that is replayed.
    pub fn recording(&self) -> &Run {
        &self.options.run
    }
}
