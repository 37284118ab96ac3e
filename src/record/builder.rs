use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;
use opentelemetry_sdk::trace::SpanExporter;

use super::fatal_panic;
use super::keep::{Keep, KeepRate};
use super::limits::Limits;
use super::open_runs::OpenRuns;
use super::recorder::Recorder;
use super::sampler::Sampler;
use super::shared::Shared;
use super::validator::Validator;
use crate::export::{Destination, Memory, Queue, Settings, SetupError, Variables};
use crate::hook::{Hook, Hooks, Summary};
use crate::redact::Redaction;

impl Recorder {
    /// Starts from the defaults.
    pub fn builder() -> RecorderBuilder {
        RecorderBuilder::new()
    }

    /// Exports over OTLP, as the standard `OTEL_*` variables say, or to the file that `TOWER_REPLAY_FILE` names.
    ///
    /// An unknown choice or a bad number is logged as a warning, and the default is used.
    ///
    /// # Errors
    ///
    /// If the endpoint, a header, a certificate, the proxy or the file cannot be used, or needs a feature that is off.
    /// The error names the variable or the file.
    #[cfg(feature = "otlp")]
    pub fn from_env() -> Result<Self, SetupError> {
        Self::builder().from_env()
    }

    /// Appends to a file of OTLP/JSON lines, which is created for its owner only and
    /// [rotated](RecorderBuilder::rotate_at) by size.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened, or a setting or variable has a bad value.
    pub fn to_file(path: impl Into<PathBuf>) -> Result<Self, SetupError> {
        Self::builder().to_file(path)
    }

    /// Keeps spans in memory, for tests. It ignores the process's environment.
    pub fn in_memory() -> Self {
        Self::builder().in_memory()
    }
}

