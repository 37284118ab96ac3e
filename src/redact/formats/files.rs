//! Files that redaction cannot read, told by their first bytes.

use super::media::MediaType;

/// The type of a file of which nothing more is known.
pub(crate) const BINARY: MediaType<'_> = MediaType(OTHER.as_bytes());
const OTHER: &str = "application/octet-stream";

/// How formats start. A `?` is any byte.
#[rustfmt::skip]
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"\x89PNG\r\n\x1a\n", "image/png"), (b"\xff\xd8\xff?", "image/jpeg"), (b"GIF87a", "image/gif"),
    (b"GIF89a", "image/gif"), (b"RIFF????WEBP", "image/webp"), (b"RIFF????WAVE", "audio/wav"), (b"RIFF????????", OTHER),
    (b"????ftyphei?", "image/heic"), (b"????ftypavif", "image/avif"), (b"????ftyp????", "video/mp4"),
    (b"II*\0", "image/tiff"), (b"MM\0*", "image/tiff"), (b"\0\0\x01\0??????\x01\0", "image/x-icon"),
    (b"BM????\0\0\0\0", "image/bmp"), (b"%PDF-?.?", "application/pdf"), (b"%PDF-", "application/pdf"),
    (b"{\\rtf", "application/rtf"), (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", OTHER), (b"PK\x03\x04", "application/zip"),
    (b"\x1f\x8b\x08", "application/gzip"), (b"\x28\xb5\x2f\xfd", "application/zstd"), (b"BZh", OTHER),
    (b"\xfd7zXZ\0", OTHER), (b"7z\xbc\xaf\x27\x1c", OTHER), (b"Rar!\x1a\x07", OTHER), (b"ID3", "audio/mpeg"),
    (b"OggS", "audio/ogg"), (b"fLaC", "audio/flac"), (b"\x1a\x45\xdf\xa3", "video/webm"), (b"wOFF", "font/woff"),
    (b"wOF2", "font/woff2"), (b"\0asm", "application/wasm"), (b"\x7fELF", OTHER), (b"SQLite format 3\0", OTHER),
    (b"PAR1", OTHER),
];

/// The length of the signature that `bytes` start with, and the type that it stands for.
pub(crate) fn signature(bytes: &[u8]) -> Option<(usize, MediaType<'static>)> {
    let fits = |signature: &[u8]| {
        signature.len() <= bytes.len()
            && signature.iter().zip(bytes).all(|(wanted, byte)| *wanted == b'?' || wanted == byte)
    };
    let (signature, media_type) = SIGNATURES.iter().find(|(signature, _)| fits(signature))?;
    Some((signature.len(), MediaType(media_type.as_bytes())))
}
