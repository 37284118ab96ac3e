//! The thread that takes queued runs, and decides when they leave.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog::{Backlog, Phase, State};
use super::courier::{Courier, Room};
use super::destination::Sink;
use super::drain::Unfinished;
use super::preparer::Preparer;
use super::settings::Settings;
use super::stats::Dropped;
use super::status::Topic;
use super::worth::Queued;

/// How long a run that did not fail waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(100);

/// How often the runs in flight are searched for those that are overdue.
const SWEEP_EVERY: Duration = Duration::from_millis(250);

/// How often the pool is emptied, so that a quiet service does not hold the memory of its busiest moment.
const RENEW_EVERY: Duration = Duration::from_secs(10);

/// The most runs that are taken under one lock.
const HANDFUL: usize = 32;

pub(super) struct Worker<T> {
    backlog: Arc<Backlog<T>>,
    in_flight: Arc<dyn Unfinished>,
    preparer: Preparer<T>,
    courier: Courier,
    next_sweep: Instant,
    next_renewal: Instant,
    /// When the queued runs have waited long enough for company.
    linger_until: Option<Instant>,
    /// The runs with numbers below this one have done their waiting.
    due_below: u64,
    /// The losses that have been logged.
    logged: Dropped,
}

enum Task {
    Take(Room),
    Attempt,
    /// The runs with numbers below this one are out, and a flush waits to hear it.
    Flush(u64),
    LookAgain,
    Stop,
}

impl<T: Queued> Worker<T> {
    pub(super) fn new(
        backlog: Arc<Backlog<T>>,
        in_flight: Arc<dyn Unfinished>,
        settings: Settings,
        sink: Box<dyn Sink>,
    ) -> Self {
        Self {
            preparer: Preparer::new(Arc::clone(&backlog), Arc::clone(&in_flight), &settings, &*sink),
            courier: Courier::new(sink, backlog.batch_bytes, &settings, Arc::clone(&backlog.status)),
            backlog,
            in_flight,
            next_sweep: Instant::now(),
            next_renewal: Instant::now() + RENEW_EVERY,
            linger_until: None,
            due_below: 0,
            logged: Dropped::default(),
        }
    }

    pub(super) fn run(mut self) {
        loop {
            if self.next_sweep <= Instant::now() {
                self.in_flight.end_overdue();
                self.log_losses();
                self.next_sweep = Instant::now() + SWEEP_EVERY;
                if self.next_renewal < self.next_sweep {
                    self.backlog.renew_pool();
                    self.next_renewal = self.next_sweep + RENEW_EVERY;
                }
            }
            match self.wait() {
                Task::Take(room) => self.take(room),
                Task::Attempt => self.courier.attempt(),
                Task::Flush(number) => self.flush(number),
                Task::LookAgain => {}
                Task::Stop => break,
            }
            self.settle();
        }
        self.log_losses();
        self.backlog.release(self.courier.tickets().map(|ticket| ticket.bytes).sum());
        self.backlog.pool.reset(0);
        self.preparer.repay();
        self.backlog.repay(self.preparer.startups.bytes());
        let unfinished = self.finish("close", |sink| sink.close());
        let mut state = self.backlog.state.lock();
        (state.unfinished, state.phase) = (unfinished, Phase::Closed);
        self.backlog.progress.notify_all();
    }

