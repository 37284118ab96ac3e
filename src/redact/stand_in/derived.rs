//! Secrets that a flow derives from other secrets.
//!
//! A handler takes the spaces out of a card number, or its last four digits, or the password out of Basic credentials.
//! Each such part is a secret of its own, and the stand-in for the whole is built from the stand-ins for its parts.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use smallvec::{SmallVec, smallvec};

use super::dictionary::Folded;
use super::draw;
use crate::redact::detect::{cards, dates, looks, shapes};
use crate::redact::json;
use crate::redact::rules::sort::Sort;
use crate::redact::rules::treatment::Reach;
use crate::redact::text::{run_start, runs, words};

/// A way in which a flow may spell a secret's bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Encoding {
    Base64,
    Base64Url,
    Hex,
    /// Secrets are compared without regard to the case of ASCII only, so other letters need these two.
    Upper,
    Lower,
    /// Latin-1 that is read as UTF-8, with `\u{fffd}` for each letter outside ASCII.
    Lossy,
    /// Bytes that are no UTF-8, read as Latin-1.
    Latin1,
}

impl Encoding {
    pub(super) const ALL: [Self; 7] =
        [Self::Base64, Self::Base64Url, Self::Hex, Self::Upper, Self::Lower, Self::Lossy, Self::Latin1];

    /// Whether the secret can still be read in it, and so may be a coincidence as the secret may.
    pub(super) fn is_readable(self) -> bool {
        !matches!(self, Self::Base64 | Self::Base64Url | Self::Hex)
    }

    /// `secret` in this encoding, if it is of a sort and a length that flows encode so.
    pub(super) fn of(self, secret: &[u8], sort: Sort, is_credential: bool) -> Option<Folded> {
        if self.is_readable() {
            (sort < Sort::Bytes && !secret.is_ascii()).then_some(())?;
            return match (self, str::from_utf8(secret)) {
                (Self::Lossy, _) | (Self::Latin1, Err(_)) => Some(self.encode(secret)),
                (Self::Latin1, _) | (_, Err(_)) => None,
                _ => {
                    Some(self.encode(secret)).filter(|it| it.len() == secret.len() && !it.eq_ignore_ascii_case(secret))
                }
            };
        }
        let is_encoded = match sort {
            Sort::Opaque => secret.len() >= 6 && (matches!(self, Self::Base64) || secret.len() <= 128),
            Sort::Email => matches!(self, Self::Base64),
            _ => is_credential && (6..=64).contains(&secret.len()),
        };
        is_encoded.then(|| self.encode(secret))
    }

    /// Base64 has no padding here, so that it is found with and without.
    pub(crate) fn encode(self, bytes: &[u8]) -> Folded {
        let engine = match self {
            Self::Base64 => STANDARD_NO_PAD,
            Self::Base64Url => URL_SAFE_NO_PAD,
            Self::Upper => return String::from_utf8_lossy(bytes).to_uppercase().as_bytes().into(),
            Self::Lower => return String::from_utf8_lossy(bytes).to_lowercase().as_bytes().into(),
            Self::Lossy => {
                let text = String::from_utf8_lossy(bytes);
                return text.replace(|char: char| !char.is_ascii(), "\u{fffd}").as_bytes().into();
            }
            Self::Latin1 => return bytes.iter().copied().map(char::from).collect::<String>().as_bytes().into(),
            Self::Hex => {
                let (mut text, digit) =
                    (Folded::from_elem(0, 2 * bytes.len()), |it| it + if it < 10 { b'0' } else { b'a' - 10 });
                let pairs = text.as_chunks_mut().0.iter_mut().zip(bytes);
                pairs.for_each(|(pair, byte)| *pair = [digit(byte >> 4), digit(byte & 15)]);
                return text;
            }
        };
        let mut text = Folded::from_elem(0, (bytes.len() * 4).div_ceil(3));
        engine.encode_slice(bytes, &mut text).expect("room was made for four digits per three bytes");
        text
    }
}

/// `secret` without the gaps between its groups, if it is a phone number, another number, a UUID or an IBAN that has
/// any.
pub(crate) fn ungrouped(secret: &[u8], sort: Sort) -> Option<Folded> {
    if sort == Sort::Phone {
        let digits: Folded = secret.iter().copied().filter(u8::is_ascii_digit).collect();
        return (Reach::LONG..secret.len()).contains(&digits.len()).then_some(digits);
    }
    if secret.len() > 42
        || sort > Sort::Marked
        || !secret.iter().any(|&byte| cards::is_gap(byte))
        || looks::is_date(secret)
    {
        return None;
    }
    let compact: Folded = secret.iter().copied().filter(|&byte| !cards::is_gap(byte)).collect();
    let is_number = compact.len() >= Reach::LONG && compact.iter().all(u8::is_ascii_digit);
    let is_hex = compact.len() == 32 && compact.iter().all(u8::is_ascii_hexdigit);
    (is_number || is_hex || draw::is_iban(&compact)).then_some(compact)
}

/// Secrets that follow from another, each with its sort and its reach.
type Parts<T> = SmallVec<[(T, Sort, Reach); 2]>;

