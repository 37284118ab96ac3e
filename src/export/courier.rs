//! Gets runs to the destination, so that one which cannot be sent holds up no other.
//!
//! Runs travel in parcels, and one attempt sends one batch: a whole parcel, or the next part of a run that needs
//! several. A parcel that is refused, or fails again and again, is halved, which soon leaves the run that is to blame
//! on its own. Parcels that have failed take turns. When a lone run keeps failing, another from the queue is tried
//! beside it, since that is the only way to tell a bad run from an outage.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{iter, mem};

use super::backoff::Backoff;
use super::batch::{BatchLimit, Pace};
use super::destination::{SendError, Sink, Trouble};
use super::encoded::Batch;
use super::line::Ticket;
use super::outgoing::Outgoing;
use super::settings::Settings;
use super::stats::Reason;
use super::status::{Status, Topic};

/// The longest pause that a receiver can ask for.
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);
/// The same, once the recorder is closing: what is not sent now is lost.
const LAST_THROTTLE: Duration = Duration::from_secs(1);

/// After this many failed attempts, the parcel is suspected as well as the receiver.
const SUSPECT_AFTER: u32 = 3;
/// A batch that weighs no more was not refused for its size, whatever the answer says.
const NEVER_TOO_LARGE: usize = 4 << 10;
/// A batch that weighs more may have failed for its size, though the answer does not say so.
const PERHAPS_TOO_LARGE: usize = 64 << 10;
/// A receiver that has refused this many batches in a row is not worth searching a parcel of successes for.
const HOPELESS_AFTER: u32 = 32;

pub(super) struct Courier {
    pub(super) sink: Box<dyn Sink>,
    /// The runs that were exported or lost since the worker last took them from here.
    pub(super) settled: Vec<(Ticket, Option<Reason>)>,
    parcels: VecDeque<Parcel>,
    limit: BatchLimit,
    pace: Pace,
    /// The failures in a row, of whichever parcels.
    backoff: Backoff,
    /// The receiver has asked to be left alone from then on, for so long.
    throttle: (Instant, Duration),
    wants_probe: bool,
    accepted: u64,
    refusals_in_a_row: u32,
    retry_for: Duration,
    piece_size: usize,
    status: Arc<Status>,
}

struct Parcel {
    runs: Vec<Outgoing>,
    since: Instant,
    backoff: Backoff,
    /// How many batches the receiver had accepted when this one was first tried.
    accepted_before: u64,
}

/// What the courier would take from the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    None,
    /// One run, to learn whether the receiver takes any.
    Probe,
    /// Runs of about this weight.
    Batch(usize),
}

impl Courier {
    pub(super) fn new(sink: Box<dyn Sink>, batch_bytes: usize, settings: &Settings, status: Arc<Status>) -> Self {
        let batch_bytes = batch_bytes.min(sink.max_batch_weight());
        Self {
            sink,
            settled: Vec::new(),
            parcels: VecDeque::new(),
            limit: BatchLimit::new(batch_bytes, settings.batch_spans),
            pace: Pace::new(batch_bytes),
            backoff: Backoff::new(),
            throttle: (Instant::now(), Duration::ZERO),
            wants_probe: false,
            accepted: 0,
            refusals_in_a_row: 0,
            retry_for: settings.retry_for,
            piece_size: settings.piece_size(),
            status,
        }
    }

    /// The runs that it holds.
    pub(super) fn tickets(&self) -> impl Iterator<Item = Ticket> {
        self.parcels.iter().flat_map(|parcel| &parcel.runs).map(|run| run.ticket)
    }

    /// Runs that it holds cannot be evicted, so it stops probing once they take `most_bytes`.
    pub(super) fn room(&self, most_bytes: usize) -> Room {
        let is_light = || self.parcels.len() == 1 || self.tickets().map(|it| it.bytes).sum::<usize>() < most_bytes;
        if self.parcels.is_empty() || (self.backoff.failures == 0 && self.parcels.iter().all(Parcel::has_failed)) {
            // A run's weight is only known once it is spans, so some room is left for the last to be larger.
            Room::Batch(self.pace.weight().min(self.limit.weight() / 4 * 3))
        } else if self.wants_probe && is_light() {
            Room::Probe
        } else {
            Room::None
        }
    }

