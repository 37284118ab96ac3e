//! What the journal in memory holds, and all that it does apart from moving runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tower_replay::run::RunId;

use crate::journal::query::Query;
use crate::journal::requests::{Reservation, Reserved};
use crate::journal::rows::{Datum, Event, Message, RunRow, StepRow};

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
    /// Events, each with the time at which it is next due.
    pub(super) outbox: Vec<(Duration, Event)>,
    keys: BTreeMap<String, Key>,
}

#[derive(Clone, Debug, Hash)]
pub(super) struct StoredRun {
    pub(super) row: RunRow,
    pub(super) writes: u64,
    pub(super) due: Option<Duration>,
    pub(super) ended: Option<Duration>,
    pub(super) children: Vec<RunId>,
    pub(super) steps: BTreeMap<u32, StepRow>,
    pub(super) messages: Vec<Message>,
    pub(super) data: BTreeMap<String, Datum>,
    pub(super) parked_by: Vec<u64>,
    pub(super) on_request: bool,
}

#[derive(Clone, Debug, Hash)]
struct Key {
    fingerprint: String,
    token: u64,
    response: Option<String>,
    due: Duration,
}

impl Tables {
    pub(super) fn now(&self) -> Duration {
        self.elapsed + self.skipped
    }

    pub(super) fn list(&self, query: &Query) -> Vec<RunRow> {
        let has_data = |owner| {
            let data = self.runs.get(owner).map(|owner| &owner.data);
            query
                .data
                .iter()
                .all(|(name, value)| data.and_then(|data| data.get(name)).is_some_and(|it| it.value == *value))
        };
        let mut rows: Vec<_> = (self.runs.values().map(|run| &run.row))
            .filter(|row| row.seq > query.after && query.flow.as_ref().is_none_or(|flow| *flow == row.flow))
            .filter(|row| query.status.is_none_or(|status| status == row.status) && has_data(&row.owner))
            .filter(|row| query.parent.is_none_or(|parent| row.parent == Some(parent)))
            .collect();
        rows.sort_unstable_by_key(|row| row.seq);
        rows.into_iter().take(query.limit).cloned().collect()
    }

    pub(super) fn expire(&mut self, age: Duration, limit: usize) -> usize {
        let rows = self.runs.values().map(|run| &run.row);
        let is_live = |id| self.runs.get(&id).is_some_and(|run| run.ended.is_none());
        let needs = |row: &RunRow| (row.owner != row.id || row.parent.is_some_and(is_live)).then_some(row.owner);
        let needed: BTreeSet<_> = rows.filter_map(needs).collect();
        let now = self.now();
        let is_over = |run: &StoredRun| run.ended.is_some_and(|ended| ended.saturating_add(age) <= now);
        let expired = self.runs.extract_if(.., |id, run| is_over(run) && !needed.contains(id)).take(limit);
        let forget = |(_, run): (_, StoredRun)| run.row.key.and_then(|key| self.started.remove(&(run.row.flow, key)));
        expired.map(forget).fold(0, |count, _| count + 1)
    }

    pub(super) fn take_events(&mut self, limit: usize, lease: Duration) -> Vec<Event> {
        let now = self.now();
        self.outbox.sort_by_key(|(due, _)| *due);
        let take = |(due, event): &mut (Duration, Event)| {
            *due = now.saturating_add(lease);
            event.clone()
        };
        self.outbox.iter_mut().take_while(|(due, _)| *due <= now).take(limit).map(take).collect()
    }

    pub(super) fn reserve(&mut self, reservation: &Reservation, lease: Duration) -> Reserved {
        let (Reservation { key, fingerprint, token }, now) = (reservation.clone(), self.now());
        if let Some(held) = self.keys.get(&key).filter(|held| held.due > now) {
            return Reserved::Held { fingerprint: held.fingerprint.clone(), response: held.response.clone() };
        }
        self.keys.insert(key, Key { fingerprint, token, response: None, due: now.saturating_add(lease) });
        Reserved::Granted
    }

    pub(super) fn settle(&mut self, reservation: &Reservation, response: Option<&str>, keep: Duration) {
        let due = self.now().saturating_add(keep);
        if let Some(held) = self.keys.get_mut(&reservation.key).filter(|held| held.token == reservation.token) {
            (held.response, held.due) = (response.map(str::to_owned), due);
        }
    }
}
