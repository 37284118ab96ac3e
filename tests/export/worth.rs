//! Which runs give way: to the keep rate, and in a full queue.

use axum::Router;
use axum::extract::Path;
use axum::routing;
use http::StatusCode;
use tower_replay::run::Output;
use tower_replay::{Fault, Recorder, Run, Sampler, command};

use crate::support::{builder, get, settled, stalled, whole};

fn app(recorder: &Recorder) -> Router {
    let miss = async || command("cached").run(|| async { Err(Fault::new("not found")) }).await.unwrap_or(0).to_string();
    let answer = async |Path(status)| StatusCode::from_u16(status).unwrap();
    let routes = Router::new().route("/miss", routing::get(miss));
    routes
        .route("/busy/{status}", routing::get(answer))
        .route("/rare/{status}", routing::get(answer))
        .layer(recorder.layer())
}

async fn send(app: &Router, count: usize, path: &str) {
    for _ in 0..count {
        axum::body::to_bytes(get(app, path).await, usize::MAX).await.unwrap();
    }
}

fn with_status(runs: &[Run], status: u16) -> usize {
    runs.iter().filter(|run| matches!(&run.output, Output::Response(it) if it.status == status)).count()
}

/// Storms of lesser runs and of other failures, and then ten each of two rare failures.
async fn storm(recorder: &Recorder) {
    let app = app(recorder);
    send(&app, 300, "/miss").await;
    send(&app, 300, "/busy/500").await;
    send(&app, 300, "/miss").await;
    send(&app, 10, "/rare/500").await;
    send(&app, 10, "/busy/503").await;
    send(&app, 300, "/busy/500").await;
}

#[tokio::test(start_paused = true)]
async fn the_keep_rate_lets_no_storm_hide_a_rare_failure() {
    let recorder = builder(&[]).sampler(Sampler::off()).in_memory();
    storm(&recorder).await;
    let runs = recorder.runs().await.unwrap();
    assert_eq!((whole(&runs, "GET /rare/{status}"), with_status(&runs, 503), with_status(&runs, 500)), (10, 10, 110));
    assert_eq!(whole(&runs, "GET /miss"), 100);
}

#[tokio::test(start_paused = true)]
async fn shutdown_does_not_fail_over_healthy_requests_that_gave_way() {
    let (full, gate) = stalled(1 << 20).await;
    let limited = builder(&[]).sampler(Sampler::off()).in_memory();
    send(&app(&full), 1000, "/miss").await;
    send(&app(&limited), 1000, "/miss").await;
    gate.open();
    for recorder in [&full, &limited] {
        recorder.shutdown().await.unwrap();
        assert_eq!(recorder.stats().failures_lost, 0);
    }
    assert!(full.stats().dropped.memory > 0);
    assert_eq!(limited.stats().dropped.keep_rate, 900);
}

#[tokio::test(start_paused = true)]
async fn over_time_the_keep_rate_holds() {
    let recorder = builder(&[]).sampler(Sampler::off()).in_memory();
    let app = app(&recorder);
    for _ in 0..10 {
        send(&app, 150, "/miss").await;
        send(&app, 30, "/rare/500").await;
        tokio::time::advance(std::time::Duration::from_secs(1)).await;
    }
    let runs = recorder.runs().await.unwrap();
    assert_eq!((with_status(&runs, 500), runs.len()), (300, 1030));
}

#[tokio::test]
async fn a_full_queue_lets_no_storm_hide_a_rare_failure() {
    let (recorder, gate) = stalled(1 << 20).await;
    storm(&recorder).await;
    assert!(recorder.stats().memory_bytes <= 1 << 20);
    gate.open();
    recorder.shutdown().await.unwrap_err();
    let runs = gate.runs();
    assert_eq!((whole(&runs, "GET /rare/{status}"), with_status(&runs, 503), whole(&runs, "GET /miss")), (10, 10, 0));
    assert_eq!(settled(&recorder, 1221).memory_bytes, 0);
}

#[tokio::test]
async fn successes_share_a_full_queue_too() {
    let (recorder, gate) = stalled(1 << 20).await;
    let app = app(&recorder);
    send(&app, 10, "/rare/200").await;
    send(&app, 1000, "/busy/200").await;
    gate.open();
    recorder.shutdown().await.unwrap();
    assert!(recorder.stats().dropped.evicted > 0);
    assert_eq!(whole(&gate.runs(), "GET /rare/{status}"), 10);
}
