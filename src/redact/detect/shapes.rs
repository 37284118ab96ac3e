//! Secrets that can be told by their looks.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;

use super::encoded;
use super::looks::{is_base64url, is_opaque, is_token};
use crate::redact::text::{run_end, run_start};

/// What follows a prefix.
#[derive(Clone, Copy, PartialEq)]
enum Tail {
    Key,
    Jwt,
    Pem,
    Hash,
    Bearer,
    Basic,
    /// The rest of something in base64 that redaction can read.
    Encoded,
    /// A layout that another reader takes apart, such as a list of a program's options. Only the screen asks.
    Layout,
}

#[rustfmt::skip]
const PREFIXES: [(&str, Tail); 57] = [
    ("eyJ", Tail::Jwt), ("-----BEGIN ", Tail::Pem), ("Bearer ", Tail::Bearer), ("Basic ", Tail::Basic),
    ("$argon2", Tail::Hash), ("$2a$", Tail::Hash), ("$2b$", Tail::Hash), ("$2y$", Tail::Hash), ("$scrypt$", Tail::Hash),
    ("$pbkdf2", Tail::Hash), ("pbkdf2_", Tail::Hash), ("$6$", Tail::Hash), ("$y$", Tail::Hash),
    ("sk_live_", Tail::Key), ("sk_test_", Tail::Key), ("rk_live_", Tail::Key), ("whsec_", Tail::Key), ("sk-", Tail::Key),
    ("ghp_", Tail::Key), ("gho_", Tail::Key), ("ghs_", Tail::Key), ("ghu_", Tail::Key), ("ghr_", Tail::Key),
    ("github_pat_", Tail::Key), ("glpat-", Tail::Key), ("xoxb-", Tail::Key), ("xoxp-", Tail::Key), ("AKIA", Tail::Key),
    ("AIza", Tail::Key), ("npm_", Tail::Key), ("hf_", Tail::Key), ("shpat_", Tail::Key), ("shpss_", Tail::Key),
    ("rk_test_", Tail::Key), ("xapp-", Tail::Key), ("xoxa-", Tail::Key), ("xoxe-", Tail::Key), ("xoxr-", Tail::Key),
    ("pypi-", Tail::Key), ("dop_v1_", Tail::Key),
    // How JSON starts in base64, whether it is compact or indented, and then how gzip and zstd do.
    ("eyA", Tail::Encoded), ("eyI", Tail::Encoded), ("ewogI", Tail::Encoded), ("ewoJ", Tail::Encoded),
    ("ew0K", Tail::Encoded), ("W3si", Tail::Encoded), ("WyJ", Tail::Encoded), ("Wwo", Tail::Encoded),
    ("H4sI", Tail::Encoded), ("KLUv", Tail::Encoded),
    // And PNG, JPEG and PDF, which may be too small for a long run.
    ("iVBORw0K", Tail::Encoded), ("/9j/4A", Tail::Encoded), ("/9j/2wB", Tail::Encoded), ("JVBERi0", Tail::Encoded),
    ("\"--", Tail::Layout), ("BEGIN:V", Tail::Layout), ("IBAN ", Tail::Layout),
];

/// Each prefix has one of these bytes in it, and is looked for only where one stands.
const fn is_anchor(byte: u8) -> bool {
    (byte == b'_')
        | (byte == b'-')
        | (byte == b'$')
        | (byte == b'W')
        | (byte.wrapping_sub(b'A') < 2)
        | (byte.wrapping_sub(b'I') < 3)
}

struct Anchors {
    /// Where in each prefix its anchor is.
    offsets: [usize; PREFIXES.len()],
    /// For each byte, a bit for each prefix that may have it at its anchor, one before that, and two before.
    bytes: [[u64; 256]; 3],
    /// The same for the prefixes that start with it.
    starts: [u64; 256],
}

