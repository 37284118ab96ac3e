//! The memory budget and the queued runs, which request threads and the worker share.
//!
//! What a run is worth is not known until it ends. So a run in flight may evict queued successes, and nothing else. To
//! leave it room all the same, the queue may hold only three quarters of the budget. Past that, runs give way to each
//! other as they arrive, by their worth. A large run cannot take the last eighth, so that a few cannot starve the many.
//!
//! While runs hold less than half of the budget, the [pool](super::pool) may hold a quarter. Once they hold more, it is
//! emptied, so it never costs a run its place.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::{Condvar, Mutex};

use super::batch::MAX_BATCH_BYTES;
use super::line::{End, Entry, Line, Ticket, WORTH_A_STUB};
use super::pool::Pool;
use super::stats::{Dropped, Reason, Stats};
use super::status::Status;
use super::worth::{Queued, Worth};

pub(super) struct Backlog<T> {
    /// The bytes that runs may hold: the budget, less the worker's share.
    pub(super) capacity: usize,
    pub(super) workers_share: usize,
    /// The most that one batch weighs.
    pub(super) batch_bytes: usize,
    used: AtomicUsize,
    pub(super) pool: Arc<Pool>,
    pub(super) started: AtomicU64,
    pub(super) unsampled: AtomicU64,
    pub(super) state: Mutex<State<T>>,
    /// The start-ups that the worker has yet to learn of.
    pub(super) startups: Mutex<Vec<T>>,
    /// Wakes the worker.
    pub(super) work: Condvar,
    /// Wakes those who flush or shut down.
    pub(super) progress: Condvar,
    pub(super) status: Arc<Status>,
}

pub(super) struct State<T> {
    /// By [`Worth`].
    lines: [Line<T>; Worth::COUNT],
    /// The number of the next run.
    pub(super) arrivals: u64,
    /// How many runs the worker has taken and not yet accounted for, and how many of those went wrong.
    held: (u64, u64),
    /// The bytes of those runs, and of the worker's [loan](super::loan).
    pub(super) held_bytes: usize,
    exported: u64,
    pub(super) dropped: Dropped,
    failures_lost: u64,
    /// Whether the destination was ever given a run that went wrong.
    pub(super) has_exported_failure: bool,
    /// `dropped` as the last flush left it.
    pub(super) dropped_by_last_flush: Dropped,
    /// The worker wants to be woken once this many bytes are queued. The maximum, unless it is waiting for runs.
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

impl<T> State<T> {
    /// Takes the oldest run for the worker: of all, or else of those that are worth the most.
    pub(super) fn take(&mut self, by_worth: bool) -> Option<Entry<T>> {
        let mut lines = self.lines.iter_mut().filter(|line| line.len() > 0);
        let entry = if by_worth { lines.next_back() } else { lines.min_by_key(|line| line.oldest()) }?.pop()?;
        self.held = (self.held.0 + 1, self.held.1 + u64::from(entry.ticket.worth.went_wrong()));
        self.held_bytes += entry.ticket.bytes;
        Some(entry)
    }

    /// Accounts for a run that the worker took: as exported, unless it was `lost`.
    pub(super) fn settle(&mut self, Ticket { worth, bytes, is_copy, .. }: Ticket, lost: Option<Reason>) {
        // A shutdown that timed out has counted it already.
        if self.phase == Phase::Closed || is_copy {
            return;
        }
        self.held = (self.held.0 - 1, self.held.1 - u64::from(worth.went_wrong()));
        self.held_bytes -= bytes;
        match lost {
            Some(reason) => self.lose(worth, reason),
            None => {
                self.exported += 1;
                self.has_exported_failure |= worth.went_wrong();
            }
        }
    }

    pub(super) fn lose(&mut self, worth: Worth, reason: Reason) {
        *self.dropped.count(reason) += 1;
        // A healthy service can have a failed command in most requests, so shedding those is no cause for alarm.
        let was_shed = worth < Worth::Failed && matches!(reason, Reason::KeepRate | Reason::Memory);
        self.failures_lost += u64::from(worth.went_wrong() && !was_shed);
    }

    /// Closes the queue, and counts all that is not out as lost. Gives the runs that the worker had not taken.
    pub(super) fn abandon(&mut self) -> Vec<Entry<T>> {
        let left = std::iter::from_fn(|| self.take(false)).collect();
        let (runs, failures) = std::mem::take(&mut self.held);
        self.dropped.shutdown += runs;
        self.failures_lost += failures;
        self.phase = Phase::Closed;
        left
    }

