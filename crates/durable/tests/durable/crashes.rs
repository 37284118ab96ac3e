//! A crash before and after every journal write in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tower_replay::run::RunId;
use tower_replay::{Fault, Replay, Retry, Value, command, now, parallel, random, saga, sleep, spawn, timeout, uuid};
use tower_replay_durable::{
    Durable, Ending, ErrorKind, Event, Flow, Query, Status, Worker, child, data, detach, emit, receive, receive_within,
    run_id, send,
};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, from_spans, until};
use crate::tampered::{Mode, Tampered};

on_each_journal!(
    #[ignore = "takes half a minute"]
    a_flow_that_uses_everything_ends_the_same,
    branches_resume_as_they_interleaved,
);

/// What outlasts a crash.
#[derive(Clone)]
pub(crate) struct Outside {
    pub(crate) world: World,
    pub(crate) events: Arc<Mutex<Vec<Event>>>,
    /// The number of the case.
    pub(crate) case: usize,
}

/// Runs `scenario` once for each place to crash, and again after the crash. It must be safe to repeat.
pub(crate) async fn crash_everywhere(
    backend: &Backend,
    worker: fn(&Durable, &Outside) -> Worker,
    scenario: impl AsyncFn(&Durable, &Outside),
) -> usize {
    // Opening a journal costs more than a case does, so they are emptied and used again.
    let emptied = Mutex::new(Vec::new());
    let case = async |number: usize| {
        let (spare, outside) =
            (emptied.lock().pop(), Outside { world: World::new(), events: Arc::default(), case: number });
        let journal = if let Some(journal) = spare { journal } else { backend.journal().await };
        let mode = Mode::Crash { write: number / 2, after: number % 2 == 1 };
        println!("{mode:?}");
        let doomed = Tampered::new(&journal, mode);
        let first = Durable::shared(doomed.clone());
        let running = worker(&first, &outside);
        let crashed = tokio::select! {
            () = scenario(&first, &outside) => false,
            () = doomed.crashed.notified() => true,
        };
        running.abort().await;
        let (before, finished) = (outside.world.calls().len(), doomed.seen.lock().answers.clone());

        let second = Durable::shared(journal.clone());
        let running = worker(&second, &outside);
        scenario(&second, &outside).await;
        running.shutdown().await;
        while journal.expire(Duration::ZERO, 9).await.unwrap() + journal.take_events(9, DAY).await.unwrap().len() > 0 {}
        emptied.lock().push(journal);

        let calls = outside.world.calls();
        for (name, key) in &calls[before..] {
            assert!(!finished.contains(&format!("{name} {key}")), "{mode:?}: `{name}` had finished, and ran again");
        }
        let keys: BTreeMap<_, _> = calls.iter().map(|(name, key)| (name, key)).collect();
        assert!(calls.iter().all(|(name, key)| keys[name] == key), "{mode:?}: a key changed: {calls:?}");
        assert_eq!(BTreeSet::from_iter(keys.values()).len(), keys.len(), "{mode:?}: a key is shared: {calls:?}");
        crashed
    };
    // The first case that gets to the end unharmed is past the last write.
    stream::iter(0..).map(case).buffered(4).take_while(|&crashed| async move { crashed }).count().await
}

const ORDER: Flow<u32, String> = Flow::new("order");
const PACK: Flow<RunId, u32> = Flow::new("pack");
const NOTIFY: Flow<(), ()> = Flow::new("notify");
const AUDIT: Flow<(), ()> = Flow::new("audit");
const DOOMED: Flow<(), ()> = Flow::new("doomed");

async fn order(world: World, items: u32) -> Result<String, Fault> {
    // The command's name carries them, so a value that changed would show as a second call.
    let drawn = (uuid(), random::<u64>(), now());
    world.undoable(&format!("charge {drawn:?}"), "refund").await?;
    parallel(0..items).run(|item| world.call(&format!("reserve {item}"))).await?;
    let policy = Retry::times(1).delay(2 * MILLI);
    let broken = command("broken").retry(policy).run(|| world.clone().effect("broken".into())).await;
    let gift = saga("gift").run(async {
        world.undoable("wrap", "unwrap").await?;
        emit("wrapped", &())?;
        Err::<(), _>(Fault::new("no paper"))
    });
    let gift = gift.await.unwrap_err().ending();
    sleep(2 * MILLI).await;

    let packer = child(PACK, &run_id()?).await?;
    send(packer.id(), "size", &7).await?;
    let (weight, label) = tokio::try_join!(packer.result(), receive::<String>("label"))?;
    let (approver, extra) =
        (receive_within::<String>("approval", DAY).await?, receive_within::<String>("label", MILLI).await?);
    detach(NOTIFY, &()).await?;

    data::set("stage", "paid").await?;
    data::set("scratch", &1).await?;
    data::delete("scratch").await?;
    receive::<()>("audited").await?;
    let (count, stage) = (data::increment("count", 1).await?, data::get::<String>("stage").await?);
    emit("ordered", &items)?;
    Ok(format!("{} {gift} {weight} {label} {approver:?} {extra:?} {count} {stage:?}", broken.is_err()))
}

