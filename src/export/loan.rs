//! What the worker borrows from the budget for a run that is too large for its own share.
//!
//! The worker prepares one run at a time, so one loan serves them all. It lasts until every run that needed it has
//! been sent.

use std::cell::Cell;

use super::backlog::Backlog;
use super::drain::Unfinished;
use super::line::Ticket;
use super::worth::{Queued, Worth};

/// While a span is sent it also exists as the batch's copy, as a protobuf message and as bytes.
const COPIES_IN_A_BATCH: usize = 3;

/// The least that the worker counts on as its own, so that a tiny budget still exports ordinary requests.
pub(crate) const LEAST_SHARE: usize = 256 << 10;

pub(super) struct Loan {
    /// What the worker may use without borrowing.
    pub(super) share: usize,
    bytes: Cell<usize>,
    was_needed: Cell<bool>,
}

/// The run that a loan is for.
pub(super) struct Borrower<'a, T> {
    pub(super) backlog: &'a Backlog<T>,
    pub(super) in_flight: &'a dyn Unfinished,
    pub(super) ticket: Ticket,
    /// Its [size](Queued::size).
    pub(super) size: usize,
}

impl Loan {
    pub(super) fn new(share: usize) -> Self {
        Self { share: share.max(LEAST_SHARE), bytes: Cell::new(0), was_needed: Cell::new(false) }
    }

    /// Borrows what it takes to make spans of the run and to send them.
    pub(super) fn cover_sending<T: Queued>(&self, run: &Borrower<'_, T>, largest_span: impl FnOnce() -> usize) -> bool {
        let needed = |span: usize| (run.size + COPIES_IN_A_BATCH * span).saturating_sub(self.share);
        needed(run.size) == 0 || self.cover(run, needed(largest_span()))
    }

    /// Borrows `bytes` for redaction, whose table of secrets takes the worker's own share.
    pub(super) fn cover_redacting<T: Queued>(&self, run: &Borrower<'_, T>, bytes: usize) -> bool {
        self.cover(run, run.size + bytes)
    }

    /// Reserves `bytes` for the run, by evicting queued runs of less worth. For a failed run, the runs in flight give
    /// up their memory too. Any other run gets at most half of the budget, so that failures find room.
    fn cover<T: Queued>(&self, run: &Borrower<'_, T>, bytes: usize) -> bool {
        let Borrower { backlog, in_flight, ticket, size } = *run;
        // The run has already reserved some memory for its export.
        let needed = bytes.saturating_sub(ticket.bytes.saturating_sub(size));
        if ticket.worth < Worth::Failed && needed > backlog.capacity / 2 {
            return false;
        }
        let more = needed.saturating_sub(self.bytes.get());
        let total = ticket.bytes + self.bytes.get() + more;
        let borrow = || backlog.borrow(more, total, ticket.worth);
        // Runs in flight may be the next failures, so they give up memory only if this run would then fit.
        let would_fit = || ticket.worth == Worth::Failed && backlog.firm_bytes() + more <= backlog.ceiling(total);
        let make_way = || backlog.shortfall(more, total).is_some_and(|bytes| in_flight.give_way(bytes, &borrow));
        let is_lent = more == 0 || borrow() || (would_fit() && make_way());
        self.bytes.update(|bytes| bytes + if is_lent { more } else { 0 });
        self.was_needed.update(|was_needed| was_needed || is_lent && needed > 0);
        is_lent
    }

    /// Whether a run has needed it since the last call.
    pub(super) fn was_needed(&self) -> bool {
        self.was_needed.take()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    /// Gives back all but `kept` bytes.
    pub(super) fn repay<T>(&self, backlog: &Backlog<T>, kept: usize) {
        backlog.repay(self.bytes.replace(kept) - kept);
    }
}
