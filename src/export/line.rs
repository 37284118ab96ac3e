//! The queued runs of one worth.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;

use super::worth::{Queued, Worth};

/// The runs that a line has room for from the start, so that a worker that keeps up costs requests no allocation.
const ROOM: usize = 256;

/// A failed run that holds more is cut down to a [stub](Queued::stub) before it is lost.
pub(super) const WORTH_A_STUB: usize = 16 << 10;

/// What the accounts need to know of a run until it is exported or lost.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    /// What it holds of the budget.
    pub(super) bytes: usize,
    /// Its place in the order of arrival.
    pub(super) number: u64,
    pub(super) worth: Worth,
    /// It is for a further copy of a start-up, which the accounts leave out.
    pub(super) is_copy: bool,
    /// It has needed the worker's [loan](super::loan).
    pub(super) has_borrowed: bool,
}

impl Ticket {
    pub(super) fn new(bytes: usize, number: u64, worth: Worth) -> Self {
        Self { bytes, number, worth, is_copy: false, has_borrowed: false }
    }
}

pub(super) struct Entry<T> {
    pub(super) run: T,
    pub(super) ticket: Ticket,
}

/// Runs leave for export in their order of arrival. When one must be evicted, it comes from the [group](Queued::group)
/// that holds the most bytes.
///
/// Runs are sorted into groups only then, so a queue with room to spare is a plain deque.
pub(super) struct Line<T> {
    /// These all arrived after the sorted ones.
    unsorted: VecDeque<Entry<T>>,
    /// Each run with its group, by its number.
    sorted: BTreeMap<u64, (u64, Box<Entry<T>>)>,
    groups: HashMap<u64, Group>,
    /// Each group's bytes and key.
    by_size: BTreeSet<(usize, u64)>,
    bytes: usize,
}

#[derive(Default)]
struct Group {
    numbers: VecDeque<u64>,
    bytes: usize,
}

/// Which run of a group is taken.
#[derive(Clone, Copy)]
pub(super) enum End {
    Oldest,
    Newest,
}

impl<T> Line<T> {
    pub(super) fn new(worth: Worth) -> Self {
        let unsorted = VecDeque::with_capacity(if worth == Worth::Success { ROOM } else { 0 });
        Self { unsorted, sorted: BTreeMap::new(), groups: HashMap::default(), by_size: BTreeSet::new(), bytes: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.unsorted.len() + self.sorted.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of the run that has waited longest.
    pub(super) fn oldest(&self) -> Option<u64> {
        self.sorted.keys().next().copied().or_else(|| Some(self.unsorted.front()?.ticket.number))
    }

    pub(super) fn push(&mut self, entry: Entry<T>) {
        self.bytes += entry.ticket.bytes;
        self.unsorted.push_back(entry);
    }

    pub(super) fn pop(&mut self) -> Option<Entry<T>> {
        match self.sorted.first_key_value() {
            Some((_, &(group, _))) => self.take(group, End::Oldest),
            None => self.unsorted.pop_front().inspect(|entry| self.bytes -= entry.ticket.bytes),
        }
    }

    /// Gives back the room that an outage made it grow to.
    pub(super) fn shrink(&mut self) {
        self.unsorted.shrink_to(ROOM);
    }

    fn take(&mut self, key: u64, end: End) -> Option<Entry<T>> {
        let group = self.groups.get_mut(&key)?;
        let number = match end {
            End::Oldest => group.numbers.pop_front(),
            End::Newest => group.numbers.pop_back(),
        };
        let (_, entry) = self.sorted.remove(&number?)?;
        self.by_size.remove(&(group.bytes, key));
        group.bytes -= entry.ticket.bytes;
        self.bytes -= entry.ticket.bytes;
        if group.numbers.is_empty() {
            self.groups.remove(&key);
        } else {
            self.by_size.insert((group.bytes, key));
        }
        Some(*entry)
    }
}

impl<T: Queued> Line<T> {
    /// Takes a run from the largest group.
    pub(super) fn evict(&mut self, end: End) -> Option<Entry<T>> {
        while let Some(entry) = self.unsorted.pop_front() {
            self.sort(entry);
        }
        self.shrink();
        self.take(self.by_size.last()?.1, end)
    }

    /// Puts a stub in the place of the run that was just evicted.
    pub(super) fn put_back(&mut self, stub: Entry<T>) {
        self.bytes += stub.ticket.bytes;
        self.sort(stub);
    }

    /// A group's stubs and small runs are a group of their own, so that its large runs are cut down before any is lost.
    fn sort(&mut self, entry: Entry<T>) {
        let key = if entry.ticket.bytes > WORTH_A_STUB { entry.run.group() } else { !entry.run.group() };
        let (group, number) = (self.groups.entry(key).or_default(), entry.ticket.number);
        self.by_size.remove(&(group.bytes, key));
        group.bytes += entry.ticket.bytes;
        group.numbers.insert(group.numbers.partition_point(|other| *other < number), number);
        self.by_size.insert((group.bytes, key));
        self.sorted.insert(number, (key, Box::new(entry)));
    }
}
