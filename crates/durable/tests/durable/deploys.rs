//! Runs that meet other code than they began with.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_replay::{Fault, Recorder, Replay, Retry, command, parallel, saga, spawn, timeout, undoable};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Handle, Status, changed, child, data, receive};

use crate::parking::after_a_deploy;
use crate::support::{Backend, DAY, MILLI, World, brisk, ending, mortal, reaches, recovery, report};

on_each_journal!(
    a_signal_that_does_not_read_parks_the_run_until_it_is_dropped,
    a_panic_parks_the_run_until_it_is_fixed
);

const JOB: Flow<(), ()> = Flow::new("job");

/// Runs `flow` until it waits, and then stops its worker.
async fn waiting<Fut>(durable: &Durable, flow: impl Fn(()) -> Fut + Send + Sync + 'static) -> Handle<()>
where
    Fut: Future<Output = Result<(), Fault>> + Send + 'static,
{
    let (run, worker) = (durable.start(JOB, "1", &()).await.unwrap(), brisk(durable).flow(JOB, flow).start());
    reaches(&run, Status::Waiting).await;
    worker.shutdown().await;
    run
}

async fn a_signal_that_does_not_read_parks_the_run_until_it_is_dropped(backend: Backend) {
    let (durable, world) = (backend.durable().await, World::new());
    let flow = world.with(|world, ()| async move {
        world.undoable("charge", "refund").await?;
        let counts = (receive::<u8>("count").await?, receive::<u8>("count").await?);
        world.call(&format!("{counts:?}")).await.map(drop)
    });
    let run = durable.start(JOB, "1", &()).await.unwrap();
    for count in [json!(1), json!("two"), json!(3)] {
        run.signal("count", &count).await.unwrap();
    }
    assert_eq!(run.drop_signal("count").await.unwrap_err().kind(), ErrorKind::NotParked);
    let _worker = brisk(&durable).flow(JOB, flow).start();
    let report = report(&run).await;
    assert!(["`receive count`", "two", "drop_signal"].iter().all(|part| report.contains(part)), "{report}");
    assert_eq!(run.drop_signal("other").await.unwrap_err().kind(), ErrorKind::Invalid);
    run.drop_signal("count").await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed(()));
    assert_eq!(world.names(), ["charge", "(1, 3)"]);
}

#[tokio::test]
async fn an_output_or_data_that_no_longer_reads_parks_the_run_until_a_rollback() {
    #[derive(Serialize, Deserialize)]
    struct Parcel {
        carrier: String,
    }
    async fn order<Output: Serialize + DeserializeOwned, Entry: Serialize + DeserializeOwned>(
        world: World,
        (): (),
    ) -> Result<(), Fault> {
        world.undoable("charge", "refund").await?;
        data::set("parcel", &9).await?;
        let shipping = child(Flow::<(), Output>::new("ship"), &()).await?;
        receive::<()>("delivered").await?;
        shipping.result().await?;
        data::get::<Entry>("parcel").await.map(drop)
    }
    let (durable, world) = (Durable::in_memory(), World::new());
    let _shipper = brisk(&durable).flow(Flow::new("ship"), |()| async { Ok::<_, Fault>(9) }).start();
    let run = waiting(&durable, world.with(order::<u32, u32>)).await;
    run.signal("delivered", &()).await.unwrap();

    let _first = brisk(&durable).flow(JOB, world.with(order::<Parcel, Parcel>)).start();
    assert!(report(&run).await.contains("`await ship`"));
    let _second = brisk(&durable).flow(JOB, world.with(order::<u32, Parcel>)).start();
    crate::support::until(async || {
        run.try_ending().await.is_err_and(|error| error.to_string().contains("`get parcel`"))
    })
    .await;
    let _rolled_back = brisk(&durable).flow(JOB, world.with(order::<u32, u32>)).start();
    assert_eq!(recovery(&run).await, Ending::Completed(()));
    assert_eq!(world.names(), ["charge"]);
}

