//! Tells this process at once of what it has itself written. Other processes find out by polling.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch::{Receiver, Sender};
use tower_replay::run::RunId;

#[derive(Default)]
pub(crate) struct Bells {
    /// A run may have become due.
    pub(crate) work: Sender<()>,
    /// The outbox has new events.
    pub(crate) events: Sender<()>,
    runs: Mutex<HashMap<RunId, Sender<()>>>,
}

impl Bells {
    /// These runs have changed, and may be due.
    pub(crate) fn ring(&self, runs: impl IntoIterator<Item = RunId>) {
        let bells = self.runs.lock();
        runs.into_iter().filter_map(|run| bells.get(&run)).for_each(|bell| bell.send_replace(()));
        self.work.send_replace(());
    }

    pub(crate) fn listen(self: &Arc<Self>, run: RunId) -> Listener {
        Listener { bell: Some(self.runs.lock().entry(run).or_default().subscribe()), bells: self.clone(), run }
    }
}

pub(crate) struct Listener {
    bell: Option<Receiver<()>>,
    bells: Arc<Bells>,
    run: RunId,
}

impl Listener {
    /// Waits until the run has changed since the last call.
    pub(crate) async fn rung(&mut self) {
        if let Some(bell) = &mut self.bell {
            _ = bell.changed().await;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut bells = self.bells.runs.lock();
        self.bell = None;
        if bells.get(&self.run).is_some_and(Sender::is_closed) {
            bells.remove(&self.run);
        }
    }
}
