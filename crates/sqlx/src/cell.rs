//! One bind value or column value, in the form that people and redaction read.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tower_replay::run::Label;

/// The only key of an object that holds a value's bytes, where it has no readable form.
const BINARY: &str = "(binary)";

/// A value that is read back has only JSON's variants: all strings are `Text`, and bytes are a `List` of `Int`s.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Text that could say anything.
    Text(Cow<'a, str>),
    /// A date, a UUID, a decimal or the like, written out.
    Spelled(String),
    /// A word of the schema, which redaction leaves alone.
    Label(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// A bound JSON document. It is parsed so that the order of a `HashMap` in it makes no difference.
    Json(Box<serde_json::Value>),
    List(Vec<Cell<'a>>),
    /// The fields of a composite whose names are not known.
    Fields(Vec<Cell<'a>>),
    Object(Vec<(Cow<'a, str>, Cell<'a>)>),
}

/// The commonest values. They own nothing, which makes them much cheaper to store than a [`Cell`].
#[derive(Clone, Copy)]
pub(crate) enum Plain<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
}

impl Serialize for Plain<'_> {
    #[inline(always)]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Bool(value) => to.serialize_bool(value),
            Self::Int(value) => to.serialize_i64(value),
            Self::Float(value) => to.serialize_f64(value),
            Self::Text(text) => to.serialize_str(text),
        }
    }
}

impl<'a> From<Plain<'a>> for Cell<'a> {
    fn from(plain: Plain<'a>) -> Self {
        match plain {
            Plain::Bool(value) => Self::Bool(value),
            Plain::Int(value) => Self::Int(value),
            Plain::Float(value) => Self::Float(value),
            Plain::Text(text) => Self::Text(text.into()),
        }
    }
}

impl<'a> Cell<'a> {
    pub(crate) fn label(text: &'a str) -> Self {
        Self::Label(text.into())
    }

    pub(crate) fn object<const N: usize>(fields: [(&'a str, Self); N]) -> Self {
        Self::Object(fields.map(|(name, cell)| (name.into(), cell)).into())
    }

    pub(crate) fn binary(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self::object([(BINARY, Self::Bytes(bytes.into()))])
    }

    /// `None` if it is no JSON, or has a number so long that parsing could round it.
    pub(crate) fn json(text: &str) -> Option<Self> {
        let is_exact = text.split(|c: char| !c.is_ascii_digit()).all(|digits| digits.len() < 20);
        serde_json::from_str(text).ok().filter(|_| is_exact).map(Self::Json)
    }

    pub(crate) fn into_owned(self) -> Cell<'static> {
        let all = |cells: Vec<Self>| cells.into_iter().map(Self::into_owned).collect();
        match self {
            Self::Null => Cell::Null,
            Self::Bool(value) => Cell::Bool(value),
            Self::Int(value) => Cell::Int(value),
            Self::Float(value) => Cell::Float(value),
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Spelled(text) => Cell::Spelled(text),
            Self::Label(text) => Cell::Label(text.into_owned().into()),
            Self::Bytes(bytes) => Cell::Bytes(bytes.into_owned().into()),
            Self::Json(json) => Cell::Json(json),
            Self::List(cells) => Cell::List(all(cells)),
            Self::Fields(cells) => Cell::Fields(all(cells)),
            Self::Object(fields) => Cell::Object(
                fields.into_iter().map(|(name, cell)| (name.into_owned().into(), cell.into_owned())).collect(),
            ),
        }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_int<T: TryFrom<i64>>(&self) -> Option<T> {
        if let Self::Int(int) = self { T::try_from(*int).ok() } else { None }
    }

    pub(crate) fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(cells) = self { Some(cells) } else { None }
    }

    pub(crate) fn as_bytes(&self) -> Option<Vec<u8>> {
        self.as_list()?.iter().map(Self::as_int).collect()
    }

    pub(crate) fn as_binary(&self) -> Option<Vec<u8>> {
        self.get(BINARY)?.as_bytes()
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(fields) = self else { return None };
        fields.iter().find(|(name, _)| name == key).map(|(_, cell)| cell)
    }
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Bool(value) => to.serialize_bool(*value),
            Self::Int(value) => to.serialize_i64(*value),
            Self::Float(value) => to.serialize_f64(*value),
            Self::Text(text) => to.serialize_str(text),
            Self::Spelled(text) => to.serialize_str(text),
            Self::Label(text) => Label(text).serialize(to),
            Self::Bytes(bytes) => to.serialize_bytes(bytes),
            Self::Json(json) => json.serialize(to),
            Self::List(cells) | Self::Fields(cells) => to.collect_seq(cells),
            Self::Object(fields) => to.collect_map(fields.iter().map(|(name, cell)| (Label(name), cell))),
        }
    }
}

impl<'de> Deserialize<'de> for Cell<'static> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(CellVisitor)
    }
}

struct CellVisitor;

impl<'de> Visitor<'de> for CellVisitor {
    type Value = Cell<'static>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that a database can hold")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Cell::Null)
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(Cell::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Cell::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Cell::Int(value))
    }

    fn visit_u64<E: serde::de::Error>(self, value: u64) -> Result<Self::Value, E> {
        value.try_into().map(Cell::Int).map_err(E::custom)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Cell::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Cell::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut cells = Vec::new();
        while let Some(cell) = items.next_element()? {
            cells.push(cell);
        }
        Ok(Cell::List(cells))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::new();
        while let Some(field) = entries.next_entry()? {
            fields.push(field);
        }
        Ok(Cell::Object(fields))
    }
}
