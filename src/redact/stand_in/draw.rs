//! Draws a stand-in at random that has the form and the length of its secret.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::{Range, RangeInclusive};

use memchr::memmem;
use rand::Rng;
use rand::rngs::ThreadRng;

use crate::redact::detect::{cards, looks, personal, shapes};
use crate::redact::text::{first_char, runs};

/// What code splits a secret at, and what has an escape of its own.
const KEPT: &[u8] = b" -_.:/+=|,;~*\"'\\&<>";
/// Valid in a URL, a cookie and JSON, and escaped alike by the usual encoders. Password policies all take the first.
const PUNCTUATION: &[u8] = b"!^";
/// After this many draws that were taken already, a stand-in is drawn from all that its form allows.
const CROWDED: usize = 12;

/// One attempt at a stand-in. Each method overwrites a copy of the secret.
pub(crate) struct Draw<'a> {
    pub(crate) rng: &'a mut ThreadRng,
    pub(crate) attempt: usize,
}

impl Draw<'_> {
    pub(crate) fn stand_in(&mut self, text: &mut [u8]) {
        if let Some(address) = personal::address(text) {
            self.address(text, address);
        } else if text.iter().all(u8::is_ascii_digit) {
            self.integer(text);
        } else if let Some(digits) = decimal(text) {
            self.decimal(&mut text[..digits]);
        } else if looks::is_date(text) {
            let [year, month, day] = [1950..2000, 1..13, 1..29].map(|range| self.rng.random_range::<u16, _>(range));
            text.copy_from_slice(format!("{year}-{month:02}-{day:02}").as_bytes());
        } else if is_uuid(text) {
            let version = text[12];
            self.characters(text, true);
            (text[12], text[16]) = (version, self.like(text[16], b"89", b"ab"));
        } else if shapes::is_hash(text) {
            self.hash(text);
        } else if let Some(body) = pem_body(text) {
            self.characters(&mut text[body], true);
        } else if is_iban(text) {
            self.characters(&mut text[4..], true);
            text[2..4].copy_from_slice(b"00");
            let check = 98 - iban_remainder(text);
            text[2..4].copy_from_slice(&[b'0' + check / 10, b'0' + check % 10]);
        } else if let Some(scheme) = text.iter().position(|&byte| byte == b':').filter(|&at| is_url(text, at)) {
            self.characters(&mut text[scheme..], true);
        } else if shapes::is_email(text) {
            self.characters(text, true);
        } else {
            // A `Value` escapes a map's key that starts with `$` by a second `$`, so the stand-in must start with one
            // too.
            let label = shapes::key_prefix(text).or_else(|| looks::label_of_key(text));
            let prefix = label.unwrap_or(usize::from(text.len() > 1 && text[0] == b'$'));
            self.characters(&mut text[prefix..], false);
        }
    }

    fn pick(&mut self, from: &[u8]) -> u8 {
        from[below(from.len(), self.rng)]
    }

    /// One of `digits` or `letters`, whichever `old` is, and in its case.
    fn like(&mut self, old: u8, digits: &[u8], letters: &[u8]) -> u8 {
        let new = self.pick(if old.is_ascii_digit() { digits } else { letters });
        if old.is_ascii_uppercase() { new.to_ascii_uppercase() } else { new }
    }

    /// Draws each character from its own kind, and from what hex, base32, base58 and base64 have in common.
    pub(crate) fn characters(&mut self, text: &mut [u8], keep_punctuation: bool) {
        let only_punctuation = text.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
        let mut start = 0;
        while let Some(&byte) = text.get(start) {
            let rest = &mut text[start..];
            let word = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            if word > 0 {
                let is_base64 = match rest.get(word) {
                    Some(b'=') => true,
                    Some(b'$') => keep_punctuation,
                    None | Some(b'.') => start + word >= 16,
                    Some(_) => false,
                };
                self.word(&mut rest[..word], is_base64);
                // What was no escape must not become one.
                let escaped = match text[..start] {
                    [.., b'\\'] => 1,
                    [.., b'%'] => 2,
                    _ => 0,
                };
                for letter in text[start..start + word].iter_mut().take(escaped).filter(|byte| !byte.is_ascii_digit()) {
                    *letter = self.like(*letter, b"", b"ghjkmpqsvwxyz");
                }
                start += word;
            } else if byte.is_ascii() {
                let kept = keep_punctuation || KEPT.contains(&byte) && !only_punctuation;
                if !(kept || byte.is_ascii_control() || b"\"'\\/&<>".contains(&byte)) {
                    rest[0] = self.pick(if only_punctuation { PUNCTUATION } else { &PUNCTUATION[..1] });
                }
                start += 1;
            } else {
                start += self.non_ascii(rest);
            }
        }
    }

    fn word(&mut self, word: &mut [u8], is_base64: bool) {
        let is_hex = word.iter().all(u8::is_ascii_hexdigit);
        let (digits, letters): (&[u8], &[u8]) = match (is_hex, self.attempt < CROWDED) {
            (true, true) => (b"0123456789", b"abcdef"),
            (false, true) => (b"234567", b"abcdefghjkmnpqrstvwxyz"),
            (_, false) => (b"0123456789", b"abcdefghijklmnopqrstuvwxyz"),
        };
        let last = word[word.len() - 1];
        word.iter_mut().for_each(|byte| *byte = self.like(*byte, digits, letters));
        // Strict decoders want the unused bits of the last character to be zero.
        let endings: &[u8] = match last {
            _ if !is_base64 || is_hex && word.len() >= 8 || self.attempt >= CROWDED => return,
            b'A' | b'Q' | b'E' | b'I' | b'M' | b'U' | b'Y' => b"A",
            b'g' | b'w' | b'c' | b'k' | b'o' | b's' if is_hex => b"c",
            b'g' | b'w' | b'c' | b'k' | b'o' | b's' => b"gw",
            b'0' | b'4' | b'8' => b"4",
            _ => return,
        };
        word[word.len() - 1] = self.pick(endings);
    }

    /// Draws the first character of `text` from those of its width, and returns that width.
    fn non_ascii(&mut self, text: &mut [u8]) -> usize {
        let Some(old) = first_char(text) else {
            text[0] = self.rng.random_range(0xf8..=0xff);
            return 1;
        };
        self.rng.random_range(alphabet(old)).encode_utf8(text).len()
    }

    /// Bytes that are no UTF-8, as the secret was none, so that a value stores them in the same way.
    pub(crate) fn bytes(&mut self, bytes: &mut [u8]) {
        self.rng.fill(bytes);
        bytes[0] |= 0xf8;
    }

    pub(super) fn digits(&mut self, text: &mut [u8]) {
        text.iter_mut().for_each(|digit| *digit = self.pick(b"0123456789"));
    }

    /// Keeps the network of a card, and otherwise draws a number that fits every type that the secret may have had.
    fn integer(&mut self, text: &mut [u8]) {
        if cards::is_issued(text) {
            let network = match text {
                [b'4', ..] => 1,
                [b'2', ..] | [b'6', b'0', ..] => 4,
                _ => 2,
            };
            return self.digits(&mut text[network..]);
        }
        let padded = text[0] == b'0';
        self.digits(text);
        match text.len() {
            1 => {}
            3 if !padded && self.attempt < 3 * CROWDED => {
                let number: u8 = self.rng.random_range(100..=if self.attempt < CROWDED { 127 } else { 255 });
                text.copy_from_slice(itoa::Buffer::new().format(number).as_bytes());
            }
            5 | 10 | 19 | 20 | 39 if !padded && self.attempt < CROWDED => {
                (text[0], text[1]) = (b'1', self.pick(b"0123456"));
            }
            _ if !padded => text[0] = self.pick(b"123456789"),
            _ => {}
        }
    }

    /// Draws a number that a float prints as it was read: one of 15 digits or fewer that does not end in a zero.
    fn decimal(&mut self, text: &mut [u8]) {
        let whole = text.ends_with(b".0");
        let end = text.len() - if whole { 2 } else { 0 };
        for (at, digit) in text[..end].iter_mut().enumerate().filter(|(_, digit)| **digit != b'.') {
            *digit = self.pick(if at == 0 || at == end - 1 { b"123456789" } else { b"0123456789" });
        }
    }

    /// Keeps the algorithm and its parameters.
    fn hash(&mut self, text: &mut [u8]) {
        if let [b'$', b'2', _, b'$', b'0'..=b'9', b'0'..=b'9', b'$', rest @ ..] = text {
            self.characters(rest, true);
            // The last characters of bcrypt's salt and hash have unused bits.
            let lasts = rest.iter_mut().skip(21).step_by(31);
            return lasts.filter(|last| last.is_ascii_alphanumeric()).for_each(|last| *last = b'e');
        }
        let is_parameter = |field: &[u8]| {
            matches!(field, [.., b'0'..=b'9']) && (field.contains(&b'=') || field.iter().all(u8::is_ascii_digit))
        };
        let fields = runs(text, |byte| byte != b'$').enumerate();
        let kept = fields.take_while(|(index, field)| *index == 0 || is_parameter(&text[field.clone()])).last();
        let salt = kept.map(|(_, field)| field.end).filter(|&end| end < text.len()).unwrap_or(0);
        self.characters(&mut text[salt..], true);
    }

    /// A private address stays in its network, and a public one stays public.
    fn address(&mut self, text: &mut [u8], address: IpAddr) {
        let is_special = |address: Ipv4Addr| address.is_private() || address.is_link_local() || address.is_loopback();
        let kept = match address {
            IpAddr::V4(v4) if is_special(v4) => 1 + usize::from(v4.octets()[0] != 10),
            IpAddr::V4(_) => 0,
            IpAddr::V6(v6) => usize::from(v6.segments()[0] != 0),
        };
        let is_decimal = text.contains(&b'.');
        for (index, group) in text.split_mut(|byte| matches!(byte, b'.' | b':')).enumerate().skip(kept) {
            if is_decimal && (1..=3).contains(&group.len()) {
                let ranges = if index == 0 { [1..=9, 11..=99, 173..=191] } else { [0..=9, 10..=99, 100..=254] };
                let octet: u8 = self.rng.random_range(ranges[group.len() - 1].clone());
                group.copy_from_slice(itoa::Buffer::new().format(octet).as_bytes());
            } else if !matches!(&*group, b"0" | b"ffff") {
                group.iter_mut().for_each(|byte| *byte = self.like(*byte, b"123456789", b"abcde"));
            }
        }
    }
}

