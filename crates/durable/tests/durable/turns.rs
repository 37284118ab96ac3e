//! Continuing as new.

use std::collections::BTreeSet;

use tower_replay::{Fault, Recorder, Replay, command};
use tower_replay_durable::{Durable, Ending, Flow, Next, Status, child, data, emit, receive};

use crate::support::{Backend, DAY, World, brisk, ending, from_spans, reaches, until};

on_each_journal!(no_signal_is_lost_between_turns, a_cancel_undoes_the_turn_that_it_comes_in);

const LOG: Flow<Vec<u32>, Vec<u32>> = Flow::new("log");

async fn log(mut seen: Vec<u32>) -> Result<Next<Vec<u32>, Vec<u32>>, Fault> {
    for _ in 0..2 {
        let Some(number) = receive("entry").await? else { return Ok(Next::Done(seen)) };
        seen.push(number);
    }
    emit("turned", &data::increment("turns", 1).await?)?;
    Ok(Next::ContinueAsNew(seen))
}

async fn no_signal_is_lost_between_turns(backend: Backend) {
    let (journal, recorder) = (backend.journal().await, Recorder::in_memory());
    let durable = Durable::shared(journal.clone()).with_recorder(&recorder);
    let workers = [(); 2].map(|()| brisk(&durable).continuing_flow(LOG, log).start());
    let send = |number: u32| {
        durable.prepare(LOG, "1", &Vec::new()).start_with_signal_once("entry", &number.to_string(), &number)
    };
    let run = send(0).await.unwrap();
    for number in 1..20 {
        assert_eq!(send(number).await.unwrap().id(), run.id());
        send(number / 2).await.unwrap();
    }
    run.signal("entry", &None::<u32>).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed(Vec::from_iter(0..20)));
    assert_eq!(run.data().await.unwrap()["turns"].as_str(), "10");
    assert_eq!(
        BTreeSet::from_iter(journal.take_events(99, DAY).await.unwrap().into_iter().map(|event| event.id)).len(),
        10
    );
    let left = (journal.steps(run.id()).await.unwrap().len(), journal.messages(run.id(), 0).await.unwrap().len());
    assert!(left.0 < 5 && left.1 == 1, "only the last turn is kept: {left:?}");

    futures_util::future::join_all(workers.map(|worker| worker.shutdown())).await;
    let turns = recorder.runs().await.unwrap();
    assert_eq!(BTreeSet::from_iter(turns.iter().map(|turn| turn.id)).len(), 11);
    for turn in &turns {
        Replay::of(turn).job(|seen| LOG.turn(log(seen))).unwrap();
    }
}

async fn a_cancel_undoes_the_turn_that_it_comes_in(backend: Backend) {
    const BILL: Flow<(), ()> = Flow::new("bill");
    const SPIN: Flow<(), ()> = Flow::new("spin");
    async fn bill(world: World, (): ()) -> Result<Next<(), ()>, Fault> {
        world.undoable("slow charge", "refund").await?;
        emit("charged", &()).map(|()| Next::ContinueAsNew(()))
    }
    let (journal, world) = (backend.journal().await, World::new());
    let durable = Durable::shared(journal.clone());
    let spin = |()| async { Ok::<_, Fault>(Next::ContinueAsNew(())) };
    let _worker = brisk(&durable).continuing_flow(BILL, world.with(bill)).continuing_flow(SPIN, spin).start();
    let run = durable.start(BILL, "1", &()).await.unwrap();
    world.has_had(1).await;
    run.cancel().await.unwrap();
    world.let_go();
    assert_eq!(ending(&run).await, Ending::Cancelled);
    assert_eq!(world.names(), ["slow charge", "refund"]);
    assert_eq!(journal.take_events(9, DAY).await.unwrap(), []);
    Replay::of(&from_spans(&run).await).job(|()| BILL.turn(bill(World::new(), ()))).unwrap();

    // Also one that never waits.
    let run = durable.start(SPIN, "1", &()).await.unwrap();
    until(async || run.row().await.unwrap().epoch > 2).await;
    run.cancel().await.unwrap();
    assert_eq!(ending(&run).await, Ending::Cancelled);
    Replay::of(&from_spans(&run).await).job(move |()| SPIN.turn(spin(()))).unwrap();
}

#[tokio::test]
async fn a_parent_awaits_the_last_turn_and_a_cancel_undoes_only_that() {
    const PARENT: Flow<(), u32> = Flow::new("parent");
    const COUNT: Flow<u32, u32> = Flow::new("count");
    for is_cancelled in [false, true] {
        let (durable, world) = (Durable::in_memory(), World::new());
        let count = world.with(|world, turn: u32| async move {
            world.undoable(&format!("hold {turn}"), "release").await?;
            if turn < 2 {
                Ok(Next::ContinueAsNew(turn + 1))
            } else {
                world.call("slow").await.map(|_| Next::Done(turn))
            }
        });
        let parent = |()| async { child(COUNT, &0).await?.result().await };
        let _worker = brisk(&durable).flow(PARENT, parent).continuing_flow(COUNT, count).start();
        let run = durable.start(PARENT, "1", &()).await.unwrap();
        world.has_had(4).await;
        if is_cancelled {
            run.cancel().await.unwrap();
        }
        world.let_go();
        assert_eq!(ending(&run).await, if is_cancelled { Ending::Cancelled } else { Ending::Completed(2) });
        assert_eq!(world.names()[3..], ["slow", "release"][..1 + usize::from(is_cancelled)]);
    }
}

#[tokio::test]
async fn a_marked_secret_stays_hidden_in_the_next_turn() {
    const KEEP: Flow<String, usize> = Flow::new("keep");
    let keep = |colour: String| async move {
        let pick = || command("pick").secret().run_infallible(|| async { "ultramarine".to_owned() });
        Ok::<_, Fault>(if colour.is_empty() { Next::ContinueAsNew(pick().await) } else { Next::Done(colour.len()) })
    };
    let recorder = Recorder::in_memory();
    let durable = Durable::in_memory().with_recorder(&recorder);
    let worker = brisk(&durable).continuing_flow(KEEP, keep).start();
    reaches(&durable.start(KEEP, "1", &String::new()).await.unwrap(), Status::Completed).await;
    worker.shutdown().await;
    assert_eq!(recorder.runs().await.unwrap().len(), 2);
    assert!(!format!("{:?}", recorder.spans().await).contains("ultramarine"));
}
