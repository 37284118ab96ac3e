use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident($int:ty), $digits:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $int);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:01$x}", self.0, $digits)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                let id = <$int>::from_str_radix(text, 16).ok().filter(|_| !text.starts_with('+'));
                id.map(Self).ok_or_else(|| ParseIdError { text: text.to_owned(), digits: $digits })
            }
        }
    };
}

hex_id! {
    /// The id of a run, which is the id of its span. Written as 16 hex digits.
    RunId(u64), 16
}

hex_id! {
    /// The id of a trace. Written as 32 hex digits.
    TraceId(u128), 32
}

/// Text that is not a [`RunId`] or a [`TraceId`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text:?} is not an id of up to {digits} hex digits")]
pub struct ParseIdError {
    text: String,
    digits: usize,
}

/// The id of the span of step number `step`: the SplitMix64 sequence that starts at the run's random id.
#[cfg(feature = "record")]
#[inline]
pub fn span_id(run: RunId, step: u32) -> u64 {
    let mut id = run.0.wrapping_add((u64::from(step) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    id = (id ^ (id >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    id = (id ^ (id >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    (id ^ (id >> 31)).max(1)
}
