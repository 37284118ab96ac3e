//! A service's own constructor, recorded once and answered in each replay.

use std::sync::Arc;
use std::time::Duration;

use axum::{Router, routing};
use tokio::sync::{mpsc, oneshot};
use tower::ServiceExt;
use tower_replay::validate::{Mode, Validation};
use tower_replay::{DivergenceKind, Fault, Recorder, Replay, Run, command, spawn};

use crate::support::{echo, get, report, soon, steps, whole};

/// What the outside answers live. A replay that ran it would give the test's URL away.
async fn setting(url: &str, name: &str) -> Result<String, Fault> {
    let read = command("setting").arg("url", url).arg("name", name);
    read.run(|| async { Ok(format!("{name} of {url}")) }).await
}

pub(crate) async fn app(url: &'static str) -> Result<Router, Fault> {
    let (motto, colour) = (setting(url, "motto").await?, setting(url, "colour").await?);
    Ok(Router::new().route("/", routing::get(async move || format!("{motto}, {colour}, {}", echo("visits", 7).await))))
}

pub(crate) async fn visit(recorder: &Recorder, app: &Router) {
    whole(app.clone().layer(recorder.layer()).oneshot(get("/")).await.unwrap()).await;
}

/// The start-up and one request.
async fn record(build: impl Future<Output = Result<Router, Fault>>) -> [Run; 2] {
    let recorder = Recorder::in_memory();
    visit(&recorder, &recorder.startup(build).await.unwrap()).await;
    recorder.runs().await.unwrap().try_into().unwrap()
}

#[tokio::test]
async fn the_constructor_is_answered_whatever_its_url_and_order() {
    let [startup, request] = record(app("live")).await;
    assert!(startup.is_startup() && !request.is_startup());
    assert_eq!((steps(&startup), steps(&request)), (vec!["setting"; 2], vec!["visits"]));
    Replay::of(&request).try_service(|| app("test")).unwrap();

    let swapped = async || {
        let (colour, motto) = (setting("test", "colour").await?, setting("test", "motto").await?);
        let page = async move || format!("{motto}, {colour}, {}", echo("visits", 7).await);
        Ok::<_, Fault>(Router::new().route("/", routing::get(page)))
    };
    Replay::of(&request).try_service(swapped).unwrap();
}

#[tokio::test]
async fn a_changed_constructor_needs_only_a_new_startup() {
    let [_, request] = record(app("live")).await;
    let changed = async |url| app(url).await.inspect(|_| _ = tower_replay::capture("region", || 3));
    let report = report(Replay::of(&request).try_service(move || changed("test")), DivergenceKind::Setup);
    assert!(report.contains("the builder asks for `region`") && report.contains(".startup(&run)"), "{report}");

    for newer in record(changed("live")).await {
        Replay::of(&request).startup(&newer).try_service(move || changed("test")).unwrap();
    }
    let [other_settings, _] = record(changed("staging")).await;
    let replay = Replay::of(&request).startup(&other_settings).try_service(move || changed("test"));
    assert_eq!(replay.unwrap_err().divergence().unwrap().kind(), DivergenceKind::Output);
}

#[tokio::test]
async fn each_mistake_with_a_startup_is_named() {
    let [startup, mut request] = record(app("live")).await;
    let said = |replay: Replay, kind| report(replay.try_service(|| app("test")), kind);
    assert!(said(Replay::of(&startup), DivergenceKind::Setup).contains("is of a start-up"));
    request.startup.as_mut().unwrap().run = None;
    assert!(said(Replay::of(&request), DivergenceKind::Setup).contains(&startup.trace_id.to_string()));
    request.startup = None;
    assert!(said(Replay::of(&request), DivergenceKind::OutsideRun).contains("+ let app = recorder.startup("));
    assert!(said(Replay::of(&request).startup(&request), DivergenceKind::Setup).contains("which is no start-up"));
    Replay::of(&request).startup(&startup).try_service(|| app("test")).unwrap();
}