/// A number under a small `limit`. It is uneven by a few parts in a billion, and several times quicker than an exact
/// one.
#[inline]
pub(super) fn below(limit: usize, rng: &mut ThreadRng) -> usize {
    ((u64::from(rng.random::<u32>()) * limit as u64) >> 32) as usize
}

/// The characters that may stand in for `old`. They have its width, and mostly its script and its case, so that a
/// body's charset can spell them.
#[inline]
pub(super) fn alphabet(old: char) -> RangeInclusive<char> {
    const SCRIPTS: [RangeInclusive<char>; 10] = [
        'a'..='z',
        'A'..='Z',
        '0'..='9',
        'а'..='я',
        'А'..='Я',
        'α'..='ω',
        'Α'..='Ρ',
        'ぁ'..='ん',
        'ァ'..='ン',
        '가'..='힣',
    ];
    SCRIPTS.iter().find(|script| script.contains(&old)).cloned().unwrap_or_else(|| match old.len_utf8() {
        1 => old..=old,
        2 if old.is_uppercase() => 'À'..='Ö',
        2 => 'à'..='ö',
        3 if !old.is_alphanumeric() => '‐'..='‧',
        3 => '一'..='龥',
        _ => '😀'..='🙏',
    })
}

/// Makes a number of a card's length pass the checksum if and only if `secret` does, by a digit before the last four.
pub(crate) fn match_luhn(secret: &[u8], stand_in: &mut [u8]) {
    if (13..=19).contains(&secret.len()) && secret.iter().all(u8::is_ascii_digit) {
        let at = stand_in.len() - 5;
        while cards::passes_luhn(stand_in) != cards::passes_luhn(secret) {
            stand_in[at] = b'0' + ((stand_in[at] & 15) + 1) % 10;
        }
    }
}

