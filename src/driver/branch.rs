//! How a parallel, a pipeline or a saga stops its branches after a failure.
//!
//! Dropping a branch at once would cut off its commands in flight, and nobody would know whether they took effect. So
//! the owner closes a [`Gate`]. From then on no step begins behind it, each command in flight holds its [`Branch`]
//! through an [`InFlight`], and the owner drops a branch when nothing holds it. Branches nest, and a command holds all
//! those around it.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::poll_check::PollCheck;

/// Closed when no more steps may begin in the branches that share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate(Arc<AtomicBool>);

impl Gate {
    pub(crate) fn close(&self) {
        self.0.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// One branch behind a gate. All of a branch is polled by one task, so its atomics need no ordering.
#[derive(Debug)]
pub(crate) struct Branch {
    gate: Gate,
    in_flight: AtomicUsize,
    poll_check: Mutex<PollCheck>,
    outer: Option<Arc<Branch>>,
}

impl Branch {
    pub(crate) fn new(gate: Gate, outer: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { gate, in_flight: AtomicUsize::new(0), poll_check: Mutex::default(), outer })
    }

    fn and_outer(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |branch| branch.outer.as_deref())
    }

    /// Whether its own gate or an enclosing one is closed.
    pub(crate) fn is_stopping(&self) -> bool {
        self.and_outer().any(|branch| branch.gate.is_closed())
    }

    /// Whether its own gate is closed and it has nothing left that it can finish.
    pub(crate) fn has_stopped(&self) -> bool {
        self.gate.is_closed() && (!self.is_held() || self.poll_check.lock().is_abandoned())
    }

    /// A step was held back because the branch [is stopping](Self::is_stopping).
    #[cold]
    pub(crate) fn refuse(&self, waker: &Waker) {
        let stopping = self.and_outer().filter(|branch| branch.gate.is_closed() && branch.is_held());
        stopping.for_each(|branch| branch.poll_check.lock().check(waker));
    }

    /// Whether it has something left to finish.
    #[inline]
    pub(crate) fn is_held(&self) -> bool {
        self.in_flight.load(Relaxed) > 0
    }

    /// Keeps the branch, and those around it, from being dropped by their parallels.
    pub(crate) fn hold(self: &Arc<Self>) -> InFlight {
        self.and_outer().for_each(|branch| _ = branch.in_flight.fetch_add(1, Relaxed));
        InFlight { branch: self.clone(), entries: SmallVec::new() }
    }
}

#[derive(Debug)]
pub(crate) struct InFlight {
    branch: Arc<Branch>,
    /// Its number in the [`PollCheck`] of the branch and of each around it, once it has waited.
    entries: SmallVec<[usize; 2]>,
}

impl InFlight {
    /// The step was polled, and is pending.
    pub(crate) fn wait(&mut self, waker: &Waker) {
        for (depth, branch) in self.branch.and_outer().enumerate() {
            let mut poll_check = branch.poll_check.lock();
            match self.entries.get(depth) {
                Some(&entry) => poll_check.was_polled(entry, waker),
                None => self.entries.push(poll_check.enter(waker)),
            }
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.branch.and_outer().for_each(|branch| _ = branch.in_flight.fetch_sub(1, Relaxed));
        self.branch.and_outer().zip(&self.entries).for_each(|(branch, &entry)| branch.poll_check.lock().leave(entry));
    }
}