/// Sets up a [`Recorder`]. The last call names where its runs go. A setter wins over the `OTEL_*` variables.
///
/// ```no_run
/// use tower_replay::{Limits, Recorder, Sampler};
///
/// let recorder = Recorder::builder()
///     .service_name("shop")
///     .service_version(env!("CARGO_PKG_VERSION"))
///     .sampler(Sampler::ratio(0.01).parent_based())
///     .limits(Limits::new().total_bytes(32 << 20))
///     .from_env()?;
/// # Ok::<(), tower_replay::SetupError>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct RecorderBuilder {
    limits: Limits,
    sampler: Option<Sampler>,
    variables: Option<Variables>,
    export: Settings,
    keep: Keep,
    hooks: Hooks,
    backtraces: bool,
    fatal_panics: Option<bool>,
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
    pub fn redaction(mut self, redaction: Redaction) -> Self {
        self.export.redaction = redaction;
        self
    }

    /// Sets the head sampler, in place of `OTEL_TRACES_SAMPLER`.
    pub fn sampler(self, sampler: Sampler) -> Self {
        Self { sampler: Some(sampler), ..self }
    }

    /// Sets the rule for exporting a run that was not sampled. The default is [`Summary::went_wrong`].
    ///
    /// In a full queue, a run that the rule keeps outranks other successes. If the rule panics, the default decides.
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

    /// Says that a panic ends the process without unwinding. The default is true only under `panic = "abort"`.
    ///
    /// The recorder then adds a panic hook, which exports the run that panics, the runs in flight and the queue, and
    /// shuts the recorder down. Set this if a hook of your own exits. Install that hook before the recorder starts.
    pub fn fatal_panics(self, fatal: bool) -> Self {
        Self { fatal_panics: Some(fatal), ..self }
    }

    /// Sets `service.name`, in place of `OTEL_SERVICE_NAME`.
    pub fn service_name(mut self, name: impl Into<String>) -> Self {
        self.export.resource.push(KeyValue::new("service.name", name.into()));
        self
    }

    /// Sets `service.version`, which tells a replay the build that made a recording.
    pub fn service_version(mut self, version: impl Into<String>) -> Self {
        self.export.resource.push(KeyValue::new("service.version", version.into()));
        self
    }

    /// Looks the `OTEL_*` variables up with `lookup`, and not in the process's environment.
    ///
    /// ```
    /// use std::collections::HashMap;
    ///
    /// let variables = HashMap::from([("OTEL_TRACES_SAMPLER", "always_off".to_owned())]);
    /// let recorder = tower_replay::Recorder::builder().variables(move |name| variables.get(name).cloned()).in_memory();
    /// ```
    pub fn variables(mut self, lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        self.variables = Some(Variables::new(lookup));
        self
    }

    /// Sets the longest attribute value. A longer value continues in further attributes.
    ///
    /// The default is `OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT`, or `OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT`, or 2,000 bytes.
    /// The manual's page on operating says what each backend needs.
    pub fn piece_size(mut self, bytes: usize) -> Self {
        self.export.piece_size = Some(bytes);
        self
    }

    /// Sets how long a batch is retried over OTLP, and how long an [exporter](Self::exporter) may take over one.
    ///
    /// The default is 15 minutes. During an outage, later runs wait in the queue.
    pub fn retry_for(mut self, time: Duration) -> Self {
        self.export.retry_for = time;
        self
    }

    /// Sets how long a flush, a shutdown, or dropping the last clone may take. The default is 10 seconds.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.export.shutdown_timeout = timeout;
        self
    }

    /// Sets the size at which a file `runs.jsonl` is renamed to `runs.1.jsonl`, then `runs.2.jsonl` and so on.
    ///
    /// The default is 100 MB. A run is never divided between files.
    pub fn rotate_at(mut self, bytes: u64) -> Self {
        self.export.rotation.bytes = bytes;
        self
    }

    /// Deletes all but the newest `files` of those that rotation has renamed. By default none is deleted.
    pub fn keep_rotated(mut self, files: usize) -> Self {
        self.export.rotation.keep = Some(files);
        self
    }

    /// Reports the [stats](Recorder::stats) as metrics on `meter`.
    pub fn meter(mut self, meter: Meter) -> Self {
        self.export.meter = Some(meter);
        self
    }

    /// Has [`from_env`](Self::from_env) send OTLP over HTTP through `client`, for example to sign each request.
    ///
    /// The endpoint, the headers, the timeout and compression still come from the variables. Certificates and proxies
    /// are the client's business. It should give a response of any status as `Ok`, since each of its errors is retried.
    #[cfg(feature = "otlp")]
    pub fn http_client(mut self, client: impl opentelemetry_http::HttpClient + 'static) -> Self {
        self.export.http_client = Some(Arc::new(client));
        self
    }

    /// Starts the recorder, as [`Recorder::from_env`] does.
    ///
    /// # Errors
    ///
    /// If a setting or variable has a bad value.
    #[cfg(feature = "otlp")]
    pub fn from_env(mut self) -> Result<Recorder, SetupError> {
        let variables = self.variables.clone().unwrap_or_default();
        let exporters = variables.get("OTEL_TRACES_EXPORTER")?;
        let exporters = exporters.iter().flat_map(|list| list.members());
        let exports = exporters.filter_map(|it| it.one_of(&[("otlp", true), ("none", false)])).max().unwrap_or(true);
        let file = variables.get("TOWER_REPLAY_FILE")?;
        let destination = file.map_or_else(
            || Destination::otlp_from_env(self.export.http_client.take()),
            |file| Destination::file(file.value),
        );
        self.start(exports.then_some(destination), None)
    }

    /// Starts the recorder, as [`Recorder::to_file`] does.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened, or a setting or variable has a bad value.
    pub fn to_file(self, path: impl Into<PathBuf>) -> Result<Recorder, SetupError> {
        self.start(Some(Destination::file(path)), None)
    }

    /// Starts the recorder, which hands batches of spans to `exporter`, one at a time.
    ///
    /// The exporter may block or use tokio. Its errors are not retried.
    ///
    /// # Errors
    ///
    /// If a setting or variable has a bad value.
    pub fn exporter(self, exporter: impl SpanExporter + 'static) -> Result<Recorder, SetupError> {
        self.start(Some(Destination::custom(exporter)), None)
    }

    /// Starts the recorder, as [`Recorder::in_memory`] does.
    ///
    /// # Panics
    ///
    /// If a setting, or one of the [variables](Self::variables) that it was given, has a bad value.
    #[track_caller]
    pub fn in_memory(mut self) -> Recorder {
        self.variables.get_or_insert_with(|| Variables::new(|_| None));
        let (destination, memory) = Destination::memory();
        self.start(Some(destination), Some(memory)).expect("the recorder could not start")
    }

    /// With no destination, the recorder records nothing.
    fn start(self, destination: Option<Destination>, memory: Option<Memory>) -> Result<Recorder, SetupError> {
        let Self { limits, sampler, variables, mut export, keep, hooks, backtraces, fatal_panics, validator } = self;
        export.redaction = export.redaction.within(limits.for_redaction());
        let validator = validator.map(|validator| validator.with_redaction(export.redaction.clone()));
        let variables = variables.unwrap_or_default();
        let sampler = sampler.map_or_else(|| Sampler::from_variables(&variables), Sampler::checked)?;
        let switched_off = variables.get("OTEL_SDK_DISABLED")?.is_some_and(|it| it.is_true());
        let destination = destination.filter(|_| !switched_off);
        let disabled = destination.is_none();
        let destination = destination.unwrap_or_else(|| Destination::memory().0);
        let open_runs = Arc::new(OpenRuns::new(limits.run_time));
        let queue = Queue::start(destination, &variables, limits.total_bytes, export, open_runs.clone())?;
        let shared = Arc::new(Shared {
            limits,
            sampler,
            keep,
            keep_rate: KeepRate::new(limits.kept_per_second),
            backtraces,
            disabled,
            validator,
            open_runs,
            startup: Default::default(),
            queue,
            memory,
        });
        if !disabled && fatal_panics.unwrap_or(cfg!(panic = "abort")) {
            fatal_panic::watch(&shared);
        }
        Ok(Recorder { shared, hooks })
    }
}
