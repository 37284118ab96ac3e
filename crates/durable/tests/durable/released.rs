//! A journal that the first release wrote, with these flows, and left with runs parked by its own faults.
//!
//! It has six orders that got a signal and then a cancel, of which one parked; three pairs of children of which one
//! failed, all parked; a run whose child has yet to start, with marked secrets; a run that
//! got a signal of another type, panicked, and is being undone; and a stored response.

use axum::Router;
use axum::body::Body;
use http_body_util::BodyExt;
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;
use tower::ServiceExt;
use tower_replay::{Fault, Recorder, Replay, command, parallel, sleep, undoable};
use tower_replay_durable::{Durable, Ending, Flow, IdempotencyLayer, Query, Status, child, data, receive};

use crate::support::{MILLI, World, brisk, ending, recovery};

const ORDER: Flow<(), ()> = Flow::new("order");
const PAIR: Flow<(), ()> = Flow::new("pair");
const PART: Flow<bool, ()> = Flow::new("part");
const MINT: Flow<(), ()> = Flow::new("mint");
const PAINT: Flow<String, ()> = Flow::new("paint");

async fn open() -> (Durable, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("runs.db");
    std::fs::write(&copy, include_bytes!("../format-1-parked.db")).unwrap();
    let url = format!("sqlite://{}", copy.display());
    // The response was to be kept for a day.
    let mut connection = SqliteConnection::connect(&url).await.unwrap();
    sqlx::query("UPDATE durable_keys SET due = 1 << 60").execute(&mut connection).await.unwrap();
    (Durable::open(&url).await.unwrap(), folder)
}

async fn charge(world: World) -> Result<(), Fault> {
    let call = |world: World, name: &'static str| {
        command(name).run(move || async move { world.effect(name.into()).await.map(drop) })
    };
    let refund = move |world| async move {
        sleep(300 * MILLI).await;
        call(world, "refund").await
    };
    undoable("charge", call(world.clone(), "charge"), move |()| refund(world)).await
}

async fn order(world: World, (): ()) -> Result<(), Fault> {
    charge(world).await?;
    receive::<()>("approved").await?;
    receive("shipped").await
}

async fn pair(world: World, (): ()) -> Result<(), Fault> {
    charge(world).await?;
    parallel([true, false]).run(|fails| async move { child(PART, &fails).await?.result().await }).await.map(drop)
}

#[tokio::test]
async fn runs_that_parked_under_unchanged_code_go_on_and_pay_their_refunds() {
    let ((durable, _folder), recorder, world) = (open().await, Recorder::in_memory(), World::new());
    let durable = durable.with_recorder(&recorder);
    let parked = durable.list(&Query::new().status(Status::Parked)).await.unwrap();
    assert!(parked.iter().all(|run| run.result.as_ref().unwrap().contains("which finished in the recording")));
    let worker = brisk(&durable).flow(ORDER, world.with(order)).flow(PAIR, world.with(pair)).start();
    for run in parked {
        let expected =
            if run.flow == "order" { Ending::Cancelled } else { Ending::Compensated(Fault::new("no stock")) };
        assert_eq!(recovery(&durable.handle::<()>(run.id)).await, expected);
    }
    assert_eq!(world.names(), ["refund"; 4]);

    worker.shutdown().await;
    let runs = recorder.runs().await.unwrap();
    assert!(runs.len() >= 4);
    for run in runs {
        match &*run.flow {
            "order" => Replay::of(&run).job(|()| ORDER.saga(order(World::new(), ()))).map(drop),
            _ => Replay::of(&run).job(|()| PAIR.saga(pair(World::new(), ()))).map(drop),
        }
        .unwrap();
    }
}

#[tokio::test]
async fn a_run_that_was_being_undone_after_a_panic_is_undone_to_the_end() {
    const BUG: Flow<(), ()> = Flow::new("bug");
    async fn bug(world: World, (): ()) -> Result<(), Fault> {
        charge(world).await?;
        receive::<u8>("count").await.unwrap_err();
        std::panic::resume_unwind(Box::new("a bug"))
    }
    let ((durable, _folder), recorder, world) = (open().await, Recorder::in_memory(), World::new());
    let durable = durable.with_recorder(&recorder);
    let worker = brisk(&durable).flow(BUG, world.with(bug)).start();
    let ending = ending(&durable.start(BUG, "1", &()).await.unwrap()).await;
    assert!(matches!(&ending, Ending::Compensated(fault) if fault.message() == "a bug"), "{ending:?}");
    assert_eq!(world.names(), ["refund"]);
    worker.shutdown().await;
    let spans = format!("{:?}", recorder.spans().await);
    assert!(spans.contains("receive count") && !spans.contains("correct horse"), "{spans}");
}

#[tokio::test]
async fn its_marked_secrets_stay_hidden() {
    const SIDE: Flow<(), ()> = Flow::new("side");
    let ((durable, _folder), recorder) = (open().await, Recorder::in_memory());
    let durable = durable.with_recorder(&recorder);
    let paint = |shade: String| command("paint").arg("shade", &shade).run(|| async { Ok::<_, Fault>(()) });
    let side = move |()| async move { paint(data::get("note").await?.unwrap()).await };
    let worker = brisk(&durable).flow(PAINT, paint).flow(SIDE, side).start();
    let mint = durable.start(MINT, "1", &()).await.unwrap();
    assert_eq!(Vec::from_iter(mint.data().await.unwrap().into_keys()), ["note"]);
    let child = durable.handle::<()>(durable.list(&Query::new().parent(mint.id())).await.unwrap()[0].id);
    for run in [child, mint.attach(SIDE, "1", &()).await.unwrap()] {
        assert_eq!(ending(&run).await, Ending::Completed(()));
    }
    worker.shutdown().await;
    let spans = format!("{:?}", recorder.spans().await);
    assert!(spans.contains("shade") && !spans.contains("ultramarine") && !spans.contains("chartreuse"), "{spans}");
}

#[tokio::test]
async fn its_stored_response_is_given_again() {
    let (durable, _folder) = open().await;
    let once = IdempotencyLayer::new(&durable, |_| Some("ada".into()));
    let app = Router::new().route("/charges", axum::routing::post(|| async { "charged twice" })).layer(once);
    let request = http::Request::post("/charges").header("idempotency-key", "k").body(Body::from("pay")).unwrap();
    let (head, body) = app.oneshot(request).await.unwrap().into_parts();
    assert_eq!((head.status.as_u16(), head.headers["x-tag"].as_bytes()), (201, &b"a"[..]));
    assert_eq!(body.collect().await.unwrap().to_bytes(), "charged");
}

#[tokio::test]
async fn a_response_is_stored_as_it_stored_one_so_that_a_rollback_reads_it() {
    let (durable, folder) = open().await;
    let once = IdempotencyLayer::new(&durable, |_| Some("ada".into()));
    let charge = || async { (http::StatusCode::CREATED, [("x-tag", "a")], "charged") };
    let app = Router::new().route("/charges", axum::routing::post(charge)).layer(once);
    let request = http::Request::post("/charges").header("idempotency-key", "new").body(Body::from("pay")).unwrap();
    app.oneshot(request).await.unwrap();

    let url = format!("sqlite://{}", folder.path().join("runs.db").display());
    let mut connection = SqliteConnection::connect(&url).await.unwrap();
    let stored: Vec<String> =
        sqlx::query_scalar("SELECT response FROM durable_keys").fetch_all(&mut connection).await.unwrap();
    assert_eq!(stored.len(), 2);
    assert_eq!(stored[0], stored[1]);
}
