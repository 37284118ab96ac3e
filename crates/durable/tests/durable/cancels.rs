//! Cancelling a run that has children.

use futures_util::FutureExt;
use tower_replay::{Fault, Recorder, Replay, SagaError, StoredError, command, sleep};
use tower_replay_durable::{Durable, Ending, Flow, Query, Status, Worker, child, receive, run_id};

use crate::support::{Backend, MILLI, World, brisk, ending, reaches, until};
use crate::tampered::{Mode, Tampered};

on_each_journal!(
    a_child_in_its_last_command_is_undone_before_its_parent_ends,
    a_cancel_that_just_beats_a_childs_close_undoes_it,
);

const ORDER: Flow<(String, bool), ()> = Flow::new("order");
const SHIP: Flow<(String, bool), ()> = Flow::new("ship");

async fn order(world: World, shipping: (String, bool)) -> Result<(), Fault> {
    world.undoable("charge", "refund").await?;
    child(SHIP, &shipping).await?.result().await
}

async fn ship(world: World, (name, recall_breaks): (String, bool)) -> Result<(), Fault> {
    world.undoable(&name, if recall_breaks { "broken recall" } else { "recall" }).await?;
    command("stamp").run_sync(|| world.clone().effect("stamp".into()).now_or_never().unwrap()).map(drop)
}

fn shop(durable: &Durable, world: &World) -> Worker {
    brisk(durable).flow(ORDER, world.with(order)).flow(SHIP, world.with(ship)).start()
}

fn sorted(world: &World) -> Vec<String> {
    let mut names = world.names();
    names.sort();
    names
}

async fn both_replay(recorder: &Recorder) {
    let runs = recorder.runs().await.unwrap();
    assert_eq!(runs.len(), 2);
    for run in runs {
        match &*run.flow {
            "order" => Replay::of(&run).job(|input| ORDER.saga(order(World::new(), input))).map(drop),
            _ => Replay::of(&run).job(|input| SHIP.saga(ship(World::new(), input))).map(drop),
        }
        .unwrap();
    }
}

async fn a_child_in_its_last_command_is_undone_before_its_parent_ends(backend: Backend) {
    for recall_breaks in [false, true] {
        let (recorder, world) = (Recorder::in_memory(), World::new());
        let durable = backend.durable().await.with_recorder(&recorder);
        let worker = shop(&durable, &world);
        let run = durable.start(ORDER, "1", &("slow dispatch".into(), recall_breaks)).await.unwrap();
        world.has_had(2).await;
        run.cancel().await.unwrap();
        world.has_had(3).await;
        until(async || run.status().await.unwrap() != Status::Running).await;
        assert_eq!((run.status().await.unwrap(), &*world.names()[2]), (Status::Waiting, "refund"));
        world.let_go();
        match ending(&run).await {
            Ending::Failed(fault) if recall_breaks => {
                let error = SagaError::<Fault>::from_fault(fault);
                assert!(error.undo_errors()[0].fault.message().contains("broken recall"), "{error}");
            }
            ending => assert_eq!((ending, recall_breaks), (Ending::Cancelled, false)),
        }
        assert_eq!(world.names()[3..], ["stamp", if recall_breaks { "broken recall" } else { "recall" }]);
        worker.shutdown().await;
        both_replay(&recorder).await;
    }
}

async fn a_cancel_that_just_beats_a_childs_close_undoes_it(backend: Backend) {
    let (recorder, world) = (Recorder::in_memory(), World::new());
    let durable =
        Durable::shared(Tampered::new(&backend.journal().await, Mode::CancelBeforeClosing)).with_recorder(&recorder);
    let worker = shop(&durable, &world);
    let run = durable.start(ORDER, "1", &("dispatch".into(), false)).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Cancelled);
    assert_eq!(sorted(&world), ["charge", "dispatch", "recall", "refund", "stamp"]);
    worker.shutdown().await;
    both_replay(&recorder).await;
}

