//! Tasks and undos that outlive the recording of their request.

use std::future::pending;
use std::time::Duration;

use axum::{Router, routing};
use futures_util::FutureExt;
use http::StatusCode;
use tokio::sync::oneshot;
use tower_replay::run::{Answer, Outcome};
use tower_replay::{DivergenceKind, Fault, Limits, Recorder, Replay, ReplayError, Run, Sampler};
use tower_replay::{command, now, saga, sleep, spawn};

use crate::support::{builder, get, read, settled, until};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
enum Change {
    None,
    OtherReceipt,
    NoReceipt,
    OtherError,
    NewCallInTheTask,
    TaskEnds,
}

/// Its drop makes a synchronous command.
struct Stamp;

impl Drop for Stamp {
    fn drop(&mut self) {
        now();
    }
}

async fn order(change: Change) -> Result<(), Fault> {
    let (sent, was_sent) = oneshot::channel::<()>();
    spawn(async move {
        let _stamp = Stamp;
        if !matches!(change, Change::NoReceipt) {
            let copies = if let Change::OtherReceipt = change { 2 } else { 1 };
            command("send_receipt").arg("copies", &copies).run_infallible(tokio::task::yield_now).await;
        }
        drop(sent);
        let notify = command("notify").run_infallible(pending::<()>);
        match change {
            Change::NewCallInTheTask => _ = tokio::join!(notify, command("delete").run_infallible(pending::<()>)),
            Change::TaskEnds => {}
            _ => notify.await,
        }
    });
    spawn(sleep(HOUR));
    _ = was_sent.await;
    Err(Fault::new(if let Change::OtherError = change { "sold out" } else { "declined" }))
}

fn kind<T>(result: Result<T, ReplayError>) -> DivergenceKind {
    result.err().expect("it passed").divergence().unwrap().kind()
}

async fn only_run(recorder: &Recorder) -> Run {
    until(|| recorder.stats().exported == 1).await;
    recorder.runs().await.unwrap().remove(0)
}

#[tokio::test]
async fn a_failure_leaves_without_its_tasks_and_replays_once_they_are_pinned() {
    let recorder = builder(&[]).in_memory();
    recorder.run("order", (), |()| order(Change::None)).await.unwrap_err();
    let run = only_run(&recorder).await;
    let reason = &run.omitted[0].reason;
    assert!(reason.ends_with("within 5s; still going: `spawn`, `spawn`, `sleep`, `notify`"), "{reason}");

    let pin = ("output.outlived_by", "notify, sleep, spawn, spawn");
    let unpinned = Replay::of(&run).job(|()| order(Change::None));
    assert!(unpinned.as_ref().unwrap_err().to_string().contains(&format!(".pin{pin:?}")), "{unpinned:?}");
    assert_eq!(kind(unpinned), DivergenceKind::Unchecked);

    let pinned = |change| Replay::of(&run).pin(pin.0, pin.1).job(move |()| order(change));
    assert_eq!(pinned(Change::None).unwrap().into_output(), Err(Fault::new("declined")));
    assert_eq!(kind(pinned(Change::OtherReceipt)), DivergenceKind::Arguments);
    assert_eq!(kind(pinned(Change::NoReceipt)), DivergenceKind::Order);
    assert_eq!(kind(pinned(Change::OtherError)), DivergenceKind::Output);
    assert_eq!(kind(pinned(Change::NewCallInTheTask)), DivergenceKind::Output);
    pinned(Change::TaskEnds).unwrap_err();
}

