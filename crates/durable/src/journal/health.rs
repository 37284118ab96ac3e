//! What a journal says of itself.

use std::collections::BTreeMap;
use std::time::Duration;

use super::rows::Status;

/// The figures that show trouble coming. See [`Durable::health`](crate::Durable::health).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// How many runs there are, by flow and status. There is no entry for none.
    pub runs: BTreeMap<(String, Status), u64>,
    /// For each queue with a run that is due, how long the oldest has been.
    pub oldest_due: BTreeMap<String, Duration>,
    /// How many events wait for delivery, without those that are set aside.
    pub undelivered: u64,
    /// How long the oldest of those has been in the outbox, or since it was sent again.
    pub oldest_undelivered: Duration,
    /// How many events are set aside.
    pub set_aside: u64,
}
