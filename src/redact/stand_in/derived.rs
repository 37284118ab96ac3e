//! Secrets that a flow derives from other secrets.
//!
//! A handler takes the spaces out of a card number, or its last four digits, or the password out of Basic credentials.
//! Each such part is a secret of its own, and the stand-in for the whole is built from the stand-ins for its parts.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::dictionary::Folded;
use super::draw;
use crate::redact::detect::{cards, shapes};
use crate::redact::json;
use crate::redact::rules::treatment::Reach;
use crate::redact::text::{run_start, runs};

/// `secret` without the gaps between its groups, if it is a number, a UUID or an IBAN that has any.
pub(crate) fn ungrouped(secret: &[u8]) -> Option<Folded> {
    if secret.len() > 42 || !secret.iter().any(|&byte| cards::is_gap(byte)) || shapes::is_date(secret) {
        return None;
    }
    let compact: Folded = secret.iter().copied().filter(|&byte| !cards::is_gap(byte)).collect();
    let is_number = compact.len() >= Reach::LONG && compact.iter().all(u8::is_ascii_digit);
    let is_hex = compact.len() == 32 && compact.iter().all(u8::is_ascii_hexdigit);
    (is_number || is_hex || draw::is_iban(&compact)).then_some(compact)
}

/// The stretches of `secret` that a flow may pass on alone.
pub(crate) fn stretches(secret: &[u8]) -> Vec<(Range<usize>, Reach)> {
    let end = secret.len();
    if cards::is_issued(secret) && secret.iter().all(u8::is_ascii_digit) {
        return vec![(end - 4..end, Reach::Word)];
    }
    if draw::is_email(secret) {
        return memchr::memchr(b'@', secret).map(|at| (at + 1..end, Reach::EchoedText)).into_iter().collect();
    }
    if draw::pem_body(secret).is_some() || shapes::is_hash(secret) || claims(secret).is_some() {
        return Vec::new();
    }
    let segments = runs(secret, |byte| byte.is_ascii_alphanumeric() || b"-+/".contains(&byte));
    let unpadded = run_start(secret, end, |byte| byte == b'=');
    let random = segments.filter(|range| range.len() < unpadded && shapes::is_opaque(&secret[range.clone()]));
    // A part is drawn with no regard to what is before it, and might complete an escape.
    let free = random.filter(|range| !matches!(secret[..range.start], [.., b'\\' | b'%']));
    free.map(|range| (range, Reach::Anywhere)).collect()
}

/// The secrets that follow from `secret`.
pub(crate) fn derived(secret: &[u8]) -> Vec<(Folded, Reach)> {
    if let Some(compact) = ungrouped(secret) {
        return vec![(compact, Reach::Anywhere)];
    }
    if draw::is_uuid(secret) {
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &secret[group]);
        return vec![(groups.join(&b'-').into(), Reach::Anywhere)];
    }
    if let Some((credentials, colon)) = shapes::basic_credentials(secret) {
        let parts = [&credentials[..colon], &credentials[colon + 1..]].map(str::as_bytes);
        return parts.iter().filter(|part| !part.is_empty()).map(|&part| (part.into(), Reach::of(part))).collect();
    }
    stretches(secret).into_iter().map(|(range, reach)| (secret[range].into(), reach)).collect()
}

/// Where the claims of a JWT are, and their JSON.
pub(crate) fn claims(secret: &[u8]) -> Option<(Range<usize>, Vec<u8>)> {
    let mut segments = secret.strip_prefix(b"eyJ").map(|_| runs(secret, |byte| byte != b'.'))?;
    let (header, claims) = (segments.next()?, segments.next()?);
    let decode = |range| URL_SAFE_NO_PAD.decode(&secret[range]).ok().filter(|json| json::is_document(json));
    decode(header).filter(|header| memchr::memmem::find(header, b"\"alg\"").is_some())?;
    Some((claims.clone(), decode(claims)?))
}
