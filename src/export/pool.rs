//! Memory that runs are done with, kept for the next ones.
//!
//! Runs are written on one thread and freed on another, in bursts. The allocator gives such memory back to the system,
//! and each request then pays to have its pages mapped again.
//!
//! The pool lives in the part of the budget that runs are not using. The [backlog](super::backlog) says how much that
//! is.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

/// So many threads have a [number](thread_number) to themselves.
pub(crate) const THREADS: usize = 16;

/// The sizes of byte buffers that are kept. Smaller ones cost the allocator little.
pub(crate) const POOLED_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=1 << 20;

/// Each doubling has four sizes, so that a buffer is at most a quarter larger than it must be.
const SIZES: usize = 4 * (*POOLED_BYTES.end() / *POOLED_BYTES.start()).ilog2() as usize + 1;

/// Picks one of several locks for this thread, so that threads rarely wait for each other.
#[inline]
pub(crate) fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed) % THREADS);
    NUMBER.with(|number| *number)
}

/// Where something is kept. All that is on one shelf has the same type.
#[derive(Clone, Copy)]
pub(crate) struct Shelf(usize);

impl Shelf {
    /// For the memory of large bodies.
    pub(crate) const BODIES: Self = Self(THREADS);

    /// For what this thread writes its runs to.
    #[inline]
    pub(crate) fn of_thread() -> Self {
        Self(thread_number())
    }

    /// For byte buffers that hold `length` bytes, with the capacity that those have.
    fn of_bytes(length: usize) -> Option<(Self, usize)> {
        POOLED_BYTES.contains(&length).then(|| {
            let (doublings, least) = (length.ilog2(), POOLED_BYTES.start().ilog2());
            let quarters = length.div_ceil(1 << (doublings - 2));
            (Self(THREADS + 1 + 4 * (doublings - least) as usize + quarters - 4), quarters << (doublings - 2))
        })
    }
}

/// The things on a shelf, each with its size.
#[derive(Default)]
#[repr(align(128))]
struct Things(Mutex<Vec<(Box<dyn Any + Send>, usize)>>);

pub(crate) struct Pool {
    shelves: [Things; THREADS + 1 + SIZES],
    bytes: AtomicUsize,
    limit: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Self {
        Self { shelves: std::array::from_fn(|_| Things::default()), bytes: AtomicUsize::new(0), limit: limit.into() }
    }

    /// Whether it keeps anything.
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.limit.load(Relaxed) > 0
    }

    /// Frees all that it holds, and holds at most `limit` bytes from now on.
    #[cold]
    pub(super) fn reset(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
        for shelf in &self.shelves {
            let things = std::mem::take(&mut *shelf.0.lock());
            self.bytes.fetch_sub(things.iter().map(|(_, bytes)| bytes).sum(), Relaxed);
        }
    }

    /// What was put on `shelf` last, which is the likeliest to be in the processor's cache.
    #[inline]
    pub(crate) fn take<T: Any>(&self, shelf: Shelf) -> Option<Box<T>> {
        let (thing, bytes) = self.shelves[shelf.0].0.lock().pop()?;
        self.bytes.fetch_sub(bytes, Relaxed);
        thing.downcast().ok()
    }

    /// Keeps a `thing` that holds so many `bytes`, if there is room.
    #[inline]
    pub(crate) fn keep(&self, shelf: Shelf, thing: Box<impl Any + Send>, bytes: usize) {
        // The limit is read under the lock, so that a reset cannot miss the thing.
        let mut things = self.shelves[shelf.0].0.lock();
        let add = |held: usize| Some(held + bytes).filter(|held| *held <= self.limit.load(Relaxed));
        if self.bytes.fetch_update(Relaxed, Relaxed, add).is_ok() {
            things.push((thing, bytes));
        }
    }

    /// An empty buffer with room for `length` bytes.
    pub(crate) fn take_bytes(&self, length: usize) -> Vec<u8> {
        match Shelf::of_bytes(length).filter(|_| self.is_open()) {
            Some((shelf, capacity)) => self.take(shelf).map_or_else(|| Vec::with_capacity(capacity), |buffer| *buffer),
            None => Vec::with_capacity(length),
        }
    }

    /// Keeps a buffer, if it has one of the sizes that [`Self::take_bytes`] gives.
    pub(crate) fn keep_bytes(&self, mut buffer: Vec<u8>) {
        if let Some((shelf, size)) = Shelf::of_bytes(buffer.capacity()).filter(|(_, size)| *size == buffer.capacity()) {
            buffer.clear();
            self.keep(shelf, Box::new(buffer), size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_of_any_length_is_used_again_and_wastes_at_most_a_quarter() {
        let (pool, mut random) = (Pool::new(usize::MAX), fastrand::Rng::with_seed(1));
        let ends = [*POOLED_BYTES.start(), *POOLED_BYTES.end()];
        for length in std::iter::repeat_with(|| random.usize(POOLED_BYTES)).take(2000).chain(ends) {
            let mut buffer = pool.take_bytes(length);
            assert!(buffer.is_empty() && (length..=length + length / 4).contains(&buffer.capacity()), "{length}");
            buffer.push(1);
            let (held, size) = (pool.bytes.load(Relaxed), buffer.capacity());
            pool.keep_bytes(buffer);
            assert_eq!(pool.bytes.load(Relaxed), held + size);
            assert_eq!((pool.take_bytes(length).capacity(), pool.bytes.load(Relaxed)), (size, held));
        }
    }

    #[test]
    fn it_holds_no_more_than_its_limit() {
        let pool = Pool::new(20 << 10);
        [(); 3].map(|()| pool.take_bytes(8 << 10)).into_iter().for_each(|buffer| pool.keep_bytes(buffer));
        assert_eq!(pool.bytes.load(Relaxed), 16 << 10);
        pool.reset(0);
        pool.keep_bytes(pool.take_bytes(8 << 10));
        assert_eq!((pool.bytes.load(Relaxed), pool.take_bytes(5000).capacity()), (0, 5000));
    }
}
