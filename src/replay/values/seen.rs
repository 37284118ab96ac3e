//! What one try gave out where it was not as recorded.

use std::collections::BTreeMap;
use std::panic::Location;

use crate::run::{Name, Output};
use crate::schedule::Asked;
use crate::value::{Difference, Value};

/// A value that is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Site {
    /// The context value with this index.
    Context(usize),
    /// The arguments of the step with this index.
    Step(usize),
    /// Whether the step with this index ended before the timers of tokio's that race it.
    Timer(usize),
    /// The response or the result.
    Ending,
}

/// A string, a number or a key that was let through, to be judged later.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub(crate) at: String,
    pub(crate) recorded: String,
    pub(crate) actual: String,
    pub(crate) sort: Sort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    /// The two texts differ.
    Text,
    /// The test does not care.
    Ignored,
    /// The recording has nothing to compare with. Both texts only describe what is there.
    Gap(Gap),
    /// A timer was up before an answer, and only lost because the try let it be late.
    Overdue,
}

impl Sort {
    pub(crate) fn can_be_pinned(self) -> bool {
        self != Self::Gap(Gap::Streamed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    /// The recording left it out.
    Omitted,
    /// The replay does not have it either.
    Streamed,
    /// It is a context value that was set several times, of which only the first was recorded.
    Varied,
}

/// Each site that the try compared.
pub(crate) type Seen = BTreeMap<Site, Compared>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Compared {
    pub(crate) sightings: Vec<Sighting>,
    pub(crate) location: Option<&'static Location<'static>>,
    /// The differences that were let through because they are accepted, or are being collected.
    pub(crate) changes: Vec<Difference>,
    /// The whole value, if differences in it were collected.
    pub(crate) given: Option<Given>,
}

/// A value that the flow gave out.
#[derive(Clone, Debug)]
pub(crate) enum Given {
    Context(Name, Value),
    Args(Asked),
    Ending(Output),
}

impl Compared {
    pub(crate) fn overdue() -> Self {
        let [recorded, actual] = ["the answer comes first", "a timer is up first"].map(str::to_owned);
        Self {
            sightings: vec![Sighting { at: String::new(), recorded, actual, sort: Sort::Overdue }],
            ..Self::default()
        }
    }
}

/// Stands for content that is too long to keep. For JSON, the order of keys makes no difference.
pub(crate) fn digest(bytes: &[u8]) -> String {
    let hash = match str::from_utf8(bytes) {
        Ok(text) => Value::from_encoded(text).fingerprint(),
        Err(_) => xxhash_rust::xxh3::xxh3_64(bytes),
    };
    format!("{} bytes with the digest {hash:016x}", bytes.len())
}
