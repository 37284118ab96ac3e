//! Where a recording hides what its flow made.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use super::rules::class::Class;
use super::rules::grammar;
use super::rules::treatment::Reach;
use super::stand_in::dictionary::Dictionary;
use super::text::{Escapes, runs, words};
use crate::run::Run;

/// The stand-ins for the secrets that a run's flow made itself, such as a fresh token or a key from its settings.
///
/// A stand-in that was handed to the flow comes back as it is, so plain equality checks it. These do not come back.
#[derive(Debug)]
pub(crate) struct Hidden(Option<Dictionary>);

impl Hidden {
    pub(crate) fn of(run: &Run) -> Self {
        let mut made = None;
        for stand_in in run.redacted.iter().flat_map(|redacted| &redacted.made) {
            made.get_or_insert_with(Dictionary::default).insert(stand_in.as_bytes());
        }
        made.iter_mut().for_each(|made| made.index(|_| true));
        Self(made)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether one stands in `text`, however it is escaped.
    pub(crate) fn is_in(&self, text: &str) -> bool {
        let has = |text: &str| !self.find(text).is_empty();
        !self.is_empty() && (has(text) || has(&Self::unescape(text)))
    }

    /// Whether the default rules take a value with this name for a password.
    pub(crate) fn is_password(name: &str) -> bool {
        grammar::class(name.as_bytes()) == Class::Password
    }

    /// `text` without the escapes that a stand-in may be spelled with.
    pub(crate) fn unescape(text: &str) -> Cow<'_, str> {
        match Escapes::strip(text.as_bytes()) {
            Cow::Owned(plain) => String::from_utf8(plain).map_or(Cow::Borrowed(text), Cow::Owned),
            Cow::Borrowed(_) => Cow::Borrowed(text),
        }
    }

    /// Each one in `text` by its number, from the left.
    pub(crate) fn find(&self, text: &str) -> Vec<(usize, Range<usize>)> {
        let (Some(made), bytes) = (&self.0, text.as_bytes()) else { return Vec::new() };
        let sign = usize::from(bytes.starts_with(b"-"));
        if let Some((number, start)) = [0, sign].into_iter().find_map(|at| Some((made.get(&bytes[at..])?, at))) {
            return vec![(number, start..bytes.len())];
        }
        let mut found = Vec::new();
        // A search that gives up leaves text that must be equal.
        let _ = made.search(bytes, |number, range| {
            found.push((number, range));
            true
        });
        // A short one is a word, or the value of a parameter or a cookie.
        let values = runs(bytes, |byte| !b"=&;/ \"".contains(&byte));
        let short = words(bytes).chain(values).filter(|word| word.len() < Reach::LONG);
        found.extend(short.filter_map(|word| Some((made.get(&bytes[word.clone()])?, word))));
        found.retain(|(_, range)| text.get(range.clone()).is_some());
        found.sort_by_key(|(_, range)| (range.start, Reverse(range.end)));
        found.dedup_by(|(_, later), (_, earlier)| later.start < earlier.end);
        found
    }
}