static ANCHORS: Anchors = {
    let mut anchors = Anchors { offsets: [0; PREFIXES.len()], bytes: [[0; 256]; 3], starts: [0; 256] };
    let mut index = 0;
    while index < PREFIXES.len() {
        let prefix = PREFIXES[index].0.as_bytes();
        let mut offset = prefix.len() - 1;
        while !is_anchor(prefix[offset]) {
            offset -= 1;
        }
        anchors.offsets[index] = offset;
        anchors.starts[prefix[0] as usize] |= 1 << index;
        let mut cell = 0;
        while cell < 3 * 256 {
            let (back, byte) = (cell / 256, cell % 256);
            if back > offset || prefix[offset - back] as usize == byte {
                anchors.bytes[back][byte] |= 1 << index;
            }
            cell += 1;
        }
        index += 1;
    }
    anchors
};

/// The prefix with this index, up to and with its anchor.
pub(super) const fn up_to_anchor(index: usize) -> Option<&'static [u8]> {
    if index < PREFIXES.len() {
        Some(PREFIXES[index].0.as_bytes().split_at(ANCHORS.offsets[index] + 1).0)
    } else {
        None
    }
}

/// What a prefix announced.
pub(crate) enum Prefixed {
    /// A JWT, a private key, a password hash, a key with a well-known prefix, or what follows `Bearer` or `Basic`.
    Secret(Range<usize>),
    /// Base64, with its padding, that may be JSON, compressed or a file.
    Encoded(Range<usize>),
}

impl Prefixed {
    pub(crate) fn range(&self) -> &Range<usize> {
        let (Self::Secret(range) | Self::Encoded(range)) = self;
        range
    }
}

pub(crate) fn prefixed(text: &[u8]) -> impl Iterator<Item = Prefixed> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let anchor = run_end(text, at, |byte| ANCHORS.bytes[0][usize::from(byte)] == 0);
            text.get(anchor)?;
            at = anchor + 1;
            let Some((prefix, tail)) = prefix_at(text, anchor) else { continue };
            let (range, is_secret) = read_tail(text, prefix.clone(), tail);
            if is_secret || matches!(tail, Tail::Key | Tail::Jwt) {
                at = at.max(range.end);
            }
            if is_secret {
                return Some(Prefixed::Secret(range));
            }
            if matches!(tail, Tail::Jwt | Tail::Encoded) {
                let end = encoded::end(text, prefix.start);
                at = at.max(end);
                return Some(Prefixed::Encoded(prefix.start..end));
            }
        }
    })
}

/// Whether a prefix has its anchor at `at`.
#[inline]
pub(crate) fn has_prefix_at(text: &[u8], at: usize) -> bool {
    prefix_at(text, at).is_some()
}

#[inline]
fn prefix_at(text: &[u8], at: usize) -> Option<(Range<usize>, Tail)> {
    let fits = |back: usize, byte: u8| ANCHORS.bytes[back][usize::from(byte)];
    let candidates = match text[..=at] {
        [.., two_before, one_before, anchor] => fits(0, anchor) & fits(1, one_before) & fits(2, two_before),
        _ => fits(0, text[at]),
    };
    if candidates == 0 { None } else { verify_prefix(text, at, candidates) }
}

fn verify_prefix(text: &[u8], at: usize, candidates: u64) -> Option<(Range<usize>, Tail)> {
    for index in among(candidates) {
        let (prefix, tail) = PREFIXES[index];
        let Some(start) = at.checked_sub(ANCHORS.offsets[index]) else { continue };
        let mid_word = match text[..start] {
            [.., b'\\', _] | [] => false,
            [.., before] => before.is_ascii_alphanumeric() && matches!(tail, Tail::Key | Tail::Jwt | Tail::Encoded),
        };
        if !mid_word && text[start..].starts_with(prefix.as_bytes()) {
            return Some((start..start + prefix.len(), tail));
        }
    }
    None
}

