use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tower::BoxError;
use tower_replay::StoredError;

use super::Worker;
use super::delivery::{Deliver, Patience};
use super::intake::{Intake, work};
use crate::client::Durable;
use crate::engine::{Code, Setup};
use crate::error::{encode, is_name};
use crate::flow::{DEFAULT_QUEUE, Flow};
use crate::handle::Store;
use crate::journal::Event;
use crate::next::Next;

/// Longer than any process lives, and short enough to add to a clock.
const FOR_EVER: Duration = Duration::from_secs(1 << 30);

/// Sets up a [`Worker`].
///
/// | Setting | Default |
/// | --- | --- |
/// | [`queue`](Self::queue) | `default` |
/// | [`concurrency`](Self::concurrency) | 256 |
/// | [`queue_concurrency`](Self::queue_concurrency) | no limit |
/// | [`lease`](Self::lease) | 10 s |
/// | [`poll_interval`](Self::poll_interval) | 200 ms |
/// | [`linger`](Self::linger) | 1 s |
/// | [`shutdown_timeout`](Self::shutdown_timeout) | 30 s |
/// | [`retention`](Self::retention) | off |
/// | [`delivery_timeout`](Self::delivery_timeout) | 10 min |
/// | [`delivery_tries`](Self::delivery_tries) | 100 |
#[must_use = "a worker does nothing until `start` is called"]
pub struct WorkerBuilder {
    pub(super) setup: Setup,
    pub(super) intake: Intake,
    /// The names of its schedules.
    #[cfg(feature = "schedules")]
    pub(super) schedules: std::collections::HashSet<String>,
}

impl Durable {
    /// Sets up a worker, which takes the runs of the flows that it is given, unfinished ones included. It also
    /// tries each of their [parked](crate::Status::Parked) runs once, in case its code can take that further.
    pub fn worker(&self) -> WorkerBuilder {
        let Store { journal, notifier, recorder } = self.store.clone();
        let setup = Setup {
            journal,
            notifier,
            recorder,
            worker: rand::random(),
            resting: watch::Sender::new(0),
            flows: HashMap::new(),
            lease: Duration::from_secs(10),
            linger: Duration::from_secs(1),
            shutdown_timeout: Duration::from_secs(30),
            #[cfg(feature = "validate")]
            validation: Default::default(),
        };
        let intake = Intake {
            queue: DEFAULT_QUEUE.to_owned(),
            concurrency: 256,
            queue_concurrency: None,
            poll_interval: Duration::from_millis(200),
            retention: None,
            deliver: None,
            patience: Patience { timeout: Duration::from_secs(600), tries: 100 },
            chores: Vec::new(),
        };
        WorkerBuilder {
            setup,
            intake,
            #[cfg(feature = "schedules")]
            schedules: Default::default(),
        }
    }
}

