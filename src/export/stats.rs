use std::fmt;

/// What has become of a recorder's runs.
///
/// Each run is in exactly one place: `started == in_flight + queued + exported + unsampled + dropped.total()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Runs that have begun.
    pub started: u64,
    /// Runs that have not ended.
    pub in_flight: u64,
    /// Runs that wait for export, or are being sent.
    pub queued: u64,
    /// Runs that the destination took.
    pub exported: u64,
    /// Runs that were neither sampled nor kept.
    pub unsampled: u64,
    /// Runs that should have been exported and were not.
    pub dropped: Dropped,
    /// How many of the dropped runs [went wrong](crate::hook::Summary::went_wrong). This is the count to alert on.
    ///
    /// A run that did not fail itself is not counted if it gave way to the keep rate or the memory budget.
    pub failures_lost: u64,
    /// The bytes of the memory budget that runs in flight and queued runs hold.
    pub memory_bytes: u64,
}

/// Counts of lost runs, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// Successful runs that left the queue to make room for newer runs.
    pub evicted: u64,
    /// Runs for which the memory budget had no room, beside runs in flight and those of no less worth.
    pub memory: u64,
    /// Kept but unsampled runs past the limit for one second.
    pub keep_rate: u64,
    /// Runs that the collector refused for good. If it refuses only some spans of a batch it does not say which, so
    /// each counts as one run, up to the number of runs in the batch.
    pub rejected: u64,
    /// Runs that did not get through: the retries ran out, the file could not be written, or the user's exporter
    /// failed.
    pub undelivered: u64,
    /// Runs lost to a panic in an exporter or in redaction.
    pub panic: u64,
    /// Runs that were still queued when shutdown timed out, or that ended after it.
    pub shutdown: u64,
}

/// A field of [`Dropped`].
#[derive(Clone, Copy)]
pub(super) enum Reason {
    Evicted,
    Memory,
    KeepRate,
    Rejected,
    Undelivered,
    Panic,
    Shutdown,
}

impl Dropped {
    pub(super) fn count(&mut self, reason: Reason) -> &mut u64 {
        match reason {
            Reason::Evicted => &mut self.evicted,
            Reason::Memory => &mut self.memory,
            Reason::KeepRate => &mut self.keep_rate,
            Reason::Rejected => &mut self.rejected,
            Reason::Undelivered => &mut self.undelivered,
            Reason::Panic => &mut self.panic,
            Reason::Shutdown => &mut self.shutdown,
        }
    }

    /// The sum over all reasons.
    pub fn total(&self) -> u64 {
        self.by_reason().iter().map(|(_, runs)| runs).sum()
    }

    pub(super) fn by_reason(&self) -> [(&'static str, u64); 7] {
        let Self { evicted, memory, keep_rate, rejected, undelivered, panic, shutdown } = *self;
        [
            ("evicted", evicted),
            ("memory", memory),
            ("keep_rate", keep_rate),
            ("rejected", rejected),
            ("undelivered", undelivered),
            ("panic", panic),
            ("shutdown", shutdown),
        ]
    }

    /// What has been added to the counts since they were `earlier`.
    pub(super) fn since(&self, earlier: &Self) -> Self {
        Self {
            evicted: self.evicted - earlier.evicted,
            memory: self.memory - earlier.memory,
            keep_rate: self.keep_rate - earlier.keep_rate,
            rejected: self.rejected - earlier.rejected,
            undelivered: self.undelivered - earlier.undelivered,
            panic: self.panic - earlier.panic,
            shutdown: self.shutdown - earlier.shutdown,
        }
    }
}

/// Lists the reasons that have any runs, as in `evicted: 12, rejected: 1`.
impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = self.by_reason().into_iter().filter(|(_, runs)| *runs > 0);
        let list: Vec<_> = reasons.map(|(reason, runs)| format!("{reason}: {runs}")).collect();
        if list.is_empty() { f.write_str("none") } else { f.write_str(&list.join(", ")) }
    }
}