#[tokio::test]
async fn a_child_that_completed_before_the_cancel_is_not_refunded() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let worker = brisk(&durable).flow(ORDER, world.with(order)).start();
    let run = durable.start(ORDER, "1", &("dispatch".into(), false)).await.unwrap();
    reaches(&run, Status::Waiting).await;
    worker.shutdown().await;
    let _shipper = brisk(&durable).flow(SHIP, world.with(ship)).start();
    until(async || durable.list(&Query::new().status(Status::Completed)).await.unwrap().len() == 1).await;
    run.cancel().await.unwrap();
    let _worker = shop(&durable, &world);
    assert_eq!(ending(&run).await, Ending::Completed(()));
    assert_eq!(world.names(), ["charge", "dispatch", "stamp"]);
}

#[tokio::test]
async fn a_shutdown_does_not_let_a_cancel_overtake_a_completed_child() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let shared = (durable.clone(), world.clone());
    let order = move |input| {
        let (durable, world) = shared.clone();
        async move {
            world.undoable("charge", "refund").await?;
            let (this, shipping) = (durable.handle::<()>(run_id()?), child(SHIP, &input).await?);
            world.call("slow").await?;
            command("cancel").run_sync(|| this.cancel().now_or_never().unwrap().map_err(Fault::of))?;
            shipping.result().await
        }
    };
    let worker = brisk(&durable).flow(ORDER, order.clone()).flow(SHIP, world.with(ship)).start();
    let run = durable.start(ORDER, "1", &("dispatch".into(), false)).await.unwrap();
    world.has_had(4).await;
    until(async || durable.list(&Query::new().status(Status::Completed)).await.unwrap().len() == 1).await;
    tokio::join!(worker.shutdown(), async { world.let_go() });
    let _next = brisk(&durable).flow(ORDER, order).start();
    assert_eq!(ending(&run).await, Ending::Completed(()));
    assert_eq!(sorted(&world), ["charge", "dispatch", "slow", "stamp"]);
}

#[tokio::test]
async fn a_child_with_an_undo_is_recalled_once_whenever_the_cancel_comes() {
    const BATCH: Flow<(String, bool), ()> = Flow::new("batch");
    async fn order(world: World, shipping: (String, bool)) -> Result<(), Fault> {
        world.undoable("charge", "refund").await?;
        let (ship, undoer) = (async move { child(SHIP, &shipping).await?.result().await }, world.clone());
        tower_replay::undoable("ship", ship, move |()| undoer.call("recall")).await?;
        receive("delivered").await
    }
    for (top, dispatch) in [(ORDER, "dispatch"), (ORDER, "slow"), (BATCH, "dispatch"), (BATCH, "slow")] {
        let (durable, world) = (Durable::in_memory(), World::new());
        let batch = |input| async move { child(ORDER, &input).await?.result().await };
        let _worker =
            brisk(&durable).flow(BATCH, batch).flow(ORDER, world.with(order)).flow(SHIP, world.with(ship)).start();
        let run = durable.start(top, "1", &(dispatch.into(), false)).await.unwrap();
        world.has_had(2).await;
        let completed = Query::new().status(Status::Completed);
        until(async || dispatch == "slow" || !durable.list(&completed).await.unwrap().is_empty()).await;
        run.cancel().await.unwrap();
        world.let_go();
        assert_eq!(ending(&run).await, Ending::Cancelled, "{dispatch}");
        assert_eq!(world.names(), ["charge", dispatch, "stamp", "recall", "refund"]);
    }
}

#[tokio::test]
async fn a_cancel_does_not_stop_a_child_that_does_an_undos_work() {
    const REFUND: Flow<bool, ()> = Flow::new("refund");
    async fn order(world: World, (_, fails): (String, bool)) -> Result<(), Fault> {
        let refund = |_| async { child(REFUND, &true).await?.result().await };
        tower_replay::undoable("charge", world.call("charge"), refund).await?;
        if fails { Err(Fault::new("no stock")) } else { receive("go").await }
    }
    async fn refund(world: World, hands_on: bool) -> Result<(), Fault> {
        if hands_on {
            world.call("slow check").await?;
            return child(REFUND, &false).await?.result().await;
        }
        world.call("refund").await.map(drop)
    }
    for (fails, expected) in [(false, Ending::Cancelled), (true, Ending::Compensated(Fault::new("no stock")))] {
        let (durable, world) = (Durable::in_memory(), World::new());
        let _worker = brisk(&durable).flow(ORDER, world.with(order)).flow(REFUND, world.with(refund)).start();
        let run = durable.start(ORDER, "1", &(String::new(), fails)).await.unwrap();
        world.has_had(if fails { 2 } else { 1 }).await;
        run.cancel().await.unwrap();
        world.let_go();
        assert_eq!(ending(&run).await, expected);
        assert_eq!(world.names(), ["charge", "slow check", "refund"]);
    }
}