    /// The number of the oldest run in line, or of the next to arrive.
    pub(super) fn oldest(&self) -> u64 {
        self.lines.iter().filter_map(Line::oldest).min().unwrap_or(self.arrivals)
    }

    pub(super) fn len(&self) -> usize {
        self.lines.iter().map(Line::len).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        self.lines.iter().map(Line::bytes).sum()
    }

    pub(super) fn has_failed_run(&self) -> bool {
        self.lines[Worth::Failed as usize].len() > 0
    }

    pub(super) fn shrink(&mut self) {
        self.lines.iter_mut().for_each(Line::shrink);
    }

    fn successes(&mut self) -> &mut Line<T> {
        &mut self.lines[Worth::Success as usize]
    }
}

impl<T> Backlog<T> {
    pub(super) fn new(budget: usize, status: Arc<Status>) -> Self {
        // While a batch is sent it exists as spans, as protobuf messages and as bytes, plain and compressed. The rest
        // of the share is for what the heap cannot reuse.
        let batch_bytes = (budget / 48).min(MAX_BATCH_BYTES);
        let capacity = budget - budget / 8;
        Self {
            capacity,
            pool: Arc::new(Pool::new(capacity / 4)),
            workers_share: budget / 8,
            batch_bytes,
            used: AtomicUsize::new(0),
            started: AtomicU64::new(0),
            unsampled: AtomicU64::new(0),
            startups: Mutex::default(),
            state: Mutex::new(State {
                lines: [Worth::Success, Worth::Chosen, Worth::StepFailed, Worth::Failed].map(Line::new),
                arrivals: 0,
                held: (0, 0),
                held_bytes: 0,
                exported: 0,
                dropped: Dropped::default(),
                failures_lost: 0,
                has_exported_failure: false,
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

    /// How much of the budget may be in use for a run to grow to `total` bytes.
    #[inline]
    pub(super) fn ceiling(&self, total: usize) -> usize {
        if total > self.capacity / 32 { self.capacity - self.capacity / 8 } else { self.capacity }
    }

    /// How much the runs in flight should give up for a run to take `bytes` more and then hold `total`, if it can at
    /// all.
    pub(super) fn shortfall(&self, bytes: usize, total: usize) -> Option<usize> {
        // Finding memory means looking at every run in flight, so one search frees enough for many later requests.
        (total <= self.ceiling(total)).then(|| bytes + (self.capacity - self.ceiling(total)) + self.capacity / 32)
    }

    /// The bytes that cannot be evicted for a failed run: those of queued failures, and those that the worker holds.
    pub(super) fn firm_bytes(&self) -> usize {
        let state = self.state.lock();
        state.lines[Worth::Failed as usize].bytes() + state.held_bytes
    }

    /// Frees what the pool has kept since a burst, and opens it again if there is room.
    pub(super) fn renew_pool(&self) {
        self.pool.reset(self.capacity / 4);
        self.close_pool_if_short();
    }

    #[inline]
    fn close_pool_if_short(&self) {
        if self.used.load(Relaxed) > self.capacity / 2 && self.pool.is_open() {
            self.pool.reset(0);
        }
    }

    pub(super) fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    /// Gives back bytes that the worker has [borrowed](Self::borrow), or that a run in its hands no longer needs.
    pub(super) fn repay(&self, bytes: usize) {
        self.release(bytes);
        self.state.lock().held_bytes -= bytes;
    }

    pub(super) fn stats(&self) -> Stats {
        let state = self.state.lock();
        let State { exported, dropped, failures_lost, .. } = *state;
        let queued = state.len() as u64 + state.held.0;
        // `started` is read last, so it includes every run that the other counts do.
        let unsampled = self.unsampled.load(Acquire);
        let started = self.started.load(Relaxed);
        let in_flight = started.saturating_sub(queued + exported + unsampled + dropped.total());
        let memory_bytes = self.used.load(Relaxed) as u64;
        Stats { started, in_flight, queued, exported, unsampled, dropped, failures_lost, memory_bytes }
    }
}

impl<T: Queued> Backlog<T> {
    /// A line that grows by doubling has up to two slots for each run.
    const SLOTS: usize = 2 * size_of::<Entry<T>>();

    /// Takes `bytes` from the budget for a run of `total` bytes, evicting queued successes if that makes them fit.
    #[inline]
    pub(super) fn reserve(&self, bytes: usize, total: usize) -> bool {
        self.reserve_for(bytes, total, Worth::Success)
    }

    /// The same for the worker, whose run is known to be of this `worth`.
    pub(super) fn borrow(&self, bytes: usize, total: usize, worth: Worth) -> bool {
        let is_lent = self.reserve_for(bytes, total, worth);
        if is_lent {
            self.state.lock().held_bytes += bytes;
        }
        is_lent
    }

    /// Takes `bytes` from the budget, evicting queued successes and runs of less `worth` if that makes them fit.
    fn reserve_for(&self, bytes: usize, total: usize, worth: Worth) -> bool {
        let add = |used: usize| used.checked_add(bytes).filter(|used| *used <= self.ceiling(total));
        while self.used.fetch_update(Relaxed, Relaxed, add).is_err() {
            let mut state = self.state.lock();
            let used = self.used.load(Relaxed);
            if add(used).is_some() {
                continue;
            }
            let evictable = state.lines[..worth.max(Worth::Chosen) as usize].iter().map(Line::bytes).sum();
            if add(used.saturating_sub(evictable)).is_none() {
                return false;
            }
            let Some(_evicted) = self.evict(&mut state) else { return false };
            // Freeing the run can take a while, so it happens outside the lock.
            drop(state);
        }
        self.close_pool_if_short();
        true
    }

    /// Queues a run of `bytes`, which has `reserved` that many or fewer.
    pub(super) fn push(&self, run: T, bytes: usize, reserved: usize, worth: Worth) {
        let bytes = bytes + Self::SLOTS;
        let mut state = self.state.lock();
        if state.phase != Phase::Open {
            state.lose(worth, Reason::Shutdown);
            return self.release(reserved);
        }
        self.used.fetch_add(bytes - reserved, Relaxed);
        let ticket = Ticket::new(bytes, state.arrivals, worth);
        state.arrivals += 1;
        state.lines[worth as usize].push(Entry { run, ticket });
        // Freeing them can take a while, so they are dropped after the lock.
        let _evicted: Vec<_> = std::iter::from_fn(|| self.evict_excess(&mut state)).collect();
        let wakes = state.wake_at != usize::MAX && (worth == Worth::Failed || state.bytes() >= state.wake_at);
        if wakes {
            state.wake_at = usize::MAX;
        }
        drop(state);
        self.close_pool_if_short();
        if wakes {
            self.work.notify_one();
        }
    }

    /// Evicts a run, if the queue is over its share of the budget or the budget is overdrawn.
    #[inline]
    fn evict_excess(&self, state: &mut State<T>) -> Option<Entry<T>> {
        // A small overdraft comes out of the worker's share, until the next run takes it back from those in flight.
        let is_overdrawn = self.used.load(Relaxed) > self.capacity + self.capacity / 32;
        // The runs that the worker holds count too. They cannot give way, so some room is left beside even the largest.
        let share = (self.capacity / 4 * 3).saturating_sub(state.held_bytes).max(self.capacity / 32 * 3);
        let is_over = is_overdrawn || state.bytes() > share;
        if is_over && state.len() > 1 { self.evict(state) } else { None }
    }

    /// Evicts a run of the least worth, or cuts it down if it is a large failure.
    #[cold]
    fn evict(&self, state: &mut State<T>) -> Option<Entry<T>> {
        // Successes go oldest first, since a recent one says the most about the service. The others go newest first,
        // since the first failures of a storm say the most about its cause.
        let (entry, reason) = match state.successes().evict(End::Oldest) {
            Some(success) => (success, Reason::Evicted),
            None => (state.lines.iter_mut().find_map(|line| line.evict(End::Newest))?, Reason::Memory),
        };
        let Ticket { worth, bytes, .. } = entry.ticket;
        let stub = (worth == Worth::Failed && bytes > WORTH_A_STUB).then(|| entry.run.stub());
        match stub.map(|(run, left)| (run, left + Self::SLOTS)).filter(|(_, left)| *left <= WORTH_A_STUB) {
            Some((run, left)) => {
                state.lines[worth as usize].put_back(Entry { run, ticket: Ticket { bytes: left, ..entry.ticket } });
                self.release(bytes - left);
            }
            None => {
                state.lose(worth, reason);
                self.release(bytes);
            }
        }
        Some(entry)
    }
}
