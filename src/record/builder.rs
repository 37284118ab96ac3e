use std::path::PathBuf;
use std::sync::Arc;

use opentelemetry_sdk::trace::SpanExporter;

use super::hook::{Hook, Hooks, Summary};
use super::limits::Limits;
use super::recorder::Recorder;
use super::sampler::{Keep, KeepRate, Sampler};
use super::shared::Shared;
use super::validator::Validator;
use crate::export::{Destination, Memory, Queue, Settings, SetupError};
use crate::redact::Redaction;

impl Recorder {
    /// Starts from the defaults.
    pub fn builder() -> RecorderBuilder {
        RecorderBuilder::new()
    }

    /// Exports over OTLP, as the standard `OTEL_*` variables say.
    ///
    /// # Errors
    ///
    /// If a variable has a bad value.
    pub fn from_env() -> Result<Self, SetupError> {
        Self::builder().from_env()
    }

    /// Appends to a file of OTLP/JSON lines.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened.
    pub fn to_file(path: impl Into<PathBuf>) -> Result<Self, SetupError> {
        Self::builder().to_file(path)
    }

    /// Keeps spans in memory, for tests.
    pub fn in_memory() -> Self {
        Self::builder().in_memory()
    }
}

/// Sets up a [`Recorder`]. The last call names where its runs go.
#[derive(Debug, Default)]
#[must_use]
pub struct RecorderBuilder {
    limits: Limits,
    redaction: Redaction,
    keep: Keep,
    hooks: Hooks,
    backtraces: bool,
    pub(crate) validator: Option<Arc<dyn Validator>>,
}

impl RecorderBuilder {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the redaction rules.
    pub fn redaction(self, redaction: Redaction) -> Self {
        Self { redaction, ..self }
    }

    /// Sets the rule for exporting a run that was not sampled. The default is [`Summary::went_wrong`].
    pub fn keep(self, rule: impl Fn(&Summary<'_>) -> bool + Send + Sync + 'static) -> Self {
        Self { keep: Keep(Some(Arc::new(rule))), ..self }
    }

    /// Adds a hook.
    pub fn hook(self, hook: impl Hook) -> Self {
        Self { hooks: self.hooks.with(hook), ..self }
    }

    /// Stores a backtrace with the fault of each command that breaks. Off by default, since it takes milliseconds.
    pub fn backtraces(self, backtraces: bool) -> Self {
        Self { backtraces, ..self }
    }

    /// See [`Recorder::from_env`].
    ///
    /// # Errors
    ///
    /// If a variable has a bad value.
    pub fn from_env(self) -> Result<Recorder, SetupError> {
        self.start(Destination::otlp_from_env(), None)
    }

    /// See [`Recorder::to_file`].
    ///
    /// # Errors
    ///
    /// If the file cannot be opened.
    pub fn to_file(self, path: impl Into<PathBuf>) -> Result<Recorder, SetupError> {
        self.start(Destination::file(path), None)
    }

    /// Hands batches of spans to `exporter`.
    ///
    /// # Errors
    ///
    /// If the worker cannot be started.
    pub fn exporter(self, exporter: impl SpanExporter + 'static) -> Result<Recorder, SetupError> {
        self.start(Destination::custom(exporter), None)
    }

    /// See [`Recorder::in_memory`].
    pub fn in_memory(self) -> Recorder {
        let (destination, memory) = Destination::memory();
        self.start(destination, Some(memory)).expect("the recorder's worker could not be started")
    }

    fn start(self, destination: Destination, memory: Option<Memory>) -> Result<Recorder, SetupError> {
        let Self { limits, redaction, keep, hooks, backtraces, validator } = self;
        let validator = validator.map(|validator| validator.with_redaction(redaction.clone()));
        let queue =
            Queue::start(Settings { redaction, budget_bytes: limits.total_bytes, ..Settings::new(destination) })?;
        let (sampler, keep_rate) = (Sampler::DEFAULT, KeepRate::new());
        let shared = Shared { limits, sampler, keep, keep_rate, backtraces, disabled: false, validator, queue, memory };
        Ok(Recorder { shared: Arc::new(shared), hooks })
    }
}
