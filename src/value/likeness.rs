//! A quick measure of how alike the arguments of two calls are.

use xxhash_rust::xxh3::xxh3_64;

use super::Value;
use super::tree::{Dialect, Kind, Tree};

#[derive(Default)]
pub(crate) struct Likeness {
    /// The arguments that are part of the program: a [`Label`](super::Label), such as SQL, or a unit variant.
    pub(crate) labels: Vec<String>,
    /// A hash of each key and each plain value, in their order.
    leaves: Vec<u64>,
}

impl Likeness {
    pub(crate) fn of(args: Option<&Value>) -> Self {
        let Some(tree) = args.and_then(|args| Tree::parse(&args.0, Dialect::Encoded).ok()) else {
            return Self::default();
        };
        let members = tree.root().entries().map(|(_, member)| member);
        let labels = members.filter(|member| member.kind() == Kind::String && member.encoded() != member.text());
        let leaves = tree.root().subtree().filter(|node| node.subtree().len() == 1);
        Self {
            labels: labels.map(|label| label.text().to_owned()).collect(),
            leaves: leaves.map(|leaf| xxh3_64(leaf.text().as_bytes())).collect(),
        }
    }

    /// In how many places the two differ.
    pub(crate) fn distance(&self, other: &Self) -> usize {
        let unequal = self.leaves.iter().zip(&other.leaves).filter(|(one, other)| one != other);
        unequal.count() + self.leaves.len().abs_diff(other.leaves.len())
    }
}
