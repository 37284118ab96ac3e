//! Sends a start-up again, so that there is a recent copy for every run that names it.
//!
//! Backends drop traces by age or to make room, files are rotated away, and a process may live for months. So ahead of
//! a run whose start-up was last sent long ago, the worker sends a copy. That has the same run id, but a trace of its
//! own and the time of that run, since backends refuse old spans or file them with the old.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use super::line::Ticket;
use crate::run::{Run, RunId, TraceId};

/// A new copy is due for a run that began this long after the latest one.
const COPY_EVERY: Duration = Duration::from_secs(10 * 60);

/// A new copy is also due once the runs that name the latest weigh this many times as much as it does, and at least
/// [`LEAST_WEIGHT`]. Heavy traffic pushes old traces out of a backend or a file sooner.
const WEIGHT_FACTOR: usize = 100;
const LEAST_WEIGHT: usize = 8 << 20;

/// A receiver that refuses a copy this often will go on refusing it.
const MOST_ATTEMPTS: u8 = 3;

/// Runs of an earlier start-up may still be queued when the service is built anew.
const REMEMBERED: usize = 4;

#[derive(Default)]
pub(super) struct Startups(VecDeque<Known>);

struct Known {
    /// The latest copy, redacted.
    run: Run,
    /// What it holds of the budget.
    bytes: usize,
    /// The number of its ticket, unless it has yet to be sent or was lost.
    sent_as: Option<u64>,
    attempts: u8,
    /// What the runs that name this copy may still weigh.
    allowance: usize,
}

impl Startups {
    /// Takes a start-up that is redacted and holds `bytes`, and gives the bytes of one that is forgotten for it.
    pub(super) fn add(&mut self, run: Run, bytes: usize) -> usize {
        self.0.push_front(Known { run, bytes, sent_as: None, attempts: 0, allowance: usize::MAX });
        self.0.drain(REMEMBERED.min(self.0.len())..).map(|known| known.bytes).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|known| known.bytes).sum()
    }

    fn get(&mut self, id: RunId) -> Option<&mut Known> {
        self.0.iter_mut().find(|known| known.run.id == id)
    }

    pub(super) fn latest(&self, id: RunId) -> Option<Run> {
        self.0.iter().find(|known| known.run.id == id).map(|known| known.run.clone())
    }

    /// The trace that a run which began at `time` is to name, and the copy to send first if one is due.
    pub(super) fn trace_for(&mut self, id: RunId, time: SystemTime) -> Option<(TraceId, Option<Run>)> {
        let known = self.get(id)?;
        if known.allowance == 0 || time.duration_since(known.run.started).is_ok_and(|age| age >= COPY_EVERY) {
            (known.run.trace_id, known.run.started) = (TraceId(rand::random::<u128>().max(1)), time);
            (known.sent_as, known.attempts) = (None, 0);
        }
        let is_due = known.sent_as.is_none() && known.attempts < MOST_ATTEMPTS;
        Some((known.run.trace_id, is_due.then(|| known.run.clone())))
    }

    /// The latest copy is on its way, as spans of this `weight`.
    pub(super) fn sent(&mut self, id: RunId, ticket: Ticket, weight: usize) {
        if let Some(known) = self.get(id) {
            (known.sent_as, known.attempts) = (Some(ticket.number), known.attempts + 1);
            known.allowance = (WEIGHT_FACTOR * weight).max(LEAST_WEIGHT);
        }
    }

    /// A run of this `weight` has named the latest copy.
    pub(super) fn named(&mut self, id: RunId, weight: usize) {
        if let Some(known) = self.get(id) {
            known.allowance = known.allowance.saturating_sub(weight);
        }
    }

    /// If the lost ticket is a copy's, that copy is sent again ahead of the next run. It keeps its trace id, which
    /// earlier runs have named.
    pub(super) fn lost(&mut self, ticket: Ticket) {
        self.0.iter_mut().for_each(|known| _ = known.sent_as.take_if(|number| *number == ticket.number));
    }
}
