//! Values as JSON text that reads back exactly.

mod decoder;
mod diff;
mod encoder;
mod hash;
mod instant;
mod label;
#[cfg(feature = "replay-core")]
mod likeness;
#[cfg(feature = "replay-core")]
mod outline;
mod prepared;
mod storage;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod tokens;
mod tree;

use std::any::type_name;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::decoder::Decoder;
pub use self::diff::Difference;
pub(crate) use self::diff::{Exact, diff};
#[cfg(any(test, feature = "replay-core"))]
pub(crate) use self::diff::{Leniency, diff_json};
use self::encoder::Encoder;
use self::hash::Hashes;
pub use self::label::Label;
#[cfg(feature = "replay-core")]
pub(crate) use self::likeness::Likeness;
#[cfg(feature = "replay-core")]
pub(crate) use self::outline::{Focus, outline};
pub use self::prepared::{EncodedList, Hole, Template};
pub(crate) use self::storage::Storage;
pub(crate) use self::text::{encode_key, write_str};
use self::tree::{Dialect, Kind, Tree};

/// How deep a value may nest. It leaves room within the 128 levels that serde_json reads.
const MAX_DEPTH: usize = 120;

/// The struct name by which serde_json's `RawValue` makes itself known to a serializer.
const RAW_VALUE: &str = "$serde_json::private::RawValue";

/// A stored value: JSON text that reads back as exactly what was written.
///
/// It is what serde_json writes, except where that would lose something. The manual
/// [lists those cases](crate::manual::values#values). A [`Label`] is stored as a unit variant is.
///
/// `==` compares the text. [`Value::diff`] ignores the order of maps and sets.
///
/// ```
/// use tower_replay::Value;
///
/// let value = Value::of(&(u128::MAX, Some(None::<u8>)))?;
/// assert_eq!(value.as_str(), r#"[340282366920938463463374607431768211455,{"$some":null}]"#);
/// assert_eq!(value.to::<(u128, Option<Option<u8>>)>()?, (u128::MAX, Some(None)));
/// # Ok::<(), tower_replay::run::ValueError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value(pub(crate) Storage);