async fn pack(world: World, parent: RunId) -> Result<u32, Fault> {
    let size: u32 = receive("size").await?;
    world.call("pack").await?;
    send(parent, "label", "fragile").await?;
    Ok(size * 2)
}

async fn doomed(world: World, (): ()) -> Result<(), Fault> {
    world.undoable("hold", "release").await?;
    emit("held", &())?;
    data::set("held", &true).await?;
    receive("never").await
}

fn shop(durable: &Durable, outside: &Outside) -> Worker {
    let Outside { world, events, .. } = outside.clone();
    brisk(durable)
        .poll_interval(40 * MILLI)
        .flow(ORDER, world.with(order))
        .flow(PACK, world.with(pack))
        .flow(DOOMED, world.with(doomed))
        .flow(NOTIFY, world.with(|world, ()| async move { world.call("notify").await.map(drop) }))
        .flow(AUDIT, |()| async { data::increment("count", 10).await.map(drop) })
        .deliver(move |event| {
            events.lock().push(event);
            async { Ok::<_, Fault>(()) }
        })
        .start()
}

async fn a_flow_that_uses_everything_ends_the_same(backend: Backend) {
    let unless_ended = |result: Result<(), tower_replay_durable::Error>| {
        assert!(result.err().is_none_or(|error| error.kind() == ErrorKind::Ended));
    };
    let crashes = crash_everywhere(&backend, shop, async |durable, Outside { world, events, .. }| {
        let (run, doomed) =
            (durable.start(ORDER, "1", &2).await.unwrap(), durable.start(DOOMED, "1", &()).await.unwrap());
        unless_ended(run.signal("approval", "Ada").await);
        assert_eq!(ending(&run.attach(AUDIT, "1", &()).await.unwrap()).await, Ending::Completed(()));
        unless_ended(run.signal("audited", &()).await);
        until(async || doomed.data().await.unwrap().contains_key("held")).await;
        unless_ended(doomed.cancel().await);

        let output = r#"true compensated 14 fragile Some("Ada") None 11 Some("paid")"#;
        assert_eq!(ending(&run).await, Ending::Completed(output.to_owned()));
        assert_eq!(ending(&doomed).await, Ending::Cancelled);
        let completed = Query::new().status(Status::Completed);
        until(async || durable.list(&completed).await.unwrap().len() == 4 && !events.lock().is_empty()).await;
        assert_eq!(durable.list(&Query::new()).await.unwrap().len(), 5);
        let data = [("count", Value::of(&11)), ("stage", Value::of("paid"))];
        assert_eq!(run.data().await.unwrap(), data.map(|(name, value)| (name.to_owned(), value.unwrap())).into());

        let events = events.lock();
        assert!(events.iter().all(|event| *event == events[0] && event.name == "ordered"), "{events:?}");
        let names = BTreeSet::from_iter(world.names());
        let names: Vec<_> = names.iter().map(|name| name.split(" (").next().unwrap()).collect();
        assert_eq!(names.join(","), "broken,charge,hold,notify,pack,release,reserve 0,reserve 1,unwrap,wrap");
    });
    assert!(crashes.await > 60);
}

const RELAY: Flow<(), Vec<u32>> = Flow::new("relay");

/// Each command's argument is the order in which all the branches have moved so far.
async fn relay(world: World, (): ()) -> Result<Vec<u32>, Fault> {
    let order = Mutex::new(Vec::new());
    let branch = async |number: u32| {
        for lap in 0..2 {
            let (so_far, world) = (order.lock().clone(), world.clone());
            let call = command("lap").arg("so_far", &so_far).arg("luck", &random::<u8>()).run(|| async move {
                tokio::time::sleep(fastrand::u32(0..3) * MILLI).await;
                world.effect(format!("lap {number} {lap}")).await
            });
            timeout(DAY, call).await.map_err(Fault::of)??;
            order.lock().push(number);
        }
        Ok::<_, Fault>(())
    };
    let race = async {
        let winner = tokio::select! {
            _ = world.call("left") => 10,
            _ = world.call("right") => 11,
            () = sleep(MILLI) => 12,
        };
        order.lock().push(winner);
        spawn(world.call("task")).await.map_err(Fault::of)?
    };
    tokio::try_join!(branch(0), branch(1), parallel([2, 3]).run(&branch), race)?;
    Ok(order.into_inner())
}

async fn branches_resume_as_they_interleaved(backend: Backend) {
    let worker = |durable: &Durable, outside: &Outside| brisk(durable).flow(RELAY, outside.world.with(relay)).start();
    let crashes = crash_everywhere(&backend, worker, async |durable, _| {
        let run = durable.start(RELAY, "1", &()).await.unwrap();
        assert_eq!(ending(&run).await.into_result().unwrap().len(), 9);

        // What both lives of the run wrote is one recording.
        let recording = from_spans(&run).await;
        Replay::of(&recording).job(|()| RELAY.saga(relay(World::new(), ()))).unwrap().into_output().unwrap();
    });
    assert!(crashes.await > 6);
}
