//! What the journal in memory holds, and how that is listed, counted and expired.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use tower_replay::run::RunId;

use crate::journal::events::Event;
use crate::journal::health::Health;
use crate::journal::query::Query;
use crate::journal::rows::{Datum, Message, RunRow, Status, StepRow};

/// Times are since 1970.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Tables {
    pub(super) elapsed: Duration,
    pub(super) skipped: Duration,
    pub(super) created: u64,
    pub(super) runs: BTreeMap<RunId, StoredRun>,
    /// By flow and idempotency key.
    pub(super) started: BTreeMap<(String, String), RunId>,
    /// The runs that can be claimed, by when and then by age.
    pub(super) due: BTreeMap<(Duration, u64), RunId>,
    /// The runs that are parked, by age.
    pub(super) parked: BTreeMap<u64, RunId>,
    /// For each key of a limit, the runs that have not ended, by age.
    pub(super) limited: BTreeMap<String, BTreeMap<u64, RunId>>,
    /// The deadlines that are yet to be looked at.
    pub(super) deadlines: BTreeSet<(Duration, RunId)>,
    /// Oldest first.
    pub(super) outbox: Vec<StoredEvent>,
    pub(super) emitted: u64,
    pub(super) keys: BTreeMap<String, Key>,
    /// Each schedule's rule and mark.
    pub(super) schedules: BTreeMap<String, (String, u64)>,
}

#[derive(Clone, Debug, Hash)]
pub(super) struct StoredRun {
    pub(super) row: RunRow,
    pub(super) writes: u64,
    pub(super) due: Option<Duration>,
    pub(super) restarted: Option<SystemTime>,
    pub(super) children: Vec<RunId>,
    pub(super) steps: BTreeMap<u32, StepRow>,
    pub(super) messages: Vec<Message>,
    /// Fingerprints by key.
    pub(super) receipts: BTreeMap<String, String>,
    pub(super) data: BTreeMap<String, Datum>,
    pub(super) parked_by: Vec<u64>,
    pub(super) on_request: bool,
    pub(super) is_admitted: bool,
}

#[derive(Clone, Debug, Hash)]
pub(super) struct StoredEvent {
    pub(super) event: Event,
    pub(super) seq: u64,
    pub(super) queued: Duration,
    /// `None` while it is set aside.
    pub(super) due: Option<Duration>,
    pub(super) failures: u64,
    pub(super) error: String,
}

#[derive(Clone, Debug, Hash)]
pub(super) struct Key {
    pub(super) fingerprint: String,
    pub(super) token: u64,
    pub(super) response: Option<String>,
    pub(super) due: Duration,
}

impl Tables {
    pub(super) fn now(&self) -> Duration {
        self.elapsed + self.skipped
    }

    pub(super) fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.now()
    }

    pub(super) fn list(&self, query: &Query) -> Vec<RunRow> {
        let has_data = |owner| {
            let data = self.runs.get(owner).map(|owner| &owner.data);
            query
                .data
                .iter()
                .all(|(name, value)| data.and_then(|data| data.get(name)).is_some_and(|it| it.value == *value))
        };
        let order = |one: (SystemTime, u64), other| {
            if query.newest_first { one.cmp(&other).reverse() } else { one.cmp(&other) }
        };
        let mut rows: Vec<_> = (self.runs.values().map(|run| &run.row))
            .filter(|row| query.after.is_none_or(|last| order((row.began, row.seq), last).is_gt()))
            .filter(|row| query.since.is_none_or(|since| since <= row.began))
            .filter(|row| query.until.is_none_or(|until| row.began < until))
            .filter(|row| query.flow.as_ref().is_none_or(|flow| *flow == row.flow))
            .filter(|row| query.key.is_none() || query.key == row.key)
            .filter(|row| query.status.is_none_or(|status| status == row.status) && has_data(&row.owner))
            .filter(|row| query.parent.is_none_or(|parent| row.parent == Some(parent)))
            .collect();
        rows.sort_unstable_by(|one, other| order((one.began, one.seq), (other.began, other.seq)));
        rows.into_iter().take(query.limit).cloned().collect()
    }

    pub(super) fn expire(&mut self, age: Duration, limit: usize) -> usize {
        let rows = self.runs.values().map(|run| &run.row);
        let final_end = |run: &StoredRun| run.row.ended.filter(|_| run.row.status != Status::Failed);
        let may_await =
            |parent: &StoredRun, child: &RunRow| final_end(parent).is_none() && parent.restarted <= child.ended;
        let is_awaited =
            |row: &RunRow| row.parent.and_then(|id| self.runs.get(&id)).is_some_and(|up| may_await(up, row));
        let needs = |row: &RunRow| (row.owner != row.id || is_awaited(row)).then_some(row.owner);
        let needed: BTreeSet<_> = rows.filter_map(needs).collect();
        let now = self.time();
        let is_over =
            |run: &StoredRun| final_end(run).is_some_and(|at| now.duration_since(at).is_ok_and(|it| it >= age));
        let expired = self.runs.extract_if(.., |id, run| is_over(run) && !needed.contains(id)).take(limit);
        let forget = |(_, run): (_, StoredRun)| run.row.key.and_then(|key| self.started.remove(&(run.row.flow, key)));
        expired.map(forget).fold(0, |count, _| count + 1)
    }

    pub(super) fn health(&self) -> Health {
        let (mut health, now) = (Health::default(), self.now());
        for StoredRun { row, due, .. } in self.runs.values() {
            *health.runs.entry((row.flow.clone(), row.status)).or_default() += 1;
            if let Some(age) = due.and_then(|due| now.checked_sub(due)) {
                let oldest = health.oldest_due.entry(row.queue.clone()).or_default();
                *oldest = age.max(*oldest);
            }
        }
        for stored in &self.outbox {
            if stored.due.is_some() {
                health.undelivered += 1;
                health.oldest_undelivered = health.oldest_undelivered.max(now - stored.queued);
            } else {
                health.set_aside += 1;
            }
        }
        health
    }
}
