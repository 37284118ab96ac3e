//! Tells this process at once of what it has itself written. Other processes find out by polling.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch::{Receiver, Sender};
use tower_replay::run::RunId;

#[derive(Default)]
pub(crate) struct Notifier {
    /// A run may have become due.
    pub(crate) work: Sender<()>,
    /// The outbox has new events.
    pub(crate) events: Sender<()>,
    runs: Mutex<HashMap<RunId, Sender<()>>>,
}

impl Notifier {
    /// These runs have changed, and may be due.
    pub(crate) fn changed(&self, runs: impl IntoIterator<Item = RunId>) {
        let notifier = self.runs.lock();
        runs.into_iter().filter_map(|run| notifier.get(&run)).for_each(|channel| channel.send_replace(()));
        self.work.send_replace(());
    }

    pub(crate) fn listen(self: &Arc<Self>, run: RunId) -> Listener {
        Listener { channel: Some(self.runs.lock().entry(run).or_default().subscribe()), notifier: self.clone(), run }
    }
}

pub(crate) struct Listener {
    channel: Option<Receiver<()>>,
    notifier: Arc<Notifier>,
    run: RunId,
}

impl Listener {
    /// Waits until the run has changed since the last call.
    pub(crate) async fn changed(&mut self) {
        if let Some(channel) = &mut self.channel {
            _ = channel.changed().await;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut notifier = self.notifier.runs.lock();
        self.channel = None;
        if notifier.get(&self.run).is_some_and(Sender::is_closed) {
            notifier.remove(&self.run);
        }
    }
}
