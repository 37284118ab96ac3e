//! Runs that do not end: idle streams, stalled uploads and tasks that go on.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::{Router, routing};
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, StatusCode};
use tokio::sync::{mpsc, oneshot};
use tower::ServiceExt;
use tower_replay::run::{Input, Outcome, Output};
use tower_replay::{Fault, Limits, Recorder, Run, Sampler, command, spawn};

use crate::support::{builder, get, read, settled, until, whole};

const BUDGET: usize = 2 << 20;

fn small() -> Recorder {
    builder(&[]).limits(Limits::new().total_bytes(BUDGET)).in_memory()
}

fn text(bytes: usize) -> Result<Bytes, Fault> {
    Ok(". ".repeat(bytes / 2).into())
}

fn app(recorder: &Recorder) -> Router {
    let events =
        async |axum::extract::Path(bytes)| Body::from_stream(stream::iter([text(bytes)]).chain(stream::pending()));
    Router::new()
        .route("/events/{bytes}", routing::get(events))
        .route("/upload", routing::post(async |_: Bytes| StatusCode::BAD_GATEWAY))
        .route("/fail", routing::get(async || read((2, 50_000, true)).await.map(drop)))
        .layer(recorder.layer())
}

async fn assert_failures_arrive_whole(recorder: &Recorder) {
    for _ in 0..5 {
        drop(get(&app(recorder), "/fail").await);
        assert!(recorder.stats().memory_bytes <= BUDGET as u64);
        _ = recorder.flush().await;
    }
    assert_eq!(whole(&recorder.runs().await.unwrap(), "GET /fail"), 5);
}

#[tokio::test]
async fn idle_streams_give_way_to_a_failure_with_their_bodies_or_whole() {
    for (streams, bytes) in [(50, 30_000), (500, 10)] {
        let (recorder, mut open) = (small(), Vec::new());
        let app = app(&recorder);
        for _ in 0..streams {
            let mut events = get(&app, &format!("/events/{bytes}")).await.into_data_stream();
            assert_eq!(events.next().await.unwrap().unwrap().len(), bytes);
            open.push(events);
        }
        assert_failures_arrive_whole(&recorder).await;
        drop(open);
        recorder.shutdown().await.unwrap();
        assert_eq!(settled(&recorder, streams + 5).memory_bytes, 0);
    }
}

#[tokio::test]
async fn stalled_uploads_give_their_bodies_to_a_failure_and_say_so() {
    let (recorder, mut uploads) = (small(), Vec::new());
    for _ in 0..20 {
        let (sender, mut chunks) = mpsc::unbounded_channel();
        sender.send(text(25_000)).unwrap();
        let body = Body::from_stream(stream::poll_fn(move |cx| chunks.poll_recv(cx)));
        let mut upload = Box::pin(
            app(&recorder).oneshot(Request::post("/upload").header("content-type", "text/plain").body(body).unwrap()),
        );
        assert!(upload.as_mut().now_or_never().is_none());
        uploads.push((sender, upload));
    }
    assert_failures_arrive_whole(&recorder).await;
    for (sender, upload) in uploads {
        sender.send(text(10)).unwrap();
        drop(sender);
        upload.await.unwrap();
        _ = recorder.flush().await;
    }
    let body = |run: &Run| if let Input::Request(request) = &run.input { request.body.clone() } else { unreachable!() };
    let runs = recorder.runs().await.unwrap();
    let bodies: Vec<_> = runs.iter().filter(|run| run.flow == "POST /upload").map(body).collect();
    assert_eq!(bodies.len(), 20);
    assert!(bodies.iter().any(|body| body.omitted.as_ref().is_some_and(|why| why.contains(&BUDGET.to_string()))));
    assert!(bodies.iter().all(|body| body.bytes.len() == if body.omitted.is_some() { 0 } else { 25_010 }));
}

