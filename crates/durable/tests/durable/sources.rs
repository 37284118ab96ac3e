//! Streams from outside, whose position is in the memory of one process.

use futures_util::{Stream, TryStreamExt, stream};
use tower_replay::{Fault, command, sleep};
use tower_replay_durable::{Durable, Ending, Flow, child};

use crate::support::{MILLI, World, brisk, ending, mortal, recovery, report};

const IMPORT: Flow<(), ()> = Flow::new("import");

fn rows_after(last: Option<u32>) -> impl Stream<Item = Result<u32, Fault>> {
    stream::iter((last.map_or(0, |last| last + 1)..4).map(Ok))
}

async fn bill(world: World, rows: impl Stream<Item = Result<u32, Fault>>) -> Result<(), Fault> {
    rows.try_for_each(async |row| {
        world.call(&format!("{} {row}", if row == 2 { "slow" } else { "bill" })).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn an_open_source_keeps_its_run_in_memory_and_leaves_room_for_others() {
    const ROW: Flow<u32, ()> = Flow::new("row");
    let (durable, world) = (Durable::in_memory(), World::new());
    let import = |()| {
        command("rows").source(|| rows_after(None)).try_for_each(|row| async move {
            sleep(5 * MILLI).await;
            child(ROW, &row).await?.result().await
        })
    };
    let row = world.with(|world, row: u32| async move { world.call(&row.to_string()).await.map(drop) });
    let _worker = brisk(&durable).concurrency(1).flow(IMPORT, import).flow(ROW, row).start();
    assert_eq!(ending(&durable.start(IMPORT, "1", &()).await.unwrap()).await, Ending::Completed(()));
    assert_eq!(world.names(), ["0", "1", "2", "3"]);
}

#[tokio::test]
async fn after_a_restart_a_source_parks_its_run_unless_it_can_go_on() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let plain = world.with(|world, ()| bill(world, command("rows").source(|| rows_after(None))));
    let (run, worker) =
        (durable.start(IMPORT, "1", &()).await.unwrap(), mortal(&durable).flow(IMPORT, plain.clone()).start());
    world.has_had(3).await;
    worker.abort().await;
    world.let_go();
    let _restarted = brisk(&durable).flow(IMPORT, plain).start();
    let report = report(&run).await;
    assert!(report.contains("`rows`") && report.contains("source_from"), "{report}");

    let resumable = world.with(|world, ()| bill(world, command("rows").source_from(|row: &u32| *row, rows_after)));
    let _fixed = brisk(&durable).flow(IMPORT, resumable).start();
    assert_eq!(recovery(&run).await, Ending::Completed(()));
    assert_eq!(world.names(), ["bill 0", "bill 1", "slow 2", "slow 2", "bill 3"]);
    assert_eq!(world.calls()[2], world.calls()[3], "only the command in flight came again, with its key");
}