impl Value {
    /// Stores a value. Fails if its `Serialize` impl fails or panics, or if it nests more than 120 levels deep.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, ValueError> {
        let mut text = Vec::new();
        encode(value, &mut text, usize::MAX)?;
        Ok(Self::from_encoded(text))
    }

    /// Takes text that [`Value::as_str`] or the flow's encoder gave. It is not checked until it is read.
    pub fn from_encoded(text: impl Into<Vec<u8>>) -> Self {
        String::from_utf8(text.into()).map_or_else(|_| Self::omitted("it is not UTF-8"), Self::new)
    }

    pub(crate) fn new(text: String) -> Self {
        Self(text.into())
    }

    /// Stands where a value was left out.
    pub fn omitted(reason: &str) -> Self {
        Self::new(serde_json::json!({ "$omitted": reason }).to_string())
    }

    /// Whether the value was left out as a whole.
    pub(crate) fn is_omitted(&self) -> bool {
        self.0.as_bytes().starts_with(br#"{"$omitted""#)
    }

    /// Why the value, or a part of it, was left out, if any was.
    pub fn omission(&self) -> Option<String> {
        // Inside a string the quotes would be escaped, and a user's key would have a second `$`.
        let text = self.0.as_bytes();
        if !memchr::memchr_iter(b'$', text)
            .any(|at| text[..at].ends_with(b"\"") && text[at..].starts_with(br#"$omitted""#))
        {
            return None;
        }
        let tree = Tree::parse(&self.0, Dialect::Encoded).ok()?;
        let omitted = tree.root().subtree().find(|node| node.kind() == Kind::Omitted)?;
        Some(omitted.inner().string().unwrap_or_default().into_owned())
    }

    /// Reads the value back. The error names the type and the field.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, ValueError> {
        let unreadable = |why: fmt::Arguments<'_>| ValueError(format!("cannot read `{}`{why}", type_name::<T>()));
        let tree = Tree::parse(&self.0, Dialect::Encoded)
            .map_err(|error| unreadable(format_args!(": the stored text is not JSON: {error}")))?;
        let decoder = Decoder::new(tree.root());
        // Keeping track of the path is slow, so only a second try does it.
        let read = || T::deserialize(decoder).or_else(|_| serde_path_to_error::deserialize(decoder));
        match catch_unwind(AssertUnwindSafe(read)) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) if error.path().iter().len() == 0 => Err(unreadable(format_args!(": {}", error.inner()))),
            Ok(Err(error)) => Err(unreadable(format_args!(" at `{}`: {}", error.path(), error.inner()))),
            Err(_) => Err(unreadable(format_args!(": its `Deserialize` impl panicked"))),
        }
    }

    /// One member of an object, such as an argument by its name.
    pub fn get(&self, name: &str) -> Option<Value> {
        let tree = Tree::parse(&self.0, Dialect::Encoded).ok().filter(|tree| tree.root().kind() == Kind::Object)?;
        let (_, member) = tree.root().entries().find(|(key, _)| key.key().is_some_and(|key| key == name))?;
        Some(Self::new(member.encoded().to_owned()))
    }

    /// The first member of an object.
    pub(crate) fn first(&self) -> Option<Value> {
        let tree = Tree::parse(&self.0, Dialect::Encoded).ok().filter(|tree| tree.root().kind() == Kind::Object)?;
        tree.root().entries().next().map(|(_, member)| Self::new(member.encoded().to_owned()))
    }

    /// The items of a list. Other values have none.
    pub(crate) fn items(&self) -> Vec<Value> {
        let tree = Tree::parse(&self.0, Dialect::Encoded).ok().filter(|tree| tree.root().kind() == Kind::List);
        tree.iter().flat_map(|tree| tree.root().items()).map(|item| Self::new(item.encoded().to_owned())).collect()
    }

    /// A hash that is the same for equal values, whatever the order of their maps and sets, in every build.
    pub fn fingerprint(&self) -> u64 {
        match Tree::parse(&self.0, Dialect::Encoded) {
            Ok(tree) => Hashes::of(&tree).get(tree.root()) as u64,
            Err(_) => xxhash_rust::xxh3::xxh3_64(self.0.as_bytes()),
        }
    }

    /// Where `actual` differs from this value. The order of maps and sets makes no difference.
    pub fn diff(&self, actual: &Value) -> Vec<Difference> {
        diff(self, actual, &mut Exact)
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Appends `value` to `out`. On an error, which includes growing by more than `limit` bytes, `out` is as it was.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>, limit: usize) -> Result<(), ValueError> {
    let start = out.len();
    let reason = match catch_unwind(AssertUnwindSafe(|| Encoder::new(out, limit).value(value))) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("the `Serialize` impl of `{}` panicked", type_name::<T>()),
    };
    out.truncate(start);
    Err(ValueError(reason))
}

/// Appends `value` to `out`, or else an omission that says why it cannot be stored.
pub(crate) fn encode_or_omit<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>, limit: usize) {
    if let Err(error) = encode(value, out, limit) {
        out.extend_from_slice(Value::omitted(&error.to_string()).0.as_bytes());
    }
}

/// A value that cannot be stored, or read back as the type asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(pub(crate) String);

/// Remembers a type, to tell later whether a changed value still reads as it.
#[derive(Clone, Copy, Debug)]
pub struct Probe(fn(&Value) -> Result<(), ValueError>);

impl Probe {
    /// The probe for `T`.
    pub const fn of<T: DeserializeOwned>() -> Self {
        Self(|value| value.to::<T>().map(drop))
    }

    /// Equal for two probes only if they do the same.
    #[cfg(feature = "record")]
    pub(crate) fn id(self) -> usize {
        self.0 as usize
    }

    /// Whether `value` reads as the type.
    pub fn check(self, value: &Value) -> Result<(), ValueError> {
        (self.0)(value)
    }

    /// The same, unless reading it may take more than half of `room` bytes. Then a replay is the first to try.
    #[cfg(feature = "_spans")]
    pub(crate) fn check_within(self, value: &Value, room: usize) -> Option<Result<(), ValueError>> {
        // What `serde_json::Value` takes, which is the most wasteful of the usual types.
        const OBJECT: usize = 768;
        const ITEM: usize = 160;
        let (text, room) = (value.0.as_bytes(), room / 2);
        let count = |sign| memchr::memchr_iter(sign, text).count();
        let fits = text.len() <= room / OBJECT || OBJECT * count(b'{') + ITEM * (count(b',') + count(b'[')) <= room;
        fits.then(|| self.check(value))
    }
}

/// Probes are not data, so they never make two things differ.
impl PartialEq for Probe {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
