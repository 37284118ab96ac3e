//! Forking a run from a step.

use tower_replay::{Fault, Replay, timeout};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Handle, Status, child, data, emit, receive};

use crate::support::{Backend, DAY, World, brisk, ending, from_spans, reaches};

on_each_journal!(a_fork_has_the_earlier_steps_and_makes_the_rest_anew);

const ORDER: Flow<(), String> = Flow::new("order");
const PACK: Flow<(), u32> = Flow::new("pack");

pub(crate) async fn path_of<T>(run: &Handle<T>, name: &str) -> String {
    run.recording().await.unwrap().steps.iter().find(|step| step.name == name).unwrap().path.to_string()
}

async fn order(world: World, (): ()) -> Result<String, Fault> {
    let first: String = receive("note").await?;
    world.call("charge").await?;
    data::set("charged", &true).await?;
    emit("charged", &())?;
    let packer = child(PACK, &()).await?;
    let second: String = receive("note").await?;
    timeout(DAY, world.call("broken ship")).await??;
    Ok(format!("{first} {second} {} {:?}", packer.result().await?, data::get::<bool>("charged").await?))
}

async fn a_fork_has_the_earlier_steps_and_makes_the_rest_anew(backend: Backend) {
    let (journal, world) = (backend.journal().await, World::new());
    let durable = Durable::shared(journal.clone());
    let _worker = brisk(&durable).flow(ORDER, world.with(order)).flow(PACK, |()| receive("weight")).start();
    let run = durable.prepare(ORDER, "1", &()).start_with_signal("note", "a").await.unwrap();
    assert_eq!(run.fork("0", "2").await.unwrap_err().kind(), ErrorKind::NotEnded);
    run.signal("note", "b").await.unwrap();
    reaches(&run, Status::Compensated).await;
    world.mend("broken ship");

    let ship = path_of(&run, "broken ship").await;
    assert_eq!(run.fork(&ship, "2").await.unwrap_err().kind(), ErrorKind::NotEnded, "its child goes on");
    let packer =
        durable.handle::<u32>(durable.list(&tower_replay_durable::Query::new().parent(run.id())).await.unwrap()[0].id);
    packer.signal("weight", &7).await.unwrap();
    reaches(&packer, Status::Completed).await;

    // The second fork takes the second note again, and emits the same event while that is in the outbox.
    for (path, key) in [(ship.clone(), "2"), ("0/5".to_owned(), "3")] {
        let fork = run.fork(&path, key).await.unwrap();
        assert_eq!(ending(&fork).await, Ending::Completed("a b 7 Some(true)".to_owned()));
        assert_eq!(run.fork(&path, key).await.unwrap().id(), fork.id());
        Replay::of(&from_spans(&fork).await).job(|()| ORDER.saga(order(World::new(), ()))).unwrap();
    }
    let calls = world.calls();
    assert_eq!(world.names(), ["charge", "broken ship", "broken ship", "broken ship"]);
    assert!(calls[1].1 != calls[2].1 && calls[2].1 != calls[3].1, "a fork has new keys");
    assert_eq!(journal.take_events(9, DAY).await.unwrap().len(), 1);
    assert_eq!(run.status().await.unwrap(), Status::Compensated);
    assert_eq!(run.fork(&ship, "1").await.unwrap_err().kind(), ErrorKind::KeyReused);
    assert!(run.fork("9/9", "4").await.unwrap_err().to_string().contains("no step"));
}

#[tokio::test]
async fn a_fork_never_counts_on_a_command_that_was_undone() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let order = world.with(|world, ()| async move {
        world.call("check").await?;
        world.undoable("charge", "refund").await?;
        world.call("broken ship").await
    });
    let (_worker, run) = (brisk(&durable).flow(ORDER, order).start(), durable.start(ORDER, "1", &()).await.unwrap());
    reaches(&run, Status::Compensated).await;
    world.mend("broken ship");
    for name in ["broken ship", "refund"] {
        let error = run.fork(&path_of(&run, name).await, "2").await.unwrap_err();
        assert!(error.to_string().contains("fork from 0/1 or earlier"), "{error}");
    }
    for (path, key) in [("0/1".to_owned(), "2"), (path_of(&run, "charge").await, "3")] {
        assert_eq!(ending(&run.fork(&path, key).await.unwrap()).await.status(), Status::Completed);
    }
    assert_eq!(world.names()[4..], ["charge", "broken ship", "charge", "broken ship"]);
}
