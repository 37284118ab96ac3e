//! Runs use the memory of earlier runs, as long as the budget has room for it.

use axum::body::{Body, Bytes};
use axum::{Router, routing};
use futures_util::FutureExt;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_replay::run::{Input, Output};
use tower_replay::{Fault, Limits, Recorder, Sampler, command};

use crate::support::{Gate, builder, fail, until};

const BUDGET: usize = 8 << 20;
const LARGE: usize = 100_000;

/// The fewest bytes that a run with one large output allocates in three tries. The pool is emptied now and then.
fn allocated(recorder: &Recorder) -> usize {
    let run = |_| {
        let output = "x".repeat(LARGE);
        let flow = async |()| Ok::<_, Fault>(command("read").run_infallible(|| async { output }).await.len());
        allocation_counter::measure(|| assert!(recorder.run("read", (), flow).now_or_never().is_some())).bytes_total
    };
    (0..3).map(run).min().unwrap() as usize
}

/// A recorder that exports only failures, and whose worker is stuck on one.
async fn stalled() -> (Recorder, Gate) {
    let (gate, limits) = (Gate::default(), Limits::new().total_bytes(BUDGET));
    let recorder = builder(&[]).sampler(Sampler::off()).limits(limits).exporter(gate.clone()).unwrap();
    fail(&recorder, 10).await;
    until(|| gate.is_holding()).await;
    (recorder, gate)
}

/// Echoes the body, with the status in the path.
fn app(recorder: &Recorder) -> Router {
    let echo = async |axum::extract::Path(status), body: Bytes| (StatusCode::from_u16(status).unwrap(), body);
    Router::new().route("/{status}", routing::post(echo)).layer(recorder.layer())
}

async fn post(app: &Router, status: u16, body: &str) {
    let request = Request::post(format!("/{status}")).header("content-type", "text/plain");
    let response = app.clone().oneshot(request.body(Body::from(body.to_owned())).unwrap()).await.unwrap();
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), body);
}

#[tokio::test]
async fn memory_is_kept_for_later_runs_only_while_half_of_the_budget_is_free() {
    let (recorder, gate) = stalled().await;
    assert!(allocated(&recorder) < LARGE / 10);
    while recorder.stats().memory_bytes < BUDGET as u64 / 2 {
        fail(&recorder, LARGE).await;
    }
    assert!(allocated(&recorder) >= LARGE);
    gate.open();
    recorder.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_queued_failure_does_not_hold_what_a_larger_run_left() {
    let (recorder, gate) = stalled().await;
    let (app, small) = (app(&recorder), ". ".repeat(20_000));
    let mut held = Vec::new();
    for earlier in [0, 100_000] {
        post(&app, 200, &". ".repeat(earlier)).await;
        let before = recorder.stats().memory_bytes;
        post(&app, 500, &small).await;
        held.push(recorder.stats().memory_bytes - before);
    }
    assert!(held[1] < held[0] + 8192, "{held:?}");
    gate.open();
    recorder.shutdown().await.unwrap();
}

#[tokio::test]
async fn no_run_has_a_byte_of_the_run_before_it() {
    let (recorder, mut random) = (Recorder::in_memory(), fastrand::Rng::with_seed(1));
    let app = app(&recorder);
    let mut sent = Vec::new();
    for number in 0..60 {
        let body = format!("run {number}, ").repeat(1 + (random.usize(..25_000) >> random.u32(..12)));
        post(&app, *random.choice(&[200, 500]).unwrap(), &body).await;
        recorder.flush().await.unwrap();
        sent.push(body);
    }
    let runs = recorder.runs().await.unwrap();
    assert_eq!(runs.len(), sent.len());
    for (run, sent) in runs.iter().zip(sent) {
        let (Input::Request(request), Output::Response(response)) = (&run.input, &run.output) else { unreachable!() };
        assert!(request.body.bytes == sent.as_bytes() && response.body.bytes == sent.as_bytes(), "{}", &sent[..6]);
    }
}
