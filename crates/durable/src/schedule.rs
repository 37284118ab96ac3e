//! When a schedule starts runs.

use std::time::SystemTime;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::error::{Cause, Error, check_name};

/// The times at which a [worker](crate::WorkerBuilder::schedule) starts a run, each of which is a tick.
///
/// | Setting | Default |
/// | --- | --- |
/// | [`missed`](Self::missed) | [`Missed::All`] |
/// | [`overlap`](Self::overlap) | [`Overlap::Wait`] |
/// | [`since`](Self::since) | When the first worker with the schedule starts |
///
/// ```
/// use tower_replay_durable::{Missed, Schedule};
///
/// let nightly = Schedule::new("nightly", "30 2 * * MON-FRI", "Europe/Paris")?.missed(Missed::Latest);
/// # Ok::<(), tower_replay_durable::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Schedule {
    pub(crate) name: String,
    /// The expression and the zone, as they were given.
    pub(crate) rule: String,
    cron: Cron,
    zone: TimeZone,
    missed: Missed,
    pub(crate) overlap: Overlap,
    pub(crate) since: Option<SystemTime>,
}

/// What a [`Schedule`] does about the ticks that passed while no worker was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missed {
    /// Each gets its run, oldest first.
    #[default]
    All,
    /// Only the latest does.
    Latest,
}

/// What a [`Schedule`] does at a tick while an earlier tick's run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// The new run stays queued until the earlier ones have ended.
    #[default]
    Wait,
    /// The tick gets no run. Of ticks that were missed, only the latest counts.
    Skip,
    /// The runs go on side by side.
    Allow,
}

impl Schedule {
    /// `cron` has five fields, or six with seconds first, or seven with a year last. `zone` is an IANA name, or `UTC`.
    ///
    /// When clocks change, a time of day that is skipped ticks right after the gap, and one that comes twice ticks
    /// once. An expression with `*` or a step in its time goes by the times that really come.
    ///
    /// # Errors
    ///
    /// If the expression is not valid or matches no time, the zone is not known, or the name is too long for a key.
    pub fn new(name: &str, cron: &str, zone: &str) -> Result<Self, Error> {
        let invalid = |text: &str, what, why: String| Cause::Schedule(text.to_owned(), what, why);
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let schedule = Self {
            name: check_name("a schedule's name", name)?.to_owned(),
            rule: format!("{cron} {zone}"),
            cron: parser.parse(cron).map_err(|error| invalid(cron, "cron expression", error.to_string()))?,
            zone: TimeZone::get(zone).map_err(|error| invalid(zone, "time zone", error.to_string()))?,
            missed: Missed::default(),
            overlap: Overlap::default(),
            since: None,
        };
        check_name("a schedule's name with a tick's time", &schedule.key(0))?;
        schedule.find(0, true).ok_or_else(|| invalid(cron, "cron expression", "it matches no time".to_owned()))?;
        Ok(schedule)
    }

    /// Sets what becomes of the ticks that no worker was up for.
    pub fn missed(self, missed: Missed) -> Self {
        Self { missed, ..self }
    }

    /// Sets what a tick does while an earlier one's run goes on.
    pub fn overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }

    /// Has a schedule that is new to the journal begin after this time. Ticks between then and now count as missed.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// The key of a tick's run. Times here are in seconds since 1970.
    pub(crate) fn key(&self, tick: u64) -> String {
        format!("{} {}", self.name, Timestamp::from_second(tick.cast_signed()).unwrap_or(Timestamp::MAX))
    }

    /// The next tick after `mark` that gets a run. It may be to come, or there may be none.
    pub(crate) fn next(&self, mark: u64, now: u64) -> Option<u64> {
        // Otherwise the stalest tick would run, and the latest be skipped for it.
        let only_latest = self.missed == Missed::Latest || self.overlap == Overlap::Skip;
        let latest = only_latest.then(|| self.find(now + 1, false)).flatten();
        latest.filter(|&latest| latest > mark).or_else(|| self.find(mark, true))
    }

    /// The nearest tick after or before a time.
    fn find(&self, from: u64, is_after: bool) -> Option<u64> {
        let from = Timestamp::from_second(from.try_into().ok()?).ok()?.to_zoned_datetime(self.zone.clone());
        let tick = match is_after {
            true => self.cron.find_next_occurrence(&from, false),
            false => self.cron.find_previous_occurrence(&from, false),
        };
        tick.ok()?.timestamp().as_second().try_into().ok()
    }
}