/// The length of a number with a fraction or a short exponent, without that exponent.
fn decimal(text: &[u8]) -> Option<usize> {
    let digits = text.iter().position(|byte| matches!(byte, b'e' | b'E')).unwrap_or(text.len());
    let has_only_digits =
        text[0].is_ascii_digit() && text[..digits].iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    (has_only_digits && text.len() - digits <= 5 && crate::redact::json::is_valid(text)).then_some(digits)
}

/// Whether `text` is a UUID without hyphens.
pub(crate) fn is_uuid(text: &[u8]) -> bool {
    text.len() == 32
        && text.iter().all(u8::is_ascii_hexdigit)
        && matches!((text[12], text[16].to_ascii_lowercase()), (b'1'..=b'8', b'8' | b'9' | b'a' | b'b'))
}

fn is_url(text: &[u8], colon: usize) -> bool {
    colon <= 12 && text[colon..].starts_with(b"://")
}

pub(crate) fn is_iban(text: &[u8]) -> bool {
    matches!(text, [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..])
        && (15..=34).contains(&text.len())
        && text.iter().all(u8::is_ascii_alphanumeric)
        && iban_remainder(text) == 1
}

fn iban_remainder(iban: &[u8]) -> u8 {
    let values = iban[4..].iter().chain(&iban[..4]).filter_map(|&byte| char::from(byte).to_digit(36));
    values.fold(0, |rest, value| (rest * if value < 10 { 10 } else { 100 } + value) % 97) as u8
}

/// What stands between the first line of a PEM block and its last.
pub(crate) fn pem_body(text: &[u8]) -> Option<Range<usize>> {
    let label = text.strip_prefix(b"-----BEGIN ")?;
    let start = text.len() - label.len() + runs(label, |byte| byte == b'-').next()?.end;
    let footer = memmem::rfind(&text[start..], b"-----END ").filter(|at| text.len() - start - at <= start);
    Some(start..footer.map_or(text.len(), |at| start + at))
}
