//! Tells whether a flow has made a `HashMap` or a `HashSet`, so that only such flows are tried in other hash orders.
//!
//! std gives each new map on a thread the next keys of one sequence, which the thread's seed fixes. So if two probes
//! are neighbours in that sequence, no map was made between them.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::thread;
use std::time::SystemTime;

use foldhash::HashMap;

use crate::replay::sandbox::{Seeds, World};

/// How many maps a builder may make before every flow after it counts as having made one.
const KNOWN: usize = 4096;

/// For each probe, the one that follows it if no map is made in between, on a thread with the default seeds.
static NEXT: LazyLock<HashMap<Probe, Probe>> = LazyLock::new(|| {
    let list = || {
        let _world = World::enter(Seeds::default(), SystemTime::UNIX_EPOCH);
        let probes: Vec<_> = (0..KNOWN).map(|_| Probe::new()).collect();
        probes.iter().copied().zip(probes[1..].iter().copied()).collect()
    };
    thread::Builder::new().spawn(list).ok().and_then(|thread| thread.join().ok()).unwrap_or_default()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Probe(u64);

impl Probe {
    pub(crate) fn new() -> Self {
        Self(RandomState::new().hash_one(0_u8))
    }

    /// Whether a map was made between the two. Under other seeds than the default ones, it always says so.
    ///
    /// Leave the [`World`] first, or the thread that lists the probes would inherit other keys.
    pub(crate) fn has_maps_until(self, later: Self) -> bool {
        NEXT.get(&self) != Some(&later)
    }
}
