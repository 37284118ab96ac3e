use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use tower_replay::Recorder;
use tower_replay::run::RunId;

use crate::error::{Error, check_name};
use crate::flow::Flow;
use crate::handle::{Handle, Store};
use crate::journal::{Journal, MemoryJournal, Query, RunRow};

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

    /// Queues a run of `flow`, unless that flow has a run with this key already. Either way it gives the run.
    ///
    /// The run joins the current trace, and keeps the [context values](tower_replay::with_context) that are set.
    ///
    /// # Errors
    ///
    /// If the key was used with another input, or is empty, over 512 bytes or has a NUL. Also if the input cannot be
    /// stored, or the journal fails; then it is safe to call again.
    pub fn start<I: Serialize, T>(
        &self,
        flow: Flow<I, T>,
        key: &str,
        input: &I,
    ) -> impl Future<Output = Result<Handle<T>, Error>> + use<I, T> {
        self.store.start(flow, key, input, None)
    }

    /// The run with this id, whose flow gives a `T`. Nothing is checked until the handle is used.
    pub fn handle<T>(&self, id: RunId) -> Handle<T> {
        Handle::new(self.store.clone(), id)
    }

    /// Finds runs, oldest first.
    ///
    /// # Errors
    ///
    /// If the query has a name that nothing could have, or the journal fails.
    pub async fn list(&self, query: &Query) -> Result<Vec<RunRow>, Error> {
        for name in query.flow.iter().chain(query.data.keys()) {
            check_name("a name in a query", name)?;
        }
        Ok(self.store.journal.list(query).await?)
    }
}

impl fmt::Debug for Durable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Durable").field("recorder", &self.store.recorder).finish_non_exhaustive()
    }
}
