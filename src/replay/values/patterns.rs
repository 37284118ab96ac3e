//! Places in a value, such as `rows[3].tags`, and the patterns that stand for many of them.

use crate::value::Leniency;

/// `rows[3].tags` as `rows[].tags`, so that what is said of one row holds for every row.
pub(crate) fn pattern(at: &str) -> String {
    if !at.contains('[') {
        return at.to_owned();
    }
    let mut is_index = false;
    at.chars()
        .filter(|&c| {
            is_index = c == '[' || (is_index && c.is_ascii_digit());
            c == '[' || !is_index
        })
        .collect()
}

/// The whole value, each place that holds `at`, and `at` itself.
pub(super) fn ancestors(at: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(at.match_indices(['.', '[']).map(|(end, _)| &at[..end])).chain([at])
}

/// The place `at` inside `place`.
pub(crate) fn within(place: &str, at: &str) -> String {
    if place.is_empty() || at.is_empty() || at.starts_with('[') {
        format!("{place}{at}")
    } else {
        format!("{place}.{at}")
    }
}

/// The rules for a part of a value, which know its places by the names that the report prints.
pub(crate) struct Within<'a> {
    pub(crate) at: &'a str,
    pub(crate) rules: &'a mut dyn Leniency,
}

impl Leniency for Within<'_> {
    fn same(&mut self, at: &str, recorded: &str, actual: &str) -> bool {
        self.rules.same(&within(self.at, at), recorded, actual)
    }

    fn unordered(&self, at: &str) -> bool {
        self.rules.unordered(&within(self.at, at))
    }

    fn passed(&self) -> usize {
        self.rules.passed()
    }

    fn take_back(&mut self, passed: usize) {
        self.rules.take_back(passed);
    }
}
