//! Keeps real keys out of pins.
//!
//! A replay is handed only stand-ins, so a real key can reach it in just one way: from the test's settings. Such a key
//! is the same in every trial, whatever the seed, the clock and the stand-ins.
//!
//! A key is known by its looks. A password may be any word, so it is known by where it stands.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use foldhash::HashSet;

use crate::redact::{Hidden, Redaction};
use crate::replay::findings::Place;
use crate::replay::values::{Rules, tokens};
use crate::value::Value;

/// A text that is about to be written to the file of pins.
pub(crate) struct Candidate<'a> {
    pub(crate) at: &'a str,
    pub(crate) recorded: &'a str,
    pub(crate) actual: &'a str,
    /// What trials with other seeds, clocks and stand-ins gave.
    pub(crate) others: &'a [String],
}

impl<'a> From<&'a Place> for Candidate<'a> {
    fn from(Place { at, recorded, actual, others, .. }: &'a Place) -> Self {
        Self { at, recorded, actual, others }
    }
}

/// The parts of what the replay gave at `place` that are passwords, or look like real keys.
pub(crate) fn real_keys(rules: &Rules, place: &Candidate<'_>) -> Vec<String> {
    let (text, hidden) = (without_dummies(rules, place.actual), rules.hidden_parts(place.recorded, place.actual));
    let recorded: HashSet<&str> = tokens(place.recorded).collect();
    let others: Vec<HashSet<&str>> = place.others.iter().map(|other| tokens(other).collect()).collect();
    let is_from_settings = |token: &&str| {
        !recorded.contains(token) && !rules.was_handed(token) && others.iter().all(|other| other.contains(token))
    };
    let is_named_key = ["key", "authorization"].iter().any(|word| place.at.to_lowercase().contains(word));
    let anywhere = tokens(&text).filter(is_from_settings).filter(|token| looks_real(rules, token, is_named_key, false));
    let is_steady = |secret: &&str| {
        let is_known = tokens(secret).any(|token| rules.was_handed(token)) || place.recorded.contains(secret);
        !is_known && text.contains(secret) && place.others.iter().all(|other| other.contains(secret))
    };
    // Where the live value was a secret, far less is reason enough.
    let keys = hidden.iter().map(String::as_str).filter(is_steady);
    let keys = keys.filter(|secret| looks_real(rules, secret, is_named_key, true));
    passwords(rules, place.at, &text).filter(is_steady).chain(keys).chain(anywhere).map(str::to_owned).collect()
}

fn without_dummies(rules: &Rules, text: &str) -> String {
    rules.dummies.iter().fold(text.to_owned(), |text, dummy| text.replace(dummy, " "))
}

/// The passwords in the text at the place `at`.
fn passwords<'a>(rules: &Rules, at: &str, text: &'a str) -> impl Iterator<Item = &'a str> {
    let whole = Hidden::is_password(at).then(|| text.trim());
    let is_basic = |token: &&str| {
        let login = STANDARD_NO_PAD
            .decode(token.trim_end_matches('='))
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .unwrap_or_default();
        without_dummies(rules, &login).split_once(':').is_some_and(|(_, password)| !password.trim().is_empty())
    };
    let logins = text.match_indices("Basic ").chain(text.match_indices("basic ")).filter_map(|(at, scheme)| {
        text[at + scheme.len()..].split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c)).next()
    });
    let basic: Vec<_> = logins.filter(is_basic).collect();
    whole.into_iter().chain(basic).chain(url_passwords(text)).chain(named_passwords(text))
}

/// The passwords in the likes of `user=app password=words`, `?pwd=words` and `{"password":"words"}`.
fn named_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('=').chain(text.match_indices("\":")).filter_map(|(at, sign)| {
        let name = text[..at].rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next()?;
        let rest = &text[at + sign.len()..];
        let quoted =
            ['"', '\''].into_iter().find_map(|quote| rest.trim_start().strip_prefix(quote)?.split(quote).next());
        let bare = || rest.split(|c: char| c.is_whitespace() || "&;\"".contains(c)).next().filter(|_| sign == "=");
        Hidden::is_password(name).then(|| quoted.or_else(bare))?
    })
}

/// The passwords in the likes of `postgres://app:password@host/db`.
fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|rest| {
        let (user, _) = rest.split(|c: char| c.is_whitespace() || c == '"').next()?.rsplit_once('@')?;
        let (name, password) = user.split_once(':')?;
        (!name.contains('/')).then_some(password)
    })
}

/// Whether `text` is unlike words: letters, capitals and digits take turns, or many consonants stand in a row.
fn is_jumbled(text: &str) -> bool {
    let is_turn = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    let is_consonant = |c: char| c.is_ascii_alphabetic() && !"aeiouyAEIOUY".contains(c);
    let is_unspeakable = |run: &str| run.len() >= 7 && run.bytes().any(|byte| byte != run.as_bytes()[0]);
    text.as_bytes().windows(2).filter(is_turn).count() >= 3 || text.split(|c| !is_consonant(c)).any(is_unspeakable)
}

fn looks_real(rules: &Rules, token: &str, is_named_key: bool, is_secret: bool) -> bool {
    let has = |sort: fn(&u8) -> bool| token.bytes().any(|byte| sort(&byte));
    // Addresses and card numbers are hidden too, but those in code or in a test's settings are nobody's secret.
    let is_address = token.split_once('@').is_some_and(|(_, host)| !is_secret || host.contains('.'));
    if is_address || !has(u8::is_ascii_alphabetic) {
        return false;
    }
    let decoded = URL_SAFE_NO_PAD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    if let Some(text) = decoded.filter(|text| !text.contains(char::is_control)) {
        // Basic credentials, say.
        return tokens(&without_dummies(rules, &text))
            .any(|token| !rules.was_handed(token) && looks_real(rules, token, is_named_key, is_secret));
    }
    let is_random =
        token.len() >= 20 && has(u8::is_ascii_digit) && has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
    // 64 digits are mostly a SHA-256 of something that is no secret.
    if token.len() >= 32 && token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return token.len() != 64 || is_named_key || is_in_environment(token);
    }
    is_random
        || is_secret && token.len() >= 10 && (is_jumbled(token) || is_in_environment(token))
        || has_secret_shape(token)
        || token.len() >= 16 && has(u8::is_ascii_digit) && is_in_environment(token)
}

fn has_secret_shape(token: &str) -> bool {
    Value::of(token).is_ok_and(|token| Redaction::new().hides_part_of(token))
}

fn is_in_environment(token: &str) -> bool {
    let holds = |value: &str| value == token || url_passwords(value).any(|password| password == token);
    std::env::vars_os().any(|(_, value)| value.to_str().is_some_and(holds))
}
