//! Secrets that can be told by their looks.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;

use super::text::{run_end, run_start};

/// What follows a prefix.
#[derive(Clone, Copy, PartialEq)]
enum Tail {
    Key,
    Jwt,
    Pem,
    Hash,
    Bearer,
    Basic,
}

#[rustfmt::skip]
const PREFIXES: [(&str, Tail); 32] = [
    ("eyJ", Tail::Jwt), ("-----BEGIN ", Tail::Pem), ("Bearer ", Tail::Bearer), ("bearer ", Tail::Bearer),
    ("Basic ", Tail::Basic), ("$argon2", Tail::Hash), ("$2a$", Tail::Hash), ("$2b$", Tail::Hash), ("$2y$", Tail::Hash),
    ("$scrypt$", Tail::Hash), ("$pbkdf2", Tail::Hash), ("pbkdf2_", Tail::Hash), ("$6$", Tail::Hash), ("$y$", Tail::Hash),
    ("sk_live_", Tail::Key), ("sk_test_", Tail::Key), ("rk_live_", Tail::Key), ("whsec_", Tail::Key), ("sk-", Tail::Key),
    ("ghp_", Tail::Key), ("gho_", Tail::Key), ("ghs_", Tail::Key), ("ghu_", Tail::Key), ("github_pat_", Tail::Key),
    ("glpat-", Tail::Key), ("xoxb-", Tail::Key), ("xoxp-", Tail::Key), ("AKIA", Tail::Key), ("AIza", Tail::Key),
    ("npm_", Tail::Key), ("hf_", Tail::Key), ("shpat_", Tail::Key),
];

static PREFIX_SEARCH: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let prefixes = PREFIXES.map(|(prefix, _)| prefix);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(prefixes).expect("a few short patterns fit")
});

/// No prefixed secret is shorter, with its prefix.
const MIN_PREFIXED: usize = 14;
const MIN_CARD: usize = 13;

fn is_base64url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

pub(super) fn is_token(byte: u8) -> bool {
    is_base64url(byte) || matches!(byte, b'.' | b'+' | b'/' | b'~')
}

/// JWTs, private keys, password hashes, keys with a well-known prefix, and what follows `Bearer` or `Basic`.
pub(super) fn prefixed(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while text.len() - at >= MIN_PREFIXED {
            let prefix = PREFIX_SEARCH.find(Input::new(text).range(at..))?;
            let tail = PREFIXES[prefix.pattern()].1;
            at = prefix.end();
            let mid_word = match text[..prefix.start()] {
                [.., b'\\', _] | [] => false,
                [.., before] => before.is_ascii_alphanumeric() && matches!(tail, Tail::Key | Tail::Jwt),
            };
            if !mid_word {
                let (range, is_secret) = read_tail(text, prefix.range(), tail);
                if is_secret || matches!(tail, Tail::Key | Tail::Jwt) {
                    at = range.end;
                }
                if is_secret {
                    return Some(range);
                }
            }
        }
        None
    })
}

