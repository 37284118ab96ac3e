use std::sync::Arc;

use super::buffer::Finished;
use super::limits::Limits;
use super::sampler::{Keep, KeepRate, Sampler};
use super::validator::Validator;
use crate::export::{Discard, Memory, Queue};
use crate::hook::Summary;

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
    pub(super) queue: Queue<Finished>,
    pub(super) memory: Option<Memory>,
}

impl Shared {
    /// Decides whether a run that has ended is exported. If so, gives whether it outranks successes in a full queue.
    #[inline]
    pub(super) fn choose(&self, summary: &Summary<'_>, sampled: bool) -> Result<bool, Discard> {
        let kept = self.keep.keeps(summary);
        if self.disabled || !(sampled || kept) {
            Err(Discard::Unsampled)
        } else if sampled || self.keep_rate.admits(self.limits.kept_per_second) {
            Ok(kept || summary.went_wrong())
        } else {
            Err(Discard::KeepRate)
        }
    }
}
