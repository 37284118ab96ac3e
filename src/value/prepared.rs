//! Text that is encoded ahead of the value that it goes into, so that what repeats is only copied.
//!
//! Only our own encoder takes these for what they are. Any other serializer sees their pieces as bytes.

use std::cell::Cell;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::encode_or_omit;
use super::encoder::{JOINED, VERBATIM};

/// Stands around a hole's number. Encoded text has no such byte, since a string escapes it.
const HOLE: u8 = 0;

/// Bytes that are encoded already.
struct Verbatim<'a>(&'a [u8]);

impl Serialize for Verbatim<'_> {
    #[inline(always)]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        struct Bytes<'a>(&'a [u8]);

        impl Serialize for Bytes<'_> {
            #[inline]
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_bytes(self.0)
            }
        }

        to.serialize_newtype_struct(VERBATIM, &Bytes(self.0))
    }
}

/// A numbered place in a [`Template`]. It must not be stored in any other way.
#[derive(Clone, Copy, Debug)]
pub struct Hole(pub usize);

impl Serialize for Hole {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Verbatim(&[&[HOLE], &*self.0.to_string().into_bytes(), &[HOLE]].concat()).serialize(to)
    }
}

/// A value that is encoded but for its [`Hole`]s, such as a row with its columns' names.
#[derive(Debug)]
pub struct Template {
    /// The text before each hole, and the hole's number.
    holes: Vec<(Box<[u8]>, usize)>,
    end: Box<[u8]>,
}

impl Template {
    /// Encodes `value`.
    pub fn of(value: &impl Serialize) -> Self {
        let mut text = Vec::new();
        encode_or_omit(value, &mut text, usize::MAX);
        let parts: Vec<_> = text.split(|byte| *byte == HOLE).collect();
        let number = |digits: &[u8]| digits.iter().fold(0, |number, digit| number * 10 + usize::from(digit - b'0'));
        let (pairs, end) = parts.as_chunks();
        let holes = pairs.iter().map(|&[before, digits]| (before.into(), number(digits))).collect();
        Self { holes, end: end.concat().into() }
    }

    /// The value, with `value` giving what stands in the hole of each number.
    #[inline]
    pub fn fill<T: Serialize>(&self, value: impl Fn(usize) -> T) -> impl Serialize {
        Filled(self, value)
    }
}

/// Each hole is `null`.
impl Serialize for Template {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.fill(|_| ()).serialize(to)
    }
}

struct Filled<'a, F>(&'a Template, F);

impl<T: Serialize, F: Fn(usize) -> T> Serialize for Filled<'_, F> {
    #[inline]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut parts = to.serialize_struct(JOINED, 2 * self.0.holes.len() + 1)?;
        for (before, number) in &self.0.holes {
            parts.serialize_field("text", &Verbatim(before))?;
            parts.serialize_field("value", &self.1(*number))?;
        }
        parts.serialize_field("text", &Verbatim(&self.0.end))?;
        parts.end()
    }
}

/// A list whose items are encoded as they come, so that its size is known all along.
#[derive(Debug)]
pub struct EncodedList(Vec<u8>);

thread_local! {
    /// The memory of the last list that was dropped, for the next.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Default for EncodedList {
    #[inline]
    fn default() -> Self {
        Self(SPARE.try_with(Cell::take).unwrap_or_default())
    }
}

impl Drop for EncodedList {
    #[inline]
    fn drop(&mut self) {
        const KEPT_BYTES: usize = 128 << 10;
        if self.0.capacity() <= KEPT_BYTES {
            self.0.clear();
            _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
        }
    }
}

impl EncodedList {
    /// Adds `item`, or else an omission if that takes more than `limit` bytes.
    #[inline]
    pub fn push(&mut self, item: &impl Serialize, limit: usize) {
        if !self.0.is_empty() {
            self.0.push(b',');
        }
        encode_or_omit(item, &mut self.0, limit);
    }

    /// How many bytes it takes in a recording.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

impl Serialize for EncodedList {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        // All the items stand where a list of one has its item.
        [Verbatim(&self.0)].serialize(to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Label, Value};

    #[test]
    fn it_is_what_encoding_at_once_gives() {
        fn row<T>(cell: impl Fn(usize) -> T) -> (Label<'static>, T, &'static str, [T; 2]) {
            (Label("id"), cell(10), "\0 1 \0", [cell(0), cell(10)])
        }

        let (template, mut list) = (Template::of(&row(Hole)), EncodedList::default());
        assert_eq!(Value::of(&list).unwrap().as_str(), "[]");
        let cells = |first: u8| move |index: usize| vec![first, index as u8];
        (0..2).for_each(|first| list.push(&template.fill(cells(first)), usize::MAX));
        assert_eq!(Value::of(&list).unwrap(), Value::of(&[row(cells(0)), row(cells(1))]).unwrap());

        list.push(&template.fill(cells(2)), 20);
        assert!(Value::of(&list).unwrap().omission().unwrap().contains("over the limit"));
    }
}
