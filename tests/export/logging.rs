//! What the export threads tell a global `tracing` subscriber. Each test installs one in a process of its own.

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::layer::SubscriberExt;

use crate::peer::{Peer, Reply};
use crate::support::{GRPC, HTTP, fail, otlp, rerun, rerun_argument, succeed};

#[tokio::test]
async fn repeated_trouble_is_logged_sparingly() {
    if rerun_argument().is_some() {
        tracing_subscriber::fmt().with_writer(std::io::stderr).init();
        let peer = Peer::start([Reply::Http(503)].into_iter().chain(vec![Reply::Http(400); 20]));
        let recorder = otlp(HTTP, peer.address, &[]).from_env().unwrap();
        for _ in 0..20 {
            fail(&recorder, 10).await;
            recorder.flush().await.unwrap_err();
        }
        return;
    }
    let output = rerun("", "logs").output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    for message in ["runs stay queued", "503 Service Unavailable", "400 Bad Request", "runs were dropped (rejected: "] {
        assert!((1..10).contains(&log.matches(message).count()), "{message} in {log}");
    }
}

#[tokio::test]
async fn the_exporters_own_calls_are_not_traced() {
    if rerun_argument().is_none() {
        return assert!(rerun("", "traces").status().unwrap().success());
    }
    let traced = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(traced.clone()).build();
    // The receiver runs on this thread, and its spans do not count.
    let here = std::thread::current().id();
    let counts = dynamic_filter_fn(move |span, _| span.name() == "control" || std::thread::current().id() != here);
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test")).with_filter(counts);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();

    for protocol in [HTTP, GRPC] {
        let peer = Peer::start([Reply::HangUp]);
        let recorder = otlp(protocol, peer.address, &[]).from_env().unwrap();
        succeed(&recorder, 10).await;
        recorder.shutdown().await.unwrap();
    }
    drop(tracing::info_span!("control"));
    let names: Vec<_> = traced.get_finished_spans().unwrap().into_iter().map(|span| span.name).collect();
    assert_eq!(names, ["control"]);
}
