use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use http::Request;
use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use parking_lot::Mutex;
use tokio::sync::watch;
use tower::ServiceExt;
use tower_replay::run::Outcome;
use tower_replay::{Fault, Limits, Recorder, RecorderBuilder, Replay, Run, Runs, Stats, command};

pub(crate) const HTTP: &str = "http/protobuf";
pub(crate) const JSON: &str = "http/json";
pub(crate) const GRPC: &str = "grpc";

/// A builder that sees these variables and no others, and is patient with a busy machine.
pub(crate) fn builder(variables: &[(&str, &str)]) -> RecorderBuilder {
    let variables: HashMap<_, _> =
        variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Recorder::builder().shutdown_timeout(Duration::from_secs(120)).variables(move |name| variables.get(name).cloned())
}

/// A builder whose `from_env` exports to `address`.
pub(crate) fn otlp(protocol: &str, address: SocketAddr, more: &[(&str, &str)]) -> RecorderBuilder {
    let endpoint = format!("http://{address}");
    let variables = [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint),
        // An attempt that timed out on a busy machine would be one call more than a test counts on.
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "100000"),
    ];
    builder(&[&variables, more].concat())
}

/// Fetches `pages` texts of `bytes` each, and then fails if told to.
pub(crate) async fn read((pages, bytes, fails): (usize, usize, bool)) -> Result<usize, Fault> {
    let mut total = 0;
    for page in 0..pages {
        total += command("fetch").arg("page", &page).run_infallible(|| async { ". ".repeat(bytes / 2) }).await.len();
    }
    if fails { Err(Fault::new("the last page is torn")) } else { Ok(total) }
}

pub(crate) async fn succeed(recorder: &Recorder, bytes: usize) {
    assert_eq!(recorder.run("read", (1, bytes, false), read).await.unwrap(), bytes);
}

pub(crate) async fn fail(recorder: &Recorder, bytes: usize) {
    recorder.run("read", (1, bytes, true), read).await.unwrap_err();
}

pub(crate) fn replay_all(runs: &[Run]) {
    for run in runs {
        Replay::of(run).job(read).unwrap();
    }
}

pub(crate) fn failures(runs: &[Run]) -> usize {
    runs.iter().filter(|run| run.outcome == Outcome::Failure).count()
}

/// The stats of a recorder that has nothing left to do, in which every one of `runs` has been accounted for.
#[track_caller]
pub(crate) fn settled(recorder: &Recorder, runs: u64) -> Stats {
    let stats = recorder.stats();
    assert_eq!((stats.started, stats.in_flight, stats.queued), (runs, 0, 0), "{stats:?}");
    assert_eq!(stats.exported + stats.unsampled + stats.dropped.total(), runs, "{stats:?}");
    stats
}

/// Asks `probe` until it gives something. The deadline only keeps a broken test from hanging.
pub(crate) async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    eventually(async || condition().then_some(())).await;
}

/// A command that runs the current test again in a process of its own, after the shell command `setup`.
pub(crate) fn rerun(setup: &str, argument: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup}\nexec \"$0\" --nocapture --exact \"$1\"")]);
    command.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    command.env("RERUN_WITH", argument).stdout(Stdio::null());
    command
}

/// The argument of the [`rerun`] that started this process.
pub(crate) fn rerun_argument() -> Option<OsString> {
    std::env::var_os("RERUN_WITH")
}

/// A recorder with this budget, whose worker is stuck on one successful run.
pub(crate) async fn stalled(budget: usize) -> (Recorder, Gate) {
    let gate = Gate::default();
    let recorder = builder(&[]).limits(Limits::new().total_bytes(budget)).exporter(gate.clone()).unwrap();
    succeed(&recorder, 10).await;
    until(|| gate.is_holding()).await;
    (recorder, gate)
}

/// How many of the runs are of this flow and leave nothing out.
pub(crate) fn whole(runs: &[Run], flow: &str) -> usize {
    runs.iter().filter(|run| run.flow == flow && run.omitted.is_empty()).count()
}

/// Sends a request, and gives the response's body unread.
pub(crate) async fn get(app: &Router, path: &str) -> Body {
    app.clone().oneshot(Request::get(path).body(Body::empty()).unwrap()).await.unwrap().into_body()
}

/// An exporter that takes nothing until it is opened.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate {
    open: watch::Sender<bool>,
    spans: Arc<Mutex<Vec<SpanData>>>,
}

impl Gate {
    pub(crate) fn open(&self) {
        self.open.send_replace(true);
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.open.receiver_count() > 0
    }

    /// In the order of their export.
    pub(crate) fn spans(&self) -> Vec<SpanData> {
        self.spans.lock().clone()
    }

    pub(crate) fn runs(&self) -> Vec<Run> {
        Runs::from_spans(&self.spans()).all().unwrap()
    }
}

impl SpanExporter for Gate {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.open.subscribe().wait_for(|open| *open).await.unwrap();
        self.spans.lock().extend(batch);
        Ok(())
    }
}

/// The context of a span in another process.
pub(crate) fn parent(trace_id: u128, sampled: bool) -> Context {
    let flags = TraceFlags::default().with_sampled(sampled);
    Context::new().with_remote_span_context(SpanContext::new(trace_id.into(), 1.into(), flags, true, TraceState::NONE))
}
