//! Text that is not UTF-8. It is redacted as UTF-8, so that a secret in it equals the same secret elsewhere in the run.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use memchr::memmem;

use super::media::{Format, MediaType};
use crate::redact::text::run_end;

#[derive(Clone, Copy)]
pub(crate) struct Charset(&'static Encoding);

impl Charset {
    /// The charset of `bytes`, unless they can be read as they are.
    pub(crate) fn of(media_type: MediaType<'_>, bytes: &[u8]) -> Option<Self> {
        let declared = || Encoding::for_label(media_type.parameter("charset").or_else(|| declared_inside(bytes))?);
        // Without a byte order mark, XML and JSON show UTF-16 by how they start.
        let marked = match bytes {
            [b'<' | b'{' | b'[', 0, _, 0, _, 0, _, 0, ..] => Some(UTF_16LE),
            [0, b'<' | b'{' | b'[', 0, _, 0, _, 0, ..] => Some(UTF_16BE),
            _ => Encoding::for_bom(bytes).map(|(encoding, _)| encoding),
        };
        if marked.is_none() && bytes.is_ascii() && media_type.parameter("charset").is_none() {
            return None;
        }
        match marked.or_else(declared).filter(|&encoding| encoding != UTF_8) {
            Some(encoding) if encoding.is_ascii_compatible() && bytes.is_ascii() => None,
            Some(encoding) if encoding.decode_without_bom_handling_and_without_replacement(bytes).is_some() => {
                Some(Self(encoding))
            }
            // Text may be cut in the middle of a character.
            _ if simdutf8::compat::from_utf8(bytes).map_or_else(|error| error.error_len().is_none(), |_| true) => None,
            // This is what spreadsheets and old servers write without saying so, and it has a character for each byte.
            _ => Some(Self(WINDOWS_1252)),
        }
    }

    pub(crate) fn is_label(name: &[u8]) -> bool {
        Encoding::for_label(name).is_some()
    }

    /// Whether bytes of this type are text, if they decode to some.
    pub(crate) fn applies_to(media_type: MediaType<'_>, bytes: &[u8]) -> bool {
        Encoding::for_bom(bytes).is_some() || !media_type.0.is_empty() && media_type.declared() != Format::Opaque
    }

    /// A byte order mark stays, as a character.
    pub(crate) fn decode(self, bytes: &[u8]) -> Vec<u8> {
        self.0.decode_without_bom_handling(bytes).0.into_owned().into_bytes()
    }

    pub(crate) fn encode(self, text: &[u8]) -> Vec<u8> {
        let text = String::from_utf8_lossy(text);
        match self.0 {
            encoding if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            encoding if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            encoding => encoding.encode(&text).0.into_owned(),
        }
    }
}

/// The charset that an XML declaration or an HTML `meta` element names.
fn declared_inside(bytes: &[u8]) -> Option<&[u8]> {
    let head = bytes.strip_prefix(b"<").map(|rest| &rest[..rest.len().min(1024)])?;
    let after = |word: &[u8]| memmem::find(head, word).map(|at| at + word.len());
    let start = run_end(head, after(b"encoding=").or_else(|| after(b"charset="))?, |byte| matches!(byte, b'"' | b'\''));
    let label = &head[start..run_end(head, start, |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))];
    // Text in which this could be read is no UTF-16, whatever it says.
    Encoding::for_label(label)?.is_ascii_compatible().then_some(label)
}
