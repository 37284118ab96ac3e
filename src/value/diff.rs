//! Where two values differ.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fmt::Write;

use foldhash::{HashMap, HashSet};

use super::Value;
use super::hash::Hashes;
use super::instant::instant;
use super::tree::{Dialect, Kind, Node, Tree};

/// Below this depth, parts that differ are reported whole.
pub(super) const MAX_DEPTH: usize = 128;
/// How many nodes one diff may visit in trying to pair items that are not equal. The rest are reported as differences.
const PAIRING_BUDGET: usize = 500_000;
/// Up to this many unpaired items, the most alike is tried first.
const MAX_RANKED: usize = 64;
/// How many characters of a key go into a path.
const MAX_KEY: usize = 100;

/// One place where two values differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// The place, such as `items[2].id`. Empty for the value as a whole.
    pub at: String,
    /// What the recorded value has there, if anything.
    pub recorded: Option<Value>,
    /// What the other value has there, if anything.
    pub actual: Option<Value>,
    /// Whether both are lists of the same items, in another order.
    pub reordered: bool,
}

#[cfg(feature = "replay-core")]
impl Difference {
    /// Whether only one side has this item of a list.
    pub(crate) fn is_unpaired_item(&self) -> bool {
        self.at.ends_with(']') && (self.recorded.is_none() || self.actual.is_none())
    }

    /// Whether it lies in a list that is itself an item of a list.
    pub(crate) fn is_in_inner_list(&self) -> bool {
        self.at.contains("][")
    }
}

/// The differences that a comparison lets pass.
pub(crate) trait Leniency {
    /// Whether two strings, numbers or keys that differ count as the same. Strings come unescaped.
    fn same(&mut self, at: &str, recorded: &str, actual: &str) -> bool;

    /// Whether the order of the list at this place means nothing.
    fn unordered(&self, at: &str) -> bool;

    /// How many differences it has let pass so far.
    fn passed(&self) -> usize {
        0
    }

    /// Forgets all but that many, because the two items that they were in turned out not to be a pair.
    fn take_back(&mut self, _passed: usize) {}
}

/// Lets nothing pass.
pub(crate) struct Exact;

impl Leniency for Exact {
    fn same(&mut self, _: &str, _: &str, _: &str) -> bool {
        false
    }

    fn unordered(&self, _: &str) -> bool {
        false
    }
}

/// Compares two values field by field. Text that is not JSON is compared as one string.
pub(crate) fn diff(recorded: &Value, actual: &Value, leniency: &mut dyn Leniency) -> Vec<Difference> {
    diff_text(&recorded.0, &actual.0, Dialect::Encoded, leniency)
}

/// Like [`diff`], for JSON from elsewhere, such as a body, in which a key like `$set` is just a key.
#[cfg(any(test, feature = "replay-core"))]
pub(crate) fn diff_json(recorded: &str, actual: &str, leniency: &mut dyn Leniency) -> Vec<Difference> {
    diff_text(recorded, actual, Dialect::Plain, leniency)
}

fn diff_text(recorded: &str, actual: &str, dialect: Dialect, leniency: &mut dyn Leniency) -> Vec<Difference> {
    if recorded == actual {
        return Vec::new();
    }
    let (Ok(left), Ok(right)) = (Tree::parse(recorded, dialect), Tree::parse(actual, dialect)) else {
        if leniency.same("", recorded, actual) {
            return Vec::new();
        }
        let [recorded, actual] = [recorded, actual].map(|text| Some(Value::new(text.to_owned())));
        return vec![Difference { at: String::new(), recorded, actual, reordered: false }];
    };
    let mut differ = Differ {
        recorded: Hashes::of(&left),
        actual: Hashes::of(&right),
        leniency,
        at: String::new(),
        depth: 0,
        budget: PAIRING_BUDGET,
        found: Vec::new(),
    };
    differ.compare(left.root(), right.root());
    differ.found
}

/// An entry of a map, or an item of a list or a set, which is its own key.
#[derive(Clone, Copy)]
struct Member<'a> {
    key: Node<'a>,
    value: Node<'a>,
    /// The position of an item.
    index: Option<usize>,
}

