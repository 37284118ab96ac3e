//! What the outbox holds.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tower_replay::Value;
use tower_replay::run::{RunId, ValueError};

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

/// A delivery that did not succeed.
#[derive(Clone, Debug)]
pub struct Undelivered {
    /// The event's id.
    pub id: String,
    /// What went wrong.
    pub error: String,
    /// The event is hidden for this long times the number of its failures, which counts up to
    /// [`LONGEST`](Self::LONGEST).
    pub pause: Duration,
    /// It is set aside once it has failed this often.
    pub tries: u64,
}

impl Undelivered {
    /// The most pauses between two tries.
    pub const LONGEST: u64 = 30;
}

/// An event that has failed too often, and is not delivered until it is [sent again](crate::Durable::resend_event).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetAside {
    /// The event.
    pub event: Event,
    /// Its place in the outbox, from 1.
    pub seq: u64,
    /// How often its delivery has failed.
    pub failures: u64,
    /// What went wrong the last time. It may hold real values.
    pub error: String,
}
