//! Limits across workers, and deadlines.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tower_replay::{Fault, Replay, command};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Status, receive};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, from_spans, reaches, until};

on_each_journal!(workers_share_a_queues_limit_and_each_keys, a_run_past_its_deadline_is_undone);

const JOB: Flow<u32, ()> = Flow::new("job");

async fn workers_share_a_queues_limit_and_each_keys(backend: Backend) {
    // Each job notes its beginning and its end.
    let (durable, world, diary) = (backend.durable().await, World::new(), Arc::new(Mutex::new(Vec::new())));
    let shared = (diary.clone(), world.clone());
    let job = move |number: u32| {
        let (diary, world) = shared.clone();
        command("work").run(move || async move {
            diary.lock().push((number, 1));
            world.effect("slow".to_owned()).await?;
            tokio::time::sleep(2 * MILLI).await;
            diary.lock().push((number, -1));
            Ok::<_, Fault>(())
        })
    };
    let _workers = [(); 3].map(|()| brisk(&durable).concurrency(2).queue_concurrency(3).flow(JOB, job.clone()).start());
    let mut runs = Vec::new();
    for number in 0..30 {
        let start =
            durable.prepare(JOB, &number.to_string(), &number).concurrency(format!("customer {}", number / 6), 1);
        runs.push(start.start().await.unwrap());
    }
    world.has_had(3).await;
    world.let_go();
    for run in &runs {
        assert_eq!(ending(run).await, Ending::Completed(()));
    }
    let diary = diary.lock().clone();
    let at_once = diary.iter().scan(0, |sum, (_, change)| Some(std::mem::replace(sum, *sum + change)));
    assert_eq!(at_once.max(), Some(3));
    for customer in 0..5 {
        let own: Vec<_> = diary.iter().copied().filter(|(number, _)| number / 6 == customer).collect();
        assert_eq!(own, Vec::from_iter((6 * customer..).take(6).flat_map(|number| [(number, 1), (number, -1)])));
    }
    assert_eq!(
        durable.prepare(JOB, "none", &0).concurrency("a", 0).start().await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
}

async fn job(world: World, _: u32) -> Result<(), Fault> {
    world.undoable("hold", "release").await?;
    receive("go").await
}

async fn a_run_past_its_deadline_is_undone(backend: Backend) {
    let (durable, world) = (backend.durable().await, World::new());
    let start = |key, within| durable.prepare(JOB, key, &0).concurrency("one", 1).deadline(within).start();
    // The first is overdue before any worker is up, and the last while it waits for its turn.
    let (early, patient) = (start("early", Duration::ZERO).await.unwrap(), start("patient", DAY).await.unwrap());
    let _worker = brisk(&durable).flow(JOB, world.with(job)).start();
    assert_eq!(ending(&early).await, Ending::Cancelled);
    reaches(&patient, Status::Waiting).await;
    assert_eq!(ending(&start("held", 50 * MILLI).await.unwrap()).await, Ending::Cancelled);
    assert_eq!((world.names(), patient.status().await.unwrap()), (vec!["hold".to_owned()], Status::Waiting));
    Replay::of(&from_spans(&early).await).job(|n| JOB.saga(job(World::new(), n))).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_full_still_keeps_deadlines() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let flow = world.with(|world, _| async move {
        world.undoable("hold", "release").await?;
        command("hang").cancellable().run(std::future::pending::<Result<(), Fault>>).await
    });
    let _worker = durable.worker().concurrency(1).flow(JOB, flow).start();
    let run = durable.prepare(JOB, "1", &0).deadline(Duration::from_secs(5)).start().await.unwrap();
    until(async || run.status().await.unwrap() == Status::Cancelled).await;
    assert_eq!(world.names(), ["hold", "release"]);
}
