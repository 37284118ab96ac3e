//! Replays a folder of recordings, on every core.

use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, io, panic, thread};

use tokio::runtime::Handle;

use super::builder::Replay;
use super::error::{Cause, Folder, ReplayError};
use super::known_causes::KnownCauses;
use crate::import::Runs;
use crate::review::{Pending, is_ci};
use crate::run::Run;
use crate::schedule::{Divergence, DivergenceKind};

impl Replay {
    /// Calls `replay` for every run in a folder or a file, and gives how many there were. A start-up does not count:
    /// it comes with each run that names it.
    ///
    /// It uses every core, or as many threads as `RUST_TEST_THREADS` says. Unless `CI` is set, a failure leaves what
    /// `tower-replay review` needs in a folder named `.pending` beside the recording, which git ignores.
    ///
    /// ```no_run
    /// # use tower_replay::{Fault, Replay, ReplayError};
    /// # async fn remind(user: u64) -> Result<(), Fault> { Ok(()) }
    /// Replay::all("tests/suite", |replay| replay.job(remind))?;
    /// # Ok::<(), ReplayError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// With every run that is damaged or diverges, grouped by their first difference, and every export that is empty or
    /// can be read only in part, as after a merge conflict. Finding no run is an error too.
    pub fn all<T>(
        path: impl AsRef<Path>,
        replay: impl Fn(Self) -> Result<T, ReplayError> + Sync,
    ) -> Result<usize, ReplayError> {
        let loaded = Runs::load(path)?;
        let runs: Vec<&Run> = loaded.iter().filter(|run| !run.is_startup()).collect();
        let mut failures: Vec<ReplayError> =
            loaded.damaged().iter().chain(&loaded.contents().flaws).cloned().map(Into::into).collect();
        let total = runs.len() + failures.len();
        if total == 0 && !loaded.is_empty() {
            return Err(
                Divergence::new(DivergenceKind::Setup, "the folder has only start-ups, and no run to replay").into()
            );
        } else if total == 0 {
            return Err(loaded.only().expect_err("there is no run").into());
        }

        let known = KnownCauses::default();
        let results = on_every_core(runs.len(), |index| {
            let mut one = Self::of(runs[index]);
            one.options.folder = Some(known.for_recording(index));
            replay(one).err()
        });
        let unwritten = runs.iter().zip(&results).try_for_each(|(run, error)| leave_pending(run, error.as_ref())).err();
        let mut flows = vec![None; failures.len()];
        for (run, error) in runs.iter().zip(results).filter_map(|(run, error)| Some((run, error?))) {
            flows.push(Some(run.flow.to_string()));
            failures.push(error);
        }
        if failures.is_empty() {
            return Ok(total);
        }
        Err(ReplayError(Cause::Folder(Folder { failures, flows, total, unwritten })))
    }

    /// The recording that is replayed.
    pub fn recording(&self) -> &Run {
        &self.options.run
    }
}

fn leave_pending(run: &Run, error: Option<&ReplayError>) -> io::Result<()> {
    match (&run.source, error.and_then(ReplayError::pending)) {
        (Some(_), Some(pending)) if !is_ci() => pending.save(),
        (Some(recording), None) if !is_ci() => Pending::discard(recording, run.id),
        _ => Ok(()),
    }
}

/// What `work` gives for each index below `count`, in their order. A panic in it is passed on.
fn on_every_core<R: Send>(count: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let wanted = env::var("RUST_TEST_THREADS").ok().and_then(|threads| threads.parse().ok());
    let threads = wanted.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get).min(count);
    let (next, runtime) = (AtomicUsize::new(0), Handle::try_current().ok());
    let take_turns = || {
        // Under `#[tokio::test]`, the test's closure may need that runtime to build a lazy pool.
        let _runtime = runtime.as_ref().map(Handle::enter);
        let indexes =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < count);
        Vec::from_iter(indexes.map(|index| (index, work(index))))
    };
    let mut results = thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).map(|_| scope.spawn(take_turns)));
        let mut results = take_turns();
        for other in others {
            results.extend(other.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