fn read_tail(text: &[u8], prefix: Range<usize>, tail: Tail) -> (Range<usize>, bool) {
    let until = |within: fn(u8) -> bool| {
        let end = run_end(text, prefix.end, within);
        run_start(text, end, |byte| byte == b'.').max(prefix.end)
    };
    match tail {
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
pub(super) fn key_prefix(secret: &[u8]) -> Option<usize> {
    let mut keys = PREFIXES.iter().filter(|(_, tail)| *tail == Tail::Key);
    let (prefix, _) = keys.find(|(prefix, _)| secret.starts_with(prefix.as_bytes()))?;
    (secret.len() >= prefix.len() + 6).then_some(prefix.len())
}

pub(super) fn is_hash(secret: &[u8]) -> bool {
    PREFIXES.iter().any(|(prefix, tail)| *tail == Tail::Hash && secret.starts_with(prefix.as_bytes()))
}

/// `user:password`, and where its colon is, if `token` is that in base64.
pub(super) fn basic_credentials(token: &[u8]) -> Option<(String, usize)> {
    if !token.len().is_multiple_of(4) {
        return None;
    }
    let credentials = String::from_utf8(STANDARD.decode(token).ok()?).ok()?;
    let colon = credentials.find(':').filter(|_| !credentials.contains(char::is_control))?;
    Some((credentials, colon))
}

/// The email address around the `@` at `at`.
pub(super) fn email(text: &[u8], at: usize) -> Option<Range<usize>> {
    let in_domain = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || matches!(byte, b'.' | b'-');
    let start = run_start(text, at, |byte| in_domain(byte) || matches!(byte, b'_' | b'+' | b'\''));
    let start = run_end(text, start, |byte| matches!(byte, b'\'' | b'.'));
    let end = run_start(text, run_end(text, at + 1, in_domain), |byte| matches!(byte, b'.' | b'-'));
    let domain = &text[at + 1..end];
    let top = &domain[memchr::memrchr(b'.', domain)? + 1..];
    (start < at && top.len() >= 2 && !top[0].is_ascii_digit()).then_some(start..end)
}

/// What may stand between groups of digits. A form spells a space as `+`.
pub(super) fn is_gap(byte: u8) -> bool {
    matches!(byte, b' ' | b'-' | b'+')
}

/// Card numbers, whole or in groups.
pub(super) fn cards(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let within = |byte: u8| byte.is_ascii_digit() || is_gap(byte);
    // A card number covers one byte in every `MIN_CARD`, and also the byte six before or six after that one.
    let mut probe = MIN_CARD - 1;
    let mut starts = 0..0;
    std::iter::from_fn(move || {
        loop {
            if let Some(card) = starts.find_map(|start| card_at(text, start)) {
                starts.start = card.end;
                return Some(card);
            }
            while !(within(*text.get(probe)?)
                && (within(text[probe - 6]) || text.get(probe + 6).is_some_and(|&byte| within(byte))))
            {
                probe += MIN_CARD;
            }
            let run = run_start(text, probe, within)..run_end(text, probe, within);
            probe = run.end + MIN_CARD;
            starts = run.start..(run.end + 1).saturating_sub(MIN_CARD);
        }
    })
}

fn card_at(text: &[u8], start: usize) -> Option<Range<usize>> {
    let joined = match text[..start] {
        [.., b'\\', b'n' | b'r' | b't'] | [] => false,
        [.., b'0'..=b'9', b'.'] => true,
        [.., before, b'-'] => before.is_ascii_hexdigit() && text.get(start + 4) == Some(&b'-'),
        [.., before] => before.is_ascii_alphanumeric(),
    };
    if joined || !matches!(text[start], b'2'..=b'6') {
        return None;
    }
    let (mut digits, mut count, mut at) = ([0; 19], 0, start);
    loop {
        let end = run_end(text, at, |byte| byte.is_ascii_digit());
        let group = &text[at..end];
        digits.get_mut(count..count + group.len())?.copy_from_slice(group);
        count += group.len();
        let next = text.get(end).copied().unwrap_or(b'\n');
        if is_issued(&digits[..count]) && passes_luhn(&digits[..count]) && !next.is_ascii_alphanumeric() {
            return Some(start..end);
        }
        if !matches!(group.len(), 4 | 6) || !is_gap(next) {
            return None;
        }
        at = end + 1;
    }
}

/// Whether a card network issues numbers with this start and length.
pub(super) fn is_issued(digits: &[u8]) -> bool {
    matches!(
        (digits, digits.len()),
        ([b'4', ..], 13 | 16 | 19)
            | ([b'5', b'0'..=b'8', ..] | [b'2', b'2'..=b'7', ..], 16)
            | ([b'3', b'4' | b'7', ..], 15)
            | ([b'3', b'0' | b'6' | b'8' | b'9', ..], 14 | 16)
            | ([b'3', b'5', ..] | [b'6', ..], 16 | 19)
    )
}

pub(super) fn passes_luhn(digits: &[u8]) -> bool {
    let weighted = digits.iter().rev().enumerate().map(|(place, digit)| u32::from(digit & 15) << (place % 2));
    weighted.map(|value| value / 10 + value % 10).sum::<u32>() % 10 == 0
}

/// Whether `text` looks drawn at random, unlike a word, a path or a sentence.
pub(super) fn is_opaque(text: &[u8]) -> bool {
    let has = |kind: fn(&u8) -> bool| text.iter().any(kind);
    let mixed_case = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    text.len() >= 8
        && text.iter().all(|&byte| is_token(byte) || byte == b'=')
        && (has(u8::is_ascii_digit) || text.len() >= 16 && mixed_case || text.len() >= 24)
        && (mixed_case || !text.contains(&b'/'))
}

/// Whether `text` starts as `template`, in which `0` is any digit.
fn starts_like(text: &[u8], template: &[u8]) -> bool {
    let fits = |(byte, wanted): (&u8, &u8)| if *wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    text.len() >= template.len() && text.iter().zip(template).all(fits)
}

pub(super) fn is_date(text: &[u8]) -> bool {
    text.len() == 10 && starts_like(text, b"0000-00-00")
}

pub(super) fn is_timestamp(text: &[u8]) -> bool {
    (starts_like(text, b"0000-00-00T00:00") || starts_like(text, b"0000-00-00 00:00"))
        && text.len() <= 40
        && text[16..].iter().all(|byte| byte.is_ascii_digit() || b":.+-Z UTC".contains(byte))
}
