//! How a parallel stops its branches after a failure.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Closed when no more steps may begin in the branches that share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate(Arc<AtomicBool>);

impl Gate {
    pub(crate) fn close(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// One branch behind a gate. All of a branch is polled by one task, so its atomics need no ordering.
#[derive(Debug)]
pub(crate) struct Branch {
    gate: Gate,
    in_flight: AtomicUsize,
    outer: Option<Arc<Branch>>,
}

impl Branch {
    pub(crate) fn new(gate: Gate, outer: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { gate, in_flight: AtomicUsize::new(0), outer })
    }

    fn and_outer(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |branch| branch.outer.as_deref())
    }

    /// Whether its own gate or an enclosing one is closed.
    pub(crate) fn is_stopping(&self) -> bool {
        self.and_outer().any(|branch| branch.gate.is_closed())
    }

    /// Whether its own gate is closed and it has nothing left to finish.
    pub(crate) fn has_stopped(&self) -> bool {
        self.gate.is_closed() && !self.is_held()
    }

    /// Whether it has something left to finish.
    #[inline]
    pub(crate) fn is_held(&self) -> bool {
        self.in_flight.load(Relaxed) > 0
    }

    /// Keeps the branch, and those around it, from being dropped by their parallels.
    pub(crate) fn hold(self: &Arc<Self>) -> InFlight {
        self.and_outer().for_each(|branch| _ = branch.in_flight.fetch_add(1, Relaxed));
        InFlight(self.clone())
    }
}

#[derive(Debug)]
pub(crate) struct InFlight(Arc<Branch>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.and_outer().for_each(|branch| _ = branch.in_flight.fetch_sub(1, Relaxed));
    }
}
