use std::fmt;
use std::sync::Arc;

use tower_replay::Recorder;
use tower_replay::run::RunId;

use crate::error::{Cause, Error, check_name, is_name};
use crate::flow::Flow;
use crate::handle::{Handle, Store};
use crate::journal::{Health, Journal, MemoryJournal, Query, RunRow, SetAside};

/// A journal, and the way to start, find and run the flows in it. Clones share it.
#[derive(Clone)]
pub struct Durable {
    pub(crate) store: Store,
}

impl Durable {
    /// Uses any journal.
    pub fn new(journal: impl Journal) -> Self {
        Self::shared(Arc::new(journal))
    }

    /// Uses a journal that is also used elsewhere.
    pub fn shared(journal: Arc<dyn Journal>) -> Self {
        Self { store: Store { journal, notifier: Arc::default(), recorder: None } }
    }

    /// Uses a [`MemoryJournal`], for tests.
    pub fn in_memory() -> Self {
        Self::new(MemoryJournal::new())
    }

    /// Opens `sqlite://PATH` or `postgres://USER:PASSWORD@HOST/DATABASE`.
    ///
    /// # Errors
    ///
    /// Those of [`SqlJournal::open`](crate::journal::SqlJournal::open).
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub async fn open(url: &str) -> Result<Self, Error> {
        Ok(Self::new(crate::journal::SqlJournal::open(url).await?))
    }

    /// Applies the recorder's hooks to the runs of workers made from the result, and exports each run as it ends.
    #[must_use]
    pub fn with_recorder(mut self, recorder: &Recorder) -> Self {
        self.store.recorder = Some(recorder.clone());
        self
    }

    /// The run that has `key` in this flow, if there is one.
    ///
    /// # Errors
    ///
    /// If the key is one that no run could have, or the journal fails.
    pub fn find<I, T>(
        &self,
        flow: Flow<I, T>,
        key: &str,
    ) -> impl Future<Output = Result<Option<Handle<T>>, Error>> + use<'_, I, T> {
        let query = Query::new().key(flow.name, key);
        async move { Ok(self.list(&query).await?.first().map(|row| self.handle(row.id))) }
    }

    /// The run with this id, whose flow gives a `T`. Nothing is checked until the handle is used.
    pub fn handle<T>(&self, id: RunId) -> Handle<T> {
        Handle::new(self.store.clone(), id)
    }

    /// Finds runs, by default the oldest first.
    ///
    /// # Errors
    ///
    /// If the query has a name that nothing could have, or the journal fails.
    pub async fn list(&self, query: &Query) -> Result<Vec<RunRow>, Error> {
        for name in query.flow.iter().chain(&query.key).chain(query.data.keys()) {
            check_name("a name or a key in a query", name)?;
        }
        Ok(self.store.journal.list(query).await?)
    }

    /// Counts the runs and the events, which takes time linear in their number. A worker can report the same as
    /// [metrics](crate::WorkerBuilder::metrics).
    ///
    /// # Errors
    ///
    /// If the journal fails.
    pub async fn health(&self) -> Result<Health, Error> {
        Ok(self.store.journal.health().await?)
    }

    /// Up to 100 of the events that have [failed too often](crate::WorkerBuilder::delivery_tries), oldest first. For
    /// the next page, pass the last of this one.
    ///
    /// # Errors
    ///
    /// If the journal fails.
    pub async fn events_set_aside(&self, after: Option<&SetAside>) -> Result<Vec<SetAside>, Error> {
        Ok(self.store.journal.events_set_aside(after.map_or(0, |last| last.seq), 100).await?)
    }

    /// Has an event that is set aside delivered again, with the same id and all of its tries.
    ///
    /// # Errors
    ///
    /// If no event with this id is set aside, or the journal fails.
    pub async fn resend_event(&self, id: &str) -> Result<(), Error> {
        self.release_event(id, true).await.map(|()| self.store.notifier.events.send_replace(()))
    }

    /// Deletes an event that is set aside.
    ///
    /// # Errors
    ///
    /// Those of [`resend_event`](Self::resend_event).
    pub async fn discard_event(&self, id: &str) -> Result<(), Error> {
        self.release_event(id, false).await
    }

    async fn release_event(&self, id: &str, resend: bool) -> Result<(), Error> {
        let is_there = is_name(id) && self.store.journal.release_event(id, resend).await?;
        if is_there { Ok(()) } else { Err(Cause::NoEvent(id.to_owned()).into()) }
    }
}

impl fmt::Debug for Durable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Durable").field("recorder", &self.store.recorder).finish_non_exhaustive()
    }
}
