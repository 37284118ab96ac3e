//! What a flow does to other runs, and what a retried block or a cancel makes of that.

use tower_replay::run::RunId;
use tower_replay::{Fault, Replay, Retry, spawn, undoable};
use tower_replay_durable::{
    Durable, Ending, Flow, Query, Status, cancel, child, data, detach, emit, launch, receive, run_id, send,
};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, from_spans, reaches, until};

on_each_journal!(
    a_retried_block_makes_each_effect_once,
    a_child_is_retried_under_its_key,
    a_flow_attaches_to_another_run_and_cancels_it,
    a_cancel_ends_a_wait_for_a_signal_in_a_task,
);

const ORDER: Flow<(), String> = Flow::new("order");
const SHIP: Flow<String, String> = Flow::new("ship");

fn thrice() -> Retry<Fault> {
    Retry::times(2).delay(MILLI)
}

async fn ship(world: World, call: String) -> Result<String, Fault> {
    world.call(&call).await.map(|_| "parcel".to_owned())
}

async fn a_retried_block_makes_each_effect_once(backend: Backend) {
    async fn order(world: World, (): ()) -> Result<String, Fault> {
        let me = run_id()?;
        let block = || async {
            let parcel = child(SHIP, &"ship".to_owned()).await?.result().await?;
            launch(SHIP, &"keyed".to_owned()).key("keyed").child().await?.result().await?;
            detach(SHIP, &"notify".to_owned()).await?;
            send(me, "shipped", &()).await?;
            emit("shipped", &data::increment("parcels", 1).await?)?;
            world.call("broken mail").await.map(|_| parcel)
        };
        thrice().run_or_else(block, |error| async move { Ok(error.to_string()) }).await
    }
    let (journal, world) = (backend.journal().await, World::new());
    let durable = Durable::shared(journal.clone());
    let _worker = brisk(&durable).flow(ORDER, world.with(order)).flow(SHIP, world.with(ship)).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed("broken mail".to_owned()));
    assert_eq!(world.names().iter().filter(|name| *name == "broken mail").count(), 3);
    assert_eq!(durable.list(&Query::new().flow("ship")).await.unwrap().len(), 3);
    let messages = journal.messages(run.id(), 0).await.unwrap();
    assert_eq!(messages.iter().filter(|message| message.topic.ends_with("shipped")).count(), 1);
    assert_eq!(
        (run.data().await.unwrap()["parcels"].as_str(), journal.take_events(9, DAY).await.unwrap().len()),
        ("1", 1)
    );
    Replay::of(&from_spans(&run).await).job(|()| ORDER.saga(order(World::new(), ()))).unwrap();
}

