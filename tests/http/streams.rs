//! Response bodies that come in frames.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::WebSocketUpgrade;
use axum::response::sse::{Event, Sse};
use axum::{Router, routing};
use futures_util::{SinkExt, StreamExt, stream};
use http::{Request, StatusCode, Version};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tokio_tungstenite::tungstenite::Message;
use tower::ServiceExt;
use tower_replay::run::Outcome;
use tower_replay::run::http::BodyEnd;
use tower_replay::{DivergenceKind, Limits, Recorder, Replay, command};

use crate::support::*;

/// An endless stream, each of whose events waits in a command for a permit.
fn ticker(permits: Arc<Semaphore>) -> Router {
    let events = move || async move {
        Sse::new(stream::iter(0_u64..).then(move |number| {
            let permits = permits.clone();
            async move {
                let wait = || async { permits.acquire().await.unwrap().forget() };
                command("next_tick").arg("number", &number).run_infallible(wait).await;
                Ok::<_, Infallible>(Event::default().data(number.to_string()))
            }
        }))
    };
    Router::new().route("/", routing::get(events))
}

#[tokio::test]
async fn each_event_reaches_the_client_before_the_next_is_made() {
    for version in VERSIONS {
        let permits = Arc::new(Semaphore::new(0));
        let server = Server::of(ticker(permits.clone()), version).await;
        let mut body = server.send(get("/")).await.into_body();
        for number in 0..3 {
            permits.add_permits(1);
            assert_eq!(next_data(&mut body).await, format!("data: {number}\n\n"));
        }
        drop(body);

        let run = server.run().await;
        assert_eq!((run.outcome, steps(&run)), (Outcome::Cancelled, vec!["next_tick"; 4]));
        let replayed = Replay::of(&run).service(|| ticker(Arc::new(Semaphore::new(0)))).unwrap();
        assert_eq!(replayed.text(), "data: 0\n\ndata: 1\n\ndata: 2\n\n");
        let changed = Replay::of(&run).after_change().service(|| ticker(Arc::new(Semaphore::new(0)))).unwrap();
        assert_eq!((changed.text(), changed.differences()), (replayed.text(), &[][..]));
    }
}

fn endless(line: &'static str) -> Router {
    Router::new().route("/", routing::get(move || async move { frames(std::iter::repeat_with(move || data(line))) }))
}

#[tokio::test]
async fn an_endless_stream_stays_within_the_limit_and_replays() {
    for version in VERSIONS {
        const LINE: &str =
            "One of the endless lines of a log, long enough that a socket's buffers hold only so many.\n";
        let recorder = Recorder::builder().limits(Limits::new().response_body_bytes(1000)).in_memory();
        let server = Server::with(recorder, endless(LINE), version).await;
        let (mut body, mut received) = (server.send(get("/")).await.into_body(), 0);
        while received < 100_000 {
            received += next_data(&mut body).await.len();
        }
        drop(body);

        let run = server.run().await;
        assert_eq!(response_of(&run).body.bytes, b"");
        let replayed = Replay::of(&run).ignore("body").service(|| endless(LINE)).unwrap();
        assert!(replayed.body().len() >= received);
    }
}

async fn take_frames(app: Router, count: usize) -> tower_replay::Run {
    let recorder = Recorder::in_memory();
    let mut body = app.layer(recorder.layer()).oneshot(get("/")).await.unwrap().into_body();
    for _ in 0..count {
        next_data(&mut body).await;
    }
    drop(body);
    only_run(&recorder).await
}

#[tokio::test]
async fn a_replay_reads_exactly_the_frames_that_the_client_took() {
    let run = take_frames(endless("tick\n"), 3000).await;
    assert_eq!(Replay::of(&run).service(|| endless("tick\n")).unwrap().text(), "tick\n".repeat(3000));
    assert_eq!(places(Replay::of(&run).service(|| endless("tock\n"))), ["body"]);
}

