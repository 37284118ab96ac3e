//! The thread that turns queued runs into spans, and decides when they leave.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog::{Backlog, Phase, State};
use super::courier::{Courier, Room};
use super::destination::Sink;
use super::drain::Unfinished;
use super::line::{Entry, Ticket};
use super::outgoing::Outgoing;
use super::settings::Settings;
use super::startups::Startups;
use super::stats::{Dropped, Reason};
use super::status::Topic;
use super::worth::{Queued, Worth};
use crate::redact::Redaction;
use crate::run::{Run, RunId};
use crate::spans::Writer;

/// How long a run that did not fail waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(100);

/// How often the runs in flight are searched for those that are overdue.
const SWEEP_EVERY: Duration = Duration::from_millis(250);

/// The most runs that are taken under one lock.
const HANDFUL: usize = 32;

/// No receiver refuses a span of a smaller run for its size.
const SMALL_RUN: usize = 32 << 10;

pub(super) struct Worker<T> {
    backlog: Arc<Backlog<T>>,
    in_flight: Arc<dyn Unfinished>,
    redaction: Redaction,
    piece_size: usize,
    writer: Writer,
    courier: Courier,
    startups: Startups,
    next_sweep: Instant,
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
            courier: Courier::new(sink, backlog.batch_bytes, &settings, Arc::clone(&backlog.status)),
            backlog,
            in_flight,
            piece_size: settings.piece_size(),
            writer: Writer::new(settings.piece_size()),
            redaction: settings.redaction,
            startups: Startups::default(),
            next_sweep: Instant::now(),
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
            self.learn_startups();
            let before = runs.len();
            handful.drain(..).for_each(|entry| self.prepare(entry, &mut runs));
            weight += runs[before..].iter().map(|run| run.weight).sum::<usize>();
        }
        if !runs.is_empty() {
            self.courier.add(runs);
        }
    }

    fn learn_startups(&mut self) {
        let startups = std::mem::take(&mut *self.backlog.startups.lock());
        for run in startups {
            // If this panics, so does the queued run, which reports it.
            _ = catch_unwind(AssertUnwindSafe(|| self.startups.add(self.redacted(run))));
        }
    }

    fn redacted(&self, run: T) -> Run {
        let mut run = run.into();
        self.redaction.apply(&mut run);
        run
    }

    /// Adds a run to `out` as redacted spans, after a copy of its start-up if one is due.
    fn prepare(&mut self, Entry { run, mut ticket }: Entry<T>, out: &mut Vec<Outgoing>) {
        let keeps_source = ticket.worth > Worth::Success
            && ticket.bytes > SMALL_RUN
            && self.courier.sink.may_be_retried()
            && self.backlog.reserve(ticket.bytes, ticket.bytes);
        if keeps_source {
            self.backlog.state.lock().held_bytes += ticket.bytes;
            ticket.bytes *= 2;
        }
        let prepared = catch_unwind(AssertUnwindSafe(|| {
            let mut run = self.redacted(run);
            if run.is_startup() {
                // The copy that the worker holds is sent in its place, so that all copies have the same stand-ins.
                let id = run.id;
                let run = self.startups.latest(id).unwrap_or(run);
                return out.push(self.startup_spans(id, run, ticket));
            }
            let mut named = None;
            if let Some(startup) = &mut run.startup
                && let Some((trace_id, copy)) = self.startups.trace_for(startup.id, run.started)
            {
                (startup.trace_id, named) = (trace_id, Some(startup.id));
                let ticket = Ticket { bytes: 0, worth: Worth::Chosen, is_copy: true, ..ticket };
                out.extend(copy.map(|copy| self.startup_spans(startup.id, copy, ticket)));
            }
            let outgoing = Outgoing::new(run, ticket, &mut self.writer, keeps_source);
            named.inspect(|id| self.startups.named(*id, outgoing.weight));
            out.push(outgoing);
        }));
        if prepared.is_err() {
            self.writer = Writer::new(self.piece_size);
            // The panic's message is left out: it may quote a value that was not yet redacted.
            self.backlog.status.trouble(Topic::Failed, "a run was lost", "redacting or encoding a run panicked");
            self.courier.settled.push((ticket, Some(Reason::Panic)));
        }
    }

    fn startup_spans(&mut self, id: RunId, run: Run, ticket: Ticket) -> Outgoing {
        let outgoing = Outgoing::new(run, ticket, &mut self.writer, self.courier.sink.may_be_retried());
        self.startups.sent(id, ticket, outgoing.weight);
        outgoing
    }

    fn settle(&mut self) {
        if !self.courier.settled.is_empty() {
            self.backlog.release(self.courier.settled.iter().map(|(ticket, _)| ticket.bytes).sum());
            let lost = self.courier.settled.iter().filter(|(_, lost)| lost.is_some());
            lost.for_each(|(ticket, _)| self.startups.lost(*ticket));
            let mut state = self.backlog.state.lock();
            self.courier.settled.drain(..).for_each(|(ticket, lost)| state.settle(ticket, lost));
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
