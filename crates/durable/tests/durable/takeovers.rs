//! A run that kills the process of each worker that takes it.

use std::sync::Arc;

use tokio::sync::Notify;
use tower_replay::{Fault, command};
use tower_replay_durable::{Durable, Ending, Flow, Status};

use crate::support::{Backend, World, brisk, ending, mortal, reaches, report};
use crate::tampered::{Mode, Tampered};

on_each_journal!(a_run_that_kills_its_workers_is_parked_and_the_others_finish);

const JOB: Flow<bool, ()> = Flow::new("job");

async fn a_run_that_kills_its_workers_is_parked_and_the_others_finish(backend: Backend) {
    let (journal, world) = (backend.journal().await, World::new());
    let (durable, mut runs) = (Durable::shared(journal.clone()), Vec::new());
    for number in 0..6 {
        runs.push(durable.start(JOB, &number.to_string(), &(number == 0)).await.unwrap());
    }
    let mut deaths = 0;
    let survivor = loop {
        // The others are in flight at its first two kills, which makes them suspects too.
        let died = Arc::new(Notify::new());
        let (dying, is_early) = (died.clone(), deaths < 2);
        let flow = move |is_poison| {
            let dying = dying.clone();
            command("work").run(move || async move {
                if is_poison {
                    dying.notify_one();
                }
                if is_poison || is_early { std::future::pending().await } else { Ok::<_, Fault>(()) }
            })
        };
        // Under this journal a lease runs out at once.
        let fleeting = Durable::shared(Tampered::new(&journal, Mode::Crash { write: usize::MAX, after: false }));
        let worker = brisk(&fleeting).flow(JOB, flow).start();
        tokio::select! {
            () = died.notified() => worker.abort().await,
            () = reaches(&runs[0], Status::Parked) => break worker,
        }
        deaths += 1;
    };
    assert_eq!(deaths, 5);
    assert!(report(&runs[0]).await.contains("its worker died 5 times"));
    for run in &runs[1..] {
        assert_eq!(ending(run).await, Ending::Completed(()));
    }
    survivor.shutdown().await;

    let _fixed =
        brisk(&durable).flow(JOB, world.with(|world, _| async move { world.call("work").await.map(drop) })).start();
    assert_eq!(ending(&durable.start(JOB, "later", &false).await.unwrap()).await, Ending::Completed(()));
    assert_eq!((runs[0].status().await.unwrap(), world.names().len()), (Status::Parked, 1), "it waits to be asked");
    runs[0].resume().await.unwrap();
    assert_eq!(ending(&runs[0]).await, Ending::Completed(()));
}

#[tokio::test]
async fn a_run_that_makes_progress_outlives_any_number_of_workers() {
    const LONG: Flow<(), ()> = Flow::new("long");
    let durable = Durable::in_memory();
    let run = durable.start(LONG, "1", &()).await.unwrap();
    for life in 0..9 {
        let world = World::new();
        let stuck = world.clone();
        let flow = move |()| {
            let world = stuck.clone();
            async move {
                for step in 0..8 {
                    command("step")
                        .run(|| world.clone().effect(if step == life { "slow" } else { "quick" }.into()))
                        .await?;
                }
                Ok::<_, Fault>(())
            }
        };
        let worker = mortal(&durable).flow(LONG, flow).start();
        if life == 8 {
            return assert_eq!(ending(&run).await, Ending::Completed(()));
        }
        world.has_had(if life == 0 { 1 } else { 2 }).await;
        worker.abort().await;
    }
}
