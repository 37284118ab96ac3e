//! The span format: a run as spans, and back. `docs/format.md` describes it.
//!
//! [`run`] and [`step`] each hold both directions for one sort of span. This module is the only one that spells the
//! name of an attribute.

mod attributes;
mod conventions;
#[cfg(feature = "import")]
mod damage;
mod field;
#[cfg(feature = "import")]
mod gather;
mod http_conventions;
mod lists;
mod order;
#[cfg(feature = "record")]
pub(crate) mod otlp;
mod run;
#[cfg_attr(not(feature = "record"), expect(dead_code, reason = "only the encodings read all of a span"))]
mod span;
mod step;
#[cfg(feature = "import")]
mod stored;
#[cfg(test)]
mod tests;
mod writer;

#[cfg(feature = "import")]
pub(crate) use self::damage::Damage;
#[cfg(feature = "import")]
pub(crate) use self::field::FieldKey;
#[cfg(feature = "import")]
pub use self::field::search_attributes;
#[cfg(feature = "import")]
pub(crate) use self::gather::Gathered;
#[cfg(feature = "record")]
pub(crate) use self::span::{Attribute, Head, Spans};
#[cfg(feature = "import")]
pub(crate) use self::stored::{Origin, Span, StoredSpan};
#[cfg(any(feature = "record", feature = "import"))]
pub(crate) use self::writer::Writer;

/// The number of the format that this version writes. It reads the earlier ones too.
const FORMAT: i64 = 2;