fn members(node: Node<'_>) -> Vec<Member<'_>> {
    match node.kind() {
        Kind::Object | Kind::Map => node.entries().map(|(key, value)| Member { key, value, index: None }).collect(),
        _ => node.items().enumerate().map(|(at, item)| Member { key: item, value: item, index: Some(at) }).collect(),
    }
}

struct Differ<'a> {
    recorded: Hashes,
    actual: Hashes,
    leniency: &'a mut dyn Leniency,
    at: String,
    depth: usize,
    budget: usize,
    found: Vec<Difference>,
}

impl Differ<'_> {
    fn equal(&self, recorded: Node<'_>, actual: Node<'_>) -> bool {
        self.recorded.get(recorded) == self.actual.get(actual)
    }

    fn compare(&mut self, recorded: Node<'_>, actual: Node<'_>) {
        if self.equal(recorded, actual) {
            return;
        }
        self.depth += 1;
        match (recorded.kind(), actual.kind()) {
            _ if self.depth > MAX_DEPTH => self.report(Some(recorded), Some(actual), false),
            _ if self.same_instant(recorded, actual) => {}
            (Kind::List, Kind::List) if !self.leniency.unordered(&self.at) => self.in_order(recorded, actual),
            (Kind::List, Kind::List) | (Kind::Set, Kind::Set) => self.in_any_order(recorded, actual),
            (Kind::Object | Kind::Map, Kind::Object | Kind::Map) => self.in_any_order(recorded, actual),
            (Kind::Some, Kind::Some) => self.compare(recorded.inner(), actual.inner()),
            (Kind::String, Kind::String) | (Kind::Number, Kind::Number) if self.same(recorded, actual) => {}
            (Kind::Utf8, Kind::Utf8) | (Kind::Base64, Kind::Base64) if self.same(recorded.inner(), actual.inner()) => {}
            _ => self.report(Some(recorded), Some(actual), false),
        }
        self.depth -= 1;
    }

    fn same(&mut self, recorded: Node<'_>, actual: Node<'_>) -> bool {
        let [recorded, actual] = [recorded, actual].map(|node| node.string().unwrap_or(Cow::Borrowed(node.text())));
        self.leniency.same(&self.at, &recorded, &actual)
    }

    fn same_instant(&mut self, recorded: Node<'_>, actual: Node<'_>) -> bool {
        let times = instant(recorded).zip(instant(actual));
        times.is_some_and(|(recorded, actual)| self.leniency.same(&self.at, &recorded, &actual))
    }

    /// The leniency must not see the second `$` that a key is stored with.
    fn compare_keys(&mut self, recorded: Node<'_>, actual: Node<'_>) {
        let is_escaped = |key: Node<'_>| key.text().starts_with("\"$$");
        match (recorded.key(), actual.key()) {
            (Some(left), Some(right)) if is_escaped(recorded) || is_escaped(actual) => {
                if !self.leniency.same(&self.at, &left, &right) {
                    self.report(Some(recorded), Some(actual), false);
                }
            }
            _ => self.compare(recorded, actual),
        }
    }

    fn in_order(&mut self, recorded: Node<'_>, actual: Node<'_>) {
        if self.recorded.sum(recorded.items()) == self.actual.sum(actual.items()) {
            return self.report(Some(recorded), Some(actual), true);
        }
        // Without the equal tail, one inserted or removed item is one difference.
        let (left, right) = (members(recorded), members(actual));
        let tail = left.iter().rev().zip(right.iter().rev()).take_while(|(a, b)| self.equal(a.value, b.value)).count();
        let (left, right) = (&left[..left.len() - tail], &right[..right.len() - tail]);
        for index in 0..left.len().max(right.len()) {
            self.pair(left.get(index).copied(), right.get(index).copied());
        }
    }

    fn in_any_order(&mut self, recorded: Node<'_>, actual: Node<'_>) {
        let right = members(actual);
        let mut by_key = HashMap::<u128, smallvec::SmallVec<[usize; 1]>>::default();
        for (index, member) in right.iter().enumerate().rev() {
            by_key.entry(self.actual.get(member.key)).or_default().push(index);
        }
        let mut right: Vec<_> = right.into_iter().map(Some).collect();
        let mut left = members(recorded);
        left.retain(|&member| {
            let index = by_key.get_mut(&self.recorded.get(member.key)).and_then(|indexes| indexes.pop());
            index.map(|index| self.pair(Some(member), right[index].take())).is_none()
        });

        let mut right: VecDeque<_> = right.into_iter().flatten().collect();
        let one_item =
            |left: &[Member<'_>], right: usize| matches!(left, [Member { index: Some(_), .. }] if right == 1);
        if !one_item(&left, right.len()) {
            left.retain(|&member| !self.pair_leniently(member, &mut right));
        }
        if one_item(&left, right.len()) {
            return self.pair(left.pop(), right.pop_front());
        }
        left.into_iter().for_each(|member| self.pair(Some(member), None));
        right.into_iter().for_each(|member| self.pair(None, Some(member)));
    }

    /// Takes out the candidate whose key differs from the member's only in ways that are let pass, if there is one.
    fn pair_leniently(&mut self, member: Member<'_>, candidates: &mut VecDeque<Member<'_>>) -> bool {
        // The leniency may let several candidates pass, and the most alike is the likeliest to be right.
        if (2..=MAX_RANKED).contains(&candidates.len()) && self.budget > 0 {
            let parts: HashSet<_> = member.value.subtree().map(|node| self.recorded.get(node)).collect();
            candidates.make_contiguous().sort_by_cached_key(|candidate| {
                self.budget = self.budget.saturating_sub(candidate.value.subtree().len());
                Reverse(candidate.value.subtree().filter(|&node| parts.contains(&self.actual.get(node))).count())
            });
        }
        for index in 0..candidates.len() {
            let candidate = candidates[index];
            let cost = member.key.subtree().len().max(candidate.key.subtree().len());
            self.budget = self.budget.saturating_sub(cost);
            if self.budget == 0 {
                break;
            }
            let (before, passed) = (self.found.len(), self.leniency.passed());
            match member.index {
                Some(_) => self.pair(Some(member), Some(candidate)),
                None => self.compare_keys(member.key, candidate.key),
            }
            if self.found.drain(before..).len() == 0 {
                if member.index.is_none() {
                    self.pair(Some(member), Some(candidate));
                }
                // Only failed tries are charged for, so that any number of items can pair at the first.
                self.budget += cost;
                return candidates.remove(index).is_some();
            }
            self.leniency.take_back(passed);
        }
        false
    }

    /// Compares the values of two members, or reports the one that has no partner.
    fn pair(&mut self, recorded: Option<Member<'_>>, actual: Option<Member<'_>>) {
        let len = self.at.len();
        match (recorded, actual) {
            (Some(recorded), Some(actual)) if self.equal(recorded.value, actual.value) => {}
            (Some(recorded), Some(actual)) => {
                self.descend(recorded);
                self.compare(recorded.value, actual.value);
            }
            (Some(member), None) | (None, Some(member)) => {
                self.descend(member);
                // The place is all that says which key has come or gone, and a long key is cut there.
                let key = member.key.text();
                if member.index.is_none() && key.chars().count() > MAX_KEY {
                    _ = write!(self.at, "~{:08x}", xxhash_rust::xxh3::xxh3_64(key.as_bytes()) >> 32);
                }
                self.report(recorded.map(|member| member.value), actual.map(|member| member.value), false);
            }
            (None, None) => {}
        }
        self.at.truncate(len);
    }

    fn descend(&mut self, member: Member<'_>) {
        match member.index {
            Some(index) => _ = write!(self.at, "[{index}]"),
            None => push_key(&mut self.at, member.key),
        }
    }

    fn report(&mut self, recorded: Option<Node<'_>>, actual: Option<Node<'_>>, reordered: bool) {
        let [recorded, actual] = [recorded, actual].map(|node| node.map(|node| Value::new(node.encoded().to_owned())));
        self.found.push(Difference { at: self.at.clone(), recorded, actual, reordered });
    }
}

/// Extends the place `at` by the key of an entry.
pub(super) fn push_key(at: &mut String, key: Node<'_>) {
    let is_word = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-$".contains(c));
    let dot = if at.is_empty() { "" } else { "." };
    _ = match key.key().filter(|key| is_word(key)) {
        Some(key) => write!(at, "{dot}{key:.MAX_KEY$}"),
        None => write!(at, "[{:.MAX_KEY$}]", key.text()),
    };
}
