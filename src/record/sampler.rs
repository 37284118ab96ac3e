use crate::export::{SetupError, Variables};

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

    /// Samples no run. Failures are still exported, since the keep rule chooses those.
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
        let known = name.one_of(&[
            ("always_on", (false, Some(1.0))),
            ("always_off", (false, Some(0.0))),
            ("traceidratio", (false, None)),
            ("parentbased_always_on", (true, Some(1.0))),
            ("parentbased_always_off", (true, Some(0.0))),
            ("parentbased_traceidratio", (true, None)),
        ]);
        let Some((parent_based, ratio)) = known else { return Ok(Self::default()) };
        let argument = variables.get("OTEL_TRACES_SAMPLER_ARG")?;
        let ratio = ratio.or_else(|| argument?.number(SHARE, is_share)).unwrap_or(1.0);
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
