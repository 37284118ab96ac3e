//! Endings, cancelling, terminating, shutting down and retention.

use std::time::Duration;

use tower_replay::{Fault, SagaError, StoredError, sleep};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Handle, Query, Status, Worker, child, detach};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, mortal, reaches, until};

on_each_journal!(cancelling_undoes_a_run_and_its_children, terminating_undoes_nothing, finished_runs_expire);

const FAMILY: Flow<String, ()> = Flow::new("family");
const JOB: Flow<(), ()> = Flow::new("job");

async fn family(world: World, who: String) -> Result<(), Fault> {
    world.undoable(&format!("book {who}"), "undo").await?;
    if who == "parent" {
        detach(FAMILY, &"stranger".to_owned()).await?;
        child(FAMILY, &"child".to_owned()).await?.result().await?;
    }
    sleep(DAY).await;
    Ok(())
}

/// Gives the parent, the stranger and the child once all are waiting.
async fn waiting_family(durable: &Durable, world: &World) -> (Worker, [Handle<()>; 3]) {
    let worker = brisk(durable).flow(FAMILY, world.with(family)).start();
    durable.start(FAMILY, "1", &"parent".to_owned()).await.unwrap();
    until(async || durable.list(&Query::new().status(Status::Waiting)).await.unwrap().len() == 3).await;
    let runs = durable.list(&Query::new()).await.unwrap();
    (worker, [0, 1, 2].map(|index| durable.handle(runs[index].id)))
}

async fn cancelling_undoes_a_run_and_its_children(backend: Backend) {
    let (durable, world) = (backend.durable().await, World::new());
    let (_worker, [parent, stranger, child]) = waiting_family(&durable, &world).await;
    parent.cancel().await.unwrap();
    assert_eq!((ending(&parent).await, ending(&child).await), (Ending::Cancelled, Ending::Cancelled));
    assert_eq!(world.names()[3..], ["undo", "undo"]);
    assert_eq!(stranger.status().await.unwrap(), Status::Waiting);
    assert_eq!(parent.terminate().await.unwrap_err().kind(), ErrorKind::Ended);
}

async fn terminating_undoes_nothing(backend: Backend) {
    let (durable, world) = (backend.durable().await, World::new());
    let (worker, [parent, stranger, child]) = waiting_family(&durable, &world).await;
    parent.terminate().await.unwrap();
    assert_eq!((ending(&parent).await, ending(&child).await), (Ending::Terminated, Ending::Terminated));
    worker.shutdown().await;
    assert_eq!((world.names().len(), stranger.status().await.unwrap()), (3, Status::Waiting));
}

async fn slow(world: World, (): ()) -> Result<(), Fault> {
    world.undoable("book", "unbook").await?;
    world.undoable("slow", "unslow").await?;
    world.call("last").await.map(drop)
}

async fn in_mid_command() -> (Durable, World, Worker, Handle<()>) {
    let (durable, world) = (Durable::in_memory(), World::new());
    let worker = brisk(&durable).flow(JOB, world.with(slow)).start();
    let run = durable.start(JOB, "1", &()).await.unwrap();
    world.has_had(2).await;
    (durable, world, worker, run)
}

#[tokio::test]
async fn a_cancelled_run_finishes_its_command_and_starts_no_other() {
    let (_durable, world, _worker, run) = in_mid_command().await;
    run.cancel().await.unwrap();
    world.let_go();
    assert_eq!(ending(&run).await, Ending::Cancelled);
    assert_eq!(world.names(), ["book", "slow", "unslow", "unbook"]);
}

#[tokio::test]
async fn a_run_cancelled_before_it_began_does_nothing() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let run = durable.start(JOB, "1", &()).await.unwrap();
    run.cancel().await.unwrap();
    let _worker = brisk(&durable).flow(JOB, world.with(slow)).start();
    assert_eq!((ending(&run).await, world.names().len()), (Ending::Cancelled, 0));
}

#[tokio::test]
async fn a_run_terminated_in_mid_command_is_dropped() {
    let (_durable, world, worker, run) = in_mid_command().await;
    run.terminate().await.unwrap();
    worker.shutdown().await;
    assert_eq!(world.names(), ["book", "slow"]);
}

