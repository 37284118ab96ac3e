use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{iter, mem};

use opentelemetry_sdk::trace::SpanData;

use super::backlog::{Backlog, Entry, Phase, State};
use super::batch::{self, Pace};
use super::destination::{Batches, SendError, Sink};
use super::stats::Dropped;
use super::status::Topic;
use crate::redact::Redaction;
use crate::run::Run;
use crate::spans::Writer;

/// How long a run waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(100);

/// How many bytes of runs end that wait early. More would have left the processor's cache when the worker gets to them.
const WORTH_WAKING: usize = 1 << 20;

/// The most runs that are taken under one lock.
const HANDFUL: usize = 32;

/// About what a step weighs as a span, apart from its values.
const SPAN_BYTES: usize = 1024;

/// Turns queued runs into spans and sends them, on a thread of its own.
pub(super) struct Worker<T> {
    backlog: Arc<Backlog<T>>,
    redaction: Redaction,
    piece_size: usize,
    writer: Writer,
    sink: Box<dyn Sink>,
    /// The spans of the runs in `parcel`.
    spans: Vec<SpanData>,
    parcel: Parcel,
    pace: Pace,
    /// The losses that have been logged.
    logged: Dropped,
}

/// Whole runs that are sent together: as many as fit in one batch, or a single one that needs several.
#[derive(Default)]
struct Parcel {
    runs: u64,
    weight: usize,
    /// What the runs hold of the budget.
    bytes: usize,
}

impl<T: Into<Run>> Worker<T> {
    pub(super) fn new(backlog: Arc<Backlog<T>>, redaction: Redaction, piece_size: usize, sink: Box<dyn Sink>) -> Self {
        let (writer, parcel, logged) = (Writer::new(piece_size), Parcel::default(), Dropped::default());
        let pace = Pace::new(backlog.batch_bytes);
        Self { backlog, redaction, piece_size, writer, sink, spans: Vec::new(), parcel, pace, logged }
    }

    pub(super) fn run(mut self) {
        let mut handful = Vec::with_capacity(HANDFUL);
        while let Some(end) = self.wait() {
            while self.take(end, &mut handful) {
                for entry in handful.drain(..) {
                    self.add(entry);
                }
            }
            self.send(self.spans.len());
            self.finish_flush(end);
            self.log_losses();
        }
        let unfinished = self.finish("close", |sink| sink.close());
        let mut state = self.backlog.state.lock();
        (state.unfinished, state.phase) = (unfinished, Phase::Closed);
        self.backlog.progress.notify_all();
    }

    /// Sleeps until there is something to do. Gives the number below which runs are to be sent, or `None` to stop.
    fn wait(&self) -> Option<u64> {
        let backlog = &*self.backlog;
        let urgent = |state: &State<T>| state.phase != Phase::Open || state.flushed < state.flush_wanted;
        let mut state = backlog.state.lock();
        while state.len() == 0 && state.dropped == self.logged && !urgent(&state) {
            state.shrink();
            state.wake_at = 0;
            backlog.work.wait(&mut state);
        }
        let deadline = Instant::now() + LINGER;
        let enough = self.pace.weight().max(WORTH_WAKING).min(backlog.batch_bytes);
        while state.bytes() < enough && !urgent(&state) {
            state.wake_at = enough;
            if backlog.work.wait_until(&mut state, deadline).timed_out() {
                break;
            }
        }
        state.wake_at = usize::MAX;
        (state.phase == Phase::Open || state.len() > 0).then_some(state.arrivals)
    }

    /// Takes the next few runs with numbers below `end`, and says whether there were any.
    fn take(&self, end: u64, handful: &mut Vec<Entry<T>>) -> bool {
        let mut state = self.backlog.state.lock();
        // Time may run out before a long backlog is sent.
        let failures_first = state.phase == Phase::Draining && state.bytes() > self.backlog.batch_bytes;
        let mut bytes = 0;
        while handful.len() < HANDFUL && bytes <= self.backlog.batch_bytes / 4 && state.oldest() < end {
            let Some(entry) = state.pop(failures_first) else { break };
            bytes += entry.bytes;
            handful.push(entry);
        }
        state.held += handful.len() as u64;
        !handful.is_empty()
    }

