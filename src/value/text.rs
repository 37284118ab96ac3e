//! Strings, keys and bytes, written as JSON.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

/// Writes what serde_json writes for a string or a finite number.
#[inline]
pub(super) fn write_scalar<T: Serialize + ?Sized>(scalar: &T, out: &mut Vec<u8>) {
    serde_json::to_writer(out, scalar).expect("a scalar can always be written to memory");
}

#[inline]
pub(crate) fn write_str(text: &str, out: &mut Vec<u8>) {
    if needs_escapes(text.as_bytes()) {
        return write_escaped(text, out);
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

#[inline(never)]
fn write_escaped(text: &str, out: &mut Vec<u8>) {
    write_scalar(text, out);
}

/// With no early exit this is vectorized, which beats serde_json's walk over the bytes.
#[inline(always)]
fn has_special(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, &byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'))
}

/// The last block overlaps the one before it, so that no bytes are left to test one by one.
#[inline]
fn needs_escapes(text: &[u8]) -> bool {
    if let Some(last) = text.last_chunk::<16>() {
        text.as_chunks::<16>().0.iter().any(|block| has_special(block)) || has_special(last)
    } else if let (Some(first), Some(last)) = (text.first_chunk::<8>(), text.last_chunk::<8>()) {
        has_special([*first, *last].as_flattened())
    } else {
        has_special(text)
    }
}

/// Appends `name` to `out` as the key of an object, with its colon.
///
/// A field's name is a constant, so once this is inlined the compiler makes the test, and the copy is a few stores.
#[inline(always)]
pub(crate) fn encode_key(name: &str, out: &mut Vec<u8>) {
    if has_special(name.as_bytes()) || name.starts_with('$') {
        return encode_odd_key(name, out);
    }
    out.reserve(name.len() + 3);
    out.push(b'"');
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
}

#[cold]
fn encode_odd_key(name: &str, out: &mut Vec<u8>) {
    let start = out.len();
    write_str(name, out);
    escape_key(start, out);
    out.push(b':');
}

/// Keeps the string at `start` from being taken for a tag.
#[inline]
pub(super) fn escape_key(start: usize, out: &mut Vec<u8>) {
    if out.get(start + 1) == Some(&b'$') {
        out.insert(start + 1, b'$');
    }
}

pub(super) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    if let Ok(text) = str::from_utf8(bytes) {
        out.extend_from_slice(br#"{"$utf8":"#);
        write_str(text, out);
        out.push(b'}');
    } else {
        out.extend_from_slice(br#"{"$base64":""#);
        let start = out.len();
        out.resize(start + bytes.len().div_ceil(3) * 4, 0);
        BASE64_STANDARD.encode_slice(bytes, &mut out[start..]).expect("room was made for four digits per three bytes");
        out.extend_from_slice(br#""}"#);
    }
}

/// The byte behind an item that is known only to be `Serialize`, and to have the type name of a `u8`.
#[inline]
pub(super) fn byte_of(item: impl Serialize) -> u8 {
    struct Capture<'a>(&'a mut u8);

    impl serde_json::ser::Formatter for Capture<'_> {
        fn write_u8<W: io::Write + ?Sized>(&mut self, _: &mut W, byte: u8) -> io::Result<()> {
            *self.0 = byte;
            Ok(())
        }
    }

    let mut byte = 0;
    _ = item.serialize(&mut serde_json::Serializer::with_formatter(io::sink(), Capture(&mut byte)));
    byte
}

/// Appends to a buffer, and fails rather than take it past `end`.
pub(super) struct Bounded<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) end: usize,
}

impl io::Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.out.len() + bytes.len() > self.end {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