async fn a_child_is_retried_under_its_key(backend: Backend) {
    async fn order((): ()) -> Result<String, Fault> {
        let (broken, slow) = ("broken".to_owned(), "slow".to_owned());
        let refused = launch(SHIP, &broken).key("parcel 1").retry(thrice()).await.unwrap_err();
        let stopped = launch(SHIP, &slow).key("parcel 2").retry(thrice()).await.unwrap_err();
        let taken = launch(SHIP, &slow).key("parcel 2").retry(thrice()).await.unwrap_err();
        Ok(format!("{refused} {:?} {:?}", stopped.code(), taken.code()))
    }
    let (durable, world) = (backend.durable().await, World::new());
    let _worker = brisk(&durable).flow(ORDER, order).flow(SHIP, world.with(ship)).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    world.has_had(4).await;
    durable.find(SHIP, "parcel 2").await.unwrap().unwrap().terminate().await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed(r#"broken Some("terminated") Some("KeyReused")"#.to_owned()));
    let children = durable.list(&Query::new().parent(run.id())).await.unwrap();
    let keys: Vec<_> = children.iter().map(|child| child.key.as_deref()).collect();
    assert_eq!(keys, [None, None, Some("parcel 1"), Some("parcel 2")]);
    Replay::of(&from_spans(&run).await).job(|()| ORDER.saga(order(()))).unwrap();
}

async fn a_flow_attaches_to_another_run_and_cancels_it(backend: Backend) {
    const NOTE: Flow<i64, i64> = Flow::new("note");
    const ADMIN: Flow<RunId, Vec<Option<String>>> = Flow::new("admin");
    async fn admin(order: RunId) -> Result<Vec<Option<String>>, Fault> {
        let side = launch(NOTE, &5).key("note").attach(order).await?;
        assert_eq!(launch(NOTE, &5).key("note").attach(order).await?, side);
        let reused = launch(NOTE, &6).key("note").attach(order).await.map(drop);
        receive::<()>("noted").await?;
        cancel(order).await?;
        receive::<()>("ended").await?;
        let (late, nowhere) = (launch(NOTE, &1).attach(order).await, launch(NOTE, &1).attach(RunId(1)).await);
        let results = [reused, late.map(drop), nowhere.map(drop), cancel(RunId(1)).await, cancel(order).await];
        Ok(results.into_iter().map(|result| Some(result.err()?.code()?.to_owned())).collect())
    }
    let durable = backend.durable().await;
    let worker = brisk(&durable).flow(ORDER, |()| receive("never")).flow(NOTE, |by| data::increment("notes", by));
    let _worker = worker.flow(ADMIN, admin).start();
    let order = durable.start(ORDER, "1", &()).await.unwrap();
    let run = durable.start(ADMIN, "1", &order.id()).await.unwrap();
    until(async || order.data().await.unwrap().contains_key("notes")).await;
    run.signal("noted", &()).await.unwrap();
    assert_eq!(ending(&order).await, Ending::Cancelled);
    run.signal("ended", &()).await.unwrap();
    let codes = ["KeyReused", "Ended", "NotFound", "NotFound"].map(|code| Some(code.to_owned()));
    assert_eq!(ending(&run).await, Ending::Completed(codes.into_iter().chain([None]).collect()));
    assert_eq!(order.data().await.unwrap()["notes"].as_str(), "5");
    Replay::of(&from_spans(&run).await).job(|order| ADMIN.saga(admin(order))).unwrap();
}

async fn a_cancel_ends_a_wait_for_a_signal_in_a_task(backend: Backend) {
    async fn order(world: World, (): ()) -> Result<String, Fault> {
        let (undoer, cleaner) = (world.clone(), world.clone());
        let refund = move |_| async move { receive::<()>("may refund").await.and(undoer.call("refund").await) };
        undoable("charge", world.call("charge"), refund).await?;
        spawn(async move {
            let (one, other) = tokio::join!(receive::<()>("never"), receive::<()>("nor this"));
            cleaner.call(&format!("clean up {} {}", one.is_err(), other.is_err())).await?;
            receive::<()>("cleaned").await
        });
        undoable("approve", receive("approval"), move |_| world.call("revoke")).await
    }
    for linger in [std::time::Duration::ZERO, DAY] {
        let (durable, world) = (backend.durable().await, World::new());
        let _worker = brisk(&durable).linger(linger).flow(ORDER, world.with(order)).start();
        let run = durable.start(ORDER, "1", &()).await.unwrap();
        until(async || run.recording().await.unwrap().steps.iter().any(|step| step.name == "receive nor this")).await;
        if linger.is_zero() {
            reaches(&run, Status::Waiting).await;
        }
        run.cancel().await.unwrap();
        world.has_had(2).await;
        // An undo still waits, and so does a task that has been told.
        run.signal("may refund", &()).await.unwrap();
        world.has_had(3).await;
        run.signal("cleaned", &()).await.unwrap();
        assert_eq!(ending(&run).await, Ending::Cancelled);
        assert_eq!(world.names(), ["charge", "clean up true true", "refund"]);
        Replay::of(&from_spans(&run).await).job(|()| ORDER.saga(order(World::new(), ()))).unwrap();
    }
}