fn read_tail(text: &[u8], prefix: Range<usize>, tail: Tail) -> (Range<usize>, bool) {
    let until = |within: fn(u8) -> bool| {
        let end = run_end(text, prefix.end, within);
        run_start(text, end, |byte| byte == b'.').max(prefix.end)
    };
    match tail {
        Tail::Encoded | Tail::Layout => (prefix, false),
        Tail::Key => {
            let key = &text[prefix.end..until(is_base64url)];
            let random = key.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
            (prefix.start..prefix.end + key.len(), key.len() >= 16 && random || key.len() >= 6 && prefix.len() >= 8)
        }
        Tail::Jwt => {
            let end = until(|byte| is_base64url(byte) || byte == b'.');
            (prefix.start..end, end - prefix.start >= 24 && text[prefix.end..end].contains(&b'.'))
        }
        Tail::Hash => {
            let end = run_end(text, prefix.end, |byte| is_token(byte) || matches!(byte, b'$' | b'=' | b','));
            let end = run_start(text, end, |byte| byte == b',');
            (prefix.start..end, end - prefix.end >= 24)
        }
        Tail::Pem => {
            let label = run_end(text, prefix.end, |byte| byte.is_ascii_alphanumeric() || byte == b' ');
            if memmem::find(&text[prefix.end..label], b"PRIVATE").is_none() {
                return (prefix, false);
            }
            let footer = memmem::find(&text[label..], b"-----END ").map(|length| label + length + 5);
            let end = footer.and_then(|at| Some(at + memmem::find(&text[at..], b"-----")? + 5));
            (prefix.start..end.unwrap_or(text.len()), true)
        }
        Tail::Bearer | Tail::Basic => {
            let range = prefix.end..run_end(text, until(is_token), |byte| byte == b'=');
            let token = &text[range.clone()];
            (range, if tail == Tail::Basic { basic_credentials(token).is_some() } else { is_opaque(token) })
        }
    }
}

/// The length of the well-known prefix of a key, if it has one.
pub(crate) fn key_prefix(secret: &[u8]) -> Option<usize> {
    let (length, tail) = leading_prefix(secret)?;
    (tail == Tail::Key && secret.len() >= length + 6).then_some(length)
}

pub(crate) fn is_hash(secret: &[u8]) -> bool {
    leading_prefix(secret).is_some_and(|(_, tail)| tail == Tail::Hash)
}

fn leading_prefix(secret: &[u8]) -> Option<(usize, Tail)> {
    let mut alike = among(ANCHORS.starts[usize::from(*secret.first()?)]).map(|index| PREFIXES[index]);
    alike.find(|(prefix, _)| secret.starts_with(prefix.as_bytes())).map(|(prefix, tail)| (prefix.len(), tail))
}

/// The indexes of the prefixes that have a bit in `set`.
fn among(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (set != 0).then_some(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(index)
    })
}

/// `user:password`, and where its colon is, if `token` is that in base64.
pub(crate) fn basic_credentials(token: &[u8]) -> Option<(String, usize)> {
    if !token.len().is_multiple_of(4) {
        return None;
    }
    let credentials = String::from_utf8(STANDARD.decode(token).ok()?).ok()?;
    let colon = credentials.find(':').filter(|_| !credentials.contains(char::is_control))?;
    Some((credentials, colon))
}

/// Whether all of `text` is one email address.
pub(crate) fn is_email(text: &[u8]) -> bool {
    memchr::memchr(b'@', text).and_then(|at| email(text, at)) == Some(0..text.len())
}

/// The email address around the `@` at `at`.
pub(crate) fn email(text: &[u8], at: usize) -> Option<Range<usize>> {
    let in_domain = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || matches!(byte, b'.' | b'-');
    let start = run_start(text, at, |byte| in_domain(byte) || matches!(byte, b'_' | b'+' | b'\''));
    let start = run_end(text, start, |byte| matches!(byte, b'\'' | b'.'));
    let end = run_start(text, run_end(text, at + 1, in_domain), |byte| matches!(byte, b'.' | b'-'));
    let domain = &text[at + 1..end];
    let top = &domain[memchr::memrchr(b'.', domain)? + 1..];
    // `git@github.com:shop/site.git` is a place to clone from, and `logo@2x.png` a file.
    let is_other = text.get(start..at) == Some(b"git") || matches!(domain, [b'1'..=b'4', b'x', b'.', ..]);
    (start < at && top.len() >= 2 && !top[0].is_ascii_digit() && !is_other).then_some(start..end)
}
