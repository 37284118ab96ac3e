//! The pieces that PostgreSQL's binary values and messages are made of.

use super::types::Type;

/// Dates and times count from the start of 2000. This is that moment, in microseconds of Unix time.
pub(super) const EPOCH: i64 = 946_684_800_000_000;
pub(super) const DAY: i64 = 86_400_000_000;

/// A value's bytes, or `None` for NULL.
pub(super) type Value = Option<Vec<u8>>;

/// What the server says to a statement.
pub(super) enum Reply {
    Rows(Rows),
    /// The fields of an error, each with its code.
    Error(Vec<(u8, String)>),
}

#[derive(Default)]
pub(super) struct Rows {
    pub(super) columns: Vec<(String, Type)>,
    pub(super) rows: Vec<Vec<Value>>,
    pub(super) is_text: bool,
    pub(super) affected: u64,
}

/// The bytes that are still to be read. Each method gives `None` if there are too few.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// A length and that many bytes. The inner `None` is NULL.
    pub(super) fn value(&mut self) -> Option<Option<&'a [u8]>> {
        match self.u32()? {
            u32::MAX => Some(None),
            length => self.0.split_off(..length as usize).map(Some),
        }
    }

    /// Text that ends in a zero byte.
    pub(super) fn text(&mut self) -> Option<&'a str> {
        let length = self.0.iter().position(|byte| *byte == 0)?;
        str::from_utf8(&self.0.split_off(..=length)?[..length]).ok()
    }

    /// Gives `value` if all bytes were read.
    pub(super) fn finish<T>(self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

pub(super) fn put_value(out: &mut Vec<u8>, value: &Value) {
    out.extend(value.as_ref().map_or(u32::MAX, |bytes| bytes.len() as u32).to_be_bytes());
    out.extend(value.iter().flatten());
}
