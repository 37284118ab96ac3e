use std::fmt::Debug;
use std::future::poll_fn;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::runtime::{Builder, Runtime};
use tower_replay::run::Moment;
use tower_replay::{DivergenceKind, Fault, Recorder, Replay, ReplayError, Run, command};

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(4).enable_all().build().unwrap());

pub(crate) const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// How many cases a property test makes: `TOWER_REPLAY_CASES`, if that is set.
pub(crate) fn cases(usual: u64) -> u64 {
    std::env::var("TOWER_REPLAY_CASES").map_or(usual, |cases| cases.parse().unwrap())
}

/// A job with no input.
pub(crate) trait Job<T>: Fn() -> Self::Future + Clone + Send + 'static {
    type Future: Future<Output = Result<T, Fault>> + Send + 'static;
}

impl<T, F: Fn() -> Fut + Clone + Send + 'static, Fut: Future<Output = Result<T, Fault>> + Send + 'static> Job<T> for F {
    type Future = Fut;
}

/// Records `count` runs of a job, several at a time, on a multi-thread runtime.
pub(crate) fn record_many<T: Serialize + Send + 'static>(
    recorder: &Recorder,
    count: usize,
    job: impl Job<T>,
) -> Vec<Run> {
    RUNTIME.block_on(async {
        let start = |_| {
            let job = job.clone();
            tokio::spawn(recorder.run("job", (), move |()| job()))
        };
        stream::iter(0..count).map(start).buffer_unordered(16).count().await;
        recorder.shutdown().await.unwrap();
        recorder.runs().await.unwrap()
    })
}

pub(crate) fn record_with<T: Serialize + Send + 'static>(recorder: &Recorder, job: impl Job<T>) -> Run {
    record_many(recorder, 1, job).remove(0)
}

pub(crate) fn record<T: Serialize + Send + 'static>(job: impl Job<T>) -> Run {
    record_with(&Recorder::in_memory(), job)
}

/// Records a job on a paused clock, where its timers are exact and take no time.
pub(crate) fn record_paused<T: Serialize + Send + 'static>(job: impl Job<T>) -> Run {
    let recorder = Recorder::in_memory();
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(async {
        _ = recorder.run("job", (), move |()| job()).await;
        // Lets the job's own tasks end.
        tokio::time::sleep(ms(1000)).await;
    });
    RUNTIME.block_on(recorder.runs()).unwrap().remove(0)
}

pub(crate) fn replay<T: Serialize + Send + 'static>(
    run: &Run,
    job: impl Job<T>,
) -> Result<Result<T, Fault>, ReplayError> {
    Replay::of(run).job(move |()| job()).map(|replayed| replayed.into_output())
}

/// Records a job, and gives the run with what its strict replay returned.
pub(crate) fn round_trip<T: Serialize + Send + 'static>(job: impl Job<T>) -> (Run, Result<T, Fault>) {
    let run = record(job.clone());
    let output = replay(&run, job).unwrap();
    (run, output)
}

#[track_caller]
pub(crate) fn kind_of<T: Debug>(result: Result<T, ReplayError>) -> DivergenceKind {
    result.unwrap_err().divergence().unwrap().kind()
}

/// Each step with the order, the poll and the time of its beginning and its end.
pub(crate) fn events(run: &Run) -> String {
    let moment = |moment: Moment| format!("#{} p{} {:?}", moment.order, moment.poll, moment.at);
    run.steps.iter().map(|step| format!("{step}  [{} .. {}]\n", moment(step.begin), moment(step.end))).collect()
}

/// Each step as `path name`.
pub(crate) fn outline(run: &Run) -> Vec<String> {
    run.steps.iter().map(|step| format!("{} {}", step.path, step.name)).collect()
}

/// Is pending once, and wakes its task from inside that poll. tokio's `yield_now` wakes it only afterwards.
pub(crate) fn wake_once() -> impl Future<Output = ()> + Send {
    let mut is_first = true;
    poll_fn(move |cx| {
        if !std::mem::take(&mut is_first) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Takes a random time, in one of the ways that real calls do, and gives a random number.
pub(crate) async fn outside_world() -> u64 {
    match fastrand::u8(0..10) {
        0..=2 => {}
        3..=4 => tokio::task::yield_now().await,
        5..=6 => tokio::time::sleep(ms(fastrand::u64(0..2))).await,
        wakes => {
            for _ in 0..1 + wakes / 9 {
                let pause = Duration::from_micros(fastrand::u64(0..800));
                tokio::task::spawn_blocking(move || std::thread::sleep(pause)).await.unwrap();
            }
        }
    }
    fastrand::u64(0..1000)
}

/// A command with a random latency and a random answer.
#[track_caller]
pub(crate) fn call(name: &'static str, id: u64) -> impl Future<Output = u64> + Send {
    command(name).arg("id", &id).run_infallible(outside_world)
}

/// A command that is never ready at its first poll, and gives `result`.
#[track_caller]
pub(crate) fn step(
    name: &'static str,
    id: u64,
    result: Result<u64, &'static str>,
) -> impl Future<Output = Result<u64, Fault>> + Send {
    command(name).arg("id", &id).run(move || async move {
        tokio::task::yield_now().await;
        result.map_err(Fault::new)
    })
}

/// A list that clones share.
#[derive(Debug)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Gives the new length.
    pub(crate) fn push(&self, entry: T) -> usize {
        let mut entries = self.0.lock().unwrap();
        entries.push(entry);
        entries.len()
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Makes a job of a block, with a clone of each of the listed variables for each run.
macro_rules! job {
    ([$($shared:ident),*] $($body:tt)*) => {{
        $(let $shared = $shared.clone();)*
        move || {
            $(let $shared = $shared.clone();)*
            #[allow(unreachable_code, reason = "some jobs never end")]
            async move { Ok::<_, tower_replay::Fault>({ $($body)* }) }
        }
    }};
    ($($body:tt)*) => { $crate::support::job!([] $($body)*) };
}
pub(crate) use job;
