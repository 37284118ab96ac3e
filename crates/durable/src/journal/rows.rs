//! What a journal holds.

use std::fmt;

use serde::de::DeserializeOwned;
use tower_replay::Value;
use tower_replay::run::{RunId, ValueError};

/// Where a run stands. The last five are endings, and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// It is ready for a worker.
    Queued,
    /// A worker holds its lease.
    Running,
    /// It waits for a time, a signal or a child, and no worker holds it.
    Waiting,
    /// It has left its journal, and stays as it is until it is resumed or terminated.
    Parked,
    /// The flow gave its output.
    Completed,
    /// The flow gave an error or panicked, and every undo succeeded.
    Compensated,
    /// It was asked to stop, and every undo succeeded.
    Cancelled,
    /// An undo failed.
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
    /// Its place in the order of creation, from 1. See [`Query::after`](super::Query::after).
    pub seq: u64,
    /// The name of its flow.
    pub flow: String,
    /// The queue that it is in.
    pub queue: String,
    /// Its idempotency key. A child has none.
    pub key: Option<String>,
    /// Its [encoded](Value::from_encoded) input.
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

/// Something sent to a run: a signal, a child's ending, or the reply to an increment.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    /// What the run waits for it by.
    pub topic: String,
    /// Its content.
    pub payload: String,
}

impl Message {
    /// What a journal sends to the parent of a run that ends.
    pub fn ending(child: RunId, status: Status, result: Option<&str>) -> Self {
        Self { topic: Self::child_topic(child), payload: format!("{status} {}", result.unwrap_or_default()) }
    }

    pub(crate) fn child_topic(child: RunId) -> String {
        format!("child {child}")
    }

    /// The status and the result in the payload of an [ending](Self::ending).
    pub(crate) fn read_ending(payload: &str) -> Option<(Status, &str)> {
        let (status, result) = payload.split_once(' ')?;
        Some((Status::from_word(status)?, result))
    }
}

/// Something that a run [emitted](crate::emit).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// A UUID that is the same in every delivery.
    pub id: String,
    /// The run that emitted it.
    pub run: RunId,
    /// Its name.
    pub name: String,
    /// Its [encoded](Value::from_encoded) payload.
    pub payload: String,
}

impl Event {
    /// Reads the payload.
    ///
    /// # Errors
    ///
    /// If it is no `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ValueError> {
        Value::from_encoded(self.payload.as_str()).to()
    }
}
