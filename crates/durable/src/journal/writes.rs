//! What the holder of a run's lease asks of a journal.

use std::time::Duration;

use tower_replay::run::RunId;

use super::events::Event;
use super::requests::NewRun;
use super::rows::{Datum, Flags, Message, Status, StepRow};

/// What the holder of a run's lease writes at one time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    /// The run.
    pub run: RunId,
    /// The [epoch](super::RunRow::epoch) that it was claimed with.
    pub epoch: u64,
    /// Counts the writes of this epoch, from 1.
    pub number: u64,
    /// It has only steps, which the next write repeats before anything comes of them. So it must outlast the worker,
    /// but need not outlast a crash of the journal's own server.
    pub provisional: bool,
    /// The run has got past the point at which it was taken over, so its [takeovers](super::RunRow::takeovers) go back
    /// to 0.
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

impl Write {
    /// Whether it does more than renew the lease, and so sets the time at which the run [moved](super::RunRow::moved).
    pub fn has_moved(&self) -> bool {
        !self.steps.is_empty() || self.then != Then::Continue
    }
}

/// Something that a step does inside the journal. It is written with the step, so it happens exactly once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Sends a message, as [`Control::Post`](super::Control::Post) does.
    Post(RunId, Message),
    /// Queues a run.
    Start(NewRun),
    /// Queues a run that may be refused, and sends the writer a message with [what came of
    /// that](super::Created::reply).
    TryStart {
        /// The run.
        run: NewRun,
        /// The topic of the message.
        reply: String,
    },
    /// Cancels a run, as [`Control::Cancel`](super::Control::Cancel) does.
    Cancel(RunId),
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
        /// The worker that gave up, which is added to those that may not [pick it up](super::Pick::Parked). With
        /// `None`, none may until the run has been resumed on request.
        by: Option<u64>,
    },
    /// It loses its steps, and is queued to begin again. Its events go to the outbox.
    Restart {
        /// Its new origin.
        origin: String,
        /// Its events.
        events: Vec<Event>,
        /// The numbers of the messages to delete. The others keep their order, and are numbered from 0 again.
        forget: Vec<u64>,
        /// As for [`Close`](Self::Close).
        unless_cancelled: bool,
    },
    /// It ends, its parent gets [`Message::ending`], and its events go to the outbox, except those that are in it.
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

impl Then {
    /// Whether the whole write changes nothing if the run has been cancelled.
    pub fn yields_to_cancel(&self) -> bool {
        matches!(self, Self::Close { unless_cancelled: true, .. } | Self::Restart { unless_cancelled: true, .. })
    }
}