async fn a_panic_parks_the_run_until_it_is_fixed(backend: Backend) {
    const BUGGY: Flow<u8, ()> = Flow::new("buggy");
    async fn flow(world: World, place: u8, has_bug: bool) -> Result<(), Fault> {
        let bug = move |at: u8| {
            if has_bug && at == place {
                std::panic::resume_unwind(Box::new("a new bug"));
            }
        };
        world.undoable("charge", "refund").await?;
        bug(0);
        let inner = saga("inner").run(async {
            world.undoable("book", "unbook").await?;
            bug(1);
            // The timer and the other branch are dropped as the panic unwinds.
            let branch = async |at: u8| world.call("pack").await.map(|_| bug(at));
            timeout(DAY, parallel([2, 3]).run(branch)).await?
        });
        inner.await?;
        spawn(async move { bug(4) }).await?;
        let failing = saga("failing").run(async {
            undoable("hold", world.call("hold"), move |_| async move {
                bug(5);
                Ok::<_, Fault>(())
            })
            .await?;
            Err::<(), _>(Fault::new("refused"))
        });
        assert_eq!(failing.await.unwrap_err().ending(), "compensated");
        Ok(())
    }
    for place in 0..6 {
        let (durable, world) = (backend.durable().await, World::new());
        let worker = |has_bug| {
            let world = world.clone();
            brisk(&durable).flow(BUGGY, move |place| flow(world.clone(), place, has_bug)).start()
        };
        let (run, buggy) = (durable.start(BUGGY, "1", &place).await.unwrap(), worker(true));
        assert!(report(&run).await.contains("the flow panicked: a new bug"));
        run.resume().await.unwrap();
        assert!(report(&run).await.contains("a new bug"), "the same code parks it again");
        buggy.shutdown().await;
        let _fixed = worker(false);
        assert_eq!(recovery(&run).await, Ending::Completed(()));
        assert_eq!(world.names(), ["charge", "book", "pack", "pack", "hold"], "a panic at {place}");
        run.resume().await.expect("it counts as resumed");
    }
}

async fn mail(world: World, to: serde_json::Value, limit: Duration) -> Result<(), Fault> {
    command("mail").arg("to", &to).run(|| world.effect("mail".into())).await?;
    timeout(limit, receive("go")).await?
}

#[tokio::test]
async fn a_new_timeout_and_an_empty_field_change_nothing() {
    let (durable, world) = (Durable::in_memory(), World::new());
    let run = waiting(&durable, world.with(|world, ()| mail(world, json!([{"name": "Ada"}]), DAY))).await;
    let after = |world, ()| mail(world, json!([{"name": "Ada", "title": null, "tags": []}]), Duration::ZERO);
    let _worker = brisk(&durable).flow(JOB, world.with(after)).start();
    run.signal("other", &()).await.unwrap();
    reaches(&run, Status::Waiting).await;
    run.signal("go", &()).await.unwrap();
    assert_eq!((ending(&run).await, world.names().len()), (Ending::Completed(()), 1));
}

#[tokio::test]
async fn a_field_with_a_value_or_another_item_parks_the_run() {
    let before = |world, ()| mail(world, json!([{"name": "Ada"}]), DAY);
    let (field, item) = tokio::join!(
        after_a_deploy(before, |world, ()| mail(world, json!([{"name": "Ada", "title": "Dr"}]), DAY)),
        after_a_deploy(before, |world, ()| mail(world, json!([{"name": "Ada"}, null]), DAY)),
    );
    assert!(field.contains("title") && item.contains("other arguments"), "{field}{item}");
}

#[tokio::test]
async fn a_new_field_gives_a_retried_block_no_new_key() {
    async fn flow(world: World, order: serde_json::Value) -> Result<(), Fault> {
        let attempts = std::sync::atomic::AtomicUsize::new(0);
        let block = || async {
            command("pay").arg("order", &order).run(|| world.clone().effect("slow pay".into())).await?;
            world.call(["broken", "last"][attempts.fetch_add(1, std::sync::atomic::Ordering::Relaxed)]).await
        };
        Retry::times(1).delay(MILLI).run(block).await.map(drop)
    }
    let (durable, world) = (Durable::in_memory(), World::new());
    let worker = mortal(&durable).flow(JOB, world.with(|world, ()| flow(world, json!({"id": 1})))).start();
    let run = durable.start(JOB, "1", &()).await.unwrap();
    world.has_had(1).await;
    worker.abort().await;
    world.let_go();
    let _worker =
        brisk(&durable).flow(JOB, world.with(|world, ()| flow(world, json!({"id": 1, "note": null})))).start();
    assert_eq!(ending(&run).await, Ending::Completed(()));
    let calls = world.calls();
    assert_eq!(world.names(), ["slow pay", "slow pay", "broken", "slow pay", "last"]);
    assert_eq!((&calls[1], &calls[3]), (&calls[0], &calls[0]));
}

