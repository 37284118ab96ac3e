//! Hashes that ignore white space, the spelling of strings, and the order of maps and sets.
//!
//! Journals keep fingerprints, so the result for a given value must never change.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::tree::{Kind, Node, Tree};

/// The hash of every node of a tree. At 128 bits, equal hashes are taken for equal values.
pub(super) struct Hashes(Vec<u128>);

impl Hashes {
    pub(super) fn of(tree: &Tree<'_>) -> Self {
        let nodes = tree.root().subtree();
        let mut hashes = Self(vec![0; nodes.len()]);
        for node in nodes.rev() {
            hashes.0[node.index] = hashes.compute(node);
        }
        hashes
    }

    pub(super) fn get(&self, node: Node<'_>) -> u128 {
        self.0[node.index]
    }

    /// The same for any order of the same nodes.
    pub(super) fn sum<'a>(&self, nodes: impl Iterator<Item = Node<'a>>) -> u128 {
        nodes.fold(0, |sum, node| sum.wrapping_add(self.get(node)))
    }

    fn compute(&self, node: Node<'_>) -> u128 {
        let tagged = |tag| join(self.get(node.inner()), tag);
        match node.kind() {
            Kind::Null | Kind::Bool | Kind::Number | Kind::String => match node.string() {
                Some(content) => xxh3_128_with_seed(content.as_bytes(), 1),
                None => xxh3_128_with_seed(node.text().as_bytes(), 2),
            },
            Kind::List => node.items().fold(3, |hash, item| join(hash, self.get(item))),
            Kind::Set => join(self.sum(node.items()), 4),
            Kind::Object | Kind::Map => {
                let entries = node.entries().map(|(key, value)| join(self.get(key), self.get(value)));
                join(entries.fold(0, u128::wrapping_add), 5)
            }
            Kind::Some => tagged(6),
            Kind::Float => tagged(7),
            Kind::Utf8 => tagged(8),
            Kind::Base64 => tagged(9),
            Kind::Omitted => tagged(10),
        }
    }
}

pub(super) fn join(first: u128, second: u128) -> u128 {
    xxh3_128_with_seed([first.to_le_bytes(), second.to_le_bytes()].as_flattened(), 0)
}
