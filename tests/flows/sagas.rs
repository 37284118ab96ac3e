mod cancellation;
mod drivers;
mod interruptions;
mod nesting;
mod undos;

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::task::yield_now;
use tower_replay::driver::{Begun, Decision, Driver, Event, Role, StepEnd, StepId, StepRequest, drive};
use tower_replay::hook::{Hook, RunInfo, StepInfo, Summary};
use tower_replay::run::{Answer, Outcome};
use tower_replay::{
    Answers, CancelHandle, ContextValue, Fault, Recorder, Replay, Retry, Run, SagaError, StoredError, command, context,
    idempotency_key, parallel, saga, sleep, spawn, timeout, undoable, with_context,
};

use crate::support::{Job, Log, RUNTIME, job, ms, outline, outside_world, record, record_many, record_with, replay};

/// The outside world: what was really done, in order.
#[derive(Clone)]
struct World(Log<String>);

impl World {
    fn new() -> Self {
        Self(Log::new())
    }

    fn log(&self) -> Vec<String> {
        self.0.entries()
    }

    /// Books `item` once `ready` is. The undo of an item whose name starts with `stuck` breaks.
    #[track_caller]
    fn book_after<F>(&self, item: &'static str, ready: F) -> impl Future<Output = Result<String, Fault>> + Send + use<F>
    where
        F: Future + Send + 'static,
    {
        let (log, world) = (self.0.clone(), self.clone());
        command("book").arg("item", item).undo(move |item| world.cancel(item)).run(move || async move {
            ready.await;
            log.push(format!("+{item}"));
            Ok(item.to_owned())
        })
    }

    #[track_caller]
    fn book(&self, item: &'static str) -> impl Future<Output = Result<String, Fault>> + Send + use<> {
        self.book_after(item, outside_world())
    }

    fn cancel(self, item: String) -> impl Future<Output = Result<(), Fault>> + Send {
        command("cancel").arg("item", &item).run(move || async move {
            outside_world().await;
            if item.starts_with("stuck") {
                return Err(Fault::new(format!("{item} is final")));
            }
            self.0.push(format!("-{item}"));
            Ok(())
        })
    }

    /// An ordinary command.
    async fn plain(&self, name: &'static str, ready: impl Future) -> Result<(), Fault> {
        command(name).run(|| ready.map(|_| Ok(_ = self.0.push(name.to_owned())))).await
    }
}

async fn refuse() -> Result<(), Fault> {
    command("refuse").run(|| yield_now().map(|()| Err(Fault::new("sold out")))).await
}

/// A point that one piece of code waits for another to reach.
#[derive(Clone, Default)]
struct Cue(Arc<Notify>);

impl Cue {
    fn give(&self) {
        self.0.notify_one();
    }

    fn wait(&self) -> impl Future<Output = ()> + Send + use<> {
        let cue = self.0.clone();
        async move { cue.notified().await }
    }

    /// Waits for the cue, and then for long enough that code which does not wait for this would overtake it.
    fn linger(&self) -> impl Future<Output = ()> + Send + use<> {
        self.wait().then(|()| tokio::time::sleep(ms(20)))
    }
}

fn told<T>(ending: Result<T, SagaError<Fault>>) -> String {
    ending.map_or_else(|error| error.to_string(), |_| "completed".to_owned())
}

async fn book_all(world: &World, items: &[&'static str]) -> Result<(), Fault> {
    for item in items {
        world.book(item).await?;
    }
    Ok(())
}

const UNDONE: &str = "the saga was undone: sold out";
const CANCELLED: &str = "the saga was cancelled, and undone";

/// Runs a flow outside any run and in one, and replays it. Each has the same ending, and the replay has no effects.
#[track_caller]
fn check<Fut>(flow: fn(World) -> Fut, ending: &str, effects: &[&str]) -> Run
where
    Fut: Future<Output = String> + Send + 'static,
{
    let world = World::new();
    assert_eq!(RUNTIME.block_on(flow(world.clone())), ending);
    RUNTIME.block_on(async {
        // Nothing else waits for the undos of a saga that was dropped outside any run.
        let all_done = async {
            while world.log().len() < effects.len() {
                tokio::time::sleep(ms(1)).await;
            }
        };
        _ = tokio::time::timeout(ms(10_000), all_done).await;
    });
    assert_eq!(world.log(), effects, "outside any run");

    let world = World::new();
    let job = job!([world] flow(world).await);
    let run = record(job.clone());
    assert_eq!(replay(&run, job).unwrap().unwrap(), ending);
    assert_eq!(world.log(), effects, "in a run");
    run
}
