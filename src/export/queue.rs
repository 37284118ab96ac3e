use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::backlog::Backlog;
use super::destination::Destination;
use super::drain::Unfinished;
use super::error::{ExportError, SetupError};
use super::pool::Pool;
use super::settings::Settings;
use super::stats::{Reason, Stats};
use super::status::Status;
use super::variables::Variables;
use super::worker::Worker;
use super::worth::{Queued, Worth};
use super::{drain, metrics, resource};

/// A handle to the queue of finished runs. Dropping the last one sends what is left.
///
/// `T` is the recorder's raw buffer, which the worker turns into spans. Each run is [opened](Self::open) once, and
/// then either [submitted](Self::submit) or [discarded](Self::discard).
pub(crate) struct Queue<T> {
    backlog: Arc<Backlog<T>>,
    owner: Arc<Owner<T>>,
}

/// Why a run ends without being queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Discard {
    Unsampled,
    KeepRate(Worth),
    Memory(Worth),
}

/// Stops the worker when the last handle goes.
struct Owner<T> {
    backlog: Arc<Backlog<T>>,
    in_flight: Arc<dyn Unfinished>,
    worker: ThreadId,
    /// How long the destination gets.
    timeout: Duration,
    /// How much of that a shutdown spends waiting for runs in flight.
    patience: Duration,
}

impl<T: Queued> Queue<T> {
    /// Opens the destination and starts the worker. The `budget` covers runs in flight, queued runs and the worker.
    pub(crate) fn start(
        destination: Destination,
        variables: &Variables,
        budget: usize,
        mut settings: Settings,
        in_flight: Arc<dyn Unfinished>,
    ) -> Result<Self, SetupError> {
        settings.read(variables)?;
        // A run that never ends must leave time to send the others.
        let patience = settings.shutdown_timeout - settings.shutdown_timeout / 4;
        // A destination in memory cannot stall, so it needs no timeout. One would only cost a slow test its runs.
        let timeout = if destination.is_memory() { Duration::MAX } else { settings.shutdown_timeout };
        let status = Arc::new(Status::new());
        let resource = resource::resource(variables, settings.resource.clone())?;
        let sink = destination.open(&resource, variables, settings.rotation, settings.retry_for, &status)?;

        let backlog = Arc::new(Backlog::new(budget, status));
        let meter = settings.meter.take();
        let worker = Worker::new(Arc::clone(&backlog), Arc::clone(&in_flight), settings, sink);
        let worker = thread::Builder::new().name("replay-export".to_owned()).spawn(|| worker.run());
        let worker = worker.map_err(SetupError::thread)?.thread().id();

        if let Some(meter) = &meter {
            let backlog = Arc::downgrade(&backlog);
            metrics::observe(meter, move || Some(backlog.upgrade()?.stats()));
        }
        let owner = Arc::new(Owner { backlog: Arc::clone(&backlog), in_flight, worker, timeout, patience });
        Ok(Self { backlog, owner })
    }

    /// Notes that a run began.
    pub(crate) fn open(&self) {
        self.backlog.started.fetch_add(1, Relaxed);
    }

    /// Takes `bytes` from the budget for an open run that will then hold `total`, evicting queued successes if it must.
    #[must_use]
    pub(crate) fn reserve(&self, bytes: usize, total: usize) -> bool {
        self.backlog.reserve(bytes, total)
    }

    /// See [`Backlog::shortfall`].
    pub(crate) fn shortfall(&self, bytes: usize, total: usize) -> Option<usize> {
        self.backlog.shortfall(bytes, total)
    }

    #[inline]
    pub(crate) fn pool(&self) -> &Pool {
        &self.backlog.pool
    }

    /// How long a shutdown waits for the runs in flight.
    pub(crate) fn patience(&self) -> Duration {
        self.owner.patience
    }

    /// Gives back bytes that an open run no longer needs.
    pub(crate) fn release(&self, bytes: usize) {
        self.backlog.release(bytes);
    }

    /// The bytes that all runs together may hold.
    pub(crate) fn capacity(&self) -> usize {
        self.backlog.capacity
    }

    /// Closes an open run of `bytes` and queues it. If it has `reserved` less, runs of equal or less worth are evicted
    /// for the rest.
    pub(crate) fn submit(&self, run: T, bytes: usize, reserved: usize, worth: Worth) {
        self.backlog.push(run, bytes, reserved, worth);
    }

    /// Gives the worker a start-up to [send again](super::startups). Call it before any run names that.
    pub(crate) fn keep_startup(&self, run: T) {
        self.backlog.startups.lock().push(run);
    }

    /// Closes an open run without exporting it.
    pub(crate) fn discard(&self, reserved: usize, why: Discard) {
        self.backlog.release(reserved);
        match why {
            Discard::Unsampled => _ = self.backlog.unsampled.fetch_add(1, Release),
            Discard::KeepRate(worth) => self.backlog.state.lock().lose(worth, Reason::KeepRate),
            Discard::Memory(worth) => self.backlog.state.lock().lose(worth, Reason::Memory),
        }
    }

    /// Waits until the runs that have ended are out. Fails if any run was lost since the last flush.
    pub(crate) async fn flush(&self) -> Result<(), ExportError> {
        let (backlog, timeout) = (Arc::clone(&self.backlog), self.owner.timeout);
        drain::unblock(move || drain::flush(&backlog, timeout)).await
    }

    /// Waits for open runs, sends everything and stops the worker. Fails if a run that went wrong was ever lost.
    ///
    /// The caller has already `waited` for the open runs, which comes off its time.
    pub(crate) async fn shutdown(&self, waited: Duration) -> Result<(), ExportError> {
        let (backlog, in_flight) = (Arc::clone(&self.backlog), Arc::clone(&self.owner.in_flight));
        let Owner { timeout, patience, .. } = *self.owner;
        let waited = waited.min(patience);
        drain::unblock(move || drain::shutdown(&backlog, &*in_flight, patience - waited, timeout - waited)).await
    }

    /// Blocks while everything is sent, without waiting for open runs to end: the process is about to die.
    pub(crate) fn shutdown_now(&self) {
        let Owner { in_flight, worker, timeout, .. } = &*self.owner;
        if thread::current().id() != *worker {
            // Losses have been logged, and nobody is left to be given an error.
            _ = drain::shutdown(&self.backlog, &**in_flight, Duration::ZERO, *timeout);
        }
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
            drain::close_unattended(&self.backlog, self.timeout);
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