#[tokio::test]
async fn a_run_whose_child_is_taken_back_is_undone_even_at_its_end() {
    async fn order(world: World, shipping: (String, bool)) -> Result<(), Fault> {
        world.undoable("charge", "refund").await?;
        child(SHIP, &shipping).await?;
        world.call("slow receipt").await.map(drop)
    }
    for mode in [Mode::Sound, Mode::CancelBeforeClosing] {
        let world = World::new();
        let durable = Durable::shared(Tampered::new(&Backend::Memory.journal().await, mode));
        let ship = world.with(|world, _| async move {
            world.undoable("dispatch", "recall").await?;
            receive::<()>("never").await
        });
        let _worker = brisk(&durable).flow(ORDER, world.with(order)).flow(SHIP, ship).start();
        let run = durable.start(ORDER, "1", &Default::default()).await.unwrap();
        world.has_had(3).await;
        if mode == Mode::Sound {
            run.cancel().await.unwrap();
        }
        world.let_go();
        assert_eq!(ending(&run).await, Ending::Cancelled);
        assert_eq!(sorted(&world), ["charge", "dispatch", "recall", "refund", "slow receipt"]);
    }
}

#[tokio::test]
async fn a_child_whose_task_outlasts_its_body_is_still_undone() {
    async fn lingering(world: World, _: (String, bool)) -> Result<(), Fault> {
        world.undoable("dispatch", "recall").await?;
        drop(tower_replay::spawn(world.call("slow notice")));
        Ok(())
    }
    for is_cancelled in [true, false] {
        let (recorder, world) = (Recorder::in_memory(), World::new());
        let durable = Durable::in_memory().with_recorder(&recorder);
        let worker = brisk(&durable).flow(ORDER, world.with(order)).flow(SHIP, world.with(lingering)).start();
        let run = durable.start(ORDER, "1", &Default::default()).await.unwrap();
        world.has_had(3).await;
        if is_cancelled {
            run.cancel().await.unwrap();
        }
        world.let_go();
        assert_eq!(ending(&run).await, if is_cancelled { Ending::Cancelled } else { Ending::Completed(()) });
        assert_eq!(world.names().contains(&"recall".to_owned()), is_cancelled);
        worker.shutdown().await;
        let shipping = recorder.runs().await.unwrap().into_iter().find(|run| run.flow == "ship").unwrap();
        Replay::of(&shipping).job(|input| SHIP.saga(lingering(World::new(), input))).unwrap();
    }
}

#[tokio::test]
async fn a_signal_that_is_taken_as_the_cancel_comes_parks_nothing() {
    const JOB: Flow<(), ()> = Flow::new("job");
    let (durable, world) = (Durable::in_memory(), World::new());
    let flow = world.with(|world, ()| async move {
        let undoer = world.clone();
        let refund = move |_| async move {
            sleep(5 * MILLI).await;
            undoer.call("refund").await
        };
        tower_replay::undoable("charge", world.call("charge"), refund).await?;
        receive::<()>("approved").await?;
        receive("shipped").await
    });
    let _worker = brisk(&durable).flow(JOB, flow).start();
    // One thread runs everything, so each number of yields puts the cancel at another point.
    for yields in 0..30 {
        let run = durable.start(JOB, &yields.to_string(), &()).await.unwrap();
        reaches(&run, Status::Waiting).await;
        run.signal("approved", &()).await.unwrap();
        for _ in 0..yields {
            tokio::task::yield_now().await;
        }
        run.cancel().await.unwrap();
        assert_eq!(ending(&run).await, Ending::Cancelled);
    }
    assert_eq!(world.names(), ["charge", "refund"].repeat(30));
}
