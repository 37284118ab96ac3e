//! The attributes of the format, and the checksum over them.

use xxhash_rust::xxh3::xxh3_64;

macro_rules! fields {
    ($($field:ident = $key:literal,)*) => {
        /// An attribute of the format. The order is part of the checksum.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Field {
            $($field,)*
        }

        impl Field {
            pub(super) const ALL: &[Self] = &[$(Self::$field,)*];

            pub(super) const fn key(self) -> &'static str {
                match self {
                    $(Self::$field => $key,)*
                }
            }
        }
    };
}

fields! {
    Order = "replay.order",
    Name = "replay.name",
    Path = "replay.path",
    Args = "replay.args",
    Output = "replay.output",
    Error = "replay.error",
    Flow = "replay.flow",
    Outcome = "replay.outcome",
    Input = "replay.input",
    Context = "replay.context",
    Link = "replay.link",
    Omitted = "replay.omitted",
    Redacted = "replay.redacted",
    Startup = "replay.startup",
    Format = "replay.format",
    Run = "replay.run",
    Steps = "replay.steps",
    Checksum = "replay.checksum",
    Pieces = "replay.pieces",
}

/// The fields before this one are content, and enter the checksum. The rest tie spans and pieces together.
const COVERED: usize = Field::Format as usize;

impl Field {
    /// Whether it can be of any length, and so may come in pieces.
    pub(super) fn is_unbounded(self) -> bool {
        (self as usize) < COVERED && !matches!(self, Self::Order | Self::Outcome | Self::Link | Self::Startup)
    }
}

/// One span's share of its run's checksum. The checksum is the wrapping sum of the shares, so no order matters.
pub(super) struct Digest([[u8; 8]; 2 + COVERED]);

impl Digest {
    pub(super) fn of_run(id: u64) -> Self {
        let mut words = [[0; 8]; 2 + COVERED];
        words[0] = id.to_le_bytes();
        Self(words)
    }

    /// A step's name and parent are no attributes, but a replay depends on them.
    pub(super) fn of_step(id: u64, parent: u64, name: &str) -> Self {
        let mut digest = Self::of_run(id);
        digest.0[1] = parent.to_le_bytes();
        digest.set(Field::Name, name.as_bytes());
        digest
    }

    #[inline]
    pub(super) fn set(&mut self, field: Field, text: &[u8]) {
        if let Some(word) = self.0.get_mut(2 + field as usize) {
            *word = xxh3_64(text).to_le_bytes();
        }
    }

    pub(super) fn finish(&self) -> u64 {
        // The last word came with format 2, and counts only in a span that has the field.
        let is_absent = self.0[2 + Field::Startup as usize] == [0; 8];
        xxh3_64(self.0[..self.0.len() - usize::from(is_absent)].as_flattened())
    }
}

/// What an attribute's key stands for: a field, and which of its pieces.
#[cfg(feature = "import")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FieldKey {
    pub(super) field: Field,
    pub(super) piece: usize,
}

#[cfg(feature = "import")]
impl FieldKey {
    /// `None` for an attribute that is no part of the format.
    pub(crate) fn of(key: &str) -> Option<Self> {
        let rest = key.strip_prefix("replay.")?;
        let (key, piece) = match rest.split_once('.') {
            Some((_, piece)) => (&key[..key.len() - piece.len() - 1], piece.parse().ok()?),
            None => (key, 0),
        };
        Field::ALL.iter().find(|field| field.key() == key).map(|&field| Self { field, piece })
    }
}

/// The searches that together find the runs of this flow that ended this way. `None` stands for any.
///
/// Each is a list of attributes that must all match.
///
/// ```
/// use tower_replay::import::search_attributes;
/// use tower_replay::run::Outcome;
///
/// assert_eq!(search_attributes(None, Some(Outcome::Panic)), [[("replay.outcome", "panic".to_owned())]]);
/// ```
#[cfg(feature = "import")]
pub fn search_attributes(flow: Option<&str>, outcome: Option<crate::run::Outcome>) -> Vec<Vec<(&'static str, String)>> {
    let flow = flow.map(|flow| (Field::Flow.key(), flow.to_owned()));
    let outcome = outcome.map(|outcome| (Field::Outcome.key(), outcome.to_string()));
    match (flow, outcome) {
        (None, None) => {
            (1..=super::FORMAT).rev().map(|format| vec![(Field::Format.key(), format.to_string())]).collect()
        }
        (flow, outcome) => vec![flow.into_iter().chain(outcome).collect()],
    }
}