async fn app_with_loops() -> Result<Router, Fault> {
    let every_hour = async |turn: fn()| {
        loop {
            turn();
            tokio::time::sleep(Duration::from_secs(3600)).await;
        }
    };
    tokio::spawn(every_hour(|| drop(tokio::spawn(echo("sweep", 1)))));
    spawn(async {
        loop {
            echo("refresh", 2).await;
            tower_replay::sleep(Duration::from_secs(3600)).await;
        }
    });
    assert_eq!(spawn(echo("warm", 3)).await?, 3);
    app("live").await
}

#[tokio::test]
async fn background_loops_hold_neither_the_run_nor_the_replay() {
    let [startup, request] = record(app_with_loops()).await;
    assert!(steps(&startup).contains(&"warm") && startup.omitted.is_empty());
    Replay::of(&request).try_service(app_with_loops).unwrap();

    let with_stray_task = async || {
        let stray = async |response| {
            tokio::spawn(async {
                tokio::time::sleep(Duration::from_secs(5)).await;
                echo("audit", 1).await
            });
            response
        };
        let layer = axum::middleware::map_response(move |response: axum::response::Response| stray(response));
        app_with_loops().await.map(|app| app.layer(layer))
    };
    assert!(report(Replay::of(&request).try_service(with_stray_task), DivergenceKind::OutsideRun).contains("`audit"));
}

#[tokio::test]
async fn a_job_in_a_loop_of_the_startup_is_a_run_of_its_own() {
    let (recorder, (go, wait)) = (Recorder::in_memory(), oneshot::channel());
    let job = recorder.run("sweep", (), async |()| Ok::<_, Fault>(echo("delete", 1).await));
    let (task,) = recorder.startup(async { (spawn(async { (wait.await, job.await) }),) }).await;
    go.send(()).unwrap();
    soon(task).await.unwrap().1.unwrap();
    let [startup, sweep] = recorder.runs().await.unwrap().try_into().unwrap();
    assert_eq!((steps(&sweep), &sweep.parent), (vec!["delete"], &None));
    assert_eq!(sweep.startup.unwrap().id, startup.id);
}

#[tokio::test]
async fn a_request_that_waits_for_a_worker_is_told_so() {
    let with_worker = async || {
        let (jobs, mut queue) = mpsc::unbounded_channel::<oneshot::Sender<u64>>();
        tokio::spawn(async move {
            while let Some(reply) = queue.recv().await {
                _ = reply.send(echo("count", 1).await);
            }
        });
        let ask = async move || {
            let (reply, answer) = oneshot::channel();
            jobs.send(reply).unwrap();
            answer.await.unwrap().to_string()
        };
        Ok::<_, Fault>(Router::new().route("/", routing::get(ask)))
    };
    let [_, request] = record(with_worker()).await;
    let report = Replay::of(&request).try_service(with_worker).unwrap_err().to_string();
    assert!(report.contains("A task of the builder's asked for `count`"), "{report}");
}

#[tokio::test]
async fn a_secret_that_the_constructor_reads_is_hidden_and_needs_no_dummy() {
    const KEY: &str = "h7Kq2mZp9Xw4Lr8Tn3Vb";
    let build = |other: Option<&'static str>| async move {
        let read: Arc<str> = command("api_key").secret().run_infallible(|| async { KEY.to_owned() }).await.into();
        let charge = async move || {
            command("charge").arg("api_key", other.unwrap_or(&read)).run_infallible(|| async {}).await;
        };
        Ok::<_, Fault>(Router::new().route("/", routing::get(charge)))
    };
    let [_, request] = record(build(None)).await;
    assert!(!request.to_json().contains(KEY));
    Replay::of(&request).try_service(move || build(None)).unwrap();
    Replay::of(&request).try_service(move || build(Some("some other key"))).unwrap_err();
}

#[tokio::test]
async fn validation_replays_with_the_startup() {
    let validation = Validation::new(Mode::Quiet).replay_with(|run| Replay::of(run).try_service(|| app("test")));
    let recorder = Recorder::builder().validate(&validation).in_memory();
    visit(&recorder, &recorder.startup(app("live")).await.unwrap()).await;
    let reports = validation.reports().await;
    assert!(reports.is_empty(), "{reports:?}");
    assert_eq!(validation.counts().replayed, 1);
}