#[tokio::test]
async fn a_stream_on_a_tokio_timer_replays_to_its_last_frame() {
    fn app() -> Router {
        let ticks = || async {
            let tick = |mut interval: tokio::time::Interval| async {
                interval.tick().await;
                Some((Ok::<_, Infallible>("tick\n"), interval))
            };
            Body::from_stream(stream::unfold(tokio::time::interval(Duration::from_millis(10)), tick))
        };
        Router::new().route("/", routing::get(ticks))
    }
    let run = take_frames(app(), 4).await;
    assert_eq!(Replay::of(&run).service(app).unwrap().text(), "tick\n".repeat(4));
}

#[tokio::test]
async fn a_response_that_came_on_a_tokio_timer_just_before_the_client_left_replays() {
    fn app() -> Router {
        let late = || async {
            tokio::time::sleep(Duration::from_millis(10)).await;
            "late"
        };
        Router::new().route("/", routing::get(late))
    }
    let mut run = take_frames(app(), 0).await;
    run.cut.as_mut().unwrap().at = Duration::from_millis(10);
    assert_eq!(Replay::of(&run).service(app).unwrap().text(), "");
    assert_eq!(Replay::of(&run).after_change().service(app).unwrap().text(), "late");
}

#[tokio::test]
async fn a_body_dropped_while_it_works_on_after_its_last_byte_is_ok_and_replays() {
    fn app() -> Router {
        let fixed = || async {
            let after = stream::once(command("archive").run(std::future::pending::<io::Result<String>>));
            ([("content-length", "5")], Body::from_stream(stream::iter([Ok("hello".to_owned())]).chain(after)))
        };
        Router::new().route("/", routing::get(fixed))
    }
    let recorder = Recorder::in_memory();
    let mut body = app().layer(recorder.layer()).oneshot(get("/")).await.unwrap().into_body();
    next_data(&mut body).await;
    assert!(futures_util::poll!(body.frame()).is_pending());
    drop(body);
    let replayed = Replay::of(&only_run(&recorder).await).service(app).unwrap();
    assert_eq!((replayed.outcome(), replayed.commands()), (Outcome::Ok, vec!["archive"]));
}

#[tokio::test]
async fn a_stream_that_now_gives_nothing_diverges() {
    let run = take_frames(endless("tick\n"), 2).await;
    let silent = || async { Body::from_stream(stream::pending::<io::Result<String>>()) };
    let replayed = Replay::of(&run).service(move || Router::new().route("/", routing::get(silent)));
    assert_eq!(places(replayed), ["body", "end of the body"]);
}

#[tokio::test]
async fn a_body_that_no_longer_ends_diverges() {
    let run = record(Router::new().route("/", routing::get(|| async { Body::from("tick\n") })), get("/")).await;
    let flood = || async { frames(std::iter::repeat_with(|| data(vec![b'x'; 16 << 20]))) };
    let replayed = Replay::of(&run).service(move || Router::new().route("/", routing::get(flood)));
    assert!(report(replayed, DivergenceKind::Stuck).contains("over 256 MiB"));
}

fn with_status(code: &'static str) -> Router {
    let answer =
        move || async move { ([("trailer", "grpc-status")], frames([data("hi"), trailer("grpc-status", code)])) };
    Router::new().route("/", routing::get(answer))
}

#[tokio::test]
async fn trailers_are_passed_on_recorded_and_compared() {
    for version in VERSIONS {
        for (code, outcome) in [("0", Outcome::Ok), ("5", Outcome::Ok), ("13", Outcome::Failure)] {
            let server = Server::of(with_status(code), version).await;
            let response = server.send(empty(Request::get("/").header("te", "trailers"))).await;
            assert_eq!(response.collect().await.unwrap().trailers().unwrap()["grpc-status"], code);

            let run = server.run().await;
            assert_eq!((run.outcome, run.cut), (outcome, None));
            let replayed = Replay::of(&run).service(move || with_status(code)).unwrap();
            assert_eq!(replayed.trailers().unwrap()["grpc-status"], code);
            assert_eq!(places(Replay::of(&run).service(|| with_status("7"))), ["trailers.grpc-status"]);
        }
    }
}

