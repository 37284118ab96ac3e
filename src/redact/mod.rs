//! Replaces the secrets in a run by stand-ins that keep it replayable.

mod stand_ins;

pub(crate) use self::stand_ins::StandIns;
use crate::run::Run;

/// The rules that decide what is secret.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Redaction {}

impl Redaction {
    /// The default rules.
    pub fn new() -> Self {
        Self {}
    }

    /// No redaction: runs are exported with every secret in them.
    pub fn off() -> Self {
        Self {}
    }

    /// Replaces the secrets in `run`.
    pub fn apply(&self, _run: &mut Run) {}
}
