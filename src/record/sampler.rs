//! Which runs are exported: the head sampler, and the keep rule that overrides it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::export::{SetupError, Variables};
use crate::hook::{Summary, guarded};

/// Decides, as a run begins, whether it is exported however it ends.
///
/// A run that is not sampled is still exported if the [keep rule](super::RecorderBuilder::keep) says so. The default
/// is `Sampler::all().parent_based()`.
///
/// ```
/// use tower_replay::{Recorder, Sampler};
///
/// let failures_only = Recorder::builder().sampler(Sampler::off());
/// let failures_and_a_hundredth = Recorder::builder().sampler(Sampler::ratio(0.01).parent_based());
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Sampler {
    parent_based: bool,
    ratio: f64,
}

impl Sampler {
    /// Samples every run.
    pub fn all() -> Self {
        Self::ratio(1.0)
    }

    /// Samples none, which leaves the runs that are kept.
    pub fn off() -> Self {
        Self::ratio(0.0)
    }

    /// Samples this share of traces, chosen by their ids. A recorder starts only with a share from 0 to 1.
    pub fn ratio(ratio: f64) -> Self {
        Self { parent_based: false, ratio }
    }

    /// Follows the decision of a run's parent span, and decides only for runs that start a trace.
    pub fn parent_based(self) -> Self {
        Self { parent_based: true, ..self }
    }

    /// What `OTEL_TRACES_SAMPLER` and `OTEL_TRACES_SAMPLER_ARG` say.
    pub(super) fn from_variables(variables: &Variables) -> Result<Self, SetupError> {
        let Some(name) = variables.get("OTEL_TRACES_SAMPLER")? else { return Ok(Self::default()) };
        let (parent_based, ratio) = name.one_of(&[
            ("always_on", (false, Some(1.0))),
            ("always_off", (false, Some(0.0))),
            ("traceidratio", (false, None)),
            ("parentbased_always_on", (true, Some(1.0))),
            ("parentbased_always_off", (true, Some(0.0))),
            ("parentbased_traceidratio", (true, None)),
        ])?;
        let ratio = match (ratio, variables.get("OTEL_TRACES_SAMPLER_ARG")?) {
            (None, Some(arg)) => arg.value.parse().ok().filter(is_share).ok_or_else(|| arg.is_not(SHARE))?,
            (ratio, _) => ratio.unwrap_or(1.0),
        };
        Ok(Self { parent_based, ratio })
    }

    pub(super) fn checked(self) -> Result<Self, SetupError> {
        let problem = || SetupError::setting("sampler", format_args!("{} is not {SHARE}", self.ratio));
        is_share(&self.ratio).then_some(self).ok_or_else(problem)
    }

    pub(crate) fn samples(self, trace_id: u128, parent_sampled: Option<bool>) -> bool {
        // The SDK's rule, so that services with the same ratio choose the same traces.
        let by_ratio = || self.ratio >= 1.0 || (trace_id as u64 >> 1) < (self.ratio * (1_u64 << 63) as f64) as u64;
        parent_sampled.filter(|_| self.parent_based).unwrap_or_else(by_ratio)
    }
}

impl Default for Sampler {
    fn default() -> Self {
        Self::all().parent_based()
    }
}

const SHARE: &str = "a number from 0 to 1";

fn is_share(ratio: &f64) -> bool {
    (0.0..=1.0).contains(ratio)
}

type Rule = dyn Fn(&Summary<'_>) -> bool + Send + Sync;

/// Decides as a run ends whether it matters.
#[derive(Clone, Default)]
pub(crate) struct Keep(pub(crate) Option<Arc<Rule>>);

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