/// The stretches of `secret` that a flow may pass on alone.
pub(crate) fn stretches(secret: &[u8], sort: Sort) -> Parts<Range<usize>> {
    let end = secret.len();
    match sort {
        Sort::Name => {
            let parts = words(secret).filter(|word| (2..end).contains(&word.len()));
            return parts.map(|word| (word.clone(), sort, sort.reach(&secret[word]))).collect();
        }
        Sort::Email => {
            return Parts::from_iter(
                memchr::memchr(b'@', secret).map(|at| (at + 1..end, Sort::Domain, Reach::EchoedText)),
            );
        }
        Sort::Phone if end >= 7 && looks::is_digits(&secret[end - 4..]) => {
            let mut parts: Parts<_> = smallvec![(end - 4..end, Sort::Other, Reach::EchoedText)];
            // In many countries, these are the number without the country's code.
            if (11..=13).contains(&end) && looks::is_digits(secret) {
                parts.push((end - 10..end, sort, Reach::Anywhere));
            }
            return parts;
        }
        Sort::Echo | Sort::Coordinate | Sort::Birth | Sort::Phone | Sort::Domain | Sort::Bytes | Sort::Opaque => {
            return Parts::new();
        }
        _ => {}
    }
    if cards::is_issued(secret) && looks::is_digits(secret) {
        return smallvec![(end - 4..end, Sort::Other, Reach::Word)];
    }
    let is_one_word = secret.iter().fold(true, |is, byte| is & byte.is_ascii_alphanumeric());
    if is_one_word || draw::pem_body(secret).is_some() || shapes::is_hash(secret) || claims(secret).is_some() {
        return Parts::new();
    }
    let segments = runs(secret, |byte| byte.is_ascii_alphanumeric() || b"-+/".contains(&byte));
    let unpadded = run_start(secret, end, |byte| byte == b'=');
    let random = segments.filter(|range| range.len() < unpadded && looks::is_opaque(&secret[range.clone()]));
    // A part is drawn with no regard to what is before it, and might complete an escape.
    let free = random.filter(|range| !matches!(secret[..range.start], [.., b'\\' | b'%']));
    // A client secret starts with the id of what it is for, and that id is no secret.
    let is_id = |range: &Range<usize>| looks::is_typed_id(&secret[..range.end]) && range.end < end;
    free.filter(|range| !is_id(range)).map(|range| (range, Sort::Other, Reach::Anywhere)).collect()
}

/// The secrets that follow from `secret`, other than its encodings.
pub(crate) fn derived(secret: &[u8], sort: Sort) -> Parts<Folded> {
    if let Some(compact) = ungrouped(secret, sort) {
        return smallvec![(compact, if sort == Sort::Phone { sort } else { Sort::Other }, Reach::Anywhere,)];
    }
    if let Some(layout) = (sort == Sort::Birth).then(|| dates::layout(secret)).flatten() {
        return smallvec![(iso_date(layout.date), sort, Reach::Anywhere)];
    }
    if sort <= Sort::Marked {
        if draw::is_uuid(secret) {
            return smallvec![(hyphenated(secret).into(), Sort::Other, Reach::Anywhere)];
        }
        if let Some((credentials, colon)) = shapes::basic_credentials(secret) {
            let parts = [(&credentials[..colon], Sort::Other), (&credentials[colon + 1..], Sort::Password)];
            let parts =
                parts.into_iter().map(|(part, sort)| (part.as_bytes(), sort)).filter(|(part, _)| !part.is_empty());
            return parts.map(|(part, sort)| (Folded::from_slice(part), sort, sort.reach(part))).collect();
        }
        if let Some(text) = decoded_text(secret) {
            return smallvec![(text.into(), Sort::Credential, Reach::Anywhere)];
        }
    }
    stretches(secret, sort)
        .into_iter()
        .map(|(range, sort, reach)| (Folded::from_slice(&secret[range]), sort, reach))
        .collect()
}

/// The UUID that has these 32 hex digits.
pub(crate) fn hyphenated(hex: &[u8]) -> Vec<u8> {
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &hex[group]).join(&b'-')
}

/// What `secret` is the base64 of, if that is text. Kubernetes stores passwords so.
fn decoded_text(secret: &[u8]) -> Option<Vec<u8>> {
    let decoded =
        ((12..=88).contains(&secret.len()) && secret.len().is_multiple_of(4)).then(|| STANDARD.decode(secret))?;
    decoded.ok().filter(|text| text.len() >= Reach::LONG && text.iter().all(u8::is_ascii_graphic))
}

pub(crate) fn iso_date([year, month, day]: [u16; 3]) -> Folded {
    format!("{year:04}-{month:02}-{day:02}").as_bytes().into()
}

/// Where the claims of a JWT are, and their JSON.
pub(crate) fn claims(secret: &[u8]) -> Option<(Range<usize>, Vec<u8>)> {
    let mut segments = secret.strip_prefix(b"eyJ").map(|_| runs(secret, |byte| byte != b'.'))?;
    let (header, claims) = (segments.next()?, segments.next()?);
    let decode = |range| URL_SAFE_NO_PAD.decode(&secret[range]).ok().filter(|json| json::is_document(json));
    decode(header).filter(|header| memchr::memmem::find(header, b"\"alg\"").is_some())?;
    Some((claims.clone(), decode(claims)?))
}
