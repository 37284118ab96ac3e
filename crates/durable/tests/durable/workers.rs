//! Several workers, and a journal that comes and goes.

use tower_replay::{Fault, command, sleep};
use tower_replay_durable::{Durable, Ending, Flow, Query, Status, WorkerBuilder, data, emit};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, mortal, reaches, until};
use crate::tampered::{Mode, Tampered};

on_each_journal!(
    workers_share_the_runs_and_each_command_runs_once,
    a_stalled_worker_that_wakes_can_write_nothing,
    a_write_whose_reply_was_lost_is_not_applied_twice,
);

const JOB: Flow<u32, String> = Flow::new("job");

async fn workers_share_the_runs_and_each_command_runs_once(backend: Backend) {
    let (journal, worlds) = (backend.journal().await, [World::new(), World::new()]);
    let durable = Durable::shared(journal.clone());
    let worker = |world: &World| {
        let flow = world.with(|world, number: u32| async move { world.call(&format!("slow {number}")).await });
        brisk(&Durable::shared(journal.clone())).concurrency(4).flow(JOB, flow).start()
    };
    let _workers = worlds.each_ref().map(worker);
    let mut runs = Vec::new();
    for number in 0..20 {
        runs.push(durable.start(JOB, &number.to_string(), &number).await.unwrap());
    }
    for world in &worlds {
        world.has_had(4).await;
    }
    assert_eq!(durable.list(&Query::new().status(Status::Running)).await.unwrap().len(), 8, "concurrency is bounded");
    worlds.iter().for_each(World::let_go);
    for run in runs {
        assert_eq!(ending(&run).await.status(), Status::Completed);
    }
    assert_eq!(worlds.iter().map(|world| world.calls().len()).sum::<usize>(), 20);
}

async fn a_stalled_worker_that_wakes_can_write_nothing(backend: Backend) {
    let (journal, stalled, successor) = (backend.journal().await, World::new(), World::new());
    let (cable, durable) = (Tampered::new(&journal, Mode::Sound), Durable::shared(journal.clone()));
    let worker = |worker: WorkerBuilder, world: &World| {
        let flow = world.with(|world, _: u32| async move {
            world.undoable("book", "unbook").await?;
            let output = world.call("slow").await?;
            world.call("last").await.map(|_| output)
        });
        worker.flow(JOB, flow).start()
    };
    let (run, first) =
        (durable.start(JOB, "1", &0).await.unwrap(), worker(mortal(&Durable::shared(cable.clone())), &stalled));
    stalled.has_had(2).await;
    cable.seen.lock().mode = Mode::Down;
    let _second = worker(brisk(&durable), &successor);
    successor.has_had(1).await;
    let steps = journal.steps(run.id()).await.unwrap();

    stalled.let_go();
    until(async || cable.seen.lock().failures > 2).await;
    // It can take no more runs, and its last write gets through.
    let waking = async { cable.seen.lock().mode = Mode::Sound };
    tokio::join!(first.shutdown(), waking);
    assert_eq!(journal.steps(run.id()).await.unwrap(), steps);
    assert_eq!(stalled.names(), ["book", "slow"]);

    successor.let_go();
    assert_eq!(ending(&run).await.status(), Status::Completed);
    assert_eq!((successor.names().len(), &successor.calls()[0]), (2, &stalled.calls()[1]));
}

#[tokio::test]
async fn runs_wait_while_the_journal_is_unreachable() {
    let (cable, world) = (Tampered::new(&Backend::Memory.journal().await, Mode::Sound), World::new());
    let durable = Durable::shared(cable.clone());
    let flow = world.with(|world, _: u32| async move {
        // The timer begins when the command has finished, and is up long before the journal has the answer.
        let (finished, has_finished) = tokio::sync::oneshot::channel();
        let call = command("slow")
            .run(|| async { world.clone().effect("slow".into()).await.inspect(|_| _ = finished.send(())) });
        let timer = async {
            _ = has_finished.await;
            sleep(MILLI).await;
        };
        tokio::select! {
            biased;
            _ = call => world.call("last").await,
            () = timer => Err(Fault::new("the timer won")),
        }
    });
    let (_worker, run) = (brisk(&durable).flow(JOB, flow).start(), durable.start(JOB, "1", &0).await.unwrap());
    world.has_had(1).await;
    cable.seen.lock().mode = Mode::Down;
    world.let_go();
    until(async || cable.seen.lock().failures > 4).await;
    assert_eq!(world.names(), ["slow"]);
    cable.seen.lock().mode = Mode::Sound;
    assert_eq!(ending(&run).await.status(), Status::Completed);
    assert_eq!(world.names(), ["slow", "last"]);
}

