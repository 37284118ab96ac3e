//! Takes runs from a journal and runs them.

mod builder;
mod delivery;
mod intake;
mod metrics;
mod retention;
#[cfg(feature = "schedules")]
mod ticks;

use tokio::sync::watch::Sender;
use tokio::task::JoinHandle;

pub use self::builder::WorkerBuilder;

/// Runs flows in the background, until it is shut down or dropped. See [`Durable::worker`](crate::Durable::worker).
#[derive(Debug)]
#[must_use = "a worker shuts down when it is dropped"]
pub struct Worker {
    running: Sender<()>,
    task: JoinHandle<()>,
}

impl Worker {
    /// Starts no more commands or deliveries, lets those in flight finish, and hands its runs back to the journal. No
    /// undo runs because of this. Dropping the worker does the same without waiting.
    ///
    /// It takes little more than the [shutdown timeout](WorkerBuilder::shutdown_timeout).
    pub async fn shutdown(self) {
        drop(self.running);
        _ = self.task.await;
    }

    /// Stops as a crash would: commands in flight are dropped, and its runs are taken over when their leases run out.
    pub async fn abort(self) {
        self.task.abort();
        _ = self.task.await;
    }
}