#[tokio::test]
async fn a_shutdown_lets_the_command_finish_and_undoes_nothing() {
    let (durable, world, worker, run) = in_mid_command().await;
    let let_go = async {
        tokio::time::sleep(20 * MILLI).await;
        world.let_go();
    };
    tokio::join!(worker.shutdown(), let_go);
    assert_eq!((run.status().await.unwrap(), world.names().len()), (Status::Queued, 2));
    let _worker = brisk(&durable).flow(JOB, world.with(slow)).start();
    assert_eq!(ending(&run).await, Ending::Completed(()));
    assert_eq!(world.names(), ["book", "slow", "last"]);
}

#[tokio::test]
async fn a_shutdown_gives_up_on_a_command_that_takes_too_long() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let worker = brisk(&durable).shutdown_timeout(MILLI).flow(JOB, world.with(slow)).start();
    let run = durable.start(JOB, "1", &()).await.unwrap();
    world.has_had(2).await;
    worker.shutdown().await;
    assert_eq!((run.status().await.unwrap(), world.names().len()), (Status::Queued, 2));
}

#[tokio::test]
async fn errors_panics_of_commands_and_failed_undos_each_have_their_ending() {
    const END: Flow<(bool, bool), ()> = Flow::new("end");
    let (durable, world) = (Durable::in_memory(), World::new());
    let flow = world.with(|world, (panics, undo_breaks): (bool, bool)| async move {
        world.undoable("book", if undo_breaks { "broken" } else { "undo" }).await?;
        let call = move || async move {
            if panics { std::panic::resume_unwind(Box::new("a bug")) } else { Err::<(), _>(Fault::new("refused")) }
        };
        tower_replay::command("last").run(call).await
    });
    let _worker = brisk(&durable).flow(END, flow).start();
    let end = async |input| ending(&durable.start(END, &format!("{input:?}"), &input).await.unwrap()).await;

    assert_eq!(end((false, false)).await, Ending::Compensated(Fault::new("refused")));
    let Ending::Failed(fault) = end((false, true)).await else { panic!("the undo broke") };
    let error = SagaError::<Fault>::from_fault(fault);
    assert_eq!((error.error(), &*error.undo_errors()[0].command), (Some(&Fault::new("refused")), "book"));
    assert!(matches!(end((true, false)).await, Ending::Compensated(fault) if fault.message() == "a bug"));
    assert!(matches!(end((true, true)).await, Ending::Failed(fault) if fault.message() == "a bug"));
    assert_eq!(world.names(), ["book", "undo", "book", "broken"].repeat(2));
}

#[tokio::test]
async fn unwinding_goes_on_after_a_crash() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let flow = world.with(|world, ()| async move {
        world.undoable("a", "undo a").await?;
        world.undoable("b", "slow undo b").await?;
        world.undoable("c", "undo c").await?;
        Err::<(), _>(Fault::new("refused"))
    });
    let (worker, run) = (mortal(&durable).flow(JOB, flow.clone()).start(), durable.start(JOB, "1", &()).await.unwrap());
    world.has_had(5).await;
    worker.abort().await;
    world.let_go();
    let _worker = brisk(&durable).flow(JOB, flow).start();
    assert_eq!(ending(&run).await.status(), Status::Compensated);
    assert_eq!(world.names()[3..], ["undo c", "slow undo b", "slow undo b", "undo a"]);
}

async fn finished_runs_expire(backend: Backend) {
    let durable = backend.durable().await;
    let worker = brisk(&durable).flow(JOB, |()| async { Ok::<_, Fault>(()) }).start();
    let (run, queued) =
        (durable.start(JOB, "1", &()).await.unwrap(), durable.start(FAMILY, "1", &String::new()).await.unwrap());
    reaches(&run, Status::Completed).await;
    worker.shutdown().await;
    assert_eq!(run.status().await.unwrap(), Status::Completed, "retention is off by default");

    let _sweeper = brisk(&durable).retention(Duration::ZERO).start();
    until(async || run.status().await.is_err_and(|error| error.kind() == ErrorKind::NotFound)).await;
    assert_eq!(queued.status().await.unwrap(), Status::Queued);
}

#[tokio::test]
async fn an_empty_key_is_refused_as_a_runs_key() {
    let error = Durable::in_memory().start(Flow::<(), ()>::new("job"), "", &()).await.unwrap_err();
    assert!(error.to_string().starts_with("a run's key must"), "{error}");
}
