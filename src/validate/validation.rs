//! The handle that turns validation on, and gives its reports.

use std::fmt;
use std::sync::Arc;

use http_body::Body;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::Service;
use tracing::dispatcher;

use super::backlog::Backlog;
use super::effects;
use super::findings::{Counts, Findings};
use super::flows::Offline;
use super::mode::Mode;
use super::report::{Problem, Report};
use crate::driver::{Repeated, Repeats, Role, StepRequest};
use crate::fault::StoredError;
use crate::record::{LazyRun, RecorderBuilder, Validator};
use crate::redact::Redaction;
use crate::replay::{RecordedBody, Replay, ReplayError};
use crate::run::{Answer, Name, Run, StepKind};

/// Makes [idempotent](crate::Command::idempotent) commands twice, and replays each live run in the background.
///
/// The flow always gets a command's first answer, and the client the live response. Clones share their reports. The
/// default is [disabled](Mode::Disabled).
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
///
/// use tower_replay::validate::{Mode, Validation};
/// use tower_replay::{Fault, Recorder, command};
///
/// async fn stamp(order: u64) -> Result<(), Fault> {
///     static SERIAL: AtomicU64 = AtomicU64::new(0);
///     let serial = SERIAL.fetch_add(1, Ordering::Relaxed); // shared state, which belongs in `capture`
///     command("stamp").arg("order", &order).arg("serial", &serial).run(|| async { Ok(()) }).await
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Fault> {
/// let validation = Validation::new(Mode::Enabled).job("stamp", stamp);
/// let recorder = Recorder::builder().validate(&validation).in_memory();
/// recorder.run("stamp", 7, stamp).await?;
/// assert_eq!(validation.reports().await.len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Validation {
    findings: Arc<Findings>,
    backlog: Arc<Backlog>,
    offline: Arc<Offline>,
    redaction: Redaction,
}

impl RecorderBuilder {
    /// Validates the recorder's runs, sampled or not. Give `validation` its offline code first.
    pub fn validate(mut self, validation: &Validation) -> Self {
        self.validator = validation.is_on().then(|| Arc::new(validation.clone()) as _);
        self
    }
}

impl Validation {
    /// Repeats effects, unless `mode` is disabled. Runs are replayed once there is code to replay them against.
    pub fn new(mode: Mode) -> Self {
        let findings = Arc::new(Findings::new(mode));
        Self { findings, backlog: Arc::default(), offline: Arc::default(), redaction: Redaction::default() }
    }

    /// Replays each request against the service that `build` makes, as [`Replay::service`] does.
    pub fn service<F, S, B>(mut self, build: F) -> Self
    where
        F: FnMut() -> S + Clone + Send + Sync + 'static,
        S: Service<http::Request<RecordedBody>, Response = http::Response<B>, Error: fmt::Display> + 'static,
        B: Body<Error: fmt::Display> + 'static,
    {
        let replay = move |run: &Run| Replay::of(run).service(build.clone()).map(drop);
        Arc::make_mut(&mut self.offline).service = Some(Arc::new(replay));
        self
    }

    /// Replays each run of the job called `name` against `flow`, as [`Replay::job`] does.
    pub fn job<I, T, E, F, Fut>(mut self, name: impl Into<Name>, flow: F) -> Self
    where
        I: DeserializeOwned + 'static,
        T: Serialize + Send + 'static,
        E: StoredError + Send + 'static,
        F: FnMut(I) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<T, E>> + 'static,
    {
        let replay = move |run: &Run| Replay::of(run).job(flow.clone()).map(drop);
        Arc::make_mut(&mut self.offline).jobs.push((name.into(), Arc::new(replay)));
        self
    }

    /// Hands every other run to `replay`, which can set any option of a [`Replay`].
    pub fn replay_with<T>(mut self, replay: impl Fn(&Run) -> Result<T, ReplayError> + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.offline).others = Some(Arc::new(move |run| replay(run).map(drop)));
        self
    }

    /// Waits for the replays of the runs that have ended, and takes the reports made since the last call.
    pub async fn reports(&self) -> Vec<Report> {
        self.backlog.emptied().await;
        self.findings.take()
    }

    /// What has been checked so far.
    pub fn counts(&self) -> Counts {
        self.findings.count(|counts| *counts)
    }

    /// Whether it checks anything, so whether its mode is enabled or quiet.
    pub fn is_on(&self) -> bool {
        self.findings.mode != Mode::Disabled
    }
}

/// For a [`Driver`](crate::driver::Driver) of your own. A recorder does these things itself.
impl Validation {
    /// Sets the rules for redacting reports and the runs that are replayed.
    pub fn redaction(self, redaction: Redaction) -> Self {
        Self { redaction, ..self }
    }

    /// What to give from [`Driver::repeats`](crate::driver::Driver::repeats).
    ///
    /// A driver that repeats commands by its own means hands both answers to [`Repeats::compare`] instead.
    pub fn repeats(&self) -> Option<&dyn Repeats> {
        self.is_on().then_some(self)
    }

    /// Reports an awaited command that is not marked idempotent, once for each place in the source.
    ///
    /// A driver that may run any command again calls this from `begin`. Each command is then either repeated or
    /// reported, since a closure that is not `Clone` cannot be called twice.
    pub fn expect_idempotent(&self, request: &StepRequest<'_>) {
        let is_effect = request.kind == StepKind::Command && request.role == Role::Effect && !request.detail;
        if self.is_on() && is_effect && !request.idempotent && self.findings.is_new(request.location) {
            let (name, location) = (request.name.clone(), Some(request.location));
            self.findings.add(Report { name, location, problem: Problem::NotIdempotent });
        }
    }

    /// Redacts a run that has ended, and replays it in the background.
    pub fn replay(&self, run: Run) {
        let values = run.steps.iter().map(|step| match &step.answer {
            Answer::Output(output) => output.as_str().len(),
            _ => 0,
        });
        self.run_ended(values.sum(), Box::new(|| Box::new(|| run)));
    }
}

impl Default for Validation {
    fn default() -> Self {
        Self::new(Mode::default())
    }
}

impl Repeats for Validation {
    fn compare(&self, repeated: Repeated) {
        self.findings.count(|counts| counts.repeated += 1);
        effects::compare(repeated, &self.redaction).into_iter().for_each(|report| self.findings.add(report));
    }
}

impl Validator for Validation {
    fn with_redaction(&self, redaction: Redaction) -> Arc<dyn Validator> {
        Arc::new(self.clone().redaction(redaction))
    }

    fn run_ended(&self, bytes: usize, copy: Box<dyn FnOnce() -> LazyRun + '_>) {
        if !self.is_on() || self.offline.is_empty() {
            return;
        }
        let is_queued = self.backlog.offer(bytes, || {
            let (run, Self { findings, offline, redaction, .. }) = (copy(), self.clone());
            // Reports go to the subscriber that the run had.
            let subscriber = dispatcher::get_default(Clone::clone);
            Box::new(move || dispatcher::with_default(&subscriber, || offline.check(run(), &redaction, &findings)))
        });
        if is_queued {
            return;
        }
        let skipped = self.findings.count(|counts| {
            counts.skipped += 1;
            counts.skipped
        });
        if self.findings.mode == Mode::Enabled && skipped.is_power_of_two() {
            tracing::warn!(target: "tower_replay::validate", skipped, "runs end faster than they can be replayed");
        }
    }
}

impl fmt::Debug for Validation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Validation");
        fields.field("mode", &self.findings.mode).field("counts", &self.counts()).finish_non_exhaustive()
    }
}
