use std::ops::Deref;

use memmap2::MmapMut;

use crate::export::{Pool, Shelf};

/// From this size on, the bytes get memory of their own from the system.
const LARGE: usize = 32 << 10;

/// The bytes of a run's input or output: a `Vec` that moves off the heap when it is large.
///
/// An allocator keeps what a thread frees for that thread. Large bodies, which come and go on every thread, would so
/// leave several times the budget resident. A mapping goes back to the system when it is dropped.
#[derive(Default)]
pub(crate) struct SideBytes {
    heap: Vec<u8>,
    /// In place of `heap`.
    mapped: Option<Box<Mapped>>,
}

struct Mapped {
    map: MmapMut,
    length: usize,
    /// The most that was ever written to it. Only that much is in memory.
    resident: usize,
}

impl SideBytes {
    /// The memory that it holds.
    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        self.mapped.as_ref().map_or(self.heap.capacity(), |mapped| mapped.length)
    }

    /// What it holds besides, because an earlier body in its mapping was longer.
    #[inline]
    pub(super) fn surplus(&self) -> usize {
        self.mapped.as_ref().map_or(0, |mapped| mapped.resident - mapped.length)
    }

    /// Moves to the mapping of an earlier body, if `more` bytes would make it large and the pool has one.
    #[inline]
    pub(super) fn borrow_for(&mut self, more: usize, pool: &Pool) {
        if self.heap.len() + more >= LARGE
            && self.mapped.is_none()
            && let Some(mapped) = pool.take(Shelf::BODIES)
        {
            self.move_to(mapped);
        }
    }

    /// Gives back a mapping that has a [surplus](Self::surplus), and keeps a copy of the bytes.
    pub(super) fn shrink(&mut self, pool: &Pool) {
        if self.surplus() > 0 {
            std::mem::replace(self, self.clone()).clear(pool);
        }
    }

    fn move_to(&mut self, mapped: Box<Mapped>) {
        let old = std::mem::replace(self, Self { heap: Vec::new(), mapped: Some(mapped) });
        self.extend_from_slice(&old);
    }

    /// Makes room for `more` bytes. It grows by little more than that, since doubling would overdraw the budget.
    #[inline]
    pub(crate) fn reserve(&mut self, more: usize) {
        if self.heap.capacity() - self.heap.len() < more {
            self.grow(more);
        }
    }

    fn grow(&mut self, more: usize) {
        let (length, needed) = (self.len(), self.len() + more);
        if self.mapped.as_ref().is_some_and(|mapped| needed <= mapped.map.len()) {
            return;
        }
        match (needed >= LARGE).then(|| MmapMut::map_anon(needed.max(1 << 20) * 2)) {
            Some(Ok(map)) => {
                // Where Linux uses huge pages by default, the first byte written would make 2 MiB resident.
                #[cfg(target_os = "linux")]
                let _ = map.advise(memmap2::Advice::NoHugePage);
                self.move_to(Box::new(Mapped { map, length: 0, resident: 0 }));
            }
            // The system may also be out of mappings.
            _ => {
                if let Some(mapped) = self.mapped.take() {
                    self.heap = mapped.map[..length].to_vec();
                }
                self.heap.reserve_exact(more.max(length / 16));
            }
        }
    }

    #[inline]
    pub(crate) fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        match self.mapped.as_deref_mut() {
            None => self.heap.extend_from_slice(bytes),
            Some(Mapped { map, length, resident }) => {
                let end = *length + bytes.len();
                // One call for all the new pages is cheaper than a fault for each.
                #[cfg(target_os = "linux")]
                if end >= *resident + LARGE / 2 {
                    _ = map.advise_range(memmap2::Advice::PopulateWrite, *resident, end - *resident);
                }
                map[*length..end].copy_from_slice(bytes);
                (*length, *resident) = (end, end.max(*resident));
            }
        }
    }

    #[inline]
    pub(super) fn clear(&mut self, pool: &Pool) {
        self.heap.clear();
        if let Some(mut mapped) = self.mapped.take() {
            let bytes = mapped.resident;
            mapped.length = 0;
            pool.keep(Shelf::BODIES, mapped, bytes);
        }
    }
}

impl Deref for SideBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.mapped.as_deref().map_or(&self.heap, |mapped| &mapped.map[..mapped.length])
    }
}

impl From<&[u8]> for SideBytes {
    fn from(bytes: &[u8]) -> Self {
        let mut side = Self::default();
        side.extend_from_slice(bytes);
        side
    }
}

impl Clone for SideBytes {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_mapping_takes_no_huge_pages() {
        let side = SideBytes::from(&[0; LARGE][..]);
        let holds_it = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
            Some((start?..end?).contains(&side.as_ptr().addr()))
        };
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let mut lines = maps.lines().skip_while(|line| holds_it(line) != Some(true));
        let flags = lines.find(|line| line.starts_with("VmFlags")).unwrap();
        let has_huge_pages = std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists();
        assert_eq!(flags.contains(" nh"), has_huge_pages, "{flags}");
    }

    #[test]
    fn it_holds_what_a_vec_would_on_the_heap_and_off_it() {
        let (mut random, pool) = (fastrand::Rng::with_seed(1), Pool::new(usize::MAX));
        for _ in 0..20 {
            let (mut side, mut plain) = (SideBytes::default(), Vec::new());
            for _ in 0..40 {
                let piece = vec![random.u8(..); random.usize(..1 << 21) >> random.u32(..21)];
                side.borrow_for(piece.len(), &pool);
                side.extend_from_slice(&piece);
                plain.extend_from_slice(&piece);
                assert!(*side == *plain && side.footprint() <= plain.len() + plain.len() / 16);
            }
            side.clear(&pool);
        }
    }
}
