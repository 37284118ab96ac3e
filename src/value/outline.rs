//! A hash of a value that overlooks the parts in which it may differ.

use xxhash_rust::xxh3::xxh3_128;

use super::Value;
use super::diff::{MAX_DEPTH, push_key};
use super::hash::join;
use super::instant::instant;
use super::tree::{Dialect, Kind, Node, Tree};

/// Says what counts at each place of a value. Places are spelled as in a [`Difference`](super::Difference), with `[]`
/// for every index.
pub(crate) trait Focus {
    /// Whether nothing at this place counts, not even that it is there.
    fn skips(&self, at: &str) -> bool;

    /// Whether the order of the list at this place means nothing.
    fn unordered(&self, at: &str) -> bool;

    /// What counts of a string, a number or a key, if not all of it does.
    fn blur(&mut self, at: &str, text: &str) -> Option<String>;
}

/// Two values have the same outline if they are equal in all that `focus` counts.
pub(crate) fn outline(value: &Value, focus: &mut dyn Focus) -> u64 {
    match Tree::parse(&value.0, Dialect::Encoded) {
        Ok(tree) => Outliner { focus, at: String::new() }.hash(tree.root(), 0) as u64,
        Err(_) => value.fingerprint(),
    }
}

struct Outliner<'a> {
    focus: &'a mut dyn Focus,
    at: String,
}

impl Outliner<'_> {
    fn hash(&mut self, node: Node<'_>, depth: usize) -> u128 {
        if self.focus.skips(&self.at) {
            return 0;
        } else if let Some(time) = instant(node) {
            return self.leaf(&time);
        }
        match node.kind() {
            _ if depth > MAX_DEPTH => xxh3_128(node.text().as_bytes()),
            Kind::Some | Kind::Utf8 | Kind::Base64 => self.hash(node.inner(), depth + 1),
            Kind::List | Kind::Set => {
                let is_set = node.kind() == Kind::Set || self.focus.unordered(&self.at);
                let items = node.items().filter_map(|item| self.member(|at| at.push_str("[]"), item, depth));
                items.fold(1, if is_set { u128::wrapping_add } else { join })
            }
            Kind::Object | Kind::Map => {
                let entries = node.entries().filter_map(|(key, value)| {
                    Some(join(self.member(|at| push_key(at, key), value, depth)?, self.hash(key, depth + 1)))
                });
                entries.fold(2, u128::wrapping_add)
            }
            _ => self.leaf(node.string().as_deref().unwrap_or(node.text())),
        }
    }

    fn member(&mut self, descend: impl FnOnce(&mut String), node: Node<'_>, depth: usize) -> Option<u128> {
        let length = self.at.len();
        descend(&mut self.at);
        let hash = (!self.focus.skips(&self.at)).then(|| self.hash(node, depth + 1));
        self.at.truncate(length);
        hash
    }

    fn leaf(&mut self, text: &str) -> u128 {
        xxh3_128(self.focus.blur(&self.at, text).as_deref().unwrap_or(text).as_bytes())
    }
}
