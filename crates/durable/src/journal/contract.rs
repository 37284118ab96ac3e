use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use tower_replay::run::RunId;

use super::error::JournalError;
use super::events::{Event, SetAside, Undelivered};
use super::health::Health;
use super::keys::{Posted, Receipt, Reservation, Reserved};
use super::query::Query;
use super::requests::{Claim, Control, Created, NewRun, Tick};
use super::rows::{Datum, Flags, Message, RunRow, StepRow};
use super::writes::Write;

/// A store for durable runs. [`conformance::check`](super::conformance::check) tests one against this contract.
///
/// Each call is atomic, and what it wrote is durable when it returns, unless that is
/// [provisional](Write::provisional).
///
/// A caller may stop polling one call while it awaits another, so a call that holds a connection or a lock should be a
/// task of its own.
///
/// Text is opaque, and never holds a NUL. Times are measured by the journal's own clock. Implement it with the
/// `async-trait` crate.
#[async_trait]
pub trait Journal: Send + Sync + 'static {
    /// Queues a run, unless its flow has a run with the same key.
    async fn create(&self, run: &NewRun) -> Result<Created, JournalError>;

    /// Leases the runs of the [sort](super::Pick) that is asked for, those that have been due longest first. Each gets
    /// a higher [epoch](RunRow::epoch), which fences out its earlier holders, and one more
    /// [takeover](RunRow::takeovers) if it was running. A run with a [limit](super::Limit) waits for its turn.
    async fn claim(&self, claim: &Claim) -> Result<Vec<RunRow>, JournalError>;

    /// Applies the writes of several runs as one, and gives each run's flags as they are afterwards.
    ///
    /// A write whose epoch is not its run's changes nothing and gives `None`. One whose number is that of the run's
    /// last write is a repeat: it changes nothing and gives the flags. Numbers may be skipped.
    async fn write(&self, writes: &[Write]) -> Result<Vec<Option<Flags>>, JournalError>;

    /// Acts on a run from outside, and gives the runs that this changed. No ended run changes but a
    /// `Failed` one, by [`Control::Reopen`] or [`Control::Terminate`].
    async fn control(&self, run: RunId, control: &Control) -> Result<Vec<RunId>, JournalError>;

    /// Sends a run a message as [`Control::Post`] does, unless it has a receipt with this key, and keeps the receipt.
    async fn post_once(&self, run: RunId, message: &Message, receipt: &Receipt) -> Result<Posted, JournalError>;

    /// [Cancels](Control::Cancel) up to `limit` runs that are past their deadline and neither ended nor cancelled.
    /// Gives the runs that this changed.
    async fn cancel_overdue(&self, limit: usize) -> Result<Vec<RunId>, JournalError>;

    /// Gives a schedule's mark: the time, in seconds since 1970, up to which its ticks are dealt with.
    ///
    /// A new schedule gets the mark `from`. So does one whose last `rule` was another, unless its mark is later.
    async fn join_schedule(&self, schedule: &str, rule: &str, from: u64) -> Result<u64, JournalError>;

    /// If the schedule's mark is before the tick, moves it there and [creates](Self::create) the tick's run. Says
    /// whether a run was queued.
    async fn tick(&self, tick: &Tick) -> Result<bool, JournalError>;

    /// Reads a run.
    async fn run(&self, run: RunId) -> Result<Option<RunRow>, JournalError>;

    /// Reads a run's steps, in order.
    async fn steps(&self, run: RunId) -> Result<Vec<StepRow>, JournalError>;

    /// Reads a run's messages in the order in which they came, leaving out the first `skip`.
    async fn messages(&self, run: RunId, skip: u64) -> Result<Vec<Message>, JournalError>;

    /// Reads the data of an [owner](RunRow::owner): the entry with this name, or else all of it.
    async fn data(&self, owner: RunId, name: Option<&str>) -> Result<BTreeMap<String, Datum>, JournalError>;

    /// Finds runs.
    async fn list(&self, query: &Query) -> Result<Vec<RunRow>, JournalError>;

    /// Deletes up to `limit` runs that ended at least `age` ago, with all that they have, and says how many. A run
    /// stays while another shares its data, and a child until its parent has ended or [restarted](super::Then::Restart)
    /// after it. A `Failed` run counts as one that has not ended. Events stay in the outbox.
    async fn expire(&self, age: Duration, limit: usize) -> Result<usize, JournalError>;

    /// Gives up to `limit` events from the outbox, and hides them for `lease`.
    async fn take_events(&self, limit: usize, lease: Duration) -> Result<Vec<Event>, JournalError>;

    /// Removes the events with these ids from the outbox.
    async fn remove_events(&self, ids: &[String]) -> Result<(), JournalError>;

    /// Counts a failure of an event that is not set aside, and says whether it now is.
    async fn fail_event(&self, failure: &Undelivered) -> Result<bool, JournalError>;

    /// Gives up to `limit` events that are set aside and whose [`seq`](SetAside::seq) is above `after`, in that order.
    async fn events_set_aside(&self, after: u64, limit: usize) -> Result<Vec<SetAside>, JournalError>;

    /// Makes an event that is set aside due as if it were new, or without `resend` removes it. Says whether there was
    /// one.
    async fn release_event(&self, id: &str, resend: bool) -> Result<bool, JournalError>;

    /// Counts its runs and events.
    async fn health(&self) -> Result<Health, JournalError>;

    /// Holds a key for `lease`, unless it is held already.
    async fn reserve(&self, reservation: &Reservation, lease: Duration) -> Result<Reserved, JournalError>;

    /// Sets a key's response, and holds the key for `keep` from now. Does nothing if another token has taken it.
    async fn settle(
        &self,
        reservation: &Reservation,
        response: Option<&str>,
        keep: Duration,
    ) -> Result<(), JournalError>;

    /// The quoted database and schema of a [`SqlJournal`](super::SqlJournal) on PostgreSQL, so that an app's own
    /// transaction can start a run there. A journal that wraps another passes it on, and any other has none.
    fn postgres_schema(&self) -> Option<&str> {
        None
    }
}