    pub(super) fn add(&mut self, runs: Vec<Outgoing>) {
        self.wants_probe = false;
        let (since, backoff) = (Instant::now(), Backoff::new());
        self.parcels.push_front(Parcel { runs, since, backoff, accepted_before: self.accepted });
    }

    /// When to call [`attempt`](Self::attempt), if it holds anything.
    pub(super) fn next_attempt(&self, is_closing: bool) -> Option<Instant> {
        let is_hurried = self.status.is_hurried();
        let first = self.parcels.iter().map(|parcel| parcel.backoff.end(is_hurried)).min()?;
        let (since, quiet) = self.throttle;
        let quiet_until = since + if is_closing { quiet.min(LAST_THROTTLE) } else { quiet };
        Some(first.max(self.backoff.end(is_hurried)).max(quiet_until))
    }

    /// Sends one batch of the first parcel that is due.
    pub(super) fn attempt(&mut self) {
        let (began, is_hurried) = (Instant::now(), self.status.is_hurried());
        let due = self.parcels.iter().position(|parcel| parcel.backoff.end(is_hurried) <= began);
        let Some(mut parcel) = due.and_then(|index| self.parcels.remove(index)) else { return };
        let spans = parcel.runs.iter().map(Outgoing::len).sum();
        let whole = (spans, parcel.runs.iter().map(|run| run.weight).sum());
        let fits = self.limit.allows(whole.1, spans);
        if !fits && parcel.runs.len() > 1 {
            return self.halve(parcel);
        }

        let keeps = self.sink.may_be_retried();
        let (count, weight) =
            if keeps && !fits { self.limit.first_batch(parcel.runs[0].spans.weights()) } else { whole };
        match catch_unwind(AssertUnwindSafe(|| self.send(&mut parcel.runs, fits, keeps))) {
            Ok(Ok(())) => {
                self.pace.observe(weight, began.elapsed());
                (self.backoff, self.refusals_in_a_row, self.wants_probe) = (Backoff::new(), 0, false);
                self.accepted += 1;
                if count < spans {
                    parcel.runs[0].advance(count, weight);
                    self.add(parcel.runs);
                } else {
                    self.settled.extend(parcel.runs.iter().map(|run| (run.ticket, None)));
                }
            }
            Ok(Err(error)) => self.recover(parcel, error, count, weight),
            Err(_) => self.lose(parcel, u64::MAX, Reason::Panic, "the exporter panicked"),
        }
    }

    /// Sends `runs` as one batch if that `fits`. If not, they are one large run, which is cut into batches. If the
    /// courier `keeps` the spans for a retry, it sends only the first of those now, and otherwise all.
    fn send(&mut self, runs: &mut [Outgoing], fits: bool, keeps: bool) -> Result<(), SendError> {
        let moved = runs.iter_mut().filter(|_| !keeps).flat_map(|run| mem::take(&mut run.spans.data));
        let mut moved = moved.collect::<Vec<_>>().into_iter();
        if fits {
            let mut batch = Batch { bytes: Vec::with_capacity(runs.len()), data: moved.collect() };
            runs.iter().for_each(|run| run.spans.add_to(&mut batch, 0..run.len()));
            return self.sink.send(&mut iter::once(batch));
        }
        let cuts = self.limit.split(runs[0].spans.weights()).take(if keeps { 1 } else { usize::MAX });
        self.sink.send(&mut cuts.map(|spans| {
            let mut batch = Batch { bytes: Vec::new(), data: moved.by_ref().take(spans.len()).collect() };
            runs[0].spans.add_to(&mut batch, spans);
            batch
        }))
    }