#[tokio::test]
async fn a_body_that_the_server_has_no_need_to_finish_ends_as_ok() {
    fn app() -> Router {
        let fixed = || async {
            let after = stream::once(async { Ok::<_, Infallible>(echo("after", 0).await.to_string()[1..].to_owned()) });
            ([("content-length", "5")], Body::from_stream(stream::iter([Ok("hello".to_owned())]).chain(after)))
        };
        Router::new()
            .route("/full", routing::get(|| async { "hello" }))
            .route("/fixed", routing::get(fixed))
            .route("/204", routing::get(|| async { (StatusCode::NO_CONTENT, frames([])) }))
            .route("/304", routing::get(|| async { (StatusCode::NOT_MODIFIED, frames([])) }))
    }
    let cases =
        [("GET", "/full"), ("GET", "/fixed"), ("HEAD", "/full"), ("HEAD", "/fixed"), ("GET", "/204"), ("GET", "/304")];
    for version in VERSIONS {
        for (method, path) in cases {
            let server = Server::of(app(), version).await;
            let live = server.fetch(empty(Request::builder().method(method).uri(path))).await;
            let run = server.run().await;
            assert_eq!((run.outcome, run.cut), (Outcome::Ok, None), "{version:?} {method} {path}");
            let replayed = Replay::of(&run).service(app).unwrap();
            assert_eq!((replayed.status(), replayed.body()), (live.status(), live.body()));
        }
    }
}

#[tokio::test]
async fn a_body_that_fails_makes_the_run_a_failure() {
    fn app(message: &'static str) -> Router {
        let broken =
            move || async move { Body::from_stream(stream::iter([Ok("a\n"), Err(io::Error::other(message))])) };
        Router::new().route("/", routing::get(broken))
    }
    for version in VERSIONS {
        let server = Server::of(app("disk gone"), version).await;
        if let Ok(response) = try_send(server.address, version, get("/")).await {
            response.collect().await.unwrap_err();
        }
        let run = server.run().await;
        assert_eq!(
            (run.outcome, &response_of(&run).body.end),
            (Outcome::Failure, &BodyEnd::Failed("disk gone".into()))
        );
        Replay::of(&run).service(|| app("disk gone")).unwrap();
        assert_eq!(places(Replay::of(&run).service(|| app("disk full"))), ["end of the body"]);
    }
}

#[tokio::test]
async fn what_a_body_does_as_it_is_dropped_is_part_of_the_run() {
    struct Unsubscribe;
    impl Drop for Unsubscribe {
        fn drop(&mut self) {
            drop(tower_replay::spawn(echo("unsubscribe", 1)));
        }
    }
    fn app() -> Router {
        let feed = || async {
            let guard = Unsubscribe;
            frames(std::iter::repeat_with(move || (&guard, data("tick\n")).1))
        };
        Router::new().route("/", routing::get(feed))
    }
    let run = take_frames(app(), 2).await;
    assert_eq!(Replay::of(&run).service(app).unwrap().commands(), ["unsubscribe"]);
}

#[tokio::test]
async fn a_websocket_works_and_its_run_ends_at_the_upgrade() {
    fn app() -> Router {
        let upgrade = |upgrade: WebSocketUpgrade| async {
            echo("authorize", 1).await;
            upgrade.on_upgrade(|mut socket| async move {
                while let Some(Ok(message)) = socket.recv().await {
                    echo("relay", 2).await;
                    _ = socket.send(message).await;
                }
            })
        };
        Router::new().route("/", routing::get(upgrade))
    }
    let server = Server::of(app(), Version::HTTP_11).await;
    let (mut socket, _) = tokio_tungstenite::connect_async(format!("ws://{}/", server.address)).await.unwrap();
    let run = server.run().await;
    socket.send(Message::text("ping")).await.unwrap();
    assert_eq!(soon(socket.next()).await.unwrap().unwrap(), Message::text("ping"));

    assert_eq!((run.outcome, steps(&run)), (Outcome::Ok, vec!["authorize"]));
    assert_eq!(Replay::of(&run).service(app).unwrap().status(), 101);
}
