//! A crash before and after every journal write in turn, while runs are operated.

use std::collections::BTreeSet;
use std::time::Duration;

use tower_replay::{Fault, Replay, Retry};
use tower_replay_durable::{
    Durable, Ending, ErrorKind, Flow, Next, Query, Status, Worker, cancel, data, emit, launch, receive,
};

use crate::crashes::{Outside, crash_everywhere};
use crate::forks::path_of;
use crate::schedules::past;
use crate::support::{Backend, MILLI, World, brisk, ending, from_spans, reaches, until};

on_each_journal!(
    #[ignore = "takes half a minute"]
    turns_ticks_and_launches_happen_once,
    #[ignore = "takes half a minute"]
    a_retried_undo_a_fork_and_an_event_sent_again_happen_once,
);

const TILL: Flow<i64, i64> = Flow::new("till");
const TICK: Flow<(), ()> = Flow::new("tick");
const IDLE: Flow<(), ()> = Flow::new("idle");
const NOTE: Flow<(), i64> = Flow::new("note");

async fn till(sum: i64) -> Result<Next<i64, i64>, Fault> {
    if let Some(cents) = receive::<Option<i64>>("sale").await? {
        data::increment("sales", 1).await?;
        return Ok(Next::ContinueAsNew(sum + cents));
    }
    let idle = launch(IDLE, &()).key("idle").child().await?;
    launch(NOTE, &()).attach(idle.id()).await?;
    cancel(idle.id()).await?;
    idle.result().await.unwrap_err();
    Ok(Next::Done(sum))
}

fn shop(durable: &Durable, outside: &Outside) -> Worker {
    brisk(durable)
        .poll_interval(40 * MILLI)
        .queue_concurrency(2)
        .continuing_flow(TILL, till)
        .flow(IDLE, |()| receive("never"))
        .flow(NOTE, |()| async { Ok::<_, Fault>(1) })
        .flow(TICK, |()| async { Ok::<_, Fault>(()) })
        .schedule(past(&outside.case.to_string(), "0 0 1,2 1 1 * 2020", "UTC"), TICK, |_| ())
        .start()
}

async fn turns_ticks_and_launches_happen_once(backend: Backend) {
    let crashes = crash_everywhere(&backend, shop, async |durable, _| {
        let sale = |key, cents: Option<i64>| durable.prepare(TILL, "1", &0).start_with_signal_once("sale", key, &cents);
        sale("a", Some(1)).await.unwrap();
        sale("b", Some(10)).await.unwrap();
        let run = sale("end", None).await.unwrap();
        let late = durable.prepare(IDLE, "late", &()).deadline(Duration::ZERO).start().await.unwrap();
        assert_eq!((ending(&run).await, ending(&late).await), (Ending::Completed(11), Ending::Cancelled));
        assert_eq!(run.data().await.unwrap()["sales"].as_str(), "2");
        let ticks = Query::new().flow("tick").status(Status::Completed);
        until(async || durable.list(&ticks).await.unwrap().len() >= 2).await;
        let mut flows: Vec<_> = durable.list(&Query::new()).await.unwrap().into_iter().map(|row| row.flow).collect();
        flows.sort();
        assert_eq!(flows, ["idle", "idle", "note", "tick", "tick", "till"]);
        Replay::of(&from_spans(&run).await).job(|sum| TILL.turn(till(sum))).unwrap();
    });
    assert!(crashes.await > 40);
}

const ORDER: Flow<(), ()> = Flow::new("order");
const SHIP: Flow<(), ()> = Flow::new("ship");

async fn order(world: World, (): ()) -> Result<(), Fault> {
    world.undoable("hold", "release").await?;
    world.undoable("charge", "broken refund").await?;
    Err(Fault::new("no stock"))
}

async fn ship(world: World, (): ()) -> Result<(), Fault> {
    let block = || async { data::increment("labels", 1).await.and(world.call("broken label").await) };
    Retry::times(1).delay(MILLI).run(block).await.unwrap_err();
    emit("broken event", &())
}

fn depot(durable: &Durable, outside: &Outside) -> Worker {
    let Outside { world, events, .. } = outside.clone();
    let worker = brisk(durable).poll_interval(40 * MILLI).flow(ORDER, world.with(order)).flow(SHIP, world.with(ship));
    let deliver = move |event| {
        let is_mended = world.is_mended("broken event");
        events.lock().extend(is_mended.then_some(event));
        async move { if is_mended { Ok(()) } else { Err("no broker") } }
    };
    worker.delivery_tries(1).deliver(deliver).start()
}

async fn a_retried_undo_a_fork_and_an_event_sent_again_happen_once(backend: Backend) {
    let crashes = crash_everywhere(&backend, depot, async |durable, Outside { world, events, .. }| {
        let run = durable.start(ORDER, "1", &()).await.unwrap();
        _ = ending(&run).await;
        world.mend("broken refund");
        assert!(run.retry_undos().await.err().is_none_or(|error| error.kind() == ErrorKind::NotFailed));
        assert_eq!(ending(&run).await, Ending::Compensated(Fault::new("no stock")));
        Replay::of(&from_spans(&run).await).job(|()| ORDER.saga(order(World::new(), ()))).unwrap();

        let shipped = durable.start(SHIP, "1", &()).await.unwrap();
        reaches(&shipped, Status::Completed).await;
        let fork = shipped.fork(&path_of(&shipped, "emit broken event").await, "2").await.unwrap();
        assert_eq!(ending(&fork).await, Ending::Completed(()));
        assert_eq!(fork.data().await.unwrap()["labels"].as_str(), "1");

        until(async || world.is_mended("broken event") || durable.health().await.unwrap().set_aside == 2).await;
        world.mend("broken event");
        for aside in durable.events_set_aside(None).await.unwrap() {
            durable.resend_event(&aside.event.id).await.unwrap();
        }
        until(async || BTreeSet::from_iter(events.lock().iter().map(|event| &event.id)).len() == 2).await;
        assert_eq!(durable.list(&Query::new()).await.unwrap().len(), 3);
    });
    assert!(crashes.await > 40);
}
