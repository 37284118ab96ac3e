//! Where reports are logged and kept.

use std::panic::Location;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::mode::Mode;
use super::report::Report;

/// A server in development may never take its reports.
const MOST_REPORTS: usize = 1000;

/// How much a [`Validation`](super::Validation) has checked, so that a test can tell no problems from no checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Commands that were made twice.
    pub repeated: u64,
    /// Runs that were replayed.
    pub replayed: u64,
    /// Of those, the runs that took every recorded step, but have values that validation cannot check. A test may need
    /// pins or dummies for them.
    pub unchecked: u64,
    /// Runs that were not replayed, because the backlog was full or no code was given for them.
    pub skipped: u64,
    /// Reports made. Up to 1,000 at a time are kept.
    pub reports: u64,
}

#[derive(Debug)]
pub(super) struct Findings {
    pub(super) mode: Mode,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    reports: Vec<Report>,
    counts: Counts,
    seen: HashSet<&'static Location<'static>>,
}

impl Findings {
    pub(super) fn new(mode: Mode) -> Self {
        Self { mode, state: Mutex::default() }
    }

    pub(super) fn add(&self, mut report: Report) {
        report.location = report.location.and_then(crate::schedule::users_line);
        if self.mode == Mode::Enabled {
            tracing::warn!(target: "tower_replay::validate", "{report}");
        }
        let mut state = self.state.lock();
        state.counts.reports += 1;
        if state.reports.len() < MOST_REPORTS {
            state.reports.push(report);
        }
    }

    pub(super) fn count<R>(&self, access: impl FnOnce(&mut Counts) -> R) -> R {
        access(&mut self.state.lock().counts)
    }

    pub(super) fn is_new(&self, location: &'static Location<'static>) -> bool {
        self.state.lock().seen.insert(location)
    }

    pub(super) fn take(&self) -> Vec<Report> {
        std::mem::take(&mut self.state.lock().reports)
    }
}
