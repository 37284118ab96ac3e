//! What a journal is asked to do.

use std::time::Duration;

use tower_replay::run::RunId;

use super::rows::{Datum, Event, Flags, Message, RunRow, Status, StepRow};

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
    /// Which sort of run.
    pub pick: Pick,
}

/// The sorts of run that a [`Claim`] can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// Those that are due, and no suspects: they are queued, have waited long enough, or their lease has run out.
    Due,
    /// Those that are due, and with this claim will have at least [`SUSPECT`](Self::SUSPECT)
    /// [takeovers](RunRow::takeovers). They may be what kills their workers.
    Suspect,
    /// Those that are parked, unless [this worker has parked them](Then::Park) or they resume only on request. Each
    /// loses its report, and counts as one that [was parked](RunRow::was_parked).
    Parked(u64),
}

impl Pick {
    /// The takeovers that make a run a suspect.
    pub const SUSPECT: u64 = 2;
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
    /// The run has got past the point at which it was taken over, so its [takeovers](RunRow::takeovers) go back to 0.
    pub is_sound: bool,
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
        /// What it holds.
        datum: Option<Datum>,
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
    /// It is parked.
    Park {
        /// Why, which becomes its result.
        report: String,
        /// The worker that gave up, which is added to those that may not [pick it up](Pick::Parked). With `None`, none
        /// may until the run has been resumed on request.
        by: Option<u64>,
    },
    /// It ends, its parent gets [`Message::ending`], and its events go to the outbox.
    Close {
        /// Its ending.
        status: Status,
        /// Its encoded output or fault.
        result: String,
        /// Its events.
        events: Vec<Event>,
        /// The list of the marked secrets in its result, for its parent's message.
        secrets: Option<String>,
        /// If the run has been cancelled, the whole write changes nothing and gives `None`.
        unless_cancelled: bool,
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
    /// If it is parked, writes these steps and queues it. It forgets its takeovers, and who has parked it.
    Resume(Vec<StepRow>),
    /// If it is parked, empties the topic of its message with this number, and then resumes it.
    Discard(u64),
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
