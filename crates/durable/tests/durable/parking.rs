//! Runs that leave their journal.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tower_replay::{Fault, command, now, resource};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Status, data, emit, receive};

use crate::support::{Backend, World, brisk, ending, mortal, reaches, recovery, report};
use crate::tampered::{Mode, Tampered};

on_each_journal!(a_branch_on_an_unrecorded_read_parks_the_run_and_undoes_nothing);

const JOB: Flow<(), ()> = Flow::new("job");

type Invoice = Arc<Mutex<&'static str>>;

async fn send_invoice(world: World, invoice: Invoice, has_fix: bool) -> Result<(), Fault> {
    world.undoable("charge", "refund").await?;
    if *invoice.lock() != "draft" && !has_fix {
        return Err(Fault::new("the invoice is no draft"));
    }
    let save = || async {
        *invoice.lock() = "sent";
        world.effect("slow save".into()).await
    };
    command("save").run(save).await.map(drop)
}

async fn a_branch_on_an_unrecorded_read_parks_the_run_and_undoes_nothing(backend: Backend) {
    for save_has_finished in [true, false] {
        let (journal, world, invoice) = (backend.journal().await, World::new(), Invoice::new("draft".into()));
        let worker = |durable: &Durable, has_fix| {
            let (world, invoice) = (world.clone(), invoice.clone());
            mortal(durable).flow(JOB, move |()| send_invoice(world.clone(), invoice.clone(), has_fix)).start()
        };
        let (doomed, durable) = (Tampered::new(&journal, Mode::CrashBeforeClosing), Durable::shared(journal));
        let (run, first) =
            (durable.start(JOB, "1", &()).await.unwrap(), worker(&Durable::shared(doomed.clone()), false));
        world.has_had(2).await;
        if save_has_finished {
            world.let_go();
            doomed.crashed.notified().await;
        }
        first.abort().await;
        world.let_go();

        let second = worker(&durable, false);
        let report = report(&run).await;
        assert!(report.contains("save") && report.contains("Nothing was undone or repeated"), "{report}");
        second.shutdown().await;
        assert_eq!(world.names(), ["charge", "slow save"]);

        let _fixed = worker(&durable, true);
        run.resume().await.unwrap();
        assert_eq!(ending(&run).await, Ending::Completed(()));
        assert_eq!(world.names()[2..].concat(), if save_has_finished { "" } else { "slow save" });
    }
}

/// Runs `before` until it waits, and gives the report of resuming it as `after`.
pub(crate) async fn after_a_deploy<A, B>(before: fn(World, ()) -> A, after: fn(World, ()) -> B) -> String
where
    A: Future<Output = Result<(), Fault>> + Send + 'static,
    B: Future<Output = Result<(), Fault>> + Send + 'static,
{
    let (durable, world) = (Durable::in_memory(), World::new());
    let (run, worker) =
        (durable.start(JOB, "1", &()).await.unwrap(), brisk(&durable).flow(JOB, world.with(before)).start());
    reaches(&run, Status::Waiting).await;
    worker.shutdown().await;
    let calls = world.calls();
    assert_eq!(run.resume().await.unwrap_err().kind(), ErrorKind::NotParked);

    run.signal("go", &()).await.unwrap();
    let worker = brisk(&durable).flow(JOB, world.with(after)).start();
    let report = report(&run).await;
    worker.shutdown().await;
    assert_eq!(world.calls(), calls, "nothing ran");

    let _rolled_back = brisk(&durable).flow(JOB, world.with(before)).start();
    assert_eq!((recovery(&run).await, world.calls()), (Ending::Completed(()), calls));
    report
}

async fn charge(world: World, cents: u32) -> Result<(), Fault> {
    world.undoable("book", "unbook").await?;
    command("charge").arg("cents", &cents).run(|| world.effect("charge".into())).await?;
    receive("go").await
}

#[tokio::test]
async fn changed_code_parks_the_run_with_the_difference() {
    let before = |world, ()| charge(world, 100);
    let (arguments, extra, clock, panic) = tokio::join!(
        after_a_deploy(before, |world, ()| charge(world, 250)),
        after_a_deploy(before, |world, ()| async move { world.call("audit").await.and(charge(world, 100).await) }),
        after_a_deploy(before, |world, ()| async move { (now(), charge(world, 100).await).1 }),
        after_a_deploy(before, |world, ()| async move {
            world.undoable("book", "unbook").await?;
            std::panic::resume_unwind(Box::new("a new bug"))
        }),
    );
    assert!(["cents", "100", "250", "parking.rs"].iter().all(|part| arguments.contains(part)), "{arguments}");
    assert!(extra.contains("`audit`") && clock.contains("`now`") && panic.contains("charge"), "{extra}{clock}{panic}");
}

#[tokio::test]
async fn code_that_now_fails_parks_the_run_with_its_message() {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let before = |world, ()| charge(world, 100);
    let (error, panic, at_once) = tokio::join!(
        after_a_deploy(before, |world, ()| async move {
            world.undoable("book", "unbook").await?;
            Err(Fault::new("a new check"))
        }),
        after_a_deploy(before, |world, ()| async move {
            world.undoable("book", "unbook").await?;
            PANICS.fetch_add(1, Relaxed);
            std::panic::resume_unwind(Box::new("a new bug"))
        }),
        after_a_deploy(before, |_, ()| async { Err(Fault::new("a new check")) }),
    );
    for (report, parts) in [
        (error, ["now fails here", "a new check", "after `book`", "parking.rs"]),
        (panic, ["now panics here", "a new bug", "after `book`", "parking.rs"]),
        (at_once, ["now fails here", "a new check", "before its first command", "charge"]),
    ] {
        assert!(parts.iter().all(|part| report.contains(part)) && !report.contains("`undo`"), "{report}");
    }
    assert_eq!(PANICS.load(Relaxed), 1);
}

