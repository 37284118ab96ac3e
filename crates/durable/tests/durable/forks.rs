//! Forking a run from a step.

use tower_replay::{Fault, Replay, Retry, timeout};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Handle, Status, child, data, emit, launch, receive};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, from_spans, reaches};

on_each_journal!(
    a_fork_has_the_earlier_steps_and_makes_the_rest_anew,
    only_one_fork_takes_over_an_undo,
    a_fork_has_the_data_of_its_step_and_the_keys_of_undone_children,
);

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

async fn only_one_fork_takes_over_an_undo(backend: Backend) {
    let (durable, world) = (backend.durable().await, World::new());
    let order = world.with(|world, ()| async move {
        world.undoable("charge", "refund").await?;
        receive::<()>("go").await?;
        world.call("broken ship").await
    });
    let (_worker, run) = (brisk(&durable).flow(ORDER, order).start(), durable.start(ORDER, "1", &()).await.unwrap());
    reaches(&run, Status::Waiting).await;
    run.terminate().await.unwrap();
    let wait = path_of(&run, "receive go").await;
    let (one, other) = tokio::join!(run.fork(&wait, "2"), run.fork(&wait, "3"));
    assert!(one.is_ok() != other.is_ok(), "{one:?} {other:?}");
    let fork = one.or(other).unwrap();
    fork.signal("go", &()).await.unwrap();
    reaches(&fork, Status::Compensated).await;

    // Another would ship an order that has been refunded, or refund it twice.
    let error = run.fork(&wait, "4").await.unwrap_err().to_string();
    assert!(error.contains(&format!("run {} is a fork", fork.id())), "{error}");
    assert!(fork.fork(&wait, "4").await.unwrap_err().to_string().contains("has been undone"));
    assert_eq!(run.fork(&wait, &fork.row().await.unwrap().key.unwrap()).await.unwrap().id(), fork.id());
    assert_eq!(world.names(), ["charge", "broken ship", "refund"]);

    // Nor does one refund an order that was shipped.
    world.mend("broken ship");
    let shipped = durable.prepare(ORDER, "5", &()).start_with_signal("go", &()).await.unwrap();
    reaches(&shipped, Status::Completed).await;
    assert!(shipped.fork(&wait, "6").await.unwrap_err().to_string().contains("the run has completed"));
}

async fn a_fork_has_the_data_of_its_step_and_the_keys_of_undone_children(backend: Backend) {
    async fn order(world: World, (): ()) -> Result<String, Fault> {
        data::set("stage", "paid").await?;
        data::set("coupon", &()).await?;
        data::get::<()>("coupon").await?;
        data::increment("tries", 1).await?;
        world.call("check").await?;
        let seen = (
            data::get::<String>("stage").await?,
            data::get::<()>("coupon").await?,
            data::get::<bool>("labelled").await?,
            data::get::<i64>("parcels").await?,
        );
        data::set("stage", "shipping").await?;
        data::delete("coupon").await?;
        data::set("labelled", &true).await?;
        let sums = (data::increment("tries", 10).await?, data::increment("parcels", 1).await?);
        launch(PACK, &()).key("parcel").child().await?.result().await?;
        Ok(format!("{seen:?} {sums:?}"))
    }
    let (durable, world) = (backend.durable().await, World::new());
    let pack = world.with(|world, ()| async move { world.call("broken pack").await.map(|_| 1) });
    let _worker = brisk(&durable).flow(ORDER, world.with(order)).flow(PACK, pack).start();
    let run = durable.start(ORDER, "1", &()).await.unwrap();
    reaches(&run, Status::Compensated).await;
    world.mend("broken pack");
    let fork = run.fork(&path_of(&run, "check").await, "2").await.unwrap();
    assert_eq!(ending(&fork).await, Ending::Completed(r#"(Some("paid"), Some(()), None, None) (11, 1)"#.to_owned()));
    assert_eq!(fork.data().await.unwrap(), run.data().await.unwrap());
}

#[tokio::test]
async fn a_fork_never_charges_under_the_key_of_a_charge_that_was_refunded() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let order = world.with(|world, ()| async move {
        let block = || async { world.undoable("charge", "refund").await.and(world.call("broken ship").await) };
        Retry::times(0).delay(MILLI).run(block).await
    });
    let (_worker, run) = (brisk(&durable).flow(ORDER, order).start(), durable.start(ORDER, "1", &()).await.unwrap());
    reaches(&run, Status::Compensated).await;
    world.mend("broken ship");
    let error = run.fork(&path_of(&run, "charge").await, "2").await.unwrap_err().to_string();
    let block = error.split("fork from ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
    assert_eq!(ending(&run.fork(block, "2").await.unwrap()).await.status(), Status::Completed);
    let charges = Vec::from_iter(world.calls().into_iter().filter(|(name, _)| name == "charge"));
    assert!(matches!(&charges[..], [first, second] if first != second), "{charges:?}");
}

#[tokio::test]
async fn a_fork_never_counts_on_a_child_that_was_undone_and_has_the_keys_of_signals() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let order = |()| async {
        child(PACK, &()).await?;
        Ok::<_, Fault>(receive::<String>("note").await? + &receive::<String>("note").await?)
    };
    let pack = world.with(|world, ()| async move { world.undoable("charge", "refund").await.and(receive("go").await) });
    let _worker = brisk(&durable).flow(ORDER, order).flow(PACK, pack).start();
    let run = durable.prepare(ORDER, "1", &()).start_with_signal_once("note", "first", "a").await.unwrap();
    world.has_had(1).await;
    reaches(&run, Status::Waiting).await;
    run.cancel().await.unwrap();
    assert_eq!(ending(&run).await, Ending::Cancelled);
    assert!(run.fork("0/1", "2").await.unwrap_err().to_string().contains("fork from 0/0"));

    let fork = run.fork("0/0", "2").await.unwrap();
    fork.signal_once("note", "first", "a").await.unwrap();
    fork.signal_once("note", "second", "b").await.unwrap();
    assert_eq!(ending(&fork).await, Ending::Completed("ab".to_owned()));
}
