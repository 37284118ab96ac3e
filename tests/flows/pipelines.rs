//! Pipelines. Those that depend on time run on a paused clock.

mod batches;
mod failures;
mod recording;
mod stages;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde::Serialize;
use tower_replay::{Fault, Recorder, Run, command};

use crate::support::{Job, ms, replay};

/// A command that gives `id` after this many milliseconds.
#[track_caller]
fn after(name: &'static str, id: u64, milliseconds: u64) -> impl Future<Output = Result<u64, Fault>> + Send {
    command(name).arg("id", &id).run(move || async move {
        tokio::time::sleep(ms(milliseconds)).await;
        Ok(id)
    })
}

/// Records a job on the test's own runtime, and checks that its replay ends as it did live.
async fn live_and_replayed<T>(job: impl Job<T>) -> (Run, Result<T, Fault>)
where
    T: Serialize + PartialEq + std::fmt::Debug + Send + 'static,
{
    let recorder = Recorder::in_memory();
    let live = recorder.run("job", (), |()| job()).await;
    let run = recorder.runs().await.unwrap().remove(0);
    assert_eq!(replay(&run, job).unwrap(), live);
    (run, live)
}

/// How many things there are now, and the most that there have been.
#[derive(Default)]
struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    fn up(&self) {
        self.peak.fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    fn down(&self) {
        self.now.fetch_sub(1, SeqCst);
    }

    async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        self.up();
        let output = work.await;
        self.down();
        output
    }

    fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}
