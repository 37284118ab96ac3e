//! What a journal is asked to do.

use std::collections::BTreeMap;
use std::time::Duration;

use tower_replay::Value;
use tower_replay::run::RunId;

use super::rows::{Event, Flags, Message, RunRow, Status, StepRow};

/// A run to queue. Its fields become those of its [`RunRow`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NewRun {
    /// A random id. The journal refuses one that it has.
    pub id: RunId,
    /// The name of its flow.
    pub flow: String,
    /// Its queue.
    pub queue: String,
    /// Its idempotency key.
    pub key: Option<String>,
    /// Its encoded input.
    pub input: String,
    /// What else it begins with.
    pub origin: String,
    /// Its parent, which must not have ended. It starts out cancelled if that is.
    pub parent: Option<RunId>,
    /// Whether it has its parent's [owner](RunRow::owner).
    pub shares_data: bool,
}

/// What came of [`Journal::create`](super::Journal::create).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Created {
    /// The run is queued.
    New,
    /// This run holds the key.
    Held(Box<RunRow>),
    /// The parent has ended, or is not there.
    NoParent,
}

/// The runs that a worker would take.
#[derive(Clone, Debug)]
pub struct Claim {
    /// Only those in this queue.
    pub queue: String,
    /// Only those of these flows.
    pub flows: Vec<String>,
    /// Not these, which it is running already.
    pub except: Vec<RunId>,
    /// At most this many.
    pub limit: usize,
    /// For how long.
    pub lease: Duration,
}

/// What the holder of a run's lease writes at one time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    /// The run.
    pub run: RunId,
    /// The [epoch](RunRow::epoch) that it was claimed with.
    pub epoch: u64,
    /// Counts the writes of this epoch, from 1.
    pub number: u64,
    /// It has only steps, which the next write repeats before anything comes of them. So it must outlast the worker,
    /// but need not outlast a crash of the journal's own server.
    pub provisional: bool,
    /// The lease is renewed for this long.
    pub lease: Duration,
    /// The steps that are new or have changed, each at most once.
    pub steps: Vec<StepRow>,
    /// What those steps do inside the journal, in order.
    pub effects: Vec<Effect>,
    /// What becomes of the run.
    pub then: Then,
}

/// Something that a step does inside the journal. It is written with the step, so it happens exactly once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Sends a message, as [`Control::Post`] does.
    Post(RunId, Message),
    /// Queues a run.
    Start(NewRun),
    /// Sets an entry of the run's data, or with `None` deletes it.
    Set {
        /// The entry's name.
        name: String,
        /// Its encoded value.
        value: Option<String>,
    },
    /// Sets an entry to its [sum](Effect::sum) with a number, and sends the run a message with that sum. If there is
    /// none, the entry stays and the message is empty.
    Increment {
        /// The entry's name.
        name: String,
        /// What to add.
        by: i64,
        /// The topic of the message.
        reply: String,
    },
}

impl Effect {
    /// An entry's value after an increment, or `None` if it is no integer or would overflow. No entry counts as 0.
    pub fn sum(value: Option<&str>, by: i64) -> Option<String> {
        Some(value.map_or(Ok(0), str::parse::<i64>).ok()?.checked_add(by)?.to_string())
    }
}

/// What becomes of a run after a [`Write`]. All but the first give up the lease.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Then {
    /// It goes on running.
    Continue,
    /// It is queued again.
    Release,
    /// It waits until its flags change. If they are not as `seen`, it is queued at once.
    Wait {
        /// The flags that the flow has acted on.
        seen: Flags,
        /// The longest that it waits.
        at_most: Option<Duration>,
    },
    /// It is parked, with this report as its result.
    Park(String),
    /// It ends, its parent gets [`Message::ending`], and its events go to the outbox.
    Close {
        /// Its ending.
        status: Status,
        /// Its encoded output or fault.
        result: String,
        /// Its events.
        events: Vec<Event>,
    },
}

/// What [`Journal::control`](super::Journal::control) does to a run.
#[derive(Clone, Debug)]
pub enum Control {
    /// Sends it a message, and queues it if it is waiting.
    Post(Message),
    /// Sets the cancellation flag of it and its descendants, and queues those that are waiting.
    Cancel,
    /// Ends it and its descendants, fences out their holders, and sends their parents [`Message::ending`].
    Terminate,
    /// If it is parked, writes these steps and queues it.
    Resume(Vec<StepRow>),
}

/// Which runs to [list](crate::Durable::list). By default, the oldest 100 of all.
///
/// ```
/// use tower_replay::Value;
/// use tower_replay_durable::{Query, Status};
///
/// let stuck = Query::new().flow("order").status(Status::Parked).data("customer", &Value::of(&42)?);
/// # Ok::<(), tower_replay::run::ValueError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Query {
    /// The flow that they are of.
    pub flow: Option<String>,
    /// The status that they have.
    pub status: Option<Status>,
    /// The encoded entries that their data has.
    pub data: BTreeMap<String, String>,
    /// The [`seq`](RunRow::seq) that theirs is above.
    pub after: u64,
    /// How many to give at most.
    pub limit: usize,
}

impl Query {
    /// The default.
    pub fn new() -> Self {
        Self { flow: None, status: None, data: BTreeMap::new(), after: 0, limit: 100 }
    }

    /// Only runs of the flow with this name.
    pub fn flow(self, name: impl Into<String>) -> Self {
        Self { flow: Some(name.into()), ..self }
    }

    /// Only runs with this status.
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Only runs whose data has this entry, compared as text. Call it again to ask for another too.
    pub fn data(mut self, name: impl Into<String>, value: &Value) -> Self {
        self.data.insert(name.into(), value.as_str().to_owned());
        self
    }

    /// Only runs that came after `last`, the last of the page before.
    pub fn after(self, last: &RunRow) -> Self {
        Self { after: last.seq, ..self }
    }

    /// At most this many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

impl Default for Query {
    fn default() -> Self {
        Self::new()
    }
}

/// A bid for a key that stands for work to be done once: an HTTP request, or the handling of an event.
#[derive(Clone, Debug)]
pub struct Reservation {
    /// The key.
    pub key: String,
    /// What tells the same work from other work under the key.
    pub fingerprint: String,
    /// A random number for this bid alone.
    pub token: u64,
}

/// What came of [`Journal::reserve`](super::Journal::reserve).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reserved {
    /// The key is the caller's.
    Granted,
    /// An earlier bid holds it.
    Held {
        /// That bid's fingerprint.
        fingerprint: String,
        /// Its response, once it has one.
        response: Option<String>,
    },
}
