//! Places in a value, such as `rows[3].tags`, and the patterns that stand for many of them.

/// `rows[3].tags` as `rows[].tags`, so that what is said of one row holds for every row.
pub(super) fn pattern(at: &str) -> String {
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
