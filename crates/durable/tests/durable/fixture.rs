//! A committed journal of format 1 still opens, and its runs go on.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tower_replay::{Fault, Retry, command, parallel, sleep, uuid};
use tower_replay_durable::{Durable, Ending, Event, Flow, Status, WorkerBuilder, child, data, emit, receive};

use crate::support::{MILLI, World, ending, mortal, until};

const ORDER: Flow<u32, String> = Flow::new("order");
const PACK: Flow<u32, u32> = Flow::new("pack");

async fn order(world: World, items: u32) -> Result<String, Fault> {
    let id = uuid();
    world.undoable("charge", "refund").await?;
    parallel(0..items).run(|_| world.call("reserve")).await?;
    let retried = command("check")
        .secret()
        .retry(Retry::times(1).delay(MILLI))
        .run(|| world.clone().effect("broken".into()))
        .await;
    sleep(MILLI).await;
    let (note, weight) = (receive::<String>("note").await?, child(PACK, &items).await?.result().await?);
    emit("ordered", &data::increment("count", 3).await?)?;
    let shipped = world.call("slow ship").await?;
    Ok(format!("{id} {} {note} {weight} {shipped}", retried.unwrap_err()))
}

fn worker(durable: &Durable, world: &World) -> WorkerBuilder {
    let pack = |items: u32| async move { emit("packed", &items).map(|()| items * 2) };
    mortal(durable).flow(ORDER, world.with(order)).flow(PACK, pack)
}

/// A journal of this version's format, whose worker crashed in mid-command.
async fn write_crashed(url: &str) {
    let (durable, world) = (Durable::open(url).await.unwrap(), World::new());
    let (run, worker) = (durable.start(ORDER, "1", &2).await.unwrap(), worker(&durable, &world).start());
    run.signal("note", "fragile").await.unwrap();
    until(async || world.names().contains(&"slow ship".to_owned())).await;
    worker.abort().await;
    assert_eq!(run.status().await.unwrap(), Status::Running);
}

/// Finishes the run, and gives its output and the ids of the events.
async fn finish(url: &str) -> (String, Vec<String>) {
    let (durable, world, events) = (Durable::open(url).await.unwrap(), World::new(), Arc::new(Mutex::new(Vec::new())));
    let delivered = events.clone();
    let deliver = move |event: Event| {
        delivered.lock().push(format!("{} {} {}", event.name, event.payload, event.id));
        async { Ok::<_, Fault>(()) }
    };
    world.let_go();
    let _worker = worker(&durable, &world).deliver(deliver).start();
    let Ending::Completed(output) = ending(&durable.start(ORDER, "1", &2).await.unwrap()).await else { panic!() };
    until(async || events.lock().len() >= 2).await;
    assert_eq!(world.names(), ["slow ship"]);
    (output, events.lock()[..2].to_vec())
}

#[tokio::test]
async fn a_journal_of_format_1_resumes_with_the_same_keys() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("runs.db");
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1.db"), &copy).unwrap();
    let (output, events) = finish(&format!("sqlite://{}", copy.display())).await;
    assert_eq!(
        output,
        "d1303ea0-ea76-4bbe-b4fc-47571b82b828 broken fragile 4 slow ship c0e6480b-0717-471c-b3c9-4aada73f9d8b"
    );
    assert_eq!(
        events,
        ["packed 2 edc7723c-f746-4aec-a9ae-ec68319a3713", "ordered 3 fe78bae6-2a57-4668-83b4-7eb6eb5111f8"]
    );
}

/// To make the fixture of a new format, run this with `KEEP_JOURNAL` set to the path of a new file.
#[tokio::test]
async fn so_does_one_that_this_version_writes() {
    use sqlx::Connection;

    let backend = crate::support::Backend::sqlite();
    let url = backend.url().await;
    write_crashed(&url).await;
    if let Ok(path) = std::env::var("KEEP_JOURNAL") {
        let mut connection = sqlx::SqliteConnection::connect(&url).await.unwrap();
        sqlx::query("VACUUM INTO $1").bind(path).execute(&mut connection).await.unwrap();
    }
    assert!(finish(&url).await.0.contains(" broken fragile 4 slow ship "));
}
