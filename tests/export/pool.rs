//! Runs use the memory of earlier runs, as long as the budget has room for it.

use axum::body::Body;
use axum::extract::Path;
use axum::{Router, routing};
use futures_util::FutureExt;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_replay::run::{Answer, Input, Output};
use tower_replay::{Fault, Limits, Recorder, Runs, Sampler, command};

use crate::support::{Gate, builder, fail, until, whole};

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
    let echo = async |Path(status), body: String| {
        (StatusCode::from_u16(status).unwrap(), command("echo").run_infallible(|| async { body }).await)
    };
    Router::new().route("/{status}", routing::post(echo)).layer(recorder.layer())
}

async fn send(app: &Router, status: u16, body: &str) -> Body {
    let request = Request::post(format!("/{status}")).header("content-type", "text/plain");
    app.clone().oneshot(request.body(Body::from(body.to_owned())).unwrap()).await.unwrap().into_body()
}

async fn post(app: &Router, status: u16, body: &str) {
    assert_eq!(send(app, status, body).await.collect().await.unwrap().to_bytes(), body);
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
async fn a_queued_failure_holds_no_more_for_a_large_output_than_its_size() {
    let (recorder, gate) = stalled().await;
    let before = recorder.stats().memory_bytes;
    fail(&recorder, 66_000).await;
    assert!((66_000..72_000).contains(&(recorder.stats().memory_bytes - before)), "{:?}", recorder.stats());
    gate.open();
    recorder.shutdown().await.unwrap();
}

#[tokio::test]
async fn requests_in_flight_give_back_what_larger_ones_left_before_any_body_is_lost() {
    let recorder = builder(&[]).limits(Limits::new().total_bytes(BUDGET)).in_memory();
    let (app, mut unread) = (app(&recorder), Vec::new());
    // Each stays open until its response is read, and the first few are in the memory of a larger request. The budget
    // has room for all of them only at their own size.
    for number in 0..33 {
        if number < 4 {
            post(&app, 200, &". ".repeat(125_000)).await;
            recorder.flush().await.unwrap();
        }
        unread.push(send(&app, 200, &". ".repeat(17_000)).await);
    }
    for body in unread {
        body.collect().await.unwrap();
        recorder.flush().await.unwrap();
    }
    assert_eq!(whole(&recorder.runs().await.unwrap(), "POST /{status}"), 4 + 33);
}

#[tokio::test]
async fn no_run_has_a_byte_of_the_run_before_it() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let recorder = builder(&[]).to_file(folder.path().join("runs.jsonl")).unwrap();
    let (app, mut sent) = (app(&recorder), Vec::new());
    for number in 0..60 {
        let body = format!("run {number}, ").repeat(1 + (random.usize(..25_000) >> random.u32(..12)));
        post(&app, *random.choice(&[200, 500]).unwrap(), &body).await;
        recorder.flush().await.unwrap();
        sent.push(body);
    }
    let runs = Runs::load(folder.path().join("runs.jsonl")).unwrap().all().unwrap();
    assert_eq!(runs.len(), sent.len());
    for (run, sent) in runs.iter().zip(sent) {
        let (Input::Request(request), Output::Response(response)) = (&run.input, &run.output) else { unreachable!() };
        let Answer::Output(output) = &run.steps[0].answer else { unreachable!() };
        let stored = [&request.body.bytes, &response.body.bytes, &output.to::<String>().unwrap().into_bytes()];
        assert!(stored.iter().all(|stored| **stored == sent.as_bytes()), "{}", &sent[..6]);
    }
}
