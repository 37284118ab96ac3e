//! The serializer. It runs on the request's thread, so it writes straight into the caller's buffer.

use std::any::type_name;
use std::fmt::Display;

use serde::de::value::Error;
use serde::ser::{Error as _, Serialize, SerializeMap, SerializeSeq, Serializer};
use smallvec::SmallVec;

use super::label::LABEL;
use super::text::{Bounded, byte_of, encode_key, write_bytes, write_scalar, write_str};
use super::{MAX_DEPTH, RAW_VALUE};

mod compound;

use self::compound::{Compound, Offsets};

type Result<T = ()> = std::result::Result<T, Error>;

/// The name of a struct whose fields are written one after another, with no names and nothing between them.
pub(super) const JOINED: &str = "$tower_replay::Joined";
/// The name of a newtype around bytes that are written as they are.
pub(super) const VERBATIM: &str = "$tower_replay::Verbatim";

pub(super) struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    limit: usize,
    /// The length that `out` may reach.
    end: usize,
    depth: usize,
    /// Whether the bytes that come next are [`VERBATIM`].
    is_verbatim: bool,
}

impl<'a> Encoder<'a> {
    #[inline]
    pub(super) fn new(out: &'a mut Vec<u8>, limit: usize) -> Self {
        Self { end: out.len().saturating_add(limit), out, limit, depth: 0, is_verbatim: false }
    }

    #[inline]
    pub(super) fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        value.serialize(&mut *self)?;
        self.room_for(0)
    }

    #[inline]
    fn room_for(&self, bytes: usize) -> Result {
        if self.out.len().saturating_add(bytes) > self.end { Err(self.too_big()) } else { Ok(()) }
    }

    #[cold]
    fn too_big(&self) -> Error {
        Error::custom(format_args!("it is over the limit of {} bytes a value", self.limit))
    }

    #[inline]
    fn descend(&mut self, levels: usize) -> Result {
        #[cold]
        fn too_deep() -> Error {
            Error::custom(format_args!("it is nested more than {MAX_DEPTH} levels deep"))
        }

        self.depth += levels;
        if self.depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }

    /// Writes a value one level down. Wrappers that leave no trace in the text count too, since they use the stack.
    #[inline]
    fn nested<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.descend(1)?;
        self.value(value)?;
        self.depth -= 1;
        Ok(())
    }

    #[inline]
    fn write(&mut self, text: &str) -> Result {
        self.out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    #[inline]
    fn open_variant(&mut self, variant: &str) {
        self.out.push(b'{');
        encode_key(variant, self.out);
    }
}

/// Whether `T` is, or refers to, a type of this name. serde itself does not tell a set from a list.
#[inline]
fn is_named<T>(name: &str) -> bool {
    let full = type_name::<T>().as_bytes();
    full.iter().position(|&byte| byte == b'<').is_some_and(|end| full[..end].ends_with(name.as_bytes()))
}

macro_rules! integers {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result {
            self.write(itoa::Buffer::new().format(number))
        }
    )*};
}

impl<'e, 'a> Serializer for &'e mut Encoder<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'e, 'a>;
    type SerializeTuple = Compound<'e, 'a>;
    type SerializeTupleStruct = Compound<'e, 'a>;
    type SerializeTupleVariant = Compound<'e, 'a>;
    type SerializeMap = Compound<'e, 'a>;
    type SerializeStruct = Compound<'e, 'a>;
    type SerializeStructVariant = Compound<'e, 'a>;

    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.write(if value { "true" } else { "false" })
    }

    fn serialize_f32(self, number: f32) -> Result {
        // Untagged and flattened types read an f32 as an f64 first. The short digits of this one number would then be
        // rounded to its neighbour.
        if !number.is_finite() || number.abs() == 7.038531e-26 {
            return self.serialize_f64(number.into());
        }
        write_scalar(&number, self.out);
        Ok(())
    }

    fn serialize_f64(self, number: f64) -> Result {
        match number {
            f64::INFINITY => self.write(r#"{"$float":"inf"}"#)?,
            f64::NEG_INFINITY => self.write(r#"{"$float":"-inf"}"#)?,
            _ if number.is_nan() => self.write(r#"{"$float":"NaN"}"#)?,
            _ => write_scalar(&number, self.out),
        }
        Ok(())
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        self.room_for(text.len())?;
        write_str(text, self.out);
        Ok(())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result {
        let bounded = Bounded { out: self.out, end: self.end };
        serde_json::Serializer::new(bounded).collect_str(value).map_err(|_| self.too_big())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        let is_verbatim = std::mem::take(&mut self.is_verbatim);
        self.room_for(bytes.len())?;
        if is_verbatim {
            self.out.extend_from_slice(bytes)
        } else {
            write_bytes(bytes, self.out)
        }
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.write("null")
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        const SOME: &[u8] = br#"{"$some":"#;
        let start = self.out.len();
        self.nested(value)?;
        if self.out[start..] == *b"null" || self.out[start..].starts_with(SOME) {
            self.out.extend_from_slice(SOME);
            self.out[start..].rotate_right(SOME.len());
            self.out.push(b'}');
        }
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.write("null")
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.write("null")
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        write_str(variant, self.out);
        self.write(" ")
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result {
        if name == VERBATIM {
            self.is_verbatim = true;
            return value.serialize(self);
        }
        self.nested(value)?;
        if name == LABEL { self.write(" ") } else { Ok(()) }
    }

    fn serialize_newtype_variant<T>(self, _: &'static str, _: u32, variant: &'static str, value: &T) -> Result
    where
        T: Serialize + ?Sized,
    {
        self.open_variant(variant);
        self.nested(value)?;
        self.write("}")
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'e, 'a>> {
        Compound::open(self, "[", "]")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Compound<'e, 'a>> {
        Compound::open(self, "[", "]")
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Compound<'e, 'a>> {
        Compound::open(self, "[", "]")
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Compound<'e, 'a>> {
        self.open_variant(name);
        Compound::open(self, "[", "]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'e, 'a>> {
        Compound::open(self, "{", "}")
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Compound<'e, 'a>> {
        if name == RAW_VALUE || name == JOINED { Compound::open(self, "", "") } else { Compound::open(self, "{", "}") }
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Compound<'e, 'a>> {
        self.open_variant(name);
        Compound::open(self, "{", "}}")
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        let mut items = items.into_iter();
        if is_named::<I>("HashSet") {
            let mut set = Compound::open(self, r#"{"$set":["#, "]}")?;
            let mut ends = Offsets::new();
            for item in items {
                set.serialize_element(&item)?;
                set.note_end(&mut ends);
            }
            set.sort(&ends);
            set.close()
        } else if type_name::<I::Item>() == type_name::<&u8>() || type_name::<I::Item>() == type_name::<u8>() {
            self.room_for(items.size_hint().0)?;
            let bytes: SmallVec<[u8; 1024]> = items.map(byte_of).take(self.limit.saturating_add(1)).collect();
            self.serialize_bytes(&bytes)
        } else {
            let mut list = self.serialize_seq(None)?;
            items.try_for_each(|item| list.serialize_element(&item))?;
            list.close()
        }
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(self, entries: I) -> Result {
        let hashed = is_named::<I>("HashMap");
        let mut map = self.serialize_map(None)?;
        let mut ends = Offsets::new();
        for (key, value) in entries {
            map.serialize_entry(&key, &value)?;
            if hashed {
                map.note_end(&mut ends);
            }
        }
        map.sort(&ends);
        map.close()
    }
}
