//! Compressed bodies: redaction opens them and packs them again, and a replay compares what is inside.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

/// HTTP allows zstd a window of 8 MiB (RFC 9659), so a body cannot make the decoder allocate more.
const ZSTD_WINDOW_LOG: u32 = 23;

/// A way to compress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Gzip,
    /// What HTTP calls `deflate`.
    Zlib,
    /// What some servers send under that name: the same, without its header.
    RawDeflate,
    Zstd,
}

/// Why some bytes were not unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unopened {
    TooLarge,
    Damaged,
}

impl Packing {
    /// The packing of `bytes` that a `Content-Encoding` names, if it is one of these.
    pub(crate) fn named(encoding: &[u8], bytes: &[u8]) -> Option<Self> {
        let has_zlib_header =
            matches!(*bytes, [first, second, ..] if first & 15 == 8 && u16::from_be_bytes([first, second]) % 31 == 0);
        match &encoding.trim_ascii().to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => Some(Self::Gzip),
            b"deflate" if has_zlib_header => Some(Self::Zlib),
            b"deflate" => Some(Self::RawDeflate),
            b"zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The packing whose signature `bytes` start with.
    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// What is inside `packed`. It stops as soon as that is over `limit` bytes.
    pub(crate) fn unpack(self, packed: &[u8], limit: usize) -> Result<Vec<u8>, Unopened> {
        let mut plain = Vec::new();
        let read =
            self.decoder(packed).and_then(|it| it.take((limit as u64).saturating_add(1)).read_to_end(&mut plain));
        match read {
            Ok(length) if length > limit => Err(Unopened::TooLarge),
            Ok(_) => Ok(plain),
            Err(_) => Err(Unopened::Damaged),
        }
    }

    fn decoder(self, packed: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(packed)),
            Self::Zlib => Box::new(ZlibDecoder::new(packed)),
            Self::RawDeflate => Box::new(DeflateDecoder::new(packed)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }

    /// Equal bytes are packed alike, so two copies of a body stay equal.
    pub(crate) fn pack(self, plain: &[u8]) -> Vec<u8> {
        fn filled<W: Write>(mut encoder: W, plain: &[u8]) -> io::Result<W> {
            encoder.write_all(plain).map(|()| encoder)
        }
        let level = Compression::fast();
        let packed = match self {
            Self::Gzip => filled(GzEncoder::new(Vec::new(), level), plain).and_then(GzEncoder::finish),
            Self::Zlib => filled(ZlibEncoder::new(Vec::new(), level), plain).and_then(ZlibEncoder::finish),
            Self::RawDeflate => filled(DeflateEncoder::new(Vec::new(), level), plain).and_then(DeflateEncoder::finish),
            Self::Zstd => zstd::bulk::compress(plain, 1),
        };
        packed.expect("compressing into memory does not fail")
    }
}

#[cfg(feature = "replay-core")]
impl super::Body {
    /// The body with what is inside it, if `headers` say that it is compressed and it unpacks.
    pub(crate) fn unpacked(&self, headers: &super::Headers) -> Option<Self> {
        /// Far more than a recording holds.
        const LIMIT: usize = 256 << 20;
        let (_, encoding) = headers.iter().find(|(name, _)| name == http::header::CONTENT_ENCODING)?;
        let bytes = Packing::named(encoding.as_bytes(), &self.bytes)?.unpack(&self.bytes, LIMIT).ok()?;
        Some(Self { bytes, ..self.clone() })
    }
}