#[tokio::test]
async fn a_new_failure_in_an_inner_saga_is_reported_with_its_message() {
    async fn nested(world: World, way: u8) -> Result<(), Fault> {
        let inner = tower_replay::saga("payment").run(async {
            world.undoable("book", "unbook").await?;
            match way {
                0 => world.call("charge").await,
                1 | 2 => Err(Fault::new("a new check")),
                _ => std::panic::resume_unwind(Box::new("a new bug")),
            }
        });
        match inner.await {
            Err(error) if way != 2 => Err(error.into()),
            _ => receive("go").await,
        }
    }
    let before = |world, ()| nested(world, 0);
    let (passed_on, handled, panic) = tokio::join!(
        after_a_deploy(before, |world, ()| nested(world, 1)),
        after_a_deploy(before, |world, ()| nested(world, 2)),
        after_a_deploy(before, |world, ()| nested(world, 3)),
    );
    for (report, cause) in [(passed_on, "a new check"), (handled, "the saga `payment` now fails"), (panic, "a new bug")]
    {
        assert!(report.contains(cause) && report.contains("after `book`") && !report.contains("`undo`"), "{report}");
    }
}

#[tokio::test]
async fn an_answer_that_no_longer_reads_parks_the_run() {
    let before = |_, ()| async { (command("count").run_infallible(|| async { 7 }).await, receive("go").await).1 };
    let after = |_, ()| async { (command("count").run_infallible(|| async { true }).await, receive("go").await).1 };
    let report = after_a_deploy(before, after).await;
    assert!(report.contains("`count`") && report.contains("bool"), "{report}");
}

#[derive(Debug, Deserialize)]
struct Unstorable(u32);

impl Serialize for Unstorable {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("it holds a socket"))
    }
}

#[tokio::test]
async fn a_result_that_cannot_be_stored_parks_the_run_until_it_is_supplied() {
    const SUM: Flow<(), u32> = Flow::new("sum");
    let (durable, world) = (Durable::in_memory(), World::new());
    let flow = world.with(|world, ()| async move {
        let odd = command("odd").run(|| async {
            let done = world.clone().effect("odd".into()).await;
            while world.calls().len() < 2 {
                tokio::task::yield_now().await;
            }
            done.map(|_| Unstorable(1))
        });
        let (odd, _) = tokio::try_join!(odd, world.undoable("slow", "undo"))?;
        Ok::<_, Fault>(odd.0)
    });
    let (run, _worker) = (durable.start(SUM, "1", &()).await.unwrap(), brisk(&durable).flow(SUM, flow).start());
    world.has_had(2).await;
    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    assert_eq!(run.status().await.unwrap(), Status::Running, "the other command is left to finish");
    world.let_go();
    let first = report(&run).await;
    assert!(first.contains("step 0/0: `odd`") && first.contains("it holds a socket"), "{first}");

    run.resume().await.unwrap();
    assert!(report(&run).await.contains("`odd`"));
    assert_eq!(run.resume_with("9", &5).await.unwrap_err().kind(), ErrorKind::Invalid);
    run.resume_with("0/0", &5).await.unwrap();
    assert_eq!((ending(&run).await, world.names().len()), (Ending::Completed(5), 2));
}

#[tokio::test]
async fn what_a_journal_cannot_guarantee_parks_the_run_before_it_runs() {
    const MISUSE: Flow<u8, Option<Unstorable>> = Flow::new("misuse");
    let (durable, world) = (Durable::in_memory(), World::new());
    let flow = world.with(|world, way: u8| async move {
        world.undoable("book", "unbook").await?;
        match way {
            0 => drop(resource("begin", || world.effect("begin".into())).await?),
            1 => drop(command("send").arg("to", &Unstorable(0)).run(|| world.effect("send".into())).await?),
            _ => return Ok(Some(Unstorable(0))),
        }
        Ok::<_, Fault>(None)
    });
    let _worker = brisk(&durable).flow(MISUSE, flow).start();
    for (way, cause) in (0..).zip(["one command", "argument that cannot be stored", "output cannot be stored"]) {
        let report = report(&durable.start(MISUSE, cause, &way).await.unwrap()).await;
        assert!(report.contains(cause), "{report}");
    }
    assert_eq!(world.names(), ["book"; 3]);
}

#[tokio::test]
async fn a_durable_step_inside_a_command_is_an_error() {
    let durable = Durable::in_memory();
    let flow = |()| command("outer").run(|| async { emit("inside", &true).or(data::set("inside", &true).await) });
    let (_worker, run) = (brisk(&durable).flow(JOB, flow).start(), durable.start(JOB, "1", &()).await.unwrap());
    assert!(ending(&run).await.into_result().unwrap_err().message().contains("not inside a command"));
    assert!(run.data().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_transaction_is_one_command() {
    let durable = Durable::in_memory();
    let flow =
        |()| command("transfer").run(|| async { resource("begin", || async { Ok::<_, Fault>(()) }).await.map(drop) });
    let _worker = brisk(&durable).flow(JOB, flow).start();
    assert_eq!(ending(&durable.start(JOB, "1", &()).await.unwrap()).await, Ending::Completed(()));
}