    /// Gives the next thing to do, or else sleeps until there may be one.
    fn wait(&mut self) -> Task {
        let room = self.courier.room(self.backlog.capacity / 16);
        let (mut state, now) = (self.backlog.state.lock(), Instant::now());
        let next_attempt = self.courier.next_attempt(state.phase == Phase::Draining);
        let (has_runs, wanted) = (state.len() > 0, state.flush_wanted);
        if state.phase == Phase::Closed || (state.phase == Phase::Draining && !has_runs && next_attempt.is_none()) {
            return Task::Stop;
        }
        if state.flushed < wanted && state.oldest() >= wanted && self.courier.tickets().all(|it| it.number >= wanted) {
            return Task::Flush(wanted);
        }
        if room == Room::Probe && has_runs {
            return Task::Take(room);
        }
        if next_attempt.is_some_and(|at| at <= now) {
            return Task::Attempt;
        }

        let mut until = next_attempt.map_or(self.next_sweep, |at| at.min(self.next_sweep));
        if room != Room::None && !has_runs {
            state.shrink();
            state.wake_at = 0;
        } else if room != Room::None {
            let linger_until = *self.linger_until.get_or_insert(now + LINGER);
            if linger_until <= now || state.bytes() >= self.backlog.batch_bytes || is_urgent(&state) {
                self.due_below = state.arrivals;
            }
            if state.oldest() < self.due_below {
                self.linger_until = None;
                return Task::Take(room);
            }
            (state.wake_at, until) = (self.backlog.batch_bytes, until.min(linger_until));
        }
        self.backlog.work.wait_until(&mut state, until);
        state.wake_at = usize::MAX;
        Task::LookAgain
    }

    /// Makes a parcel of the next runs.
    fn take(&mut self, room: Room) {
        let wanted = if let Room::Batch(weight) = room { weight.max(1) } else { 1 };
        let (mut runs, mut weight, mut handful) = (Vec::new(), 0, Vec::new());
        while weight < wanted {
            let mut state = self.backlog.state.lock();
            // Time or memory may run out before a long backlog is sent.
            let by_worth = room == Room::Probe || state.bytes() > self.backlog.batch_bytes;
            let mut bytes = 0;
            while handful.len() < HANDFUL && bytes <= (wanted - weight) / 2 {
                let Some(entry) = state.take(by_worth) else { break };
                bytes += entry.ticket.bytes;
                handful.push(entry);
            }
            drop(state);
            if handful.is_empty() {
                break;
            }
            self.preparer.learn_startups();
            let before = runs.len();
            let lost = handful.drain(..).filter_map(|entry| self.preparer.prepare(entry, &mut runs).err());
            self.courier.settled.extend(lost.map(|(ticket, reason)| (ticket, Some(reason))));
            weight += runs[before..].iter().map(|run| run.weight).sum::<usize>();
        }
        if !runs.is_empty() {
            self.courier.add(runs);
        }
    }

    fn settle(&mut self) {
        if !self.courier.settled.is_empty() {
            self.backlog.release(self.courier.settled.iter().map(|(ticket, _)| ticket.bytes).sum());
            let lost = self.courier.settled.iter().filter(|(_, lost)| lost.is_some());
            lost.for_each(|(ticket, _)| self.preparer.startups.lost(*ticket));
            let mut state = self.backlog.state.lock();
            self.courier.settled.drain(..).for_each(|(ticket, lost)| state.settle(ticket, lost));
        }
        if self.preparer.has_loan() && !self.courier.tickets().any(|ticket| ticket.has_borrowed) {
            self.preparer.repay();
        }
    }

    fn flush(&mut self, number: u64) {
        self.log_losses();
        let unfinished = self.finish("flush", |sink| sink.flush());
        let mut state = self.backlog.state.lock();
        (state.unfinished, state.flushed) = (unfinished, number);
        self.backlog.progress.notify_all();
    }

    /// Flushes or closes the sink, and gives the reason if that fails.
    fn finish(&mut self, verb: &str, call: fn(&mut dyn Sink) -> Result<(), String>) -> Option<String> {
        let result = catch_unwind(AssertUnwindSafe(|| call(&mut *self.courier.sink)));
        let why = result.unwrap_or_else(|_| Err("it panicked".to_owned())).err()?;
        let unfinished = format!("the exporter did not {verb}: {why}");
        self.backlog.status.warn(Topic::Failed, format_args!("{unfinished}"));
        Some(unfinished)
    }

    fn log_losses(&mut self) {
        let dropped = self.backlog.state.lock().dropped;
        let new = dropped.since(&self.logged);
        if new.total() > 0 && self.backlog.status.warn(Topic::Dropped, format_args!("runs were dropped ({new})")) {
            self.logged = dropped;
        }
    }
}

fn is_urgent<T>(state: &State<T>) -> bool {
    state.has_failed_run() || state.phase != Phase::Open || state.flushed < state.flush_wanted
}
