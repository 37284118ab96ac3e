//! The state that request threads and the worker share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::{Condvar, Mutex};

use super::batch::MAX_BATCH_BYTES;
use super::stats::{Dropped, Stats};
use super::status::Status;

/// The runs that each line has room for from the start, so that a worker that keeps up costs requests no allocation.
const ROOM: usize = 256;

pub(super) struct Backlog<T> {
    /// The bytes that runs may hold: the budget, less the worker's share.
    capacity: usize,
    /// The most that one batch weighs.
    pub(super) batch_bytes: usize,
    used: AtomicUsize,
    pub(super) started: AtomicU64,
    pub(super) unsampled: AtomicU64,
    pub(super) state: Mutex<State<T>>,
    /// Wakes the worker.
    pub(super) work: Condvar,
    /// Wakes those who flush or shut down.
    pub(super) progress: Condvar,
    pub(super) status: Arc<Status>,
}

/// A finished run.
pub(super) struct Entry<T> {
    pub(super) run: T,
    /// What it holds of the budget.
    pub(super) bytes: usize,
    /// Its place in the order of arrival.
    pub(super) number: u64,
}

pub(super) struct State<T> {
    failures: Line<T>,
    successes: Line<T>,
    /// The number of the next run.
    pub(super) arrivals: u64,
    /// How many runs the worker has taken and not yet accounted for.
    pub(super) held: u64,
    pub(super) exported: u64,
    pub(super) dropped: Dropped,
    /// `dropped` as the last flush left it.
    pub(super) dropped_by_last_flush: Dropped,
    /// The worker wants to be woken once this many bytes are queued.
    pub(super) wake_at: usize,
    /// Flushes want the runs with numbers below this one to be out.
    pub(super) flush_wanted: u64,
    /// The runs with numbers below this one are out, and the destination is flushed.
    pub(super) flushed: u64,
    /// Why the destination last failed to flush or close.
    pub(super) unfinished: Option<String>,
    pub(super) phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// No more runs are taken, and the worker sends the rest.
    Draining,
    /// The worker has finished, or was given up on.
    Closed,
}

struct Line<T> {
    entries: VecDeque<Entry<T>>,
    bytes: usize,
}

impl<T> Line<T> {
    fn new() -> Self {
        Self { entries: VecDeque::with_capacity(ROOM), bytes: 0 }
    }

    fn pop(&mut self) -> Option<Entry<T>> {
        self.entries.pop_front().inspect(|entry| self.bytes -= entry.bytes)
    }

    fn oldest(&self) -> u64 {
        self.entries.front().map_or(u64::MAX, |entry| entry.number)
    }
}

impl<T> State<T> {
    pub(super) fn push(&mut self, run: T, bytes: usize, failed: bool) {
        let line = if failed { &mut self.failures } else { &mut self.successes };
        line.entries.push_back(Entry { run, bytes, number: self.arrivals });
        line.bytes += bytes;
        self.arrivals += 1;
    }

    /// Takes the oldest run, or the oldest failure if `failures_first`.
    pub(super) fn pop(&mut self, failures_first: bool) -> Option<Entry<T>> {
        if failures_first || self.failures.oldest() < self.successes.oldest() {
            self.failures.pop().or_else(|| self.successes.pop())
        } else {
            self.successes.pop()
        }
    }

    /// The number of the oldest run in line, or of the next to arrive.
    pub(super) fn oldest(&self) -> u64 {
        self.failures.oldest().min(self.successes.oldest()).min(self.arrivals)
    }

    pub(super) fn len(&self) -> u64 {
        (self.failures.entries.len() + self.successes.entries.len()) as u64
    }

    pub(super) fn bytes(&self) -> usize {
        self.failures.bytes + self.successes.bytes
    }

    /// Gives back the room that an outage made the lines grow to.
    pub(super) fn shrink(&mut self) {
        self.failures.entries.shrink_to(ROOM * 16);
        self.successes.entries.shrink_to(ROOM * 16);
    }
}

impl<T> Backlog<T> {
    pub(super) fn new(budget: usize, status: Arc<Status>) -> Self {
        // While a batch is encoded it exists as spans, as protobuf messages and twice as bytes.
        let batch_bytes = (budget / 40).min(MAX_BATCH_BYTES);
        Self {
            capacity: budget - 5 * batch_bytes,
            batch_bytes,
            used: AtomicUsize::new(0),
            started: AtomicU64::new(0),
            unsampled: AtomicU64::new(0),
            state: Mutex::new(State {
                failures: Line::new(),
                successes: Line::new(),
                arrivals: 0,
                held: 0,
                exported: 0,
                dropped: Dropped::default(),
                dropped_by_last_flush: Dropped::default(),
                wake_at: usize::MAX,
                flush_wanted: 0,
                flushed: 0,
                unfinished: None,
                phase: Phase::Open,
            }),
            work: Condvar::new(),
            progress: Condvar::new(),
            status,
        }
    }

    /// Takes `bytes` from the budget, evicting the oldest queued successes if that makes them fit.
    pub(super) fn reserve(&self, bytes: usize) -> bool {
        let add = |used: usize| used.checked_add(bytes).filter(|total| *total <= self.capacity);
        while self.used.fetch_update(Relaxed, Relaxed, add).is_err() {
            let mut state = self.state.lock();
            let used = self.used.load(Relaxed);
            if add(used).is_some() {
                continue;
            }
            if add(used.saturating_sub(state.successes.bytes)).is_none() {
                return false;
            }
            let Some(evicted) = state.successes.pop() else { return false };
            state.dropped.evicted += 1;
            self.release(evicted.bytes);
            // Freeing the run can take a while, so it happens outside the lock.
            drop(state);
        }
        true
    }

    /// Takes `bytes` from the budget even if that overdraws it, for memory that is needed either way.
    pub(super) fn charge(&self, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub(super) fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    pub(super) fn stats(&self) -> Stats {
        let state = self.state.lock();
        let (queued, exported, dropped) = (state.len() + state.held, state.exported, state.dropped);
        // `started` is read last, so it includes every run that the other counts do.
        let unsampled = self.unsampled.load(Acquire);
        let started = self.started.load(Relaxed);
        let in_flight = started.saturating_sub(queued + exported + unsampled + dropped.total());
        let memory_bytes = self.used.load(Relaxed) as u64;
        Stats { started, in_flight, queued, exported, unsampled, dropped, memory_bytes }
    }
}
