//! Retrying the undos of a run that has failed.

use std::collections::BTreeSet;

use tower_replay::{Fault, Recorder, Replay, Retry, command, saga, sleep, timeout, undoable, uuid};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Next, Query, Status, child, data, launch, receive};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, from_spans, reaches, report, until};

on_each_journal!(
    only_what_broke_runs_again_and_with_its_key,
    a_child_in_anothers_place_keeps_the_keys_of_what_stands,
    a_cancelled_parent_recovers_with_its_child
);

const ORDER: Flow<(), ()> = Flow::new("order");
const SHIP: Flow<(), ()> = Flow::new("ship");

fn no_stock() -> Ending<()> {
    Ending::Compensated(Fault::new("no stock"))
}

/// The calls that retrying makes, and the ending that it comes to.
async fn retry(run: &tower_replay_durable::Handle<()>, world: &World) -> (Vec<String>, Ending<()>) {
    let before = world.names().len();
    run.retry_undos().await.unwrap();
    let ending = ending(run).await;
    (world.names().split_off(before), ending)
}

async fn order(world: World, (): ()) -> Result<(), Fault> {
    let (first, second) = (world.clone(), world.clone());
    undoable("hold", world.call("hold"), |_| async move {
        sleep(MILLI).await;
        data::increment("released", 1).await?;
        command("release").arg("id", &uuid()).run(|| first.effect("release".into())).await
    })
    .await?;
    world.undoable("book", "broken unbook").await?;
    undoable("charge", world.call("charge"), |_| async move {
        second.call("look up").await?;
        let refund = command("refund").retry(Retry::times(1).delay(MILLI));
        refund.run(|| second.clone().effect("broken refund".into())).await?;
        // These move the paths of the undos that follow, and draw a value as one of them does.
        uuid();
        second.call("mail").await
    })
    .await?;
    world.undoable("wrap", "unwrap").await?;
    Err(Fault::new("no stock"))
}

async fn only_what_broke_runs_again_and_with_its_key(backend: Backend) {
    let (world, recorder) = (World::new(), Recorder::in_memory());
    let durable = backend.durable().await.with_recorder(&recorder);
    let worker = brisk(&durable).flow(ORDER, world.with(order)).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    assert_eq!(ending(&run).await.status(), Status::Failed);

    let (calls, still) = retry(&run, &world).await;
    assert_eq!((calls.join(","), still.status()), ("broken refund,broken refund,broken unbook".into(), Status::Failed));
    world.mend("broken refund");
    let (calls, still) = retry(&run, &world).await;
    assert_eq!((calls.join(","), still.status()), ("broken refund,mail,broken unbook".into(), Status::Failed));
    world.mend("broken unbook");
    assert_eq!(retry(&run, &world).await, (vec!["broken unbook".to_owned()], no_stock()));

    let calls = world.calls();
    assert!(calls.iter().all(|one| calls.iter().all(|other| (one.0 == other.0) == (one.1 == other.1))), "{calls:?}");
    assert_eq!(run.data().await.unwrap()["released"].as_str(), "1");
    assert_eq!(run.retry_undos().await.unwrap_err().kind(), ErrorKind::NotFailed);
    worker.shutdown().await;
    assert_eq!(recorder.runs().await.unwrap().len(), 4, "each ending has spans of its own");
    Replay::of(&from_spans(&run).await).job(|()| ORDER.saga(order(World::new(), ()))).unwrap();
}

async fn a_cancelled_parent_recovers_with_its_child(backend: Backend) {
    let (durable, world) = (backend.durable().await, World::new());
    let order = world.with(|world, ()| async move {
        world.undoable("charge", "refund").await?;
        child(SHIP, &()).await?.result().await
    });
    let ship =
        world.with(|world, ()| async move { world.undoable("book", "broken recall").await.and(receive("go").await) });
    let _worker = brisk(&durable).flow(ORDER, order).flow(SHIP, ship).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    world.has_had(2).await;
    run.cancel().await.unwrap();
    assert_eq!(ending(&run).await.status(), Status::Failed);
    assert_eq!(retry(&run, &world).await.1.status(), Status::Failed);
    world.mend("broken recall");
    assert_eq!(retry(&run, &world).await, (vec!["broken recall".to_owned()], Ending::Cancelled));
    assert_eq!(durable.list(&Query::new().status(Status::Cancelled)).await.unwrap().len(), 2);
}

