//! A run's place in its trace, and what it logs.

use std::sync::{Arc, Mutex};

use axum::{Router, routing};
use http::{Request, StatusCode};
use opentelemetry::trace::{SpanId, SpanKind, Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tower::ServiceExt;
use tower_http::compression::CompressionLayer;
use tower_replay::{Recorder, command};
use tracing::{Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{EnvFilter, Registry};

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn app() -> Router {
    let handler = || async {
        let query = || async {}.instrument(info_span!("sql"));
        async {}.instrument(info_span!("validate")).await;
        command("fetch").run_infallible(query).await;
        "a response that is long enough to be worth compressing"
    };
    Router::new()
        .route("/orders/{id}", routing::get(handler))
        .route("/broken", routing::get(|| async { StatusCode::BAD_GATEWAY }))
}

fn traced(uri: &str, traceparent: &str) -> Request<axum::body::Body> {
    empty(Request::get(uri).header("traceparent", traceparent).header("tracestate", "shop=1"))
}

#[tokio::test]
async fn the_users_spans_nest_around_the_run_under_it_and_under_its_commands() {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("shop"));
    let _subscriber = tracing::subscriber::set_default(Registry::default().with(layer));

    let request = traced("/orders/1", &format!("00-{TRACE}-b7ad6b7169203331-01"));
    let run = record(app(), request).instrument(info_span!("outer")).await;
    let spans = exporter.get_finished_spans().unwrap();
    let span = |name| spans.iter().find(|span| span.name == name).unwrap();
    assert_eq!(SpanId::from(run.parent.unwrap().span_id), span("outer").span_context.span_id());
    assert_eq!(span("validate").parent_span_id, run.id.0.into());
    assert_eq!(span("sql").parent_span_id, run.steps[0].span_id.into());
    assert!(spans.iter().all(|span| span.span_context.trace_id() == run.trace_id.0.into()));
}

#[tokio::test]
async fn runs_are_recorded_with_no_subscriber_and_with_logging_off() {
    assert_eq!(steps(&record(app(), get("/orders/1")).await), ["fetch"]);
    let _subscriber = tracing::subscriber::set_default(Registry::default().with(EnvFilter::new("off")));
    assert_eq!(steps(&record(app(), get("/orders/1")).await), ["fetch"]);
}

#[tokio::test]
async fn a_run_joins_the_trace_of_a_traceparent_and_a_failure_does_even_if_unsampled() {
    for (uri, flags) in [("/orders/1", "01"), ("/broken", "00")] {
        let run = record(app(), traced(uri, &format!("00-{TRACE}-b7ad6b7169203331-{flags}"))).await;
        let parent = run.parent.unwrap();
        assert_eq!(run.trace_id.to_string(), TRACE);
        assert_eq!((parent.span_id, parent.remote, &*parent.trace_state), (0xb7ad_6b71_6920_3331, true, "shop=1"));
    }
}

#[tokio::test]
async fn a_malformed_traceparent_starts_a_new_trace() {
    let (no_span, short) = (format!("00-{TRACE}-0000000000000000-01"), format!("00-{TRACE}-01"));
    for traceparent in ["", "nonsense", &no_span, &short, &format!("ff-{TRACE}-b7ad6b7169203331-01")] {
        let run = record(app(), traced("/orders/1", traceparent)).await;
        assert_ne!(run.trace_id.to_string(), TRACE);
        assert_eq!(run.parent, None);
    }
}

async fn run_span(uri: &str) -> (SpanData, Vec<String>) {
    let recorder = Recorder::in_memory();
    record_with(&recorder, app(), get(uri)).await;
    let span = recorder.spans().await.into_iter().find(|span| span.span_kind == SpanKind::Server).unwrap();
    let others = span.attributes.iter().filter(|pair| !pair.key.as_str().starts_with("replay."));
    let mut attributes: Vec<_> = others.map(|pair| format!("{}={}", pair.key, pair.value)).collect();
    attributes.sort();
    (span, attributes)
}

#[tokio::test]
async fn the_span_follows_the_http_conventions() {
    let (span, attributes) = run_span("/orders/1?page=2").await;
    assert_eq!((&*span.name, span.status), ("GET /orders/{id}", Status::Unset));
    let expected = "http.request.method=GET http.response.status_code=200 http.route=/orders/{id} \
                    url.path=/orders/1 url.query=page=2 url.scheme=http";
    assert_eq!(attributes.join(" "), expected);

    let (span, _) = run_span("/no/such/page").await;
    assert_eq!((&*span.name, span.status), ("GET", Status::Unset));
    let (span, attributes) = run_span("/broken").await;
    assert_eq!((span.status, &*attributes[0]), (Status::error(""), "error.type=502"));
}

#[derive(Clone, Default)]
struct Logged(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Logged {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn compressed_bytes_are_untouched_and_there_is_one_warning_for_those_that_cannot_be_opened() {
    let (recorder, logged) = (Recorder::in_memory(), Logged::default());
    let writer = logged.clone();
    let _subscriber =
        tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(move || writer.clone()).finish());
    let warnings =
        || String::from_utf8_lossy(&logged.0.lock().unwrap()).matches("inside the compression layer").count();
    let fetch = async |app: Router| {
        let request = empty(Request::get("/orders/1").header("accept-encoding", "gzip"));
        whole(app.oneshot(request).await.unwrap()).await.into_body()
    };
    let compressed = fetch(app().layer(CompressionLayer::new())).await;
    assert_eq!(compressed[..2], [0x1f, 0x8b]);

    assert_eq!(fetch(app().layer(recorder.layer()).layer(CompressionLayer::new())).await, compressed);
    assert_eq!(fetch(app().layer(CompressionLayer::new()).layer(recorder.layer())).await, compressed);
    assert_eq!(warnings(), 0);
    let brotli = Router::new().fallback(async || ([("content-encoding", "br")], "packed")).layer(recorder.layer());
    for _ in 0..3 {
        assert_eq!(fetch(brotli.clone()).await, "packed");
    }
    assert_eq!(warnings(), 1);
}
