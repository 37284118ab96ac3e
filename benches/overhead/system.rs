//! One system in a process of its own. It takes a sample for each line on standard input.

use std::borrow::Cow;
use std::convert::Infallible;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};
use http_body_util::BodyExt;
use opentelemetry::InstrumentationScope;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use serde::{Deserialize, Serialize};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_replay::{Recorder, Sampler, command};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::peers::{self, Fastrace, Floor, Peer, Sdk, TRACER, Tracing};
use crate::sink;
use crate::workload::{CASES, Calls, Request, Rows, Workload};

/// Each system's name, and whether it exports.
pub(crate) const SYSTEMS: [(&str, bool); 10] = [
    ("floor", false),
    ("tower-replay", true),
    ("tracing-opentelemetry", true),
    ("tracing-opentelemetry-lean", true),
    ("opentelemetry-sdk", true),
    ("opentelemetry-sdk-values-only", true),
    ("fastrace", true),
    ("tower-replay-unsampled", false),
    ("tower-replay-outside-a-run", false),
    ("uninstrumented", false),
];

/// CPU time and exported data, per request.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) request_us: f64,
    pub(crate) total_us: f64,
    /// The part of the total that is spent inside opentelemetry-otlp.
    pub(crate) exporter_us: f64,
    pub(crate) spans: f64,
    pub(crate) bytes: f64,
}

struct Commands;

impl Calls for Commands {
    async fn call<F: Future<Output = Rows>>(id: u64, fetch: impl FnOnce() -> F) -> Rows {
        command("fetch_rows").arg("id", &id).run(fetch).await
    }
}

struct Uninstrumented;

impl Calls for Uninstrumented {
    async fn call<F: Future<Output = Rows>>(_: u64, fetch: impl FnOnce() -> F) -> Rows {
        fetch().await
    }
}

static EXPORTER_NANOS: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
struct Timed(opentelemetry_otlp::SpanExporter);

impl SpanExporter for Timed {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        // The sink is always ready, so the export stays on this thread.
        let before = ThreadTime::now().as_duration();
        let result = self.0.export(batch).await;
        EXPORTER_NANOS.fetch_add((ThreadTime::now().as_duration() - before).as_nanos() as u64, Relaxed);
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

/// Every system is flushed after this many spans. Requests come faster than any of them exports, and the peers' stock
/// queues would overflow.
const BURST: usize = 2000;

fn provider() -> SdkTracerProvider {
    SdkTracerProvider::builder().with_batch_exporter(Timed(sink::exporter())).build()
}

pub(crate) async fn run(system: &str, secrets: bool) {
    let workloads = &CASES.map(|case| Workload::new(case, secrets));
    match system {
        "floor" => peer::<Floor>(workloads, || ()).await,
        "tower-replay" | "tower-replay-unsampled" => {
            let builder = Recorder::builder();
            let builder = if system == "tower-replay" { builder } else { builder.sampler(Sampler::off()) };
            let recorder = builder.exporter(Timed(sink::exporter())).unwrap();
            let service = |workload| {
                recorder.layer().layer(service_fn(move |request| Workload::handle::<Commands, _>(workload, request)))
            };
            sample(workloads, service, async || recorder.flush().await.unwrap()).await;
        }
        "tower-replay-outside-a-run" => plain::<Commands>(workloads).await,
        "uninstrumented" => plain::<Uninstrumented>(workloads).await,
        "tracing-opentelemetry" | "tracing-opentelemetry-lean" => {
            let provider = provider();
            let mut layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("bench"));
            if system.ends_with("lean") {
                layer =
                    layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false);
                layer = layer.with_level(false).with_context_activation(false);
            }
            tracing_subscriber::registry().with(layer).init();
            peer::<Tracing>(workloads, || provider.force_flush().unwrap()).await;
        }
        "opentelemetry-sdk" | "opentelemetry-sdk-values-only" => {
            let provider = provider();
            TRACER.set(provider.tracer("bench")).unwrap();
            let flush = || provider.force_flush().unwrap();
            if system == "opentelemetry-sdk" {
                peer::<Sdk<true>>(workloads, flush).await
            } else {
                peer::<Sdk<false>>(workloads, flush).await
            }
        }
        "fastrace" => {
            let (resource, scope) =
                (Cow::Owned(Resource::builder().build()), InstrumentationScope::builder("bench").build());
            let reporter = fastrace_opentelemetry::OpenTelemetryReporter::new(Timed(sink::exporter()), resource, scope);
            fastrace::set_reporter(reporter, fastrace::collector::Config::default());
            peer::<Fastrace>(workloads, fastrace::flush).await;
        }
        other => panic!("there is no system {other:?}"),
    }
}

async fn peer<P: Peer>(workloads: &[Workload], flush: impl Fn()) {
    let service = |workload| service_fn(move |request| async move { Ok(peers::serve::<P>(workload, request).await) });
    sample(workloads, service, async || flush()).await;
}

async fn plain<C: Calls>(workloads: &[Workload]) {
    sample(workloads, |workload| service_fn(move |request| Workload::handle::<C, _>(workload, request)), async || ())
        .await;
}

async fn sample<'a, S, B>(workloads: &'a [Workload], service: impl Fn(&'a Workload) -> S, flush: impl AsyncFn())
where
    S: Service<Request, Response = http::Response<B>, Error = Infallible>,
    B: http_body::Body,
{
    for line in std::io::stdin().lines() {
        let case: usize = line.unwrap().parse().unwrap();
        let (workload, requests) = (&workloads[case], CASES[case].requests);
        let mut service = service(workload);
        let (process, mut on_thread) = (ProcessTime::now(), Duration::ZERO);
        let burst = (BURST / (CASES[case].commands + 1)).min(requests);
        for first in (0..requests).step_by(burst) {
            let thread = ThreadTime::now();
            for cart in first..requests.min(first + burst) {
                let Ok(service) = service.ready().await;
                let Ok(response) = service.call(workload.request(cart as u64)).await;
                black_box(response.into_body().collect().await.ok());
            }
            on_thread += thread.elapsed();
            flush().await;
        }
        let each = |total: f64| total / requests as f64;
        let sample = Sample {
            total_us: each(process.elapsed().as_secs_f64() * 1e6),
            request_us: each(on_thread.as_secs_f64() * 1e6),
            exporter_us: each(EXPORTER_NANOS.swap(0, Relaxed) as f64 / 1e3),
            spans: each(sink::SPANS.swap(0, Relaxed) as f64),
            bytes: each(sink::BYTES.swap(0, Relaxed) as f64),
        };
        println!("{}", serde_json::to_string(&sample).unwrap());
    }
}
