use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::buffer::Finished;
use super::keep::{Keep, KeepRate};
use super::limits::Limits;
use super::open_runs::OpenRuns;
use super::sampler::Sampler;
use super::validator::Validator;
use crate::export::{Discard, Memory, Queue, Worth};
use crate::hook::Summary;
use crate::run::Outcome;

/// What all of a recorder's runs have in common.
pub(crate) struct Shared {
    pub(crate) limits: Limits,
    pub(super) sampler: Sampler,
    pub(super) keep: Keep,
    pub(super) keep_rate: KeepRate,
    pub(super) backtraces: bool,
    /// Nothing is recorded or exported. Hooks still work.
    pub(super) disabled: bool,
    pub(super) validator: Option<Arc<dyn Validator>>,
    pub(super) open_runs: Arc<OpenRuns>,
    /// The id of the latest start-up, or 0.
    pub(super) startup: AtomicU64,
    pub(super) queue: Queue<Finished>,
    pub(super) memory: Option<Memory>,
}

impl Shared {
    /// Decides whether a run that has ended is exported, and what it is worth.
    #[inline]
    pub(super) fn choose(
        &self,
        summary: &Summary<'_>,
        sampled: bool,
        group: impl FnOnce() -> u64,
    ) -> Result<Worth, Discard> {
        let kept = self.keep.keeps(summary);
        let worth = worth(summary).max(if kept { Worth::Chosen } else { Worth::Success });
        if self.disabled || !(sampled || kept) {
            Err(Discard::Unsampled)
        } else if sampled || self.keep_rate.admits(worth, group()) {
            Ok(worth)
        } else {
            Err(Discard::KeepRate(worth))
        }
    }

    /// Takes `bytes` from the budget, from other runs in flight if it must. The run that asks will then hold `total`,
    /// and has `own_bodies`.
    #[inline]
    pub(super) fn reserve(&self, bytes: usize, total: usize, own_bodies: usize) -> bool {
        self.queue.reserve(bytes, total) || self.reclaim(bytes, total, own_bodies)
    }

    #[cold]
    fn reclaim(&self, bytes: usize, total: usize, own_bodies: usize) -> bool {
        let has_room = || self.queue.reserve(bytes, total);
        let reclaim = |wanted| self.open_runs.reclaim(wanted, own_bodies, &self.no_memory(), has_room);
        self.queue.shortfall(bytes, total).is_some_and(reclaim)
    }

    pub(super) fn no_memory(&self) -> String {
        format!("the recorder is at its limit of {} bytes over all runs", self.limits.total_bytes)
    }
}

/// What a run is worth, whatever the keep rule says.
#[inline]
fn worth(summary: &Summary<'_>) -> Worth {
    match summary.outcome {
        Outcome::Failure | Outcome::Panic => Worth::Failed,
        _ if summary.went_wrong() => Worth::StepFailed,
        _ => Worth::Success,
    }
}
