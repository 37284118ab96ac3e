//! Lists, sets, objects and maps, while they are being written.

use std::ops::Range;

use serde::de::value::Error;
use serde::ser::{self, Error as _, Serialize};
use smallvec::SmallVec;

use super::{Encoder, Result};
use crate::value::text::{encode_key, escape_key, write_str};
use crate::value::tree::{Dialect, Tree};

/// Hash maps and sets are sorted up to this size, which takes no allocation. Only people care: comparisons ignore
/// order.
const MAX_SORTED: usize = 32;

pub(super) type Offsets = SmallVec<[usize; MAX_SORTED]>;

pub(in crate::value) struct Compound<'e, 'a> {
    encoder: &'e mut Encoder<'a>,
    /// Where the first member starts.
    start: usize,
    /// One bracket for each level that was opened.
    closing: &'static str,
    /// Whether this is a map that is written as a list of pairs.
    pairs: bool,
    /// Whether the members written so far are still where they were put.
    unmoved: bool,
}

impl<'e, 'a> Compound<'e, 'a> {
    #[inline]
    pub(super) fn open(encoder: &'e mut Encoder<'a>, opening: &str, closing: &'static str) -> Result<Self> {
        encoder.descend(closing.len())?;
        encoder.write(opening)?;
        Ok(Self { start: encoder.out.len(), encoder, closing, pairs: false, unmoved: true })
    }

    #[inline]
    pub(super) fn close(self) -> Result {
        self.encoder.depth -= self.closing.len() + usize::from(self.pairs);
        self.encoder.write(self.closing)
    }

    #[inline]
    fn separate(&mut self) {
        if self.encoder.out.len() > self.start {
            self.encoder.out.push(b',');
        }
    }

    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, item: &T) -> Result {
        self.separate();
        self.encoder.value(item)
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result {
        // The fields of a raw value and of joined text are written bare.
        if !self.closing.is_empty() {
            self.separate();
            encode_key(name, self.encoder.out);
        }
        self.encoder.value(value)
    }

    /// Rewrites the object so far, which ends in a key at `key` that is not a string, as a list of pairs.
    fn switch_to_pairs(&mut self, key: usize) -> Result {
        const OPENING: &[u8] = br#""$map":["#;
        self.encoder.descend(2)?;
        let out = &mut *self.encoder.out;
        let key_len = out.len() - key;
        let earlier = (key > self.start).then(|| [&out[self.start - 1..key - 1], b"}"].concat());
        out.drain(self.start..key);
        out.extend_from_slice(OPENING);
        if let Some(object) = earlier {
            let object = str::from_utf8(&object).map_err(Error::custom)?;
            for (key, value) in Tree::parse(object, Dialect::Encoded).map_err(Error::custom)?.root().entries() {
                out.push(b'[');
                write_str(&key.key().unwrap_or_default(), out);
                for part in [&key.encoded()[key.text().len()..], ",", value.encoded(), "],"] {
                    out.extend_from_slice(part.as_bytes());
                }
            }
            self.unmoved = false;
        }
        out.push(b'[');
        out[self.start..].rotate_left(key_len);
        self.start += OPENING.len();
        (self.pairs, self.closing) = (true, "]}");
        Ok(())
    }

    /// Notes where the member that was just written ends, for [`Self::sort`].
    #[inline]
    pub(super) fn note_end(&self, ends: &mut Offsets) {
        if ends.len() < MAX_SORTED {
            ends.push(self.encoder.out.len());
        }
    }

    /// Sorts the members by their text, if `ends` has them all.
    pub(super) fn sort(&mut self, ends: &Offsets) {
        let out = &mut *self.encoder.out;
        let len = out.len();
        if ends.len() < 2 || ends.last() != Some(&len) || !self.unmoved {
            return;
        }
        let starts = [self.start].into_iter().chain(ends.iter().map(|end| end + 1));
        let mut members: SmallVec<[Range<usize>; MAX_SORTED]> = starts.zip(ends).map(|(at, &end)| at..end).collect();
        members.sort_unstable_by(|a, b| out[a.clone()].cmp(&out[b.clone()]));
        for member in members {
            out.push(b',');
            out.extend_from_within(member);
        }
        out.drain(self.start..=len);
    }
}

impl ser::SerializeMap for Compound<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        self.separate();
        if self.pairs {
            self.encoder.out.push(b'[');
            return self.encoder.value(key);
        }
        let start = self.encoder.out.len();
        self.encoder.value(key)?;
        if self.encoder.out.get(start) != Some(&b'"') {
            return self.switch_to_pairs(start);
        }
        escape_key(start, self.encoder.out);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.encoder.out.push(if self.pairs { b',' } else { b':' });
        self.encoder.value(value)?;
        if self.pairs {
            self.encoder.out.push(b']');
        }
        Ok(())
    }

    #[inline]
    fn end(self) -> Result {
        self.close()
    }
}

macro_rules! forward {
    ($($trait:ident::$method:ident($($name:ident)?) => $to:ident,)*) => {$(
        impl ser::$trait for Compound<'_, '_> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result {
                self.$to($($name,)? value)
            }

            #[inline]
            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

forward! {
    SerializeSeq::serialize_element() => item,
    SerializeTuple::serialize_element() => item,
    SerializeTupleStruct::serialize_field() => item,
    SerializeTupleVariant::serialize_field() => item,
    SerializeStruct::serialize_field(name) => field,
    SerializeStructVariant::serialize_field(name) => field,
}
