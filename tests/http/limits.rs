//! Both sides of each limit on a body.

use axum::body::Body;
use axum::extract::Path;
use axum::{Router, routing};
use bytes::Bytes;
use http::Request;
use tower::ServiceExt;
use tower_replay::{DivergenceKind, Limits, Recorder, Replay, Run};

use crate::support::*;

fn app() -> Router {
    Router::new()
        .route("/", routing::post(|body: Bytes| async move { body.len().to_string() }))
        .route("/whole/{size}", routing::get(|Path(size): Path<usize>| async move { Body::from("x".repeat(size)) }))
        .route("/chunked/{size}", routing::get(|Path(size): Path<usize>| async move { chunked(size) }))
}

fn chunked(size: usize) -> Body {
    frames((0..size).step_by(10_000).map(move |start| data("x".repeat(10_000.min(size - start)))))
}

fn omissions(run: &Run) -> Vec<String> {
    run.omitted.iter().map(|omission| format!("{}: {}", omission.place, omission.reason)).collect()
}

#[tokio::test]
async fn a_request_body_is_kept_up_to_one_mebibyte() {
    const LIMIT: usize = 1 << 20;
    for (version, body) in VERSIONS.into_iter().zip([chunked as fn(usize) -> Body, |size| "x".repeat(size).into()]) {
        let server = Server::of(app(), version).await;
        for size in [LIMIT, LIMIT + 1] {
            assert_eq!(server.fetch(post("/", body(size))).await.body(), &size.to_string());
        }
        let [at, over] = &runs(&server.recorder, 2).await[..] else { unreachable!() };
        assert_eq!(Replay::of(at).service(app).unwrap().text(), LIMIT.to_string());
        assert_eq!(omissions(over), ["request body: it is over the limit of 1048576 bytes a body"]);
        assert_eq!(request_of(over).body.bytes, b"");
        assert!(report(Replay::of(over).service(app), DivergenceKind::Omitted).contains("1048576"));
    }
}

#[tokio::test]
async fn a_response_body_is_kept_up_to_256_kibibytes() {
    const LIMIT: usize = 256 << 10;
    for (version, route) in VERSIONS.into_iter().zip(["whole", "chunked"]) {
        let server = Server::of(app(), version).await;
        for size in [LIMIT, LIMIT + 1] {
            assert_eq!(server.fetch(get(&format!("/{route}/{size}"))).await.body().len(), size);
        }
        let [at, over] = &runs(&server.recorder, 2).await[..] else { unreachable!() };
        assert_eq!(response_of(at).body.bytes.len(), LIMIT);
        Replay::of(at).service(app).unwrap();
        assert_eq!(omissions(over), ["response body: it is over the limit of 262144 bytes a body"]);
        assert_eq!(response_of(over).body.omitted_length, Some(LIMIT as u64 + 1));
        assert!(Replay::of(over).service(app).unwrap_err().to_string().contains("1 place is unchecked"));
        assert_eq!(Replay::of(over).ignore("body").service(app).unwrap().body().len(), LIMIT + 1);
    }
}

#[tokio::test]
async fn a_body_past_the_limit_of_the_run_or_the_recorder_names_it() {
    for (limits, reason) in [
        (Limits::new().run_bytes(50_000), "the run is over the limit of 50000 bytes"),
        (Limits::new().total_bytes(50_000), "the recorder is at its limit of 50000 bytes over all runs"),
    ] {
        let run = record_with(&Recorder::builder().limits(limits).in_memory(), app(), post("/", chunked(60_000))).await;
        assert_eq!(omissions(&run), [format!("request body: {reason}")]);
        assert_eq!(response_of(&run).body.bytes, b"60000");
    }
}

#[tokio::test]
async fn streams_that_have_passed_the_limit_give_their_memory_back() {
    let recorder =
        Recorder::builder().limits(Limits::new().response_body_bytes(100_000).total_bytes(700_000)).in_memory();
    let (app, mut open) = (app().layer(recorder.layer()), Vec::new());
    for _ in 0..10 {
        let mut body = app.clone().oneshot(get("/chunked/1000000")).await.unwrap().into_body();
        for _ in 0..11 {
            next_data(&mut body).await;
        }
        open.push(body);
    }
    whole(app.oneshot(post("/", chunked(100_000))).await.unwrap()).await;
    assert_eq!(request_of(&only_run(&recorder).await).body.bytes.len(), 100_000);
}

#[tokio::test]
async fn a_head_past_the_limit_of_the_run_stops_its_replay() {
    let recorder = Recorder::builder().limits(Limits::new().run_bytes(1000)).in_memory();
    let run = record_with(&recorder, app(), empty(Request::get("/whole/1").header("x-long", "x".repeat(1000)))).await;
    assert_eq!(run.flow, "GET /whole/{size}");
    let report = report(Replay::of(&run).service(app), DivergenceKind::Omitted);
    assert!(report.contains("the request's URI and headers") && report.contains("1000 bytes"), "{report}");
}
