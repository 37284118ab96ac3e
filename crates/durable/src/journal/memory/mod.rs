//! The journal in memory.

mod keys;
mod limits;
mod outbox;
mod outside;
mod runs;
mod tables;

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use tower_replay::run::RunId;

use self::tables::Tables;
use super::contract::Journal;
use super::error::JournalError;
use super::events::{Event, SetAside, Undelivered};
use super::health::Health;
use super::keys::{Posted, Receipt, Reservation, Reserved};
use super::query::Query;
use super::requests::{Claim, Control, Created, NewRun, Tick};
use super::rows::{Datum, Flags, Message, RunRow, StepRow};
use super::writes::Write;

/// A journal for tests, which lasts as long as the process.
#[derive(Debug)]
pub struct MemoryJournal {
    tables: Mutex<Tables>,
    /// `None` if the clock only moves by hand.
    opened: Option<Instant>,
}

impl MemoryJournal {
    /// An empty journal.
    pub fn new() -> Self {
        let skipped = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { tables: Mutex::new(Tables { skipped, ..Tables::default() }), opened: Some(Instant::now()) }
    }

    /// An empty journal whose clock stands still, as a model checker needs.
    pub fn stopped() -> Self {
        Self { tables: Mutex::default(), opened: None }
    }

    /// A separate journal with what this one holds now, and a clock that is `ahead` of this one's.
    #[must_use]
    pub fn fork(&self, ahead: Duration) -> Self {
        let mut tables = self.tables().clone();
        tables.skipped += ahead;
        Self { tables: Mutex::new(tables), opened: self.opened }
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        let mut tables = self.tables.lock();
        tables.elapsed = self.opened.map_or(Duration::ZERO, |opened| opened.elapsed());
        tables
    }
}

impl Default for MemoryJournal {
    fn default() -> Self {
        Self::new()
    }
}

/// Hashes all that it holds, and its clock.
impl Hash for MemoryJournal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.tables().hash(state);
    }
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn create(&self, run: &NewRun) -> Result<Created, JournalError> {
        self.tables().create(run)
    }

    async fn claim(&self, claim: &Claim) -> Result<Vec<RunRow>, JournalError> {
        Ok(self.tables().claim(claim))
    }

    async fn write(&self, writes: &[Write]) -> Result<Vec<Option<Flags>>, JournalError> {
        self.tables().write(writes)
    }

    async fn control(&self, run: RunId, control: &Control) -> Result<Vec<RunId>, JournalError> {
        Ok(self.tables().control(run, control))
    }

    async fn post_once(&self, run: RunId, message: &Message, receipt: &Receipt) -> Result<Posted, JournalError> {
        Ok(self.tables().post_once(run, message, receipt))
    }

    async fn cancel_overdue(&self, limit: usize) -> Result<Vec<RunId>, JournalError> {
        Ok(self.tables().cancel_overdue(limit))
    }

    async fn join_schedule(&self, schedule: &str, rule: &str, from: u64) -> Result<u64, JournalError> {
        Ok(self.tables().join_schedule(schedule, rule, from))
    }

    async fn tick(&self, tick: &Tick) -> Result<bool, JournalError> {
        self.tables().tick(tick)
    }

    async fn run(&self, run: RunId) -> Result<Option<RunRow>, JournalError> {
        Ok(self.tables().runs.get(&run).map(|run| run.row.clone()))
    }

    async fn steps(&self, run: RunId) -> Result<Vec<StepRow>, JournalError> {
        Ok(self.tables().runs.get(&run).into_iter().flat_map(|run| run.steps.values().cloned()).collect())
    }

    async fn messages(&self, run: RunId, skip: u64) -> Result<Vec<Message>, JournalError> {
        let tables = self.tables();
        Ok(tables.runs.get(&run).and_then(|run| run.messages.get(skip as usize..)).unwrap_or_default().to_vec())
    }

    async fn data(&self, owner: RunId, name: Option<&str>) -> Result<BTreeMap<String, Datum>, JournalError> {
        let tables = self.tables();
        let Some(run) = tables.runs.get(&owner) else { return Ok(BTreeMap::new()) };
        Ok(match name {
            Some(name) => run.data.get(name).map(|value| (name.to_owned(), value.clone())).into_iter().collect(),
            None => run.data.clone(),
        })
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunRow>, JournalError> {
        Ok(self.tables().list(query))
    }

    async fn expire(&self, age: Duration, limit: usize) -> Result<usize, JournalError> {
        Ok(self.tables().expire(age, limit))
    }

    async fn take_events(&self, limit: usize, lease: Duration) -> Result<Vec<Event>, JournalError> {
        Ok(self.tables().take_events(limit, lease))
    }

    async fn remove_events(&self, ids: &[String]) -> Result<(), JournalError> {
        self.tables().outbox.retain(|stored| !ids.contains(&stored.event.id));
        Ok(())
    }

    async fn fail_event(&self, failure: &Undelivered) -> Result<bool, JournalError> {
        Ok(self.tables().fail_event(failure))
    }

    async fn events_set_aside(&self, after: u64, limit: usize) -> Result<Vec<SetAside>, JournalError> {
        Ok(self.tables().set_aside().filter(|aside| aside.seq > after).take(limit).collect())
    }

    async fn release_event(&self, id: &str, resend: bool) -> Result<bool, JournalError> {
        Ok(self.tables().release_event(id, resend))
    }

    async fn health(&self) -> Result<Health, JournalError> {
        Ok(self.tables().health())
    }

    async fn reserve(&self, reservation: &Reservation, lease: Duration) -> Result<Reserved, JournalError> {
        Ok(self.tables().reserve(reservation, lease))
    }

    async fn settle(
        &self,
        reservation: &Reservation,
        response: Option<&str>,
        keep: Duration,
    ) -> Result<(), JournalError> {
        self.tables().settle(reservation, response, keep);
        Ok(())
    }
}
