//! One thread's part in a world.

use std::hash::RandomState;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::clock::Clock;
use crate::entropy::{Seeds, Stream};

/// What all the threads of a world share.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub(crate) clock: Clock,
    pub(crate) clock_reads: AtomicU64,
    pub(crate) entropy_draws: AtomicU64,
    pub(crate) is_over: AtomicBool,
}

pub(crate) struct Seeded {
    shared: Arc<Shared>,
    seeds: Seeds,
    stream: Stream,
    /// Whether the stream is still that of the hash seed.
    is_for_hash_keys: bool,
    children: u64,
}

impl Seeded {
    pub(crate) fn new(shared: Arc<Shared>, seeds: Seeds) -> Self {
        Self { shared, seeds, stream: Stream::new(mask(seeds.hash)), is_for_hash_keys: true, children: 0 }
    }

    /// std draws its hash keys once for each thread. Having it do so first keeps them apart from all other entropy.
    ///
    /// Call this once the thread has its `Seeded`, and then [`Self::start_entropy`].
    pub(crate) fn draw_hash_keys() {
        std::hint::black_box(RandomState::new());
    }

    pub(crate) fn start_entropy(&mut self) {
        (self.stream, self.is_for_hash_keys) = (Stream::new(self.seeds.entropy), false);
    }

    pub(crate) fn child(&mut self) -> Option<Self> {
        self.children += 1;
        self.is_on().then(|| Self::new(self.shared.clone(), self.seeds.of_child(self.children)))
    }

    /// The time since 1970, unless the world is over.
    pub(crate) fn time(&self) -> Option<Duration> {
        self.is_on().then(|| {
            self.shared.clock_reads.fetch_add(1, SeqCst);
            self.shared.clock.since_epoch()
        })
    }

    /// Gives `false`, and leaves `buffer` alone, if the world is over.
    pub(crate) fn fill(&mut self, buffer: &mut [MaybeUninit<u8>]) -> bool {
        let is_on = self.is_on();
        if is_on {
            self.shared.entropy_draws.fetch_add(u64::from(!self.is_for_hash_keys), SeqCst);
            self.stream.fill(buffer);
        }
        is_on
    }

    fn is_on(&self) -> bool {
        !self.shared.is_over.load(SeqCst)
    }
}

/// Keeps the hash keys from being the first UUID too, where both seeds are the same number.
fn mask(hash_seed: u64) -> u64 {
    hash_seed ^ u64::from_le_bytes(*b"hash key")
}
