use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::backlog::{Backlog, Entry, Phase};
use super::destination::Destination;
use super::error::{ExportError, SetupError};
use super::settings::Settings;
use super::stats::Stats;
use super::status::Status;
use super::variables::Variables;
use super::worker::Worker;
use super::{drain, metrics, resource};
use crate::run::Run;

/// A handle to the queue of finished runs. Dropping the last one sends what is left.
///
/// `T` is the recorder's raw buffer, which the worker turns into a [`Run`]. Each run is [opened](Self::open) once, and
/// then either [submitted](Self::submit) or [discarded](Self::discard).
pub(crate) struct Queue<T> {
    backlog: Arc<Backlog<T>>,
    owner: Arc<Owner<T>>,
}

/// Why a run ends without being queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Discard {
    Unsampled,
    KeepRate,
    Memory,
}

/// Stops the worker when the last handle goes.
struct Owner<T> {
    backlog: Arc<Backlog<T>>,
    worker: ThreadId,
    flush_timeout: Duration,
    shutdown_timeout: Duration,
}

impl<T: Into<Run> + Send + 'static> Queue<T> {
    /// Opens the destination and starts the worker. The `budget` covers runs in flight, queued runs and the worker.
    pub(crate) fn start(
        destination: Destination,
        variables: &Variables,
        budget: usize,
        settings: Settings,
    ) -> Result<Self, SetupError> {
        let shutdown_timeout = settings.shutdown_timeout;
        // Memory cannot stall, and a test on a busy machine must still see all of its runs.
        let flush_timeout = if destination.is_memory() { Duration::MAX } else { shutdown_timeout };
        let status = Arc::new(Status::new());
        let resource = resource::resource(variables, settings.resource)?;
        let sink = destination.open(&resource, variables, settings.rotation, settings.retry_for, &status)?;

        let backlog = Arc::new(Backlog::new(budget, status));
        let worker = Worker::new(Arc::clone(&backlog), settings.redaction, settings.piece_size, sink);
        let worker = thread::Builder::new().name("replay-export".to_owned()).spawn(|| worker.run());
        let worker = worker.map_err(SetupError::thread)?.thread().id();

        if let Some(meter) = &settings.meter {
            let backlog = Arc::downgrade(&backlog);
            metrics::observe(meter, move || Some(backlog.upgrade()?.stats()));
        }
        let owner = Arc::new(Owner { backlog: Arc::clone(&backlog), worker, flush_timeout, shutdown_timeout });
        Ok(Self { backlog, owner })
    }

    /// Notes that a run began.
    pub(crate) fn open(&self) {
        self.backlog.started.fetch_add(1, Relaxed);
    }

    /// Takes `bytes` from the budget for an open run, evicting queued successes if it must.
    #[must_use]
    pub(crate) fn reserve(&self, bytes: usize) -> bool {
        self.backlog.reserve(bytes)
    }

    /// Gives back bytes that an open run no longer needs.
    pub(crate) fn release(&self, bytes: usize) {
        self.backlog.release(bytes);
    }

    /// Closes an open run and queues it. A `failed` run is never evicted.
    pub(crate) fn submit(&self, run: T, reserved_bytes: usize, failed: bool) {
        // A line that grows by doubling has up to two slots for each run.
        let slots = 2 * size_of::<Entry<T>>();
        let mut state = self.backlog.state.lock();
        if state.phase != Phase::Open {
            state.dropped.shutdown += 1;
            self.backlog.release(reserved_bytes);
            return;
        }
        self.backlog.charge(slots);
        state.push(run, reserved_bytes + slots, failed);
        if state.bytes() >= state.wake_at {
            state.wake_at = usize::MAX;
            drop(state);
            self.backlog.work.notify_one();
        }
    }

    /// Closes an open run without exporting it.
    pub(crate) fn discard(&self, reserved_bytes: usize, why: Discard) {
        self.backlog.release(reserved_bytes);
        if why == Discard::Unsampled {
            self.backlog.unsampled.fetch_add(1, Release);
            return;
        }
        let mut state = self.backlog.state.lock();
        *(if why == Discard::KeepRate { &mut state.dropped.keep_rate } else { &mut state.dropped.memory }) += 1;
        // An idle worker is woken to log the loss.
        if state.wake_at == 0 {
            state.wake_at = usize::MAX;
            drop(state);
            self.backlog.work.notify_one();
        }
    }

    /// Waits until the runs that have ended are out. Fails if any run was lost since the last flush.
    pub(crate) async fn flush(&self) -> Result<(), ExportError> {
        let (backlog, timeout) = (Arc::clone(&self.backlog), self.owner.flush_timeout);
        drain::unblock(move || drain::flush(&backlog, timeout)).await
    }

    /// Waits for open runs, sends everything and stops the worker. Fails if any run was ever lost.
    pub(crate) async fn shutdown(&self) -> Result<(), ExportError> {
        let (backlog, timeout) = (Arc::clone(&self.backlog), self.owner.shutdown_timeout);
        drain::unblock(move || drain::shutdown(&backlog, timeout)).await
    }

    pub(crate) fn stats(&self) -> Stats {
        self.backlog.stats()
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        if thread::current().id() == self.worker {
            // A run or a user's function held the last handle, and the worker cannot wait for itself.
            drain::begin_closing(&self.backlog);
        } else {
            drain::close_unattended(&self.backlog, self.shutdown_timeout);
        }
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self { backlog: Arc::clone(&self.backlog), owner: Arc::clone(&self.owner) }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.backlog.stats()).finish()
    }
}
