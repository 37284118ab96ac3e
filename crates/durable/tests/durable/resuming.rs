//! Starting a run, and resuming it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use tower_replay::pipeline::Pipeline;
use tower_replay::{ContextValue, Fault, Retry, capture, command, context, now, spawn_blocking, with_context};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Status, child, receive};

use crate::support::{Backend, MILLI, World, brisk, ending, mortal, reaches};

on_each_journal!(a_key_gives_one_run, only_the_command_in_flight_runs_again, values_come_back_exactly);

const ECHO: Flow<HashMap<String, u32>, usize> = Flow::new("echo");
const JOB: Flow<(), String> = Flow::new("job");

async fn a_key_gives_one_run(backend: Backend) {
    let durable = backend.durable().await;
    let input = |size: u32| (0..size).map(|number| (number.to_string(), number)).collect::<HashMap<_, _>>();
    let run = durable.start(ECHO, "key", &input(20)).await.unwrap();
    assert_eq!(run.try_ending().await.unwrap(), None);
    assert_eq!(durable.start(ECHO, "key", &input(20)).await.unwrap().id(), run.id());
    assert_eq!(durable.start(ECHO, "key", &input(21)).await.unwrap_err().kind(), ErrorKind::KeyReused);
    for key in ["", "a\0b", &"k".repeat(513)] {
        assert_eq!(durable.start(ECHO, key, &input(1)).await.unwrap_err().kind(), ErrorKind::Invalid);
    }

    let _worker = brisk(&durable).flow(ECHO, |input| async move { Ok::<_, Fault>(input.len()) }).start();
    assert_eq!(ending(&run).await, Ending::Completed(20));
    let again = durable.start(ECHO, "key", &input(20)).await.unwrap();
    assert_eq!(again.try_ending().await.unwrap(), Some(Ending::Completed(20)));
    let unknown = durable.handle::<()>(tower_replay::run::RunId(1));
    assert_eq!(unknown.ending().await.unwrap_err().kind(), ErrorKind::NotFound);
}

/// Crashes a worker once the world has had this many calls, and lets another finish the run.
async fn crash_after<Fut>(backend: Backend, calls: usize, flow: fn(World, ()) -> Fut) -> (World, String)
where
    Fut: Future<Output = Result<String, Fault>> + Send + 'static,
{
    let (durable, world) = (backend.durable().await, World::new());
    let run = durable.start(JOB, "1", &()).await.unwrap();
    let worker = mortal(&durable).flow(JOB, world.with(flow)).start();
    world.has_had(calls).await;
    worker.abort().await;
    world.let_go();
    let _worker = brisk(&durable).flow(JOB, world.with(flow)).start();
    (world, ending(&run).await.into_result().unwrap())
}

async fn only_the_command_in_flight_runs_again(backend: Backend) {
    let (world, _) = crash_after(backend, 2, |world, ()| async move {
        world.call("first").await?;
        world.call(&format!("slow {:?} {}", now(), tower_replay::uuid())).await?;
        world.call("last").await
    })
    .await;
    let calls = world.calls();
    assert_eq!((calls.len(), &*calls[0].0, &*calls[3].0), (4, "first", "last"));
    assert_eq!(calls[1], calls[2], "the time, the random value and the key are the same");
}

#[tokio::test]
async fn a_retried_block_keeps_its_keys_across_a_resume() {
    let (world, _) = crash_after(Backend::Memory, 4, |world, ()| async move {
        let attempts = AtomicUsize::new(0);
        let block = || async {
            world.call("write").await?;
            world.call(if attempts.fetch_add(1, Relaxed) == 0 { "broken" } else { "slow" }).await
        };
        Retry::times(1).delay(MILLI).run(block).await
    })
    .await;
    let calls = world.calls();
    assert_eq!(world.names(), ["write", "broken", "write", "slow", "slow"]);
    assert_eq!((&calls[0], &calls[3]), (&calls[2], &calls[4]));
}

#[tokio::test]
async fn tokio_timers_blocking_threads_and_inner_commands_resume() {
    let (world, output) = crash_after(Backend::Memory, 3, |world, ()| async move {
        world.call("first").await?;
        tokio::time::sleep(30 * MILLI).await;
        tokio::task::yield_now().await;
        let hash = spawn_blocking(|| capture("hash", || 42)).await.map_err(Fault::of)?;
        command("outer").run(|| async { world.call("inner").await.and(world.call("slow").await) }).await?;
        Ok(hash.to_string())
    })
    .await;
    assert_eq!(output, "42");
    assert_eq!(world.names(), ["first", "inner", "slow", "inner", "slow"]);
    assert_eq!(world.calls()[1..3], world.calls()[3..]);
}

#[tokio::test]
async fn a_thread_that_is_far_slower_on_resume_parks_nothing() {
    let (_, output) = crash_after(Backend::Memory, 1, |world, ()| async move {
        let pause = if world.calls().is_empty() { 0 } else { 2500 };
        spawn_blocking(move || std::thread::sleep(pause * MILLI)).await.map_err(Fault::of)?;
        world.call("slow").await.map(|_| "done".to_owned())
    })
    .await;
    assert_eq!(output, "done");
}

