//! The bytes that a seeded thread gets in place of the system's entropy.
//!
//! Users keep values that were made from these bytes in their repositories, so the bytes must never change. That is
//! why the generator is written out here, and not taken from a crate that may improve its own.

use std::mem::MaybeUninit;

/// What decides all the entropy of a [`World`](crate::World).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seeds {
    /// For everything but std's hash maps.
    pub entropy: u64,
    /// For the keys of std's hash maps, and so for their order.
    pub hash: u64,
}

impl Seeds {
    /// The seeds of the `number`th thread that a thread with these seeds starts.
    pub(crate) fn of_child(self, number: u64) -> Self {
        Self { entropy: mix(!self.entropy, number), hash: mix(!self.hash, number) }
    }
}

/// Requests of this many bytes or more are counted together.
const LONG: usize = 128;

/// One thread's entropy.
///
/// Requests are counted by their length. Some crates draw once for the whole process, in whichever test comes first,
/// and that must not shift the UUIDs and generators that are drawn after it.
pub(crate) struct Stream {
    seed: u64,
    requests: [u32; LONG + 1],
}

impl Stream {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, requests: [0; LONG + 1] }
    }

    pub(crate) fn fill(&mut self, buffer: &mut [MaybeUninit<u8>]) {
        let count = &mut self.requests[buffer.len().min(LONG)];
        *count = count.wrapping_add(1);
        let request = mix(mix(self.seed, buffer.len() as u64), u64::from(*count));
        let bytes = (0..).flat_map(|word| mix(request, word).to_le_bytes());
        buffer.iter_mut().zip(bytes).for_each(|(place, byte)| _ = place.write(byte));
    }
}

/// Output number `index` of SplitMix64.
fn mix(seed: u64, index: u64) -> u64 {
    let state = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}
