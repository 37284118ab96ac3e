//! Entering and leaving a set clock and seeded entropy.

use std::fmt;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::SystemTime;

use crate::clock::Clock;
use crate::entropy::Seeds;
use crate::marks::{Marks, is_forbidden};
use crate::seeded::{Seeded, Shared};

/// A set clock and seeded entropy, for one thread and the threads that it starts. Dropping it releases them all.
#[must_use = "the world ends when this is dropped"]
pub struct World {
    shared: Arc<Shared>,
    earlier: Option<Box<Seeded>>,
    on_this_thread: PhantomData<*const ()>,
}

impl World {
    /// Puts this thread in a new world, unless it is under [`forbid`](crate::forbid).
    ///
    /// Call it first on a new thread: std's hash keys and rand's generator are drawn only once for each thread. It has
    /// an effect only where [`self_test`](crate::self_test()) passes.
    pub fn enter(seeds: Seeds, time: SystemTime) -> Option<Self> {
        if is_forbidden() {
            return None;
        }
        let shared = Arc::new(Shared::default());
        shared.clock.set(time);
        let earlier = Marks::seed(Box::new(Seeded::new(shared.clone(), seeds)));
        Some(Self { shared, earlier, on_this_thread: PhantomData })
    }

    /// The handle that moves the wall clock.
    pub fn clock(&self) -> Clock {
        self.shared.clock.clone()
    }

    /// How often the world's threads have read the wall clock.
    pub fn clock_reads(&self) -> u64 {
        self.shared.clock_reads.load(SeqCst)
    }

    /// How often the world's threads have asked for entropy, other than for std's hash keys.
    pub fn entropy_draws(&self) -> u64 {
        self.shared.entropy_draws.load(SeqCst)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
        Marks::with(|marks| mem::replace(&mut marks.seeded, self.earlier.take()));
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("clock", &self.shared.clock).finish_non_exhaustive()
    }
}
