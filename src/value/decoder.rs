//! The deserializer. It also reads what plain serde_json writes, so a test can answer with `json!`.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IgnoredAny, IntoDeserializer, Visitor};

use super::tree::{Kind, Node};
use super::{MAX_DEPTH, RAW_VALUE};

type Result<T> = std::result::Result<T, Error>;

/// More than the encoder writes, because values are put inside others, and a type may take more levels to read.
const MAX_READ_DEPTH: usize = MAX_DEPTH + 40;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Value,
    /// The key of an object.
    Key,
    /// The first of a pair in a map.
    PairKey,
}

#[derive(Clone, Copy)]
pub(super) struct Decoder<'de> {
    node: Node<'de>,
    role: Role,
    depth: usize,
}

impl<'de> Decoder<'de> {
    pub(super) fn new(node: Node<'de>) -> Self {
        Self { node, role: Role::Value, depth: 0 }
    }

    fn deeper(self) -> Result<Self> {
        if self.depth == MAX_READ_DEPTH {
            return Err(Error::custom(format_args!("it is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn at(self, node: Node<'de>, role: Role) -> Self {
        Self { node, role, ..self }
    }

    /// The decoder of the value under a tag.
    fn inner(self) -> Self {
        self.at(self.node.inner(), Role::Value)
    }

    fn string(self) -> Result<Cow<'de, str>> {
        let string = if self.role == Role::Key { self.node.key() } else { self.node.string() };
        string.ok_or_else(|| Error::custom("a string holds half a surrogate pair"))
    }

    fn bytes(self) -> Result<Cow<'de, [u8]>> {
        Ok(match (self.node.kind(), self.inner().string()?) {
            (Kind::Utf8, Cow::Borrowed(text)) => text.as_bytes().into(),
            (Kind::Utf8, Cow::Owned(text)) => text.into_bytes().into(),
            (_, digits) => BASE64_STANDARD.decode(&*digits).map_err(Error::custom)?.into(),
        })
    }

    fn entries(self) -> Result<MapDeserializer<'de, impl Iterator<Item = (Self, Self)>, Error>> {
        let this = self.deeper()?;
        let role = if self.node.kind() == Kind::Map { Role::PairKey } else { Role::Key };
        let entries = self.node.entries().map(move |(key, value)| (this.at(key, role), this.at(value, Role::Value)));
        Ok(MapDeserializer::new(entries))
    }

    /// The text of a number or a boolean, which plain JSON quotes when it is a key.
    fn literal(self) -> &'de str {
        if self.role == Role::Key { self.node.text().trim_matches('"') } else { self.node.text() }
    }

    fn number<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let text = self.literal();
        if let Ok(number) = text.parse() {
            visitor.visit_u64(number)
        } else if let Ok(number @ ..0) = text.parse() {
            visitor.visit_i64(number)
        } else if let Ok(number) = text.parse() {
            visitor.visit_u128(number)
        } else if let Ok(number @ ..0) = text.parse() {
            visitor.visit_i128(number)
        } else if let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) {
            visitor.visit_f64(number)
        } else if self.node.kind() == Kind::Number {
            Err(Error::custom("a number is out of range"))
        } else {
            self.deserialize_any(visitor)
        }
    }
}

impl<'de> IntoDeserializer<'de> for Decoder<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! forward {
    ($to:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$to(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Decoder<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.node.kind() {
            Kind::Null => visitor.visit_unit(),
            Kind::Bool => visitor.visit_bool(self.node.text() == "true"),
            Kind::Number => self.number(visitor),
            Kind::String => match self.string()? {
                Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
                Cow::Owned(text) => visitor.visit_string(text),
            },
            Kind::List | Kind::Set => {
                let this = self.deeper()?;
                SeqDeserializer::new(self.node.items().map(|item| this.at(item, Role::Value))).deserialize_any(visitor)
            }
            Kind::Object | Kind::Map => self.entries()?.deserialize_any(visitor),
            Kind::Some => visitor.visit_some(self.deeper()?.inner()),
            Kind::Float => visitor.visit_f64(self.inner().string()?.parse().map_err(Error::custom)?),
            // `Vec<u8>` takes only a sequence, while the types made for bytes take either.
            Kind::Utf8 | Kind::Base64 => SeqDeserializer::new(self.bytes()?.iter().copied()).deserialize_any(visitor),
            Kind::Omitted => Err(Error::custom(format_args!("it was not recorded: {}", self.inner().string()?))),
        }
    }

    forward!(number: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    forward!(number: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    forward!(deserialize_str: deserialize_string);
    forward!(deserialize_bytes: deserialize_byte_buf);

    serde::forward_to_deserialize_any!(char unit unit_struct seq tuple tuple_struct map struct identifier);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.literal().parse() {
            Ok(value) => visitor.visit_bool(value),
            Err(_) => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.literal().parse::<f32>() {
            Ok(number) if number.is_finite() => visitor.visit_f32(number),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.literal().parse::<f64>() {
            Ok(number) if number.is_finite() => visitor.visit_f64(number),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // Lets any map be read as a `serde_json::Value`.
        if self.role == Role::PairKey && self.node.kind() != Kind::String {
            return visitor.visit_borrowed_str(self.node.text());
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if !matches!(self.node.kind(), Kind::Utf8 | Kind::Base64) {
            return self.deserialize_any(visitor);
        }
        match self.bytes()? {
            Cow::Borrowed(bytes) => visitor.visit_borrowed_bytes(bytes),
            Cow::Owned(bytes) => visitor.visit_byte_buf(bytes),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.node.kind() {
            Kind::Null => visitor.visit_none(),
            Kind::Some => self.deserialize_any(visitor),
            _ => visitor.visit_some(self.deeper()?),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        if name != RAW_VALUE {
            return visitor.visit_newtype_struct(self.deeper()?);
        }
        // `RawValue` trusts its deserializer to hand it JSON.
        let json: String = serde::Deserialize::deserialize(self)?;
        serde_json::from_str::<IgnoredAny>(&json).map_err(Error::custom)?;
        visitor.visit_map(MapDeserializer::new([(RAW_VALUE, self)].into_iter()))
    }

    fn deserialize_enum<V>(self, _: &'static str, _: &'static [&'static str], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        match self.node.kind() {
            Kind::String => visitor.visit_enum(self.string()?.into_deserializer()),
            Kind::Object if self.node.entries().count() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.entries()?))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }
}