    /// Adds a run to the parcel, which is sent first if the run does not fit in.
    fn add(&mut self, Entry { run, mut bytes, .. }: Entry<T>) {
        let earlier = self.spans.len();
        let written = catch_unwind(AssertUnwindSafe(|| {
            let mut run = run.into();
            let growth = run.steps.len() * SPAN_BYTES;
            if growth > self.backlog.batch_bytes {
                // These spans outgrow the worker's share of the budget.
                if !self.backlog.reserve(growth) {
                    self.backlog.charge(growth);
                }
                bytes += growth;
            }
            self.redaction.apply(&mut run);
            self.writer.write(run, &mut self.spans);
        }));
        if written.is_err() {
            self.spans.truncate(earlier);
            self.writer = Writer::new(self.piece_size);
            // The panic's message is left out: it may quote a value that was not yet redacted.
            self.backlog.status.trouble(Topic::Failed, "a run was lost", "redacting or encoding a run panicked");
            return self.settle(Parcel { runs: 1, weight: 0, bytes }, 1, |dropped| &mut dropped.panic);
        }

        let weight = self.spans[earlier..].iter().map(batch::weight).sum::<usize>();
        if self.parcel.weight + weight > self.backlog.batch_bytes {
            self.send(earlier);
        }
        self.parcel.runs += 1;
        self.parcel.weight += weight;
        self.parcel.bytes += bytes;
        if self.parcel.weight >= self.pace.weight() {
            self.send(self.spans.len());
        }
    }

    /// Sends the parcel, whose spans are the first `count`.
    fn send(&mut self, count: usize) {
        let parcel = mem::take(&mut self.parcel);
        if parcel.runs == 0 {
            return;
        }
        let limit = self.backlog.batch_bytes;
        let mut later = Vec::with_capacity(count.min(2 * self.pace.weight() / SPAN_BYTES));
        later.extend(self.spans.drain(count..));
        let spans = mem::replace(&mut self.spans, later);
        let batches: Batches<'_> =
            if parcel.weight <= limit { &mut iter::once(spans) } else { &mut batch::split(spans, limit) };

        let (runs, began) = (parcel.runs, Instant::now());
        let sent = catch_unwind(AssertUnwindSafe(|| self.sink.send(batches)));
        self.pace.observe(parcel.weight, began.elapsed());
        let (trouble, lost, reason): (_, _, fn(&mut Dropped) -> &mut u64) = match sent {
            Ok(Ok(())) => return self.settle(parcel, 0, |dropped| &mut dropped.undelivered),
            Ok(Err(SendError::Rejected { spans, why })) => (why, spans.min(runs), |dropped| &mut dropped.rejected),
            Ok(Err(SendError::Undelivered(why))) => (why, runs, |dropped| &mut dropped.undelivered),
            Ok(Err(SendError::Abandoned)) => return self.backlog.release(parcel.bytes),
            Err(_) => ("the exporter panicked".to_owned(), runs, |dropped| &mut dropped.panic),
        };
        self.backlog.status.trouble(Topic::Failed, "runs were lost", &trouble);
        self.settle(parcel, lost, reason);
    }

    /// Accounts for the runs of `parcel`, of which `lost` were lost for `reason`.
    fn settle(&self, parcel: Parcel, lost: u64, reason: fn(&mut Dropped) -> &mut u64) {
        self.backlog.release(parcel.bytes);
        let mut state = self.backlog.state.lock();
        // A shutdown that timed out has counted them already.
        if state.phase != Phase::Closed {
            state.held -= parcel.runs;
            state.exported += parcel.runs - lost;
            *reason(&mut state.dropped) += lost;
        }
    }

    /// Lets a waiting flush know that the runs with numbers below `end` are out.
    fn finish_flush(&mut self, end: u64) {
        let state = self.backlog.state.lock();
        if state.flushed < state.flush_wanted {
            drop(state);
            let unfinished = self.finish("flush", |sink| sink.flush());
            let mut state = self.backlog.state.lock();
            (state.unfinished, state.flushed) = (unfinished, end);
            self.backlog.progress.notify_all();
        }
    }

    /// Flushes or closes the sink, and gives the reason if that fails.
    fn finish(&mut self, verb: &str, call: fn(&mut dyn Sink) -> Result<(), String>) -> Option<String> {
        let result = catch_unwind(AssertUnwindSafe(|| call(&mut *self.sink)));
        let why = result.unwrap_or_else(|_| Err("it panicked".to_owned())).err()?;
        Some(format!("the exporter did not {verb}: {why}"))
    }

    fn log_losses(&mut self) {
        let dropped = self.backlog.state.lock().dropped;
        let new = dropped.since(&self.logged);
        if new.total() > 0 && self.backlog.status.warn(Topic::Dropped, format_args!("runs were dropped ({new})")) {
            self.logged = dropped;
        }
    }
}