async fn a_child_in_anothers_place_keeps_the_keys_of_what_stands(backend: Backend) {
    const PAY: Flow<(), ()> = Flow::new("pay");
    let (durable, world) = (backend.durable().await, World::new());
    let order = |()| async {
        let undo = |()| launch(SHIP, &()).retry(Retry::times(1).delay(MILLI));
        undoable("charge", async { Ok::<_, Fault>(()) }, undo).await?;
        Err::<(), _>(Fault::new("no stock"))
    };
    let ship = world.with(|world, ()| async move {
        world.call("recall").await?;
        child(PAY, &()).await?.result().await?;
        Retry::times(1).run(|| world.undoable("hold", "release")).await?;
        world.call("broken mail").await.map(drop)
    });
    let pay = world.with(|world, ()| async move { Retry::times(1).run(|| world.call("refund")).await.map(drop) });
    let _worker = brisk(&durable).flow(ORDER, order).flow(SHIP, ship).flow(PAY, pay).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    assert_eq!(ending(&run).await.status(), Status::Failed);
    world.mend("broken mail");
    assert_eq!(retry(&run, &world).await.1, no_stock());

    let keys = |name| BTreeSet::from_iter(world.calls().into_iter().filter(|call| call.0 == name)).len();
    assert_eq!(["recall", "refund", "broken mail", "hold", "release"].map(keys), [1, 1, 1, 3, 2]);
}

/// Fails a run, mends `broken`, and gives what retrying comes to.
async fn retried<Fut>(flow: fn(World, ()) -> Fut) -> (Vec<String>, Ending<()>)
where
    Fut: Future<Output = Result<(), Fault>> + Send + 'static,
{
    let (durable, world) = (Durable::in_memory(), World::new());
    let ship = world.with(|world, ()| async move { world.call("broken").await.map(drop) });
    let _worker = brisk(&durable).flow(ORDER, world.with(flow)).flow(SHIP, ship).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    assert_eq!(ending(&run).await.status(), Status::Failed);
    world.mend("broken");
    let retried = retry(&run, &world).await;
    Replay::of(&from_spans(&run).await).job(move |()| ORDER.saga(flow(World::new(), ()))).unwrap();
    retried
}

#[tokio::test]
async fn an_undo_that_decided_to_fail_runs_whole() {
    let flow = |world: World, ()| async move {
        let check = |world: World| async move { Ok::<_, Fault>(world.effect("broken".into()).await.is_ok()) };
        let undo = move |_| async move {
            command("check").run(|| check(world)).await?.then_some(()).ok_or(Fault::new("not yet"))
        };
        undoable("charge", async { Ok::<_, Fault>(()) }, undo).await?;
        Err(Fault::new("no stock"))
    };
    assert_eq!(retried(flow).await, (vec!["broken".to_owned()], no_stock()));
}

#[tokio::test]
async fn a_failure_that_a_fallback_made_up_for_stays() {
    let flow = |world: World, ()| async move {
        let undo = move |_| async move {
            let card = command("card").retries(0);
            card.run_or_else(|| world.clone().effect("broken card".into()), |_| world.call("voucher")).await?;
            world.call("broken").await
        };
        undoable("charge", async { Ok::<_, Fault>(()) }, undo).await?;
        Err(Fault::new("no stock"))
    };
    assert_eq!(retried(flow).await, (vec!["broken".to_owned()], no_stock()));
}

#[tokio::test]
async fn a_child_that_failed_an_undos_work_is_started_anew() {
    let flow = |_, ()| async {
        let undo = |()| async { launch(SHIP, &()).key("refund").retry(Retry::times(1).delay(MILLI)).await };
        undoable("charge", async { Ok::<_, Fault>(()) }, undo).await?;
        Err(Fault::new("no stock"))
    };
    assert_eq!(retried(flow).await, (vec!["broken".to_owned()], no_stock()));
}

