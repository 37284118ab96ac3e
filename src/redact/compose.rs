//! Secrets that a flow derives from other secrets, and stand-ins that it can derive in the same way.
//!
//! A handler takes the spaces out of a card number, or its last four digits, or the password out of Basic credentials.
//! Each such part is a secret of its own, and the stand-in for the whole is built from the stand-ins for its parts.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::dictionary::Folded;
use super::draw::{self, Draw};
use super::json::{self, Token};
use super::rule::Reach;
use super::text::{Escapes, Text, run_start, runs};
use super::vault::Vault;
use super::{cards, shapes};

/// `secret` without the gaps between its groups, if it is a number, a UUID or an IBAN that has any.
pub(super) fn ungrouped(secret: &[u8]) -> Option<Folded> {
    if secret.len() > 42 || !secret.iter().any(|&byte| cards::is_gap(byte)) || shapes::is_date(secret) {
        return None;
    }
    let compact: Folded = secret.iter().copied().filter(|&byte| !cards::is_gap(byte)).collect();
    let is_number = compact.len() >= Reach::LONG && compact.iter().all(u8::is_ascii_digit);
    let is_hex = compact.len() == 32 && compact.iter().all(u8::is_ascii_hexdigit);
    (is_number || is_hex || draw::is_iban(&compact)).then_some(compact)
}

/// The stretches of `secret` that a flow may pass on alone.
fn stretches(secret: &[u8]) -> Vec<(Range<usize>, Reach)> {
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
pub(super) fn derived(secret: &[u8]) -> Vec<(Folded, Reach)> {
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
fn claims(secret: &[u8]) -> Option<(Range<usize>, Vec<u8>)> {
    let mut segments = secret.strip_prefix(b"eyJ").map(|_| runs(secret, |byte| byte != b'.'))?;
    let (header, claims) = (segments.next()?, segments.next()?);
    let decode = |range| URL_SAFE_NO_PAD.decode(&secret[range]).ok().filter(|json| json::is_document(json));
    decode(header).filter(|header| memchr::memmem::find(header, b"\"alg\"").is_some())?;
    Some((claims.clone(), decode(claims)?))
}

/// Secrets by their number, and where each stands in some text.
type Parts = Vec<(usize, Range<usize>)>;

/// How the stand-in for one secret is made.
pub(super) enum Recipe {
    /// The stand-in for this secret, with the gaps put back.
    Regroup(usize),
    /// `user:password` with its parts replaced, in base64.
    Basic(Vec<u8>, Parts),
    /// The same header, other claims, and a signature that no key made.
    Jwt(Range<usize>, Vec<u8>),
    /// Drawn at random, except where other secrets stand in it.
    Draw(Parts),
}

impl Recipe {
    pub(super) fn of(secret: &[u8], vault: &Vault) -> Self {
        let drawn = |text: &[u8]| vault.number(text).filter(|&number| vault.secret(number).is_some());
        let part = |text: &[u8], range: Range<usize>| Some((drawn(&text[range.clone()])?, range));
        if let Some(number) = ungrouped(secret).and_then(|compact| drawn(&compact)) {
            Self::Regroup(number)
        } else if let Some((credentials, colon)) = shapes::basic_credentials(secret) {
            let ranges = [0..colon, colon + 1..credentials.len()];
            let parts = ranges.into_iter().filter_map(|range| part(credentials.as_bytes(), range)).collect();
            Self::Basic(credentials.into_bytes(), parts)
        } else if let Some((range, json)) = claims(secret) {
            Self::Jwt(range, json)
        } else {
            let mut parts: Parts = stretches(secret).into_iter().filter_map(|(range, _)| part(secret, range)).collect();
            // Without the inner secrets, the stand-in hides no less.
            parts.extend(vault.search(secret, false).unwrap_or_default());
            Self::Draw(parts)
        }
    }

    pub(super) fn follow(&self, secret: &[u8], vault: &Vault, draw: &mut Draw<'_>) -> Folded {
        let mut stand_in = Folded::from_slice(secret);
        let overlay = |mut text: Text<'_>, parts: &Parts| {
            parts.iter().for_each(|(number, range)| vault.write(*number, text.part(range.clone())));
        };
        match self {
            Self::Regroup(number) => {
                let old: Folded = secret.iter().copied().filter(|&byte| !cards::is_gap(byte)).collect();
                let mut new = old.clone();
                vault.write(*number, Text { old: &old, new: &mut new });
                stand_in.iter_mut().filter(|byte| !cards::is_gap(**byte)).zip(new).for_each(|(byte, new)| *byte = new);
            }
            Self::Basic(old, parts) => {
                let mut new = old.clone();
                overlay(Text { old, new: &mut new }, parts);
                stand_in.copy_from_slice(STANDARD.encode(new).as_bytes());
            }
            Self::Jwt(range, old) => {
                let mut new = old.clone();
                replace_claims(Text { old, new: &mut new }, vault, draw);
                stand_in[range.clone()].copy_from_slice(URL_SAFE_NO_PAD.encode(new).as_bytes());
                draw.characters(&mut stand_in[range.end..], true);
            }
            Self::Draw(parts) => {
                draw.stand_in(&mut stand_in);
                overlay(Text { old: secret, new: &mut stand_in }, parts);
                draw::match_luhn(secret, &mut stand_in);
            }
        }
        stand_in
    }

    /// The secrets that a flow has once it has this one.
    pub(super) fn parts(self) -> Vec<usize> {
        match self {
            Self::Regroup(number) => vec![number],
            Self::Basic(_, parts) | Self::Draw(parts) => parts.into_iter().map(|(number, _)| number).collect(),
            Self::Jwt(..) => Vec::new(),
        }
    }
}

/// Replaces every claim but the times. A claim is no secret of its own: a role or a user id stays elsewhere in the run.
fn replace_claims(mut claims: Text<'_>, vault: &Vault, draw: &mut Draw<'_>) {
    let old = claims.old;
    let mut is_time = false;
    for token in json::tokens(old) {
        let range = match token {
            Token::Key(range) => {
                is_time = matches!(&old[range.clone()], b"exp" | b"iat" | b"nbf" | b"auth_time");
                if !old[range.clone()].contains(&b'@') {
                    continue;
                }
                range
            }
            Token::String(range) if !range.is_empty() => range,
            Token::Number(range) if !is_time => range,
            _ => continue,
        };
        claims.part(range).unescaped(Escapes::Backslash, |claim| {
            match vault.number(claim.old).filter(|&number| vault.secret(number).is_some()) {
                Some(number) => vault.write(number, claim),
                None => draw.stand_in(claim.new),
            }
        });
    }
}
