//! Differences from the recording that a person has accepted. At those places, the accepted value is what is compared.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde_json::value::RawValue;

use super::patterns::{ancestors, within};
use crate::review::AcceptedValue;
use crate::value::{Difference, Value};

/// A shorter dummy may be a part of another word by chance, so it counts only as a whole word.
const LONG_DUMMY: usize = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct Accepted {
    /// By the full name of its place: what the recording has, and what must be there in its stead.
    values: BTreeMap<String, [Option<Value>; 2]>,
    pub(crate) treatment: Treatment,
}

/// What a try does with differences.
#[derive(Clone, Debug, Default)]
pub(crate) enum Treatment {
    /// An accepted place must have its accepted value.
    #[default]
    Compare,
    /// An accepted place may have any value. This is for a try with other stand-ins than those in the accepted values.
    Skip,
    /// Every difference is let through and written down, to find out what there is to accept.
    Collect {
        /// The full names of the places that have a pin, which is left to check them.
        pinned: BTreeSet<String>,
        /// The places in any value that count as changed, even if they look like a time or a fresh UUID.
        changed: BTreeSet<String>,
    },
}

/// A difference, with what the try must have given at its place if that place is accepted.
pub(super) type Lookup<'a> = (Difference, Option<&'a Option<Value>>);

impl Accepted {
    pub(crate) fn new(saved: &BTreeMap<String, AcceptedValue>, dummies: &[String]) -> Self {
        let read = |raw: &RawValue| {
            let text = spellings(dummies).fold(raw.get().to_owned(), |text, (dummy, name)| text.replace(&name, &dummy));
            Value::from_encoded(text)
        };
        let both = |value: &AcceptedValue| [&value.was, &value.now].map(|side| side.as_deref().map(read));
        let values = saved.iter().map(|(place, value)| (place.clone(), both(value))).collect();
        Self { values, treatment: Treatment::Compare }
    }

    /// Whether a request may be a step that has other arguments.
    pub(crate) fn is_active(&self) -> bool {
        !self.values.is_empty() || self.is_collecting()
    }

    pub(crate) fn is_collecting(&self) -> bool {
        matches!(self.treatment, Treatment::Collect { .. })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// Whether the place with this full name is an accepted one, or lies inside one.
    pub(crate) fn holds(&self, name: &str) -> bool {
        ancestors(name).any(|name| self.has(name))
    }

    /// Looks up the differences of the value whose name is `root`.
    ///
    /// An accepted place that has none is back at what was recorded. The second list has those, as differences.
    pub(super) fn look_up(&self, root: &str, differences: Vec<Difference>) -> (Vec<Lookup<'_>>, Vec<Difference>) {
        let names = names(root, &differences);
        let seen: BTreeSet<&str> = names.iter().map(String::as_str).collect();
        let undone = inside(&self.values, root).filter(|(name, ..)| !seen.contains(name));
        let undone = undone.map(|(_, at, [was, now])| Difference {
            at: at.to_owned(),
            recorded: now.clone(),
            actual: was.clone(),
            reordered: false,
        });
        let looked_up = differences.into_iter().zip(&names).map(|(difference, name)| {
            // An item that is added to a list has the same place as one that replaces the item there.
            let accepted = self.values.get(name).filter(|[was, _]| was.is_some() == difference.recorded.is_some());
            (difference, accepted.map(|[_, now]| now))
        });
        (looked_up.collect(), undone.collect())
    }
}

/// The full name of each difference in the value whose name is `root`. The items of a set may share a place.
pub(crate) fn names(root: &str, differences: &[Difference]) -> Vec<String> {
    let mut counts = HashMap::<&str, usize>::default();
    let names = differences.iter().map(|difference| {
        match *counts.entry(&difference.at).and_modify(|count| *count += 1).or_insert(1) {
            1 => within(root, &difference.at),
            nth => format!("{} #{nth}", within(root, &difference.at)),
        }
    });
    names.collect()
}

/// The entries for places in the value whose name is `root`: the full name, the place in the value, and the entry.
pub(crate) fn inside<'a, 'r, V>(
    entries: &'a BTreeMap<String, V>,
    root: &'r str,
) -> impl Iterator<Item = (&'a str, &'a str, &'a V)> + use<'a, 'r, V> {
    let from_root = entries.range(root.to_owned()..);
    from_root.map_while(move |(name, entry)| Some((name.as_str(), name.strip_prefix(root)?, entry))).filter_map(
        |(name, rest, entry)| {
            let at = rest.strip_prefix('.').or((rest.is_empty() || rest.starts_with('[')).then_some(rest))?;
            Some((name, at, entry))
        },
    )
}

/// JSON text with `<dummy 1>` and so on for the test's dummies, since a test may declare a real key as one.
pub(crate) fn without_dummies(json: &str, dummies: &[String]) -> String {
    let mut spellings = Vec::from_iter(spellings(dummies));
    // One dummy may be a part of another.
    spellings.sort_by_key(|(dummy, _)| std::cmp::Reverse(dummy.len()));
    let (mut text, mut rest) = (String::new(), json);
    while let Some(next) = rest.chars().next() {
        let found = spellings.iter().find_map(|(dummy, name)| {
            let after = rest.strip_prefix(dummy.as_str())?;
            let is_word = !text.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
            (is_word || dummy.len() >= LONG_DUMMY).then_some((name.as_str(), after))
        });
        let (part, after) = found.unwrap_or_else(|| rest.split_at(next.len_utf8()));
        text.push_str(part);
        rest = after;
    }
    text
}

/// Each dummy as it stands inside a JSON string, and its name.
fn spellings(dummies: &[String]) -> impl Iterator<Item = (String, String)> {
    // The likes of `1` and `true` also stand outside strings, where a name would break the JSON.
    let is_distinct = |dummy: &str| {
        dummy.len() >= LONG_DUMMY
            || dummy.starts_with(char::is_alphabetic) && !matches!(dummy, "true" | "false" | "null")
    };
    dummies.iter().zip(1..).filter(move |(dummy, _)| is_distinct(dummy)).map(|(dummy, number)| {
        let quoted = serde_json::Value::from(dummy.as_str()).to_string();
        (quoted[1..quoted.len() - 1].to_owned(), format!("<dummy {number}>"))
    })
}