#[tokio::test]
async fn a_pipeline_resumes() {
    let (world, output) = crash_after(Backend::Memory, 6, |world, ()| async move {
        let items = futures_util::stream::iter(["a", "b", "slow", "c", "d", "e"].map(|name| Ok(name.to_owned())));
        let stage = tower_replay::pipeline::Stage::new("call").limit(8);
        let outputs: Vec<_> =
            Pipeline::<_, Fault, _>::new(items).stage(stage, move |name: String| world.call(&name)).collect().await?;
        Ok(outputs.iter().map(|output| &output[..1]).collect())
    })
    .await;
    assert_eq!(output, "abscde");
    assert_eq!(world.names().iter().filter(|name| *name == "slow").count(), 2);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Awkward {
    Unit,
    Parts(u128, Option<Option<u8>>, Vec<u8>, String),
}

async fn values_come_back_exactly(backend: Backend) {
    const KEEP: Flow<Awkward, (Awkward, Awkward, usize)> = Flow::new("keep'); --");
    let parts = || Awkward::Parts(u128::MAX, Some(None), vec![0, 255], "\0'\"\\ 🦀".to_owned());
    let durable = backend.durable().await;
    let keep = move |input| async move {
        let output = command("odd \0 name").run_infallible(|| async { parts() }).await;
        // Far over what a recorder would keep.
        let large = command("large").run_infallible(|| async { "x".repeat(2 << 20) }).await;
        receive::<()>("go").await?;
        Ok::<_, Fault>((input, output, large.len()))
    };
    let _worker = brisk(&durable).flow(KEEP, keep).start();
    let run = durable.start(KEEP, "'; --", &Awkward::Unit).await.unwrap();
    reaches(&run, Status::Waiting).await;
    run.signal("go", &()).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed((Awkward::Unit, parts(), 2 << 20)));
}

#[derive(Clone, Serialize, Deserialize)]
struct Tenant(String);

impl ContextValue for Tenant {
    const NAME: &str = "tenant";
}

#[tokio::test]
async fn context_values_reach_the_run_and_its_children() {
    const INNER: Flow<(), String> = Flow::new("inner");
    let durable = Durable::in_memory();
    let _worker = brisk(&durable)
        .flow(JOB, |()| async { child(INNER, &()).await?.result().await })
        .flow(INNER, |()| async { context::<Tenant>().map(|tenant| tenant.0).ok_or(Fault::new("no tenant")) })
        .start();
    let run = with_context(Tenant("acme".into()), durable.start(JOB, "1", &())).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed("acme".to_owned()));
}

#[tokio::test]
async fn a_long_run_resumes_in_one_pass() {
    let (durable, passes) = (Durable::in_memory(), Arc::new(AtomicUsize::new(0)));
    let counted = passes.clone();
    let flow = move |()| {
        counted.fetch_add(1, Relaxed);
        async {
            let steps =
                |number: u32| command("step").arg("number", &number).run(move || async move { Ok::<_, Fault>(number) });
            let sum: u32 = tower_replay::parallel(0..1500).limit(50).run(steps).await?.into_iter().sum();
            receive::<()>("go").await.map(|()| sum.to_string())
        }
    };
    let _worker = brisk(&durable).flow(JOB, flow).start();
    let run = durable.start(JOB, "1", &()).await.unwrap();
    reaches(&run, Status::Waiting).await;
    run.signal("go", &()).await.unwrap();
    assert_eq!((ending(&run).await, passes.load(Relaxed)), (Ending::Completed("1124250".to_owned()), 2));
}

#[tokio::test]
async fn the_undos_of_a_repeated_command_share_a_key_also_across_a_resume() {
    let (world, _) = crash_after(Backend::Memory, 9, |world, ()| async move {
        let attempts = AtomicUsize::new(0);
        let block = || async {
            let attempt = attempts.fetch_add(1, Relaxed);
            world.undoable("charge", "refund").await?;
            let undoer = world.clone();
            let release = move |_| async move {
                undoer.call("release").await?;
                if attempt == 0 { undoer.call("slow").await.map(drop) } else { Ok(()) }
            };
            tower_replay::undoable("hold", world.call(&format!("hold {attempt}")), release).await?;
            if attempt == 0 { world.call("broken").await.map(drop) } else { Ok(()) }
        };
        let order = async {
            Retry::times(1).delay(MILLI).run(block).await?;
            Err::<(), _>(Fault::new("refused"))
        };
        Ok(tower_replay::saga("order").run(order).await.unwrap_err().ending().to_owned())
    })
    .await;
    let is_repeat = |wanted: &str| {
        let keys: Vec<_> = world.calls().into_iter().filter(|(name, _)| name == wanted).collect();
        assert_eq!(keys.len(), 2, "{wanted}");
        keys[0] == keys[1]
    };
    assert_eq!(["charge", "refund", "release"].map(is_repeat), [true, true, false]);
}
