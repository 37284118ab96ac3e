//! Tokens in the path of a URL, where no name stands beside them.

use std::ops::Range;

use super::looks;
use crate::redact::rules::vocabulary::{List, Words};
use crate::redact::text::{run_end, runs};

/// How the URLs of chat webhooks and bot APIs start, after their scheme.
const HOOKS: [&str; 5] =
    ["hooks.", "discord.com/api/webhooks/", "discordapp.com/api/webhooks/", "api.telegram.org/", "maker.ifttt.com/"];

/// From this length a random segment of an outgoing URL is taken for a token. Shorter ones are mostly ids.
const LONG: usize = 20;

/// How much is known of a URL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Link {
    /// Nothing: only a word such as `reset` gives away the token after it.
    Any,
    /// The flow calls it, so it may hold a key from the flow's configuration.
    Outgoing,
    /// Whoever has it can post to it.
    Webhook,
}

impl Link {
    /// What the host says about a URL. `rest` is what follows its `://`.
    pub(crate) fn or_by_host(self, rest: &[u8]) -> Self {
        let host = &rest[..run_end(rest, 0, |byte| byte != b'/')];
        let is_hook =
            HOOKS.iter().any(|hook| rest.starts_with(hook.as_bytes())) || host.ends_with(b".webhook.office.com");
        if is_hook { Self::Webhook } else { self }
    }

    /// The token in `segment`, which follows the segment `before`, if it has one.
    pub(crate) fn token(self, before: &[u8], segment: &[u8]) -> Option<Range<usize>> {
        if segment.len() < 8 {
            return None;
        }
        if let [b'b', b'o', b't', b'0'..=b'9', ..] = segment
            && segment.len() >= LONG
            && segment.contains(&b':')
        {
            return Some(3..segment.len());
        }
        // A service that Telegram calls often has its bot's token for a path.
        let digits = run_end(segment, 0, |byte| byte.is_ascii_digit());
        if digits >= 6 && segment.len() >= digits + LONG && segment[digits..].starts_with(b":AA") {
            return Some(0..segment.len());
        }
        let is_random = looks::is_random(segment);
        let is_announced =
            || runs(before, |byte| byte.is_ascii_alphabetic()).any(|word| List::Login.has(&before[word]));
        let is_token = match self {
            Self::Webhook if segment.len() >= 16 && !looks::is_digits(segment) => is_random || looks::is_uuid(segment),
            _ if segment.len() >= LONG && is_random && matches!(before, b"webhook" | b"webhooks") => true,
            Self::Outgoing if segment.len() >= LONG && is_random => {
                !looks::is_digits(segment) && !Words::BEFORE_HASH.has(before)
            }
            _ => (is_random || looks::is_uuid(segment)) && is_announced(),
        };
        is_token.then_some(0..segment.len())
    }

    /// The tokens in the URL whose `://` is at `colon` in some text.
    pub(crate) fn tokens_at(self, text: &[u8], colon: usize) -> impl Iterator<Item = Range<usize>> {
        let start = colon + 3;
        // It ends at the next URL, so that text full of them is read once.
        let ends =
            |&at: &usize| text[at] <= b' ' || b"\"'<>?#\\),".contains(&text[at]) || text[at..].starts_with(b"://");
        let rest = &text[start..(start..text.len()).find(ends).unwrap_or(text.len())];
        let rest = rest.strip_suffix(b".").unwrap_or(rest);
        let (link, mut before) = (self.or_by_host(rest), &b""[..]);
        runs(rest, |byte| byte != b'/').skip(1).filter_map(move |segment| {
            let token = link.token(std::mem::replace(&mut before, &rest[segment.clone()]), &rest[segment.clone()])?;
            Some(start + segment.start + token.start..start + segment.start + token.end)
        })
    }

    /// The tokens in every URL in `text`.
    pub(crate) fn tokens(self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let colons = memchr::memchr_iter(b':', text).filter(|&at| text[at..].starts_with(b"://"));
        colons.flat_map(move |colon| self.tokens_at(text, colon))
    }
}

/// Whether a URL may hold a token that only its place in the path gives away.
pub(crate) fn may_have_token(url: &[u8]) -> bool {
    url.split(|byte| matches!(byte, b'/' | b'?' | b'#'))
        .any(|segment| segment.len() >= 8 && !looks::is_wordlike(segment) || segment.len() >= 16)
}