#[tokio::test]
async fn a_marker_sends_each_run_down_its_own_side() {
    async fn flow(world: World, is_audited: fn() -> bool) -> Result<(), Fault> {
        for _ in 0..2 {
            world.call(if is_audited() { "audit" } else { "skip" }).await?;
            receive::<()>("go").await?;
        }
        Ok(())
    }
    let marked = |world, ()| flow(world, || changed("audit"));
    let (recorder, world) = (Recorder::in_memory(), World::new());
    let durable = Durable::in_memory().with_recorder(&recorder);
    let old = waiting(&durable, world.with(|world, ()| flow(world, || false))).await;

    let worker = brisk(&durable).flow(JOB, world.with(marked)).start();
    let new = durable.start(JOB, "2", &()).await.unwrap();
    for run in [&new, &old] {
        reaches(run, Status::Waiting).await;
        run.signal("go", &()).await.unwrap();
        reaches(run, Status::Waiting).await;
    }
    old.signal("go", &()).await.unwrap();
    assert_eq!(ending(&old).await, Ending::Completed(()));
    worker.shutdown().await;

    let worker = brisk(&durable).flow(JOB, world.with(|world, ()| flow(world, || true))).start();
    new.signal("go", &()).await.unwrap();
    assert_eq!(ending(&new).await, Ending::Completed(()), "the marker can be removed");
    worker.shutdown().await;
    assert_eq!(world.names(), ["skip", "audit", "audit", "skip"], "the old run keeps to its side");
    let runs = recorder.runs().await.unwrap();
    assert_eq!(runs.len(), 2);
    for run in runs {
        Replay::of(&run).job(move |()| JOB.saga(marked(World::new(), ()))).unwrap();
    }
}

#[tokio::test]
async fn a_step_that_moves_from_one_marker_to_another_is_made_once() {
    async fn flow(world: World, is_new: bool) -> Result<(), Fault> {
        let bills_first = || is_new && changed("bill first");
        if bills_first() {
            world.call("bill").await?;
        }
        receive::<()>("packed").await?;
        if !bills_first() {
            world.call("bill").await?;
        }
        // The run is resumed once more, with both markers behind it.
        tower_replay::sleep(MILLI).await;
        Ok(())
    }
    for began_new in [false, true] {
        let (recorder, world) = (Recorder::in_memory(), World::new());
        let durable = Durable::in_memory().with_recorder(&recorder);
        let before = world.clone();
        let run = waiting(&durable, move |()| flow(before.clone(), began_new)).await;
        run.signal("packed", &()).await.unwrap();
        let worker = brisk(&durable).flow(JOB, world.with(|world, ()| flow(world, true))).start();
        assert_eq!((ending(&run).await, world.names()), (Ending::Completed(()), vec!["bill".to_owned()]));
        worker.shutdown().await;
        Replay::of(&recorder.runs().await.unwrap()[0]).job(|()| JOB.saga(flow(World::new(), true))).unwrap();
    }
}

#[tokio::test]
async fn a_key_gives_the_same_run_after_its_input_gained_an_empty_field() {
    let (durable, flow) = (Durable::in_memory(), Flow::<_, ()>::new("job"));
    let run = durable.start(flow, "1", &json!({"id": 1})).await.unwrap();
    assert_eq!(durable.start(flow, "1", &json!({"id": 1, "note": null})).await.unwrap().id(), run.id());
    let error = durable.start(flow, "1", &json!({"id": 1, "note": "gift"})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KeyReused);
}
