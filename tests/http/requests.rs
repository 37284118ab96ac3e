//! A replayed request is the one that was recorded.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::{Extension, Router, routing};
use bytes::Bytes;
use http::{HeaderValue, StatusCode, Version};
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower::ServiceExt;
use tower_http::limit::RequestBodyLimitLayer;
use tower_replay::run::Outcome;
use tower_replay::run::http::BodyEnd;
use tower_replay::{DivergenceKind, Recorder, Replay};

use crate::support::*;

/// Answers with all that it can see of the request.
fn mirror() -> Router {
    let mirror = |ConnectInfo(peer): ConnectInfo<SocketAddr>, request: Request| async move {
        let (head, mut body) = request.into_parts();
        let mut seen = format!("{peer} {} {} {:?} {:?}", head.method, head.uri, head.version, head.headers);
        while let Some(frame) = body.frame().await {
            seen += &format!("\n{frame:?}");
        }
        seen
    };
    Router::new().route("/{*rest}", routing::any(mirror))
}

#[tokio::test]
async fn the_line_peer_headers_frames_and_trailers_come_back_exactly() {
    for version in VERSIONS {
        let server = Server::of(mirror(), version).await;
        let request = http::Request::builder()
            .method("PURGE")
            .uri("/a%20b/c?x=1&x=2")
            .header("x-tag", "b")
            .header("x-name", HeaderValue::from_bytes(b"caf\xe9").unwrap())
            .header("x-tag", "a")
            .header("trailer", "x-sum")
            .body(frames([data("one"), data("two"), trailer("x-sum", "6")]));
        let live = server.fetch(request.unwrap()).await;
        let text = str::from_utf8(live.body()).unwrap();
        for part in [r#""x-tag": "b", "x-tag": "a""#, r"caf\xe9", r#"b"two""#, r#""x-sum": "6""#] {
            assert!(text.contains(part), "{part} in {text}");
        }

        let run = server.run().await;
        assert_eq!((&*run.flow, request_of(&run).version), ("HTTP /{*rest}", version));
        assert_eq!(Replay::of(&run).service(mirror).unwrap().text(), text);
    }
}

#[tokio::test]
async fn a_header_marked_sensitive_is_redacted_and_stays_marked() {
    let mut value = HeaderValue::from_static("plain words");
    value.set_sensitive(true);
    fn app() -> Router {
        let check = |request: Request| async move { request.headers()["x-note"].is_sensitive().to_string() };
        Router::new().route("/", routing::get(check))
    }
    let run = record(app(), empty(http::Request::get("/").header("x-note", value))).await;
    assert_ne!(request_of(&run).headers[0].1, "plain words");
    assert_eq!(Replay::of(&run).service(app).unwrap().text(), "true");
}

fn refusing() -> Router {
    Router::new().route("/", routing::post(|| async { StatusCode::UNAUTHORIZED }))
}

fn reading() -> Router {
    Router::new().route("/", routing::post(|body: Bytes| async move { body.len().to_string() }))
}

#[tokio::test]
async fn a_refusal_that_reads_no_body_replays_and_reading_it_later_diverges() {
    for version in VERSIONS {
        let server = Server::of(refusing(), version).await;
        assert_eq!(server.fetch(post("/", "never read")).await.status(), 401);
        let run = server.run().await;
        let body = &request_of(&run).body;
        assert_eq!((run.outcome, &body.end, &body.bytes[..]), (Outcome::Ok, &BodyEnd::Unread, &b""[..]));

        assert_eq!(Replay::of(&run).service(refusing).unwrap().status(), 401);
        let report = report(Replay::of(&run).service(reading), DivergenceKind::Omitted);
        assert!(report.contains("reads more of the request body than it read live"), "{report}");
    }
}

#[tokio::test]
async fn only_a_handler_that_reads_asks_the_client_to_continue() {
    for (app, first_line) in [(refusing as fn() -> Router, b"HTTP/1.1 401"), (reading, b"HTTP/1.1 100")] {
        let server = Server::of(app(), Version::HTTP_11).await;
        let mut socket = TcpStream::connect(server.address).await.unwrap();
        socket.write_all(b"POST / HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 2\r\n\r\n").await.unwrap();
        let mut start = [0; 12];
        soon(socket.read_exact(&mut start)).await.unwrap();
        assert_eq!(&start, first_line);
        _ = socket.write_all(b"hi").await;
        Replay::of(&server.run().await).service(app).unwrap();
    }
}

