//! Turns a queued run into redacted spans, within the memory budget.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::backlog::Backlog;
use super::destination::Sink;
use super::drain::Unfinished;
use super::encoded::{Encoded, Encoding};
use super::line::{Entry, Ticket};
use super::loan::{Borrower, Loan};
use super::outgoing::Outgoing;
use super::settings::Settings;
use super::startups::Startups;
use super::stats::Reason;
use super::status::Topic;
use super::worth::{Queued, Worth};
use crate::redact::Redaction;
use crate::run::Run;
use crate::spans::Writer;

/// No receiver refuses a span of a smaller run for its size.
const SMALL_RUN: usize = 32 << 10;

pub(super) struct Preparer<T> {
    backlog: Arc<Backlog<T>>,
    in_flight: Arc<dyn Unfinished>,
    loan: Loan,
    redaction: Redaction,
    piece_size: usize,
    writer: Writer,
    encoding: Encoding,
    /// Whether the destination may be sent a run again.
    may_be_retried: bool,
    pub(super) startups: Startups,
}

impl<T: Queued> Preparer<T> {
    pub(super) fn new(
        backlog: Arc<Backlog<T>>,
        in_flight: Arc<dyn Unfinished>,
        settings: &Settings,
        sink: &dyn Sink,
    ) -> Self {
        Self {
            loan: Loan::new(backlog.workers_share),
            backlog,
            in_flight,
            piece_size: settings.piece_size(),
            writer: Writer::new(settings.piece_size()),
            redaction: settings.redaction.clone(),
            encoding: sink.encoding(),
            may_be_retried: sink.may_be_retried(),
            startups: Startups::default(),
        }
    }

    pub(super) fn learn_startups(&mut self) {
        let startups = std::mem::take(&mut *self.backlog.startups.lock());
        for run in startups {
            // No request replays without its start-up, so that gets the highest worth.
            let ticket = Ticket::new(run.size(), 0, Worth::Failed);
            if self.backlog.borrow(ticket.bytes, ticket.bytes, ticket.worth) {
                // If this fails, so does the queued run, which reports it.
                let run = catch_unwind(AssertUnwindSafe(|| self.redact(run, ticket))).ok().flatten();
                self.backlog.repay(run.map_or(ticket.bytes, |run| self.startups.add(run, ticket.bytes)));
            }
        }
    }

    /// Adds a run's spans to `out`, or says why it is lost.
    pub(super) fn prepare(&mut self, entry: Entry<T>, out: &mut Vec<Outgoing>) -> Result<(), (Ticket, Reason)> {
        let Entry { run, mut ticket } = entry;
        let prepared = catch_unwind(AssertUnwindSafe(|| {
            let run = self.redact_or_cut_down(run, &mut ticket);
            ticket.has_borrowed = self.loan.was_needed();
            run.map(|run| self.write(run, &mut ticket, out))
        }));
        match prepared {
            Ok(Some(())) => Ok(()),
            Ok(None) => Err((ticket, if ticket.worth == Worth::Success { Reason::Evicted } else { Reason::Memory })),
            Err(_) => {
                self.writer = Writer::new(self.piece_size);
                // The panic's message is left out: it may quote a value that was not yet redacted.
                self.backlog.status.trouble(Topic::Failed, "a run was lost", "redacting or encoding a run panicked");
                Err((ticket, Reason::Panic))
            }
        }
    }

    pub(super) fn has_loan(&self) -> bool {
        self.loan.bytes() > 0
    }

    pub(super) fn repay(&self) {
        self.loan.repay(&self.backlog, 0);
    }

    /// A failure that the budget has no room for goes on as a stub.
    fn redact_or_cut_down(&self, run: T, ticket: &mut Ticket) -> Option<Run> {
        let (stub, borrowed) = ((ticket.worth == Worth::Failed).then(|| run.stub()), self.loan.bytes());
        self.redact(run, *ticket).or_else(|| {
            self.loan.repay(&self.backlog, borrowed);
            let (stub, bytes) = stub?;
            let freed = ticket.bytes.saturating_sub(bytes);
            self.backlog.repay(freed);
            ticket.bytes -= freed;
            self.redact(stub, *ticket)
        })
    }

    /// Gives `None` if the budget has no room for redacting and sending the run.
    fn redact(&self, run: T, ticket: Ticket) -> Option<Run> {
        let borrower = Borrower { backlog: &self.backlog, in_flight: &*self.in_flight, ticket, size: run.size() };
        self.loan.cover_sending(&borrower, || run.largest_span()).then_some(())?;
        let run = run.into_run(&self.backlog.pool, self.loan.share);
        // The copy that the worker holds is sent in a start-up's place, so that all copies have the same stand-ins.
        let known = run.is_startup().then(|| self.startups.latest(run.id)).flatten();
        known.or_else(|| self.redaction.apply_within(run, &|bytes| self.loan.cover_redacting(&borrower, bytes)))
    }

    /// Adds the spans of a redacted run, after a copy of its start-up if one is due.
    fn write(&mut self, mut run: Run, ticket: &mut Ticket, out: &mut Vec<Outgoing>) {
        if run.is_startup() {
            return out.push(self.startup_spans(run, *ticket));
        }
        let mut named = None;
        if let Some(startup) = &mut run.startup
            && let Some((trace_id, copy)) = self.startups.trace_for(startup.id, run.started)
        {
            (startup.trace_id, named) = (trace_id, Some(startup.id));
            let ticket = Ticket { bytes: 0, worth: Worth::Chosen, is_copy: true, ..*ticket };
            out.extend(copy.map(|copy| self.startup_spans(copy, ticket)));
        }
        let keeps_source = ticket.worth > Worth::Success
            && ticket.bytes > SMALL_RUN
            && self.may_be_retried
            && self.backlog.borrow(ticket.bytes, ticket.bytes, Worth::Success);
        ticket.bytes *= 1 + usize::from(keeps_source);
        let spans = Encoded::new(self.encoding, Arc::clone(&self.backlog.pool));
        let outgoing = Outgoing::new(run, *ticket, &mut self.writer, spans, keeps_source);
        named.inspect(|id| self.startups.named(*id, outgoing.weight));
        out.push(outgoing);
    }

    fn startup_spans(&mut self, run: Run, ticket: Ticket) -> Outgoing {
        let (id, spans) = (run.id, Encoded::new(self.encoding, Arc::clone(&self.backlog.pool)));
        let outgoing = Outgoing::new(run, ticket, &mut self.writer, spans, self.may_be_retried);
        self.startups.sent(id, ticket, outgoing.weight);
        outgoing
    }
}