    /// Decides what becomes of a parcel after a batch of `count` of its spans, which weigh `weight`, has failed.
    fn recover(&mut self, mut parcel: Parcel, SendError { trouble, why }: SendError, count: usize, weight: usize) {
        let throttle = match trouble {
            Trouble::Busy(throttle) => throttle,
            Trouble::Unreachable | Trouble::Broken => None,
            Trouble::TooLarge if count > 1 && weight > NEVER_TOO_LARGE => {
                self.status.trouble(Topic::Splitting, "batches are made smaller", &why);
                self.limit.lower_to(weight / 2);
                return self.add(parcel.runs);
            }
            Trouble::TooLarge if count == 1 && self.shrink(&mut parcel, weight, &why) => return self.add(parcel.runs),
            Trouble::TooLarge | Trouble::Refused => {
                self.refusals_in_a_row = self.refusals_in_a_row.saturating_add(1);
                let went_wrong = parcel.runs.iter().any(|run| run.ticket.worth.went_wrong());
                // A Collector answers 400, not 413, to a request over its limit.
                let is_large = went_wrong && weight > PERHAPS_TOO_LARGE;
                if is_large && count > 1 {
                    self.limit.lower_to(weight / 2);
                }
                if parcel.runs.len() > 1 && (went_wrong || self.refusals_in_a_row < HOPELESS_AFTER) {
                    return self.halve(Parcel { backoff: Backoff::new(), ..parcel });
                }
                if is_large && (count > 1 || self.shrink(&mut parcel, weight, &why)) {
                    return self.add(parcel.runs);
                }
                return self.lose(parcel, u64::MAX, Reason::Rejected, &why);
            }
            Trouble::Misconfigured => return self.lose(parcel, u64::MAX, Reason::Rejected, &why),
            Trouble::Partial(spans) => return self.lose(parcel, spans, Reason::Rejected, &why),
            Trouble::Failed => return self.lose(parcel, u64::MAX, Reason::Undelivered, &why),
            Trouble::Abandoned => return self.parcels.push_front(parcel),
        };

        self.backoff.fail();
        parcel.backoff.fail();
        let Some(left) = self.retry_for.checked_sub(parcel.since.elapsed()) else {
            return self.lose(parcel, u64::MAX, Reason::Undelivered, &why);
        };
        self.status.trouble(Topic::Retrying, "runs stay queued", &why);
        self.throttle = (Instant::now(), throttle.unwrap_or_default().min(LONGEST_THROTTLE).min(left));
        let is_suspect = parcel.backoff.failures >= SUSPECT_AFTER && trouble != Trouble::Unreachable;
        self.wants_probe = is_suspect && parcel.runs.len() == 1;
        // Some proxies hang up on a large request, and never say 413.
        if is_suspect && trouble == Trouble::Broken && weight > PERHAPS_TOO_LARGE {
            let is_to_blame = self.accepted > parcel.accepted_before && parcel.backoff.failures >= 2 * SUSPECT_AFTER;
            if count > 1 {
                self.limit.lower_to(weight / 2);
            } else if is_to_blame && !self.shrink(&mut parcel, weight, &why) {
                return self.lose(parcel, u64::MAX, Reason::Undelivered, &why);
            }
        }
        if is_suspect && parcel.runs.len() > 1 { self.halve(parcel) } else { self.parcels.push_back(parcel) }
    }

    fn shrink(&self, parcel: &mut Parcel, refused: usize, why: &str) -> bool {
        let helped = parcel.runs[0].shrink(refused, self.piece_size);
        if helped {
            self.status.trouble(Topic::Splitting, "a run is sent without its largest values", why);
        }
        helped
    }

    fn halve(&mut self, mut parcel: Parcel) {
        let later = Parcel { runs: parcel.runs.split_off(parcel.runs.len() / 2), ..parcel };
        if parcel.has_failed() {
            self.parcels.extend([parcel, later]);
        } else {
            self.parcels.push_front(later);
            self.parcels.push_front(parcel);
        }
    }

    /// Settles a parcel of which up to `lost` runs did not arrive. Nothing says which, so the worst is assumed.
    fn lose(&mut self, mut parcel: Parcel, lost: u64, reason: Reason, why: &str) {
        self.status.trouble(Topic::Failed, "runs were lost", why);
        parcel.runs.sort_by_key(|run| Reverse(run.ticket.worth));
        self.settled
            .extend(parcel.runs.iter().zip(0..).map(|(run, rank)| (run.ticket, (rank < lost).then_some(reason))));
    }
}

impl Parcel {
    fn has_failed(&self) -> bool {
        self.backoff.failures > 0
    }
}