#[tokio::test]
async fn a_413_replays_whichever_side_of_the_layer_the_limit_is_on() {
    fn limited() -> Router {
        reading().layer(RequestBodyLimitLayer::new(5))
    }
    for version in VERSIONS {
        let server = Server::of(limited(), version).await;
        assert_eq!(server.fetch(post("/", "far too long")).await.status(), 413);
        assert_eq!(Replay::of(&server.run().await).service(limited).unwrap().status(), 413);
    }
    let recorder = Recorder::in_memory();
    let app = reading().layer(recorder.layer()).layer(RequestBodyLimitLayer::new(5));
    let live = whole(app.oneshot(post("/", frames([data("one\n"), data("two\n")]))).await.unwrap()).await;
    assert_eq!(live.status(), 413);
    assert_eq!(Replay::of(&only_run(&recorder).await).service(reading).unwrap().status(), 413);
}

#[tokio::test]
async fn a_body_that_failed_fails_again() {
    let (sender, body) = fed();
    sender.send(Ok(data("part\n"))).unwrap();
    sender.send(Err(io::Error::other("the peer went away"))).unwrap();
    let run = record(reading(), post("/", body)).await;
    let replayed = Replay::of(&run).service(reading).unwrap();
    assert_eq!(replayed.status(), 400);
    assert!(replayed.text().ends_with("the peer went away"));
}

#[tokio::test]
async fn a_run_cut_while_it_waits_for_more_body_replays() {
    let (recorder, (sender, body)) = (Recorder::in_memory(), fed());
    sender.send(Ok(data("part\n"))).unwrap();
    let request = reading().layer(recorder.layer()).oneshot(post("/", body));
    tokio::time::timeout(Duration::from_millis(20), request).await.unwrap_err();

    let run = only_run(&recorder).await;
    assert_eq!(request_of(&run).body.end, BodyEnd::Stalled);
    assert_eq!(Replay::of(&run).service(reading).unwrap().outcome(), Outcome::Cancelled);
}

#[tokio::test]
async fn a_handler_that_gives_up_on_a_slow_body_gives_up_again() {
    fn app() -> Router {
        let impatient = |body: Body| async {
            let read = tower_replay::timeout(Duration::from_millis(10), body.collect()).await;
            if read.is_ok() { StatusCode::OK } else { StatusCode::REQUEST_TIMEOUT }
        };
        Router::new().route("/", routing::post(impatient))
    }
    let (_sender, body) = fed();
    assert_eq!(Replay::of(&record(app(), post("/", body)).await).service(app).unwrap().status(), 408);
}

fn binary() -> Request {
    http::Request::post("/").header("content-type", "application/grpc").body(vec![0xff_u8; 4].into()).unwrap()
}

#[tokio::test]
async fn a_withheld_body_stops_only_a_replay_that_reads_it() {
    let run = record(reading(), binary()).await;
    let report = report(Replay::of(&run).service(reading), DivergenceKind::Omitted);
    assert!(report.contains("leaves out the request body") && report.contains("keep_bodies_of_type"), "{report}");
    assert_eq!(Replay::of(&run).after_change().service(refusing).unwrap().status(), 401);
}

#[tokio::test]
async fn a_test_can_supply_a_body_and_an_extension() {
    fn app() -> Router {
        let handler = |Extension(user): Extension<u32>, body: Bytes| async move { format!("{user} {}", body.len()) };
        Router::new().route("/", routing::post(handler))
    }
    let mut request = binary();
    request.extensions_mut().insert(7_u32);
    let replayed = Replay::of(&record(app(), request).await)
        .edit_request(|request| _ = request.extensions_mut().insert(7_u32))
        .edit_request(|request| *request.body_mut() = Bytes::from_static(b"four").into())
        .service(app);
    assert_eq!(replayed.unwrap().text(), "7 4");
}

#[tokio::test]
async fn a_job_is_not_replayed_as_a_request() {
    let recorder = Recorder::in_memory();
    recorder.run("job", (), |()| async { io::Result::Ok(()) }).await.unwrap();
    let replayed = Replay::of(&only_run(&recorder).await).service(reading);
    assert!(report(replayed, DivergenceKind::Setup).contains("`.job(..)`"));
}