#[tokio::test]
async fn a_child_that_another_made_up_for_is_not() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let order = world.with(|world, ()| async move {
        let undo = move |()| async move {
            launch(SHIP, &()).retry(Retry::times(1).delay(MILLI)).await?;
            world.call("broken mail").await
        };
        undoable("charge", async { Ok::<_, Fault>(()) }, undo).await?;
        Err::<(), _>(Fault::new("no stock"))
    });
    let ship = world.with(|world, ()| async move {
        world.call("broken refund").await.map(drop).inspect_err(|_| world.mend("broken refund"))
    });
    let _worker = brisk(&durable).flow(ORDER, order).flow(SHIP, ship).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    assert_eq!(ending(&run).await.status(), Status::Failed);
    world.mend("broken mail");
    assert_eq!(retry(&run, &world).await, (vec!["broken mail".to_owned()], no_stock()));
}

#[tokio::test]
async fn after_an_inner_sagas_undo_the_flow_repeats_nothing() {
    let flow = |world: World, ()| async move {
        world.undoable("charge", "refund").await?;
        let gift = saga("gift")
            .run(async { world.undoable("wrap", "broken").await.and(Err::<(), _>(Fault::new("no paper"))) });
        timeout(DAY, gift).await?.unwrap_err();
        world.undoable("book", "unbook").await?;
        Err(Fault::new("no stock"))
    };
    assert_eq!(retried(flow).await, (vec!["broken".to_owned()], no_stock()));
}

#[tokio::test]
async fn a_run_stays_failed_if_its_flow_never_comes_to_a_failed_undo() {
    let flow = |world: World, ()| async move {
        let gift = saga("gift")
            .run(async { world.undoable("wrap", "broken").await.and(Err::<(), _>(Fault::new("no paper"))) });
        if gift.await.unwrap_err().ending() == "failed" {
            saga("ticket")
                .run(async { world.undoable("open", "broken close").await.and(Err::<(), _>(Fault::new("no"))) })
                .await?;
        }
        Ok(())
    };
    let (calls, ending) = retried(flow).await;
    assert_eq!((calls, ending.status()), (vec!["broken".to_owned()], Status::Failed));
}

#[tokio::test]
async fn nor_does_it_continue_as_new_past_one() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let flow = world.with(|world, ()| async move {
        let undone = |call, undo| {
            let work = world.undoable(call, undo);
            saga(call).run(async { work.await.and(Err::<(), _>(Fault::new("no"))) })
        };
        if undone("wrap", "broken").await.unwrap_err().ending() == "failed" {
            undone("open", "broken close").await?;
        }
        Ok::<_, Fault>(Next::ContinueAsNew(()))
    });
    let _worker = brisk(&durable).continuing_flow(ORDER, flow).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    reaches(&run, Status::Failed).await;
    world.mend("broken");
    run.retry_undos().await.unwrap();
    until(async || run.status().await.unwrap().has_ended() || world.names().len() > 5).await;
    assert_eq!((world.names().len(), run.status().await.unwrap()), (5, Status::Failed));
}

#[tokio::test]
async fn an_undo_that_had_succeeded_and_has_changed_parks_the_run() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let worker = |release: &'static str| {
        let world = world.clone();
        let flow = move |()| {
            let world = world.clone();
            async move {
                world.undoable("hold", release).await?;
                world.undoable("charge", "broken").await?;
                Err::<(), _>(Fault::new("no stock"))
            }
        };
        brisk(&durable).flow(ORDER, flow).start()
    };
    let (first, run) = (worker("release"), durable.start(ORDER, "1", &()).await.unwrap());
    reaches(&run, Status::Failed).await;
    first.shutdown().await;
    world.mend("broken");
    let second = worker("let go");
    run.retry_undos().await.unwrap();
    assert!(report(&run).await.contains("`let go` is new in an undo that had succeeded"));
    second.shutdown().await;
    let _rollback = worker("release");
    reaches(&run, Status::Compensated).await;
    assert_eq!(world.names(), ["hold", "charge", "broken", "release", "broken"]);
}