#[tokio::test]
async fn a_failure_that_finds_no_memory_at_all_still_arrives() {
    let recorder = builder(&[]).limits(Limits::new().total_bytes(1000)).in_memory();
    recorder.run("read", (1, 10, true), read).await.unwrap_err();
    let run = &recorder.runs().await.unwrap()[0];
    assert_eq!(run.output, Output::Fault(Fault::new("the message is left out with the run's values")));
    assert!(run.omitted[0].reason.contains("1000 bytes"), "{:?}", run.omitted);
}

#[tokio::test]
async fn run_time_ends_a_recording_in_which_nothing_happens() {
    let recorder = builder(&[]).limits(Limits::new().run_time(Duration::from_millis(50))).in_memory();
    let mut events = get(&app(&recorder), "/events/1000").await.into_data_stream();
    events.next().await;
    until(|| recorder.stats().exported == 1).await;
    assert_eq!(settled(&recorder, 1).memory_bytes, 0);
    drop(events);
    let [run] = &recorder.runs().await.unwrap()[..] else { panic!("the end of a healthy stream is no run") };
    assert_eq!(run.omitted[0].reason, "the run is over the limit of 50ms");
}

#[tokio::test]
async fn a_request_that_fails_after_its_recording_ended_arrives_as_a_linked_run() {
    let recorder = builder(&[]).sampler(Sampler::off()).limits(Limits::new().run_time(Duration::ZERO)).in_memory();
    let (go, wait) = oneshot::channel::<()>();
    let wait = wait.shared();
    let handler = async move || wait.map(|_| StatusCode::GATEWAY_TIMEOUT).await;
    let app = Router::new().route("/report/{id}", routing::get(handler)).layer(recorder.layer());
    let request = tokio::spawn(async move { drop(get(&app, "/report/7").await) });
    until(|| recorder.stats().unsampled == 1).await;
    drop(go);
    request.await.unwrap();
    let [run] = &recorder.runs().await.unwrap()[..] else { panic!("the failure is missing") };
    assert_eq!((&*run.flow, run.outcome, run.link.is_some()), ("GET /report/{id}", Outcome::Failure, true));
    assert!(matches!(&run.input, Input::Request(request) if request.uri == "/report/7"));
    settled(&recorder, 2);
}

#[tokio::test]
async fn a_task_that_respawns_itself_stays_within_the_budget_and_loads() {
    fn respawn(left: u32, done: oneshot::Sender<()>) {
        spawn(async move { if left == 0 { drop(done) } else { respawn(left - 1, done) } });
    }
    let recorder = builder(&[]).limits(Limits::new().total_bytes(16 << 20)).in_memory();
    let (done, finished) = oneshot::channel();
    let flow = async |depth| {
        respawn(depth, done);
        finished.await.map_err(Fault::of)
    };
    recorder.run("respawn", 24_000, flow).await.unwrap_err();
    recorder.shutdown().await.unwrap();
    let run = &recorder.runs().await.unwrap()[0];
    assert!((5000..10_000).contains(&run.steps.len()), "{}", run.steps.len());
    assert!(run.steps.iter().all(|step| step.path.as_str().len() < 80));
}

#[tokio::test(start_paused = true)]
async fn slow_runs_that_give_way_are_kept_only_if_their_caller_then_leaves() {
    let recorder = builder(&[]).sampler(Sampler::off()).limits(Limits::new().total_bytes(BUDGET)).in_memory();
    let poll = async |()| {
        read((1, 100_000, false)).await?;
        command("wait").run(|| tokio::time::sleep(Duration::from_secs(200)).map(Ok::<_, Fault>)).await
    };
    let mut polls = Vec::new();
    for _ in 0..50 {
        polls.push(Box::pin(recorder.run("poll", (), poll)));
        assert!(polls.last_mut().unwrap().now_or_never().is_none());
        tokio::time::advance(Duration::from_secs(2)).await;
    }
    assert!(recorder.stats().unsampled > 25, "{:?}", recorder.stats());
    drop(polls.remove(0));
    futures_util::future::try_join_all(polls).await.unwrap();
    recorder.shutdown().await.unwrap();
    let stats = settled(&recorder, 51);
    assert_eq!((stats.exported, stats.unsampled), (1, 50));
}
