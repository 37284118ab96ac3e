//! Whether a value could be a credential, where its name leaves that open.

use crate::redact::rules::vocabulary::List;
use crate::redact::text::{run_end, runs};

pub(crate) fn is_base64url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

pub(crate) fn is_token(byte: u8) -> bool {
    is_base64url(byte) || matches!(byte, b'.' | b'+' | b'/' | b'~')
}

/// Whether `text` is no word, path or sentence. It is the test where the context already speaks for a token.
pub(crate) fn is_opaque(text: &[u8]) -> bool {
    let has = |kind: fn(&u8) -> bool| text.iter().any(kind);
    let mixed_case = || has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    text.len() >= 8
        && text.iter().all(|&byte| is_token(byte) || byte == b'=')
        && (has(u8::is_ascii_digit) || text.len() >= 24 || text.len() >= 16 && mixed_case())
        && (!text.contains(&b'/') || mixed_case())
}

/// Whether `text` looks drawn at random, unlike a slug, a file's name, a UUID or an id with a type's prefix.
pub(crate) fn is_random(text: &[u8]) -> bool {
    if text.len() < 8 || text.contains(&b' ') || is_uuid(text) || is_typed_id(text) || is_path(text) {
        return false;
    }
    let (mut total, mut pieces) = (0, 0);
    let has_random_piece = runs(text, |byte| byte.is_ascii_alphanumeric()).any(|piece| {
        let (piece, breaks) = (&text[piece.clone()], breaks(&text[piece]));
        (total, pieces) = (total + breaks, pieces + 1);
        let is_of = |kind: fn(&u8) -> bool| piece.iter().all(kind);
        let is_uniform = is_of(u8::is_ascii_lowercase) || is_of(u8::is_ascii_uppercase) || is_of(u8::is_ascii_digit);
        piece.len() >= 8 && breaks >= 2
            || piece.len() >= 20 && is_uniform
            || piece.len() >= 16 && is_of(u8::is_ascii_hexdigit)
    });
    has_random_piece || text.len() >= 16 && total >= 4.max(pieces)
}

/// How often letters and digits take turns, or a capital starts what is no word. `report2024` has one such break.
fn breaks(piece: &[u8]) -> usize {
    let starts_word = |at: usize| piece.get(at + 1..at + 3).is_some_and(|next| next.iter().all(u8::is_ascii_lowercase));
    let is_break = |&at: &usize| {
        piece[at - 1].is_ascii_digit() != piece[at].is_ascii_digit()
            || piece[at - 1].is_ascii_lowercase() && piece[at].is_ascii_uppercase() && !starts_word(at)
    };
    (1..piece.len()).filter(is_break).count()
}

/// Whether `text` is a file's name or a path. Base64 also has slashes, but has capitals too.
fn is_path(text: &[u8]) -> bool {
    let extension = memchr::memrchr(b'.', text).map_or(&[][..], |dot| &text[dot + 1..]);
    let is_lower = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    (2..=6).contains(&extension.len()) && extension[0].is_ascii_lowercase() && extension.iter().all(is_lower)
        || text.contains(&b'/') && !text.iter().any(u8::is_ascii_uppercase)
        || text.starts_with(b"http")
}

/// Whether `text` is a UUID with its hyphens. Without them it cannot be told from a token in hex.
pub(crate) fn is_uuid(text: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| {
        if matches!(at, 8 | 13 | 18 | 23) { *byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.len() == 36 && text.iter().enumerate().all(fits)
}

/// Whether `text` is an id that starts with its type, as `cus_9s6XKzkNRiz8i3` or `AC` and 32 hex digits.
pub(crate) fn is_typed_id(text: &[u8]) -> bool {
    if let [b'A'..=b'Z', b'A'..=b'Z', hex @ ..] = text {
        return hex.len() == 32 && hex.iter().all(u8::is_ascii_hexdigit);
    }
    let end = run_end(text, 0, |byte| byte.is_ascii_lowercase());
    let Some(rest) = text[end..].strip_prefix(b"_") else { return false };
    let rest = rest.strip_prefix(b"test_").unwrap_or(rest);
    (2..=8).contains(&end)
        && (8..=28).contains(&rest.len())
        && rest.iter().all(u8::is_ascii_alphanumeric)
        && !rest.iter().all(u8::is_ascii_lowercase)
        && !List::KeyPrefix.has(&text[..end])
}

/// The length of the words that say what kind of key `text` is, as `acme_live_` does before a long random tail.
pub(crate) fn label_of_key(text: &[u8]) -> Option<usize> {
    let after_word = |start: usize| {
        let end = run_end(text, start, |byte| byte.is_ascii_lowercase());
        ((2..=10).contains(&(end - start)) && text.get(end) == Some(&b'_')).then_some(end + 1)
    };
    let first = after_word(0)?;
    let tail = after_word(first).unwrap_or(first);
    let is_key = text.len() - tail >= 16 && text[tail..].iter().all(u8::is_ascii_alphanumeric);
    (is_key && is_random(&text[tail..])).then_some(tail)
}

/// Whether `text` could be the name of a field or the label of an enum: a word, or a few that are joined.
pub(crate) fn is_wordlike(text: &[u8]) -> bool {
    text.len() <= 32
        && text.iter().all(|&byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'-' | b'.'))
        && breaks(text) < 2
}

/// Whether `text` is what a sentence could have in it by chance: `password`, `Welcome`, `let me in`.
pub(crate) fn is_plain_words(text: &[u8]) -> bool {
    let is_all = |text: &[u8], kind: fn(&u8) -> bool| text.iter().all(|byte| kind(byte) || *byte == b' ');
    text.len() <= 16
        && text.first().is_some_and(u8::is_ascii_alphabetic)
        && (is_all(&text[1..], u8::is_ascii_lowercase) || is_all(text, u8::is_ascii_uppercase))
}

/// Whether `text` stands in the place of a secret that its sender has hidden already.
pub(crate) fn is_mask(text: &[u8]) -> bool {
    let is_all = |sign: &str| text.len() >= 3 && text.chunks(sign.len()).all(|it| it == sign.as_bytes());
    ["*", "•", "."].into_iter().any(is_all)
        || ["[redacted]", "<redacted>", "[filtered]"].iter().any(|mask| mask.as_bytes().eq_ignore_ascii_case(text))
}

pub(crate) fn is_digits(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

/// Whether `text` starts as `template`, in which `0` is any digit.
pub(super) fn starts_like(text: &[u8], template: &[u8]) -> bool {
    let fits = |(byte, wanted): (&u8, &u8)| if *wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    text.len() >= template.len() && text.iter().zip(template).all(fits)
}

pub(crate) fn is_date(text: &[u8]) -> bool {
    text.len() == 10 && starts_like(text, b"0000-00-00")
}

pub(crate) fn is_timestamp(text: &[u8]) -> bool {
    (starts_like(text, b"0000-00-00T00:00") || starts_like(text, b"0000-00-00 00:00"))
        && text.len() <= 40
        && text[16..].iter().all(|byte| byte.is_ascii_digit() || b":.+-Z UTC".contains(byte))
}
