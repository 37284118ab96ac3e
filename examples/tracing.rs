//! An app that already has a tracing-opentelemetry pipeline. Its spans and the recorder's make one trace.
//!
//! The app must use the same minor version of `opentelemetry` as tower-replay, or neither sees the other's spans.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Router, routing::get};
use opentelemetry::trace::{SpanId, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tokio::net::TcpListener;
use tower_http::trace::{DefaultMakeSpan, TraceLayer};
use tower_replay::{Recorder, Replay, Runs, command};
use tracing::{Level, instrument};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

#[instrument(skip_all)]
async fn read_disk(file: &Path) -> std::io::Result<String> {
    tokio::fs::read_to_string(file).await
}

async fn banner(State(file): State<PathBuf>) -> Result<String, StatusCode> {
    let text = command("load_banner").run(|| read_disk(&file)).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(render(&text))
}

#[instrument(skip_all)]
fn render(text: &str) -> String {
    text.to_uppercase()
}

fn routes(file: PathBuf) -> Router {
    Router::new().route("/banner", get(banner)).with_state(file)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // The pipeline that the app has already. This exporter stands in for the backend.
    let backend = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_batch_exporter(backend.clone()).build();
    let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("shop"));
    tracing_subscriber::registry().with(LevelFilter::INFO).with(spans).init();

    // The recorder has a queue of its own to the same backend. With OTLP, that is `Recorder::from_env()`.
    let recorder = Recorder::builder().exporter(backend.clone())?;

    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, "tea is half price")?;
    let app = routes(file.path().to_owned())
        .layer(recorder.layer())
        // Added later, so it is outside, and the run joins its span.
        .layer(TraceLayer::new_for_http().make_span_with(DefaultMakeSpan::new().level(Level::INFO)));

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/banner", listener.local_addr()?);
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let server = axum::serve(listener, app).with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());
    reqwest::Client::builder().no_proxy().build()?.get(url).send().await?.text().await?;
    drop(stop);
    server.await??;
    file.close()?;
    recorder.flush().await?;
    provider.force_flush()?;

    let spans = backend.get_finished_spans()?;
    let tree = tree(&spans, SpanId::INVALID, 0);
    println!("{tree}");
    ensure!(tree == "request\n  GET /banner\n    load_banner\n      read_disk\n    render\n", "the spans do not nest");

    // Loading passes over the app's own spans.
    let run = Runs::from_spans(&spans).all()?.pop().context("no run was exported")?;
    let replayed = Replay::of(&run).narrate().service(|| routes(PathBuf::new()))?;
    ensure!(replayed.text() == "TEA IS HALF PRICE", "the replay gave another banner");
    Ok(())
}

fn tree(spans: &[SpanData], parent: SpanId, indent: usize) -> String {
    let mut children: Vec<_> = spans.iter().filter(|span| span.parent_span_id == parent).collect();
    children.sort_by_key(|span| span.start_time);
    let subtree = |span: &SpanData| tree(spans, span.span_context.span_id(), indent + 2);
    children.into_iter().map(|span| format!("{:indent$}{}\n{}", "", span.name, subtree(span))).collect()
}

#[test]
fn the_apps_spans_nest_with_the_run() -> anyhow::Result<()> {
    main()
}