#[tokio::test]
async fn so_does_a_request_whether_or_not_its_answer_was_read() {
    let routes = || {
        let handler = async || {
            // It wakes for ever, and makes no step.
            spawn(async {
                loop {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            });
            read((1, 10, false)).await.map(|_| (StatusCode::BAD_GATEWAY, "try later"))
        };
        Router::new().route("/", routing::get(handler))
    };
    let [read, unread] = [(); 2].map(|()| builder(&[]).in_memory());
    axum::body::to_bytes(get(&routes().layer(read.layer()), "/").await, 100).await.unwrap();
    drop(get(&routes().layer(unread.layer()), "/").await);
    for recorder in [read, unread] {
        let run = only_run(&recorder).await;
        assert_eq!(kind(Replay::of(&run).service(routes)), DivergenceKind::Unchecked);
        assert_eq!(Replay::of(&run).pin("response.outlived_by", "spawn").service(routes).unwrap().status(), 502);
        assert_eq!(Replay::of(&run).after_change().service(routes).unwrap().status(), 502);
    }
}

#[tokio::test]
async fn no_pin_passes_a_run_that_had_no_result() {
    let flow = async |()| {
        spawn(sleep(HOUR));
        pending::<Result<(), Fault>>().await
    };
    let recorder = builder(&[]).shutdown_timeout(Duration::ZERO).in_memory();
    let mut hanging = Box::pin(recorder.run("hangs", (), flow));
    assert!(hanging.as_mut().now_or_never().is_none());
    tokio::task::yield_now().await;
    recorder.shutdown().await.unwrap();
    let run = only_run(&recorder).await;
    assert_eq!(kind(Replay::of(&run).pin("output.outlived_by", "sleep, spawn").job(flow)), DivergenceKind::Omitted);
}

#[tokio::test]
async fn an_undo_that_fails_after_its_request_was_exported_arrives_though_a_task_never_ends() {
    let recorder = builder(&[]).sampler(Sampler::off()).in_memory();
    let (go, wait) = oneshot::channel::<()>();
    let refund =
        |()| command("refund").run(|| wait.map(|_| Err::<(), _>(Fault::new("the bank is closed").with_code("503"))));
    let flow = async |()| {
        spawn(sleep(HOUR));
        let (charged, was_charged) = oneshot::channel::<()>();
        let booking = saga("book").run(async {
            command("charge").undo(refund).run(|| async { Ok::<_, Fault>(()) }).await?;
            drop(charged);
            pending::<Result<(), Fault>>().await
        });
        tokio::select! {
            _ = booking => Ok(()),
            _ = was_charged => Err(Fault::new("timed out")),
        }
    };
    recorder.run("book", (), flow).await.unwrap_err();
    let first = only_run(&recorder).await;
    drop(go);
    until(|| recorder.stats().exported == 2).await;
    let late = recorder.runs().await.unwrap().into_iter().find(|run| run.id != first.id).unwrap();
    assert_eq!((late.link, late.outcome), (Some((first.trace_id, first.id)), Outcome::Failure));
    let steps: Vec<_> = late.steps.iter().map(|step| (&*step.name, &step.answer)).collect();
    assert_eq!(
        steps,
        [("refund", &Answer::Fault(Fault::new("the message is left out with the run's values").with_code("503")))]
    );
    assert_eq!(settled(&recorder, 2).memory_bytes, 0);
}

#[tokio::test]
async fn a_late_error_does_not_give_away_a_secret_that_it_quotes() {
    let recorder = builder(&[]).limits(Limits::new().run_time(Duration::ZERO)).in_memory();
    let flow = async |()| {
        until(|| recorder.stats().exported == 1).await;
        let unlock = command("unlock").arg("password", "swordfish");
        unlock.run(|| async { Err::<(), _>(Fault::new("swordfish is wrong")) }).await
    };
    recorder.run("open", (), flow).await.unwrap_err();
    let spans = format!("{:?}", recorder.spans().await);
    assert!(spans.contains("unlock") && !spans.contains("swordfish"), "{spans}");
    settled(&recorder, 2);
}

#[tokio::test]
async fn a_task_that_panics_after_the_answer_does_not_wait_for_the_others() {
    let recorder = builder(&[]).sampler(Sampler::off()).in_memory();
    let flow = async |()| {
        spawn(sleep(HOUR));
        spawn(async { panic!("a bug") });
        Ok::<_, Fault>(())
    };
    recorder.run("stream", (), flow).await.unwrap();
    assert!(only_run(&recorder).await.steps.iter().any(|step| step.answer == Answer::Panic("a bug".to_owned())));
}
