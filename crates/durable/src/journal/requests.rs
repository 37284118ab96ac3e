//! What a journal is asked to do.

use std::collections::BTreeMap;
use std::time::Duration;

use tower_replay::run::RunId;

use super::keys::Receipt;
use super::rows::{Datum, Limit, Message, RunRow, StepRow};

/// A run to queue. Its fields become those of its [`RunRow`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NewRun {
    /// A random id. The journal refuses one that it has.
    pub id: RunId,
    /// The name of its flow.
    pub flow: String,
    /// Its queue.
    pub queue: String,
    /// Its idempotency key. A child takes it from another child that is `Compensated` or `Cancelled`, if that has the
    /// same parent or one that has ended.
    pub key: Option<String>,
    /// Its encoded input.
    pub input: String,
    /// What else it begins with.
    pub origin: String,
    /// Its parent, which must not have ended. It starts out cancelled if that is.
    pub parent: Option<RunId>,
    /// Whether it has its parent's [owner](RunRow::owner).
    pub shares_data: bool,
    /// The limit that it takes its turn under.
    pub limit: Option<Limit>,
    /// How long from now its [deadline](RunRow::deadline) is.
    pub deadline: Option<Duration>,
    /// What it has from the start.
    pub contents: Contents,
}

/// What a [`NewRun`] has from the start. Most have nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Contents {
    /// Its steps. With any, it starts at [epoch](RunRow::epoch) 1, as a run that has been held before.
    pub steps: Vec<StepRow>,
    /// Its messages.
    pub messages: Vec<Message>,
    /// The receipt for one of those.
    pub receipt: Option<Receipt>,
    /// A run whose receipts it gets copies of.
    pub receipts_of: Option<RunId>,
    /// Its data.
    pub data: BTreeMap<String, Datum>,
}

/// What came of [`Journal::create`](super::Journal::create).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Created {
    /// The run is queued.
    New,
    /// This run holds the key.
    Held(Box<RunRow>),
    /// The parent has ended, or is not there.
    NoParent,
}

impl Created {
    /// The payload that answers [`Effect::TryStart`](super::Effect::TryStart): the id of the run that has the key, or
    /// nothing.
    pub fn reply(&self, new: &NewRun) -> String {
        match self {
            Self::New => new.id.to_string(),
            Self::Held(held) => held.id.to_string(),
            Self::NoParent => String::new(),
        }
    }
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
    /// No run is taken that would make more than this many of the queue's runs `Running`, whoever holds them. One whose
    /// lease has run out counts, and may be taken over.
    pub running_at_most: Option<u64>,
}

/// The sorts of run that a [`Claim`] can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// Those that are due, and no suspects: they are queued, have waited long enough, or their lease has run out.
    Due,
    /// Those that are due, and with this claim will have at least [`SUSPECT`](Self::SUSPECT)
    /// [takeovers](RunRow::takeovers). They may be what kills their workers.
    Suspect,
    /// Those that are parked, unless [this worker has parked them](super::Then::Park) or they resume only on request.
    /// Each loses its report, and counts as one that [was parked](RunRow::was_parked).
    Parked(u64),
}

impl Pick {
    /// The takeovers that make a run a suspect.
    pub const SUSPECT: u64 = 2;
}

/// What [`Journal::control`](super::Journal::control) does to a run.
#[derive(Clone, Debug)]
pub enum Control {
    /// Sends it a message, and queues it if it is waiting.
    Post(Message),
    /// Sets the cancellation flag of it and its descendants, and makes those due that wait for anything but a worker.
    Cancel,
    /// Ends it and its descendants, fences out their holders, and sends their parents [`Message::ending`]. The run
    /// itself may also be one that is `Failed`.
    Terminate,
    /// If it is parked, writes these steps and queues it. It forgets its takeovers, and who has parked it.
    Resume(Vec<StepRow>),
    /// If it is parked, empties the topic of its message with this number, and then resumes it.
    Discard(u64),
    /// If it is `Failed`, queues it again with no result, no ending and no deadline. It waits for a new turn under its
    /// limit, which becomes [firm](Limit::is_firm).
    Reopen {
        /// The [epoch](RunRow::epoch) that it must have.
        epoch: u64,
        /// Its new origin.
        origin: String,
        /// The steps that replace all of its own.
        steps: Vec<StepRow>,
    },
}

/// A time that a schedule has come to.
#[derive(Clone, Debug)]
pub struct Tick {
    /// The schedule's name.
    pub schedule: String,
    /// The time, in seconds since 1970.
    pub at: u64,
    /// The run for it.
    pub run: NewRun,
    /// The run is left out if one with the key of its [limit](NewRun::limit) has not ended.
    pub unless_busy: bool,
}
