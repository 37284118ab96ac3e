//! What runs are found by.

use std::collections::BTreeMap;
use std::time::SystemTime;

use tower_replay::Value;
use tower_replay::run::RunId;

use super::rows::{RunRow, Status};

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
    /// The key that the run has in that flow.
    pub key: Option<String>,
    /// The status that they have.
    pub status: Option<Status>,
    /// The run that they are children or side flows of.
    pub parent: Option<RunId>,
    /// The encoded entries that their data has.
    pub data: BTreeMap<String, String>,
    /// The time at or after which they [began](RunRow::began).
    pub since: Option<SystemTime>,
    /// The time before which they began.
    pub until: Option<SystemTime>,
    /// The [`began`](RunRow::began) and [`seq`](RunRow::seq) that they come after. Runs are listed by those two.
    pub after: Option<(SystemTime, u64)>,
    /// Whether the order is reversed.
    pub newest_first: bool,
    /// How many to give at most.
    pub limit: usize,
}

impl Query {
    /// The default.
    pub fn new() -> Self {
        let (flow, key, status, parent, data, since, until, after, newest_first) = Default::default();
        Self { flow, key, status, parent, data, since, until, after, newest_first, limit: 100 }
    }

    /// Only runs of the flow with this name.
    pub fn flow(self, name: impl Into<String>) -> Self {
        Self { flow: Some(name.into()), ..self }
    }

    /// Only the run that has `key` in the flow with this name.
    pub fn key(self, flow: impl Into<String>, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self.flow(flow) }
    }

    /// Only runs with this status.
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Only the children and side flows of this run.
    pub fn parent(self, parent: RunId) -> Self {
        Self { parent: Some(parent), ..self }
    }

    /// Only runs whose data has this entry, compared as text. Call it again to ask for another too.
    pub fn data(mut self, name: impl Into<String>, value: &Value) -> Self {
        self.data.insert(name.into(), value.as_str().to_owned());
        self
    }

    /// Only runs that began at this time or later.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only runs that began before this time.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Lists the newest first.
    pub fn newest_first(self) -> Self {
        Self { newest_first: true, ..self }
    }

    /// Only runs that are listed after `last`, the last of the page before.
    pub fn after(self, last: &RunRow) -> Self {
        Self { after: Some((last.began, last.seq)), ..self }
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
