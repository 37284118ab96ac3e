//! What a journal holds.

use std::fmt;
use std::time::SystemTime;

use tower_replay::run::RunId;

/// Where a run stands. The last five are endings. Only `Failed` ever changes, when its
/// [undos are retried](crate::Handle::retry_undos) or it is terminated.
///
/// A journal must store each status, so a new one would be a breaking change and a `match` needs no `_` arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    /// It is ready for a worker, or waits for its turn under a [`Limit`].
    Queued,
    /// A worker holds its lease.
    Running,
    /// It waits for a time, a signal or a child, and no worker holds it.
    Waiting,
    /// It cannot go on with the code that it met, and nothing was undone. It stays as it is until another worker can
    /// take it further, or it is resumed or terminated.
    Parked,
    /// The flow gave its output.
    Completed,
    /// The flow gave an error or a command panicked, and every undo succeeded.
    Compensated,
    /// It was asked to stop, and every undo succeeded.
    Cancelled,
    /// An undo failed, its own or a child's, so something is left half done. A flow that only gives an error is
    /// [`Compensated`](Self::Compensated).
    Failed,
    /// It was stopped with no undos.
    Terminated,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 9] = [
        Self::Queued,
        Self::Running,
        Self::Waiting,
        Self::Parked,
        Self::Completed,
        Self::Compensated,
        Self::Cancelled,
        Self::Failed,
        Self::Terminated,
    ];

    /// The status as one word in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Parked => "parked",
            Self::Completed => "completed",
            Self::Compensated => "compensated",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
            Self::Terminated => "terminated",
        }
    }

    /// The status that [`as_str`](Self::as_str) gives this word for.
    pub fn from_word(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str() == word)
    }

    /// Whether it is an ending.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting | Self::Parked)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A run, without its steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RunRow {
    /// Its id, which is also that of its span.
    pub id: RunId,
    /// Its place in the order of creation, from 1. It orders the runs that [began](Self::began) at one time.
    pub seq: u64,
    /// The name of its flow.
    pub flow: String,
    /// The queue that it is in.
    pub queue: String,
    /// Its idempotency key. A child has none unless it was given one.
    pub key: Option<String>,
    /// Its [encoded](tower_replay::Value::from_encoded) input. A run that has continued as new keeps its first here.
    pub input: String,
    /// What else it began with: its trace, its time and its context values.
    pub origin: String,
    /// The run that it is cancelled and terminated with, and that is told of its ending.
    pub parent: Option<RunId>,
    /// The run whose data it has: itself, unless it is a side flow.
    pub owner: RunId,
    /// Where it stands.
    pub status: Status,
    /// Its encoded output or fault once it has closed, or its report while it is parked.
    pub result: Option<String>,
    /// What has reached it from outside.
    pub flags: Flags,
    /// The fencing token of its latest lease; 0 before the first.
    pub epoch: u64,
    /// How many times it was claimed from a holder that had fallen silent, since it was last
    /// [sound](super::Write::is_sound) or resumed.
    pub takeovers: u64,
    /// Whether it has been parked since it was last resumed on request.
    pub was_parked: bool,
    /// When it was created.
    pub began: SystemTime,
    /// When it began, or last wrote a step, gave up its lease or ended. Renewing a lease is no move.
    pub moved: SystemTime,
    /// When it ended.
    pub ended: Option<SystemTime>,
    /// When it is cancelled unless it has ended.
    pub deadline: Option<SystemTime>,
    /// The limit that it takes its turn under.
    pub limit: Option<Limit>,
}

/// A limit on how many runs with one key, of any flow, have begun their work and not ended.
///
/// A [claim](super::Journal::claim) admits a run if fewer than `at_most` others with its key have not ended, and are
/// admitted, or older and wait for a turn. Otherwise the run stays queued, and is not due until there is room for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    /// What the runs share.
    pub key: String,
    /// How many, from 1.
    pub at_most: u64,
    /// Whether the run waits for its turn even when it is cancelled. Most cancelled runs have nothing left to do.
    pub is_firm: bool,
}

/// What has reached a run from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    /// Whether it has been asked to stop.
    pub cancelled: bool,
    /// How many messages it has been sent.
    pub mail: u64,
}

/// A step. Each attempt of a retry is a step of its own.
///
/// Writing a step again changes its one row, and a part that is `None` then stays as it was.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StepRow {
    /// Its number in the run, from 0.
    pub step: u32,
    /// What the flow asked for.
    pub request: Option<String>,
    /// What it gave.
    pub answer: Option<String>,
    /// Its places in the run's order of events.
    pub events: String,
}

/// What the topic of a signal begins with.
const SIGNAL: &str = "signal ";

/// Something sent to a run: a signal, a child's ending, or the reply to an [`Effect`](super::Effect).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    /// What the run waits for it by.
    pub topic: String,
    /// Its content.
    pub payload: String,
    /// The list of the marked secrets in the payload, if it has any.
    pub secrets: Option<String>,
    /// When it was sent, in microseconds since 1970 by its sender's clock, or 0 if that is not known.
    pub sent: u64,
}

impl Message {
    /// A message that is sent now.
    pub fn new(topic: String, payload: String) -> Self {
        let sent = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        Self { topic, payload, secrets: None, sent }
    }

    /// What a journal sends to the parent of a run that ends.
    pub fn ending(child: RunId, status: Status, result: Option<&str>, secrets: Option<&str>) -> Self {
        let payload = format!("{status} {}", result.unwrap_or_default());
        Self { secrets: secrets.map(str::to_owned), ..Self::new(Self::child_topic(child), payload) }
    }

    pub(crate) fn signal_topic(name: &str) -> String {
        format!("{SIGNAL}{name}")
    }

    pub(crate) fn is_signal(&self) -> bool {
        self.topic.starts_with(SIGNAL)
    }

    pub(crate) fn child_topic(child: RunId) -> String {
        format!("child {child}")
    }

    /// The status and the result, if this is an [ending](Self::ending).
    pub(crate) fn read_ending(&self) -> Option<(Status, &str)> {
        // An encoded value, which every other message has, never starts with a status.
        let (status, result) = self.payload.split_once(' ')?;
        Some((Status::from_word(status)?, result))
    }
}

/// An entry of a run's data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Datum {
    /// Its encoded value.
    pub value: String,
    /// The list of the marked secrets in the value, if it has any.
    pub secrets: Option<String>,
}