async fn a_write_whose_reply_was_lost_is_not_applied_twice(backend: Backend) {
    let journal = backend.journal().await;
    let cable = Tampered::new(&journal, Mode::LosingReplies);
    let durable = Durable::shared(cable.clone());
    let flow = |_| async {
        emit("counted", &data::increment("count", 1).await?)?;
        data::increment("count", 1).await.map(|count| count.to_string())
    };
    let _worker = brisk(&durable).flow(JOB, flow).start();
    assert_eq!(ending(&durable.start(JOB, "1", &0).await.unwrap()).await, Ending::Completed("2".to_owned()));
    assert_eq!(journal.take_events(9, DAY).await.unwrap().len(), 1);
    assert!(cable.seen.lock().failures > 4);
}

#[tokio::test]
async fn a_worker_takes_only_its_flows_and_its_queue() {
    const OTHER: Flow<u32, String> = Flow::new("other");
    let durable = Durable::in_memory();
    let urgent = durable.start(JOB.on_queue("urgent"), "1", &0).await.unwrap();
    let (other, plain) = (durable.start(OTHER, "1", &0).await.unwrap(), durable.start(JOB, "2", &0).await.unwrap());
    let named = |name: &'static str| move |_| async move { Ok::<_, Fault>(name.to_owned()) };
    let _plain = brisk(&durable).flow(JOB, named("plain")).start();
    reaches(&plain, Status::Completed).await;
    assert_eq!((urgent.status().await.unwrap(), other.status().await.unwrap()), (Status::Queued, Status::Queued));
    let _urgent = brisk(&durable).queue("urgent").flow(JOB, named("urgent")).start();
    assert_eq!(ending(&urgent).await, Ending::Completed("urgent".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_command_may_outlast_its_lease() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let worker = || mortal(&durable).flow(JOB, world.with(|world, _: u32| world.call("slow"))).start();
    let (_workers, run) = ((worker(), worker()), durable.start(JOB, "1", &0).await.unwrap());
    tokio::time::sleep(1500 * MILLI).await;
    world.let_go();
    assert_eq!((ending(&run).await.status(), world.names().len()), (Status::Completed, 1));
}

#[tokio::test]
async fn runs_commit_together() {
    let (cable, world) = (Tampered::new(&Backend::Memory.journal().await, Mode::Sound), World::new());
    let (durable, mut runs) = (Durable::shared(cable.clone()), Vec::new());
    for number in 0..50 {
        runs.push(durable.start(JOB, &number.to_string(), &number).await.unwrap());
    }
    let _worker = brisk(&durable).flow(JOB, world.with(|world, _: u32| world.call("step"))).start();
    for run in runs {
        _ = ending(&run).await;
    }
    assert!(cable.seen.lock().largest_batch >= 25);
}

#[tokio::test]
async fn no_command_starts_on_what_the_journals_server_may_lose() {
    let (journal, world) = (Backend::Memory.journal().await, World::new());
    let (cable, durable) = (Tampered::new(&journal, Mode::Forgetful), Durable::shared(journal));
    let flow = world.with(|world, _: u32| async move {
        world.call("first").await?;
        tokio::try_join!(world.call("left"), world.call("right"))?;
        world.call(&format!("slow {}", tower_replay::uuid())).await
    });
    let run = durable.start(JOB, "1", &0).await.unwrap();
    let worker = mortal(&Durable::shared(cable.clone())).flow(JOB, flow.clone()).start();
    world.has_had(4).await;
    worker.abort().await;
    assert_eq!(cable.seen.lock().failures, 2, "the answers were provisional");
    world.let_go();
    let _worker = brisk(&durable).flow(JOB, flow).start();
    assert_eq!(ending(&run).await.status(), Status::Completed);
    assert_eq!(world.calls()[4..], world.calls()[3..4]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_renewed_during_a_slow_load_with_no_connection_to_spare() {
    let durable = Durable::shared(Tampered::new(&Backend::Memory.journal().await, Mode::Slow));
    let _worker = mortal(&durable).flow(JOB, |_| tower_replay_durable::receive("word")).start();
    let run = durable.start(JOB, "1", &0).await.unwrap();
    reaches(&run, Status::Waiting).await;
    run.signal("word", "done").await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed("done".to_owned()));
}