impl WorkerBuilder {
    /// Gives a flow its code, which runs as the body of a [saga](tower_replay::saga).
    ///
    /// The code runs again from the top at each resume, so all that it takes from outside must come through a step.
    ///
    /// # Panics
    ///
    /// If a flow of that name has been given already.
    #[track_caller]
    pub fn flow<I, T, E, F, Fut>(self, flow: Flow<I, T>, code: F) -> Self
    where
        I: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
        E: StoredError + Send + 'static,
        F: Fn(I) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.with_code(flow.name, Code::new(flow.name, code, None))
    }

    /// Like [`flow`](Self::flow), for code that may [continue as new](Next), so that a run which goes on for ever stays
    /// quick to resume.
    ///
    /// Each turn is a saga and a recording of its own. One that has continued stands: its events are delivered, and
    /// nothing undoes it. A cancel undoes the turn that it comes in, even if that gets to its end.
    ///
    /// # Panics
    ///
    /// If a flow of that name has been given already.
    #[track_caller]
    pub fn continuing_flow<I, T, E, F, Fut>(self, flow: Flow<I, T>, code: F) -> Self
    where
        I: Serialize + DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
        E: StoredError + Send + 'static,
        F: Fn(I) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Next<I, T>, E>> + Send + 'static,
    {
        let next_input = |next: &Next<I, T>| match next {
            Next::ContinueAsNew(input) => Some(encode("the run's next input", input)),
            Next::Done(_) => None,
        };
        self.with_code(flow.name, Code::new(flow.name, code, Some(next_input)))
    }

    #[track_caller]
    fn with_code(mut self, flow: &str, code: Code) -> Self {
        let earlier = self.setup.flows.insert(flow.to_owned(), code);
        assert!(earlier.is_none(), "the worker has a flow called {flow:?} already");
        self
    }

    /// Takes only the runs that were started [on this queue](Flow::on_queue).
    ///
    /// # Panics
    ///
    /// If `queue` is empty, is over 512 bytes or has a NUL.
    #[track_caller]
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.intake.queue = queue.into();
        assert!(is_name(&self.intake.queue), "a queue's name must have from 1 to 512 bytes, and no NUL");
        self
    }

    /// Holds at most this many runs in memory. Runs that are waiting do not count.
    ///
    /// # Panics
    ///
    /// If it is 0.
    #[track_caller]
    pub fn concurrency(mut self, runs: usize) -> Self {
        assert!(runs > 0, "a worker's concurrency must be 1 or more");
        self.intake.concurrency = runs;
        self
    }

    /// Takes no run while this many of its queue are `Running`, on all workers together. Give each of the queue's
    /// workers the same number. A run that waits stops counting when it [leaves memory](Self::linger).
    ///
    /// # Panics
    ///
    /// If it is 0.
    #[track_caller]
    pub fn queue_concurrency(mut self, runs: u32) -> Self {
        assert!(runs > 0, "a queue's concurrency must be 1 or more");
        self.intake.queue_concurrency = Some(runs.into());
        self
    }

    /// Sets how long after this worker was last heard from another may take its runs.
    ///
    /// # Panics
    ///
    /// If it is under 10 ms.
    #[track_caller]
    pub fn lease(mut self, lease: Duration) -> Self {
        assert!(lease >= Duration::from_millis(10), "a lease of {lease:?} is too short to be renewed");
        self.setup.lease = lease;
        self
    }

    /// Sets how often to look for runs and events that this process did not itself make due.
    ///
    /// # Panics
    ///
    /// If it is zero.
    #[track_caller]
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        assert!(!interval.is_zero(), "a worker's poll interval must not be zero");
        self.intake.poll_interval = interval;
        self
    }

    /// Sets how long a run that only waits is kept in memory, to spare it a resume. A worker that is full keeps only
    /// those whose timer is up within this time.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.setup.linger = linger.min(FOR_EVER);
        self
    }

    /// Sets how long a shutdown, or the parking of a run, waits for commands in flight. Those that take longer run
    /// again.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.setup.shutdown_timeout = timeout.min(FOR_EVER);
        self
    }

    /// Deletes the runs of every flow once they have been over for this long, which frees their keys. A `Failed`
    /// run stays, with its children, until its undos have been retried or it is terminated.
    pub fn retention(mut self, age: Duration) -> Self {
        self.intake.retention = Some(age);
        self
    }

    /// Hands the events in the outbox, of every flow, to `deliver`.
    ///
    /// Up to 100 calls run at once. If one fails, panics or [times out](Self::delivery_timeout), its event comes again
    /// after a [lease](Self::lease) for each failure so far, up to 30. Another worker may also get an event whose call
    /// outlasts a lease. An event keeps its id, so a [`Consumer`](crate::Consumer) can drop the repeats.
    pub fn deliver<F, Fut, E>(mut self, deliver: F) -> Self
    where
        F: Fn(Event) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let deliver: Deliver = Arc::new(move |event| deliver(event).map_err(Into::into).boxed());
        self.intake.deliver = Some(deliver);
        self
    }

    /// Sets how long a [delivery](Self::deliver) may take before it is dropped, to be tried again.
    pub fn delivery_timeout(mut self, timeout: Duration) -> Self {
        self.intake.patience.timeout = timeout;
        self
    }

    /// Sets how often an event's [delivery](Self::deliver) may fail before the event is
    /// [set aside](Durable::events_set_aside). With the default lease, the default takes about seven hours.
    ///
    /// # Panics
    ///
    /// If it is 0.
    #[track_caller]
    pub fn delivery_tries(mut self, tries: u32) -> Self {
        assert!(tries > 0, "an event must have 1 or more tries");
        self.intake.patience.tries = tries.into();
        self
    }

    /// Makes each [idempotent](tower_replay::Command::idempotent) command twice, and reports every other command, since
    /// a crash may repeat any. Runs that end are replayed against the validation's offline code.
    #[cfg(feature = "validate")]
    pub fn validate(mut self, validation: &tower_replay::validate::Validation) -> Self {
        self.setup.validation = validation.clone();
        self
    }

    /// Starts the worker.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Worker {
        let (running, stopping) = watch::channel(());
        Worker { running, task: tokio::spawn(work(Arc::new(self.setup), self.intake, stopping)) }
    }
}

impl fmt::Debug for WorkerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (flows, queue) = (self.setup.flows.keys(), &self.intake.queue);
        f.debug_struct("WorkerBuilder").field("flows", &flows).field("queue", queue).finish_non_exhaustive()
    }
}
