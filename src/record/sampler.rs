//! Which runs are exported: the head sampler, and the keep rule that overrides it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::hook::{Summary, guarded};

/// Decides as a run begins whether it is exported whatever its outcome.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampler {
    pub(crate) parent_based: bool,
    pub(crate) ratio: f64,
}

impl Sampler {
    pub(crate) const DEFAULT: Self = Self { parent_based: true, ratio: 1.0 };

    pub(crate) fn samples(self, trace_id: u128, parent_sampled: Option<bool>) -> bool {
        // The SDK's rule, so that services with the same ratio choose the same traces.
        let by_ratio = || self.ratio >= 1.0 || (trace_id as u64 >> 1) < (self.ratio * (1_u64 << 63) as f64) as u64;
        parent_sampled.filter(|_| self.parent_based).unwrap_or_else(by_ratio)
    }
}

/// Decides as a run ends whether it matters.
#[derive(Clone, Default)]
pub(crate) struct Keep(pub(crate) Option<Arc<dyn Fn(&Summary<'_>) -> bool + Send + Sync>>);

impl Keep {
    pub(crate) fn keeps(&self, summary: &Summary<'_>) -> bool {
        self.0.as_ref().and_then(|rule| guarded(|| rule(summary))).unwrap_or_else(|| summary.went_wrong())
    }
}

impl fmt::Debug for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Custom" } else { "Default" })
    }
}

/// Counts the unsampled runs kept in the current second.
#[derive(Debug)]
pub(crate) struct KeepRate(Mutex<(Instant, u32)>);

impl KeepRate {
    pub(crate) fn new() -> Self {
        Self(Mutex::new((Instant::now(), 0)))
    }

    pub(crate) fn admits(&self, per_second: u32) -> bool {
        let (since, count) = &mut *self.0.lock();
        if since.elapsed() >= Duration::from_secs(1) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count = count.saturating_add(1);
        *count <= per_second
    }
}
