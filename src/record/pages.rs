//! The memory that a run is written to. It goes from the request's thread to the worker, and back through the pool.

use std::mem;

use super::side_bytes::SideBytes;
use super::steps::Steps;
use crate::export::{Pool, Shelf};

#[derive(Clone, Default)]
pub(super) struct Pages {
    pub(super) input: SideBytes,
    pub(super) output: SideBytes,
    pub(super) steps: Steps,
    /// The lengths of the input and the output, once they are packed behind the steps' text.
    packed: Option<(usize, usize)>,
    /// Where they go when the run is done with them.
    home: Option<Shelf>,
}

impl Pages {
    #[inline]
    pub(super) fn take(pool: &Pool) -> Box<Self> {
        let home = Shelf::of_thread();
        pool.take(home).unwrap_or_else(|| Box::new(Self { home: Some(home), ..Self::default() }))
    }

    /// The memory that they hold, but for what [`Steps`] keeps apart.
    #[inline]
    fn capacity(&self) -> usize {
        size_of::<Self>() + self.input.footprint() + self.output.footprint() + self.steps.capacity()
    }

    /// Larger ones are not used again, since any request may get them and they count against the budget while it lasts.
    #[inline]
    fn is_small(&self) -> bool {
        self.input.footprint() + self.output.footprint() <= 4 << 10 && self.steps.capacity() <= 48 << 10
    }

    /// Gives the pool whatever another run can use.
    #[inline]
    pub(super) fn recycle(mut self: Box<Self>, pool: &Pool) {
        self.input.clear(pool);
        self.output.clear(pool);
        self.steps.clear(pool);
        if let Some(home) = self.home.filter(|_| self.is_small()) {
            let bytes = self.capacity();
            pool.keep(home, self, bytes);
        }
    }

    /// Whether an earlier run has made them much larger than this one needs.
    #[inline]
    pub(super) fn is_sparse(&self) -> bool {
        self.capacity() + self.input.surplus() + self.output.surplus()
            > 2 * (self.input.len() + self.output.len() + self.steps.filled()) + (2 << 10)
    }

    /// Gives back what large bodies and outputs hold beyond their size, because their memory came from the pool.
    pub(super) fn shrink(&mut self, pool: &Pool) {
        self.input.shrink(pool);
        self.output.shrink(pool);
        self.steps.shrink(pool);
    }

    /// The same, and moves a small run to memory of just its size.
    pub(super) fn pack(self: &mut Box<Self>, pool: &Pool) {
        self.shrink(pool);
        if self.is_small() {
            let Self { input, output, steps, .. } = &mut **self;
            let (steps, packed) = (steps.pack([input, output]), Some((input.len(), output.len())));
            mem::replace(self, Box::new(Self { steps, packed, ..Self::default() })).recycle(pool);
        }
    }

    pub(super) fn sides(&self) -> (&[u8], &[u8]) {
        self.packed
            .map_or((&*self.input, &*self.output), |(input, output)| self.steps.tail(input + output).split_at(input))
    }

    /// Pages with these sides and no steps.
    pub(super) fn of_sides(input: SideBytes, output: SideBytes) -> Box<Self> {
        Box::new(Self { input, output, ..Self::default() })
    }
}
