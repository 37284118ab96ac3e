//! Values as JSON text that reads back exactly.

mod diff;
mod hash;
mod tree;

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::diff::Difference;
pub(crate) use self::diff::{Exact, Leniency, diff, diff_json};
use self::hash::Hashes;
use self::tree::{Dialect, Kind, Tree};

/// A stored value: JSON text that reads back as exactly what was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value(pub(crate) String);

impl Value {
    /// Stores a value.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, ValueError> {
        let mut text = Vec::new();
        encode(value, &mut text, usize::MAX)?;
        Ok(Self::from_encoded(text))
    }

    /// Takes text that [`Value::as_str`] or the flow's encoder gave. It is not checked until it is read.
    pub fn from_encoded(text: impl Into<Vec<u8>>) -> Self {
        String::from_utf8(text.into()).map_or_else(|_| Self::omitted("it is not UTF-8"), Self)
    }

    /// Stands where a value was left out.
    pub fn omitted(reason: &str) -> Self {
        Self(serde_json::json!({ "$omitted": reason }).to_string())
    }

    /// Why the value, or a part of it, was left out, if any was.
    pub fn omission(&self) -> Option<String> {
        let (_, rest) = self.0.split_once("{\"$omitted\":")?;
        serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
    }

    /// Reads the value back.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, ValueError> {
        serde_json::from_str(&self.0).map_err(|error| ValueError(error.to_string()))
    }

    /// One member of an object, such as an argument by its name.
    pub fn get(&self, name: &str) -> Option<Value> {
        let tree = Tree::parse(&self.0, Dialect::Encoded).ok().filter(|tree| tree.root().kind() == Kind::Object)?;
        let (_, member) = tree.root().entries().find(|(key, _)| key.key().is_some_and(|key| key == name))?;
        Some(Self(member.encoded().to_owned()))
    }

    /// The items of a list. Other values have none.
    pub(crate) fn items(&self) -> Vec<Value> {
        let tree = Tree::parse(&self.0, Dialect::Encoded).ok().filter(|tree| tree.root().kind() == Kind::List);
        tree.iter().flat_map(|tree| tree.root().items()).map(|item| Self(item.encoded().to_owned())).collect()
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
    let result = match serde_json::to_writer(&mut *out, value) {
        Ok(()) if out.len() - start > limit => Err(format!("it is over the limit of {limit} bytes a value")),
        other => other.map_err(|error| error.to_string()),
    };
    result.map_err(ValueError).inspect_err(|_| out.truncate(start))
}

/// Appends `value` to `out`, or else an omission that says why it cannot be stored.
pub(crate) fn encode_or_omit<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>, limit: usize) {
    if let Err(error) = encode(value, out, limit) {
        out.extend_from_slice(Value::omitted(&error.to_string()).0.as_bytes());
    }
}

/// Appends `name` to `out` as the key of an object.
pub(crate) fn encode_key(name: &str, out: &mut Vec<u8>) {
    encode_or_omit(name, out, usize::MAX);
}

/// A value that cannot be stored, or read back as the type asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(String);

/// Remembers a type, to tell later whether a changed value still reads as it.
#[derive(Clone, Copy, Debug)]
pub struct Probe(fn(&Value) -> Result<(), ValueError>);

impl Probe {
    /// The probe for `T`.
    pub fn of<T: DeserializeOwned>() -> Self {
        Self(|value| value.to::<T>().map(drop))
    }

    /// Whether `value` reads as the type.
    pub fn check(self, value: &Value) -> Result<(), ValueError> {
        (self.0)(value)
    }
}

/// Probes are not data, so they never make two things differ.
impl PartialEq for Probe {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
