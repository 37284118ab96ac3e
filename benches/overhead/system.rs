//! One system in a process of its own. It takes a sample for each line on standard input.

use std::borrow::Cow;
use std::convert::Infallible;
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use cpu_time::{ProcessTime, ThreadTime};
use http_body_util::{BodyExt, Full};
use opentelemetry::InstrumentationScope;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde::{Deserialize, Serialize};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_replay::{ClientLayer, Recorder, Sampler, command};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::peers::{self, Fastrace, Floor, Peer, Sdk, TRACER, Tracing};
use crate::sink;
use crate::workload::{Calls, Case, Request, Response, Rows, Workload, wait_once};

/// CPU time and exported data, per request.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) request_us: f64,
    pub(crate) total_us: f64,
    pub(crate) spans: f64,
    pub(crate) bytes: f64,
    /// Only the first sample has them.
    pub(crate) attributes: f64,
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

/// Every system is flushed after this many spans. Requests come faster than any of them exports, and the peers' stock
/// queues would overflow.
const BURST: usize = 2000;

fn provider() -> SdkTracerProvider {
    SdkTracerProvider::builder().with_batch_exporter(sink::exporter()).build()
}

/// Is `system`, for the requests of one case. Those that use a socket send to the `collector`.
pub(crate) async fn run(system: &str, workload: &Workload, collector: &str) {
    let over = |protocol: &str, compression: &str| {
        let settings = [("ENDPOINT", collector), ("PROTOCOL", protocol), ("COMPRESSION", compression)];
        let settings = settings.map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value.to_owned()));
        let variables = move |name: &str| settings.iter().find(|(other, _)| other == name).map(|(_, it)| it.clone());
        Recorder::builder().variables(variables).from_env().unwrap()
    };
    match system {
        "floor" => peer::<Floor>(workload, || ()).await,
        "tower-replay" => recorded(workload, sink::recorder().from_env().unwrap()).await,
        "tower-replay-unsampled" => {
            recorded(workload, sink::recorder().sampler(Sampler::off()).from_env().unwrap()).await
        }
        "exporter" => recorded(workload, Recorder::builder().exporter(sink::exporter()).unwrap()).await,
        "http" => recorded(workload, over("http/protobuf", "none")).await,
        "http-gzip" => recorded(workload, over("http/protobuf", "gzip")).await,
        "grpc" => recorded(workload, over("grpc", "none")).await,
        "grpc-gzip" => recorded(workload, over("grpc", "gzip")).await,
        "file" => {
            let folder = tempfile::tempdir().unwrap();
            recorded(workload, Recorder::builder().keep_rotated(0).to_file(folder.path().join("runs.jsonl")).unwrap())
                .await;
        }
        "calls-over-http" => {
            let (recorder, layer) = (over("http/protobuf", "none"), ClientLayer::new());
            let service = recorder.layer().layer(service_fn(|_| call_out(workload, &layer)));
            sample(workload, service, async || recorder.flush().await.unwrap()).await;
        }
        "one-validation" => {
            let validate = async |_| {
                black_box(serde_json::from_slice::<serde::de::IgnoredAny>(&workload.json).unwrap());
                Ok(Response::default())
            };
            sample(workload, service_fn(validate), async || ()).await;
        }
        "tower-replay-outside-a-run" => plain::<Commands>(workload).await,
        "uninstrumented" => plain::<Uninstrumented>(workload).await,
        "tracing-opentelemetry" | "tracing-opentelemetry-lean" => {
            let provider = provider();
            let mut layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("bench"));
            if system.ends_with("lean") {
                layer =
                    layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false);
                layer = layer.with_level(false).with_context_activation(false);
            }
            tracing_subscriber::registry().with(layer).init();
            peer::<Tracing>(workload, || provider.force_flush().unwrap()).await;
        }
        "opentelemetry-sdk" | "opentelemetry-sdk-values-only" => {
            let provider = provider();
            TRACER.set(provider.tracer("bench")).unwrap();
            let flush = || provider.force_flush().unwrap();
            if system == "opentelemetry-sdk" {
                peer::<Sdk<true>>(workload, flush).await
            } else {
                peer::<Sdk<false>>(workload, flush).await
            }
        }
        "fastrace" => {
            let (resource, scope) =
                (Cow::Owned(Resource::builder().build()), InstrumentationScope::builder("bench").build());
            let reporter = fastrace_opentelemetry::OpenTelemetryReporter::new(sink::exporter(), resource, scope);
            fastrace::set_reporter(reporter, fastrace::collector::Config::default());
            peer::<Fastrace>(workload, fastrace::flush).await;
        }
        other => panic!("there is no system {other:?}"),
    }
}

async fn recorded(workload: &Workload, recorder: Recorder) {
    let service = recorder.layer().layer(service_fn(|request| workload.handle::<Commands, _>(request)));
    sample(workload, service, async || recorder.flush().await.unwrap()).await;
}

async fn peer<P: Peer>(workload: &Workload, flush: impl Fn()) {
    let service = service_fn(async |request| Ok(peers::serve::<P>(workload, request).await));
    sample(workload, service, async || flush()).await;
}

async fn plain<C: Calls>(workload: &Workload) {
    sample(workload, service_fn(|request| workload.handle::<C, _>(request)), async || ()).await;
}

/// Makes the case's calls as HTTP requests with a token, to a client that answers at its second poll.
async fn call_out(workload: &Workload, layer: &ClientLayer) -> Result<Response, Infallible> {
    for _ in 0..workload.case.commands {
        let json = workload.json.clone();
        let answer = move |_| {
            let response = http::Response::builder().header("content-type", "application/json");
            let response =
                response.header("date", "Sat, 02 Jan 2027 13:14:00 GMT").header("content-length", json.len());
            let response = response.header("server", "nginx").body(Full::new(json.clone()));
            async {
                wait_once().await;
                response
            }
        };
        let request = http::Request::get("http://rates.internal/rows?id=7").header("accept", "*/*");
        let request =
            request.header("authorization", "Bearer 7Hq2ZmLx94TbKc1WsPd8VyRn36EaJu0f").body(Full::<Bytes>::default());
        let response = layer.layer(service_fn(answer)).oneshot(request.unwrap()).await.unwrap();
        black_box(response.into_body().collect().await.unwrap());
    }
    Ok(Response::default())
}

async fn sample<S, B>(workload: &Workload, mut service: S, flush: impl AsyncFn())
where
    S: Service<Request, Response = http::Response<B>, Error = Infallible>,
    B: http_body::Body,
{
    let Case { requests, commands, .. } = workload.case;
    sink::COUNTS_ATTRIBUTES.store(true, Relaxed);
    for _ in std::io::stdin().lines() {
        let (process, mut on_thread) = (ProcessTime::now(), Duration::ZERO);
        let burst = (BURST / (commands + 1)).min(requests);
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
            spans: each(sink::SPANS.swap(0, Relaxed) as f64),
            bytes: each(sink::BYTES.swap(0, Relaxed) as f64),
            attributes: each(sink::ATTRIBUTES.swap(0, Relaxed) as f64),
        };
        sink::COUNTS_ATTRIBUTES.store(false, Relaxed);
        println!("{}", serde_json::to_string(&sample).unwrap());
    }
}
