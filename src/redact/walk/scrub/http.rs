//! The small languages of HTTP: URLs, forms, cookies, credentials and addresses.

use std::ops::Range;

use super::{Dialect, Kind, Scrubber};
use crate::redact::detect::{pairs, shapes};
use crate::redact::json;
use crate::redact::rules::treatment::{Reach, Reason, Rule};
use crate::redact::rules::vocabulary::Class;
use crate::redact::stand_in::draw;
use crate::redact::text::{Escapes, Text, run_end, runs, trim};

/// What a secret link's path has before its token, besides the secret names.
const LINK_WORDS: [&str; 9] =
    ["reset", "verify", "confirm", "activate", "invite", "invites", "invitations", "unsubscribe", "magic"];

/// The word before the credentials in the value of an authorization header.
pub(super) fn scheme(text: &[u8]) -> Option<&[u8]> {
    let end = run_end(text, 0, |byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_word = (1..=20).contains(&end) && text[..end].iter().take(3).all(u8::is_ascii_alphabetic);
    (is_word && text.get(end) == Some(&b' ')).then(|| &text[..end])
}

pub(super) fn is_common_scheme(scheme: &[u8]) -> bool {
    scheme.eq_ignore_ascii_case(b"bearer") || scheme.eq_ignore_ascii_case(b"basic")
}

/// Splits `name=value`. Without an `=`, the name is empty.
fn split_pair(text: &[u8], pair: Range<usize>) -> (Range<usize>, Range<usize>) {
    match memchr::memchr(b'=', &text[pair.clone()]).map(|length| pair.start + length) {
        Some(equals) => (pair.start..equals, equals + 1..pair.end),
        None => (pair.start..pair.start, pair),
    }
}

/// The text before, the name of, and the text after the parameter in a segment of a route, such as `v{version}`.
fn parameter(segment: &str) -> Option<(&str, &str, &str)> {
    let (prefix, rest) = segment.split_once('{')?;
    rest.split_once('}').map(|(name, suffix)| (prefix, name, suffix))
}

/// Whether `path` is one that `route` matches, segment by segment.
fn follows(path: &[u8], route: &str) -> bool {
    let mut segments = path.split(|&byte| byte == b'/');
    let fits = |part: &str| match (segments.next(), parameter(part)) {
        (None | Some(b""), Some(_)) => false,
        (Some(segment), Some((prefix, _, suffix))) => {
            segment.strip_prefix(prefix.as_bytes()).is_some_and(|rest| rest.ends_with(suffix.as_bytes()))
        }
        (segment, None) => segment == Some(part.as_bytes()),
    };
    route.split('/').all(fits) && (route.contains("{*") || segments.next().is_none())
}

impl Scrubber<'_> {
    pub(crate) fn url(&mut self, mut url: Text<'_>, route: Option<&str>, rule: Rule) {
        let old = url.old;
        let query = run_end(old, 0, |byte| !matches!(byte, b'?' | b'#'));
        let scheme = run_end(old, 0, |byte| byte.is_ascii_alphanumeric() || byte == b'+');
        let path = match old[scheme..].starts_with(b"://") {
            true => run_end(&old[..query], scheme + 3, |byte| byte != b'/'),
            false => 0,
        };
        self.text(url.part(0..path), Kind::Name);
        let route = route.filter(|route| follows(&old[path..query], route));
        self.path(url.part(path..query), route, rule);
        let fragment = run_end(old, query, |byte| byte != b'#');
        for part in [query..fragment, fragment..old.len()].into_iter().filter(|part| !part.is_empty()) {
            self.form(url.part(part.start + 1..part.end), rule, true);
        }
        if route.is_none() {
            self.known_in_any_spelling(url, Kind::Name);
        }
    }

    fn path(&mut self, mut path: Text<'_>, route: Option<&str>, rule: Rule) {
        let old = path.old;
        let mut parts = route.map(|route| route.split('/').filter(|part| !part.is_empty()));
        let (mut before, mut done): (&[u8], usize) = (b"", 0);
        for mut segment in runs(old, |byte| byte != b'/') {
            if segment.start < done {
                break;
            }
            let holder = self.rules.member(rule, before);
            let is_link = || runs(before, |byte| byte.is_ascii_alphabetic()).any(|word| is_link_word(&before[word]));
            let is_token = shapes::is_opaque(&old[segment.clone()])
                && (is_link() || matches!(holder, Rule::Secret | Rule::Session | Rule::Opaque));
            let is_id = self.rules.names.class(before.strip_suffix(b"s").unwrap_or(before)) == Class::Reference;
            before = &old[segment.clone()];
            let (name, mut rule) = match parts.as_mut().and_then(Iterator::next) {
                Some(part) => {
                    // The text around a parameter must stay, or the route no longer matches.
                    let Some((prefix, name, suffix)) = parameter(part) else { continue };
                    let end = if name.starts_with('*') { old.len() } else { segment.end - suffix.len() };
                    segment = segment.start + prefix.len()..end;
                    (name.as_bytes(), self.rules.member(rule, name.as_bytes()))
                }
                None if rule.is_open() && is_id => (&b""[..], Rule::Reference),
                None => (&b""[..], rule),
            };
            if is_token && rule.is_open() {
                rule = Rule::Secret;
            }
            done = segment.end;
            let kind = if name.is_empty() && rule.is_open() { Kind::Name } else { Kind::String };
            path.part(segment).unescaped(Escapes::Percent, |value| self.field(value, name, rule, kind));
        }
    }

    /// A query, a fragment or a form.
    pub(crate) fn form(&mut self, mut form: Text<'_>, holder: Rule, in_url: bool) {
        let old = form.old;
        let pairs = || runs(old, |byte| byte != b'&').map(|pair| split_pair(old, pair));
        let has = |names: &[&[u8]]| pairs().any(|(name, _)| names.contains(&&old[name]));
        let is_oauth = if in_url { has(&[b"code", b"client_id", b"error"]) } else { has(&[b"grant_type"]) };
        for (key, value) in pairs() {
            let name = Escapes::strip(&old[key.clone()]);
            let class = match self.rules.names.class(&name) {
                class if class.is_quiet() && pairs::is_oauth(&name) && is_oauth => Class::Secret,
                class if class.is_quiet() && pairs::is_oauth(&name) && in_url => Class::Opaque,
                class => class,
            };
            let rule = holder.member(class, self.rules.base());
            form.part(key).unescaped(Escapes::Percent, |key| self.key(key, holder));
            form.part(value).unescaped(Escapes::Percent, |value| self.field(value, &name, rule, Kind::String));
        }
        // A secret that nobody escaped may span several parts.
        self.known_in_any_spelling(form, Kind::Name);
    }

    /// Plain text, in which a line may be JSON, also after the `data:` of a server-sent event.
    pub(crate) fn lines(&mut self, mut text: Text<'_>, rule: Rule) {
        let old = text.old;
        if json::is_document(old) {
            return self.document(text, b"", rule, Dialect::Json);
        }
        let mut done = 0;
        for line in runs(old, |byte| byte != b'\n') {
            let start = line.start + if old[line.clone()].starts_with(b"data:") { 5 } else { 0 };
            if json::is_document(&old[start..line.end]) {
                self.field(text.part(done..line.start), b"", rule, Kind::String);
                self.document(text.part(start..line.end), b"", rule, Dialect::Json);
                done = line.end;
            }
        }
        self.field(text.part(done..old.len()), b"", rule, Kind::String);
    }

    pub(super) fn authorization(&mut self, mut text: Text<'_>) {
        let start = scheme(text.old).map_or(0, <[u8]>::len);
        self.secret(text.part(start..text.old.len()), Reason::Name, Reach::of);
    }

    pub(super) fn cookies(&mut self, mut text: Text<'_>, rule: Rule) {
        let old = text.old;
        for (index, pair) in runs(old, |byte| byte != b';').enumerate() {
            let (name, value) = match split_pair(old, pair.clone()) {
                // The padding of base64 follows no name.
                (_, value) if pair.len() > 20 && old[value.clone()].iter().all(|&byte| byte == b'=') => (0..0, pair),
                split => split,
            };
            let value = trim(old, value, |byte| matches!(byte, b' ' | b'"'));
            let is_attribute = index > 0 && rule == Rule::SetCookie;
            let rule = match self.rules.names.class(&old[name.clone()]) {
                _ if is_attribute => Rule::Text,
                Class::Exempt => Rule::Exempt,
                _ => Rule::Cookie,
            };
            let kind = if is_attribute { Kind::Name } else { Kind::String };
            self.text(text.part(name), Kind::Name);
            self.deeper(|this| text.part(value).unescaped(Escapes::Percent, |value| this.scalar(value, rule, kind)));
        }
    }

    /// Replaces every IP address but this machine's own.
    pub(super) fn addresses(&mut self, mut text: Text<'_>) {
        let old = text.old;
        let mut is_all = false;
        for run in runs(old, |byte| byte.is_ascii_hexdigit() || matches!(byte, b'.' | b':')) {
            // An IPv4 address may have a port after it, or the prefix that maps it to IPv6 before it.
            let mut groups = runs(&old[run.clone()], |byte| byte != b':');
            let dotted = groups.find(|group| old[run.start..][group.clone()].contains(&b'.'));
            let range = dotted.map_or(run.clone(), |group| run.start + group.start..run.start + group.end);
            if let Some(address) = draw::address(&old[range.clone()]) {
                is_all = run.len() == old.len();
                if !address.is_loopback() && !address.is_unspecified() {
                    self.secret(text.part(range), Reason::Name, Reach::of);
                }
            }
        }
        if !is_all {
            self.deeper(|this| this.scalar(text, this.rules.base(), Kind::String));
        }
    }
}

fn is_link_word(word: &[u8]) -> bool {
    LINK_WORDS.iter().any(|listed| listed.as_bytes().eq_ignore_ascii_case(word))
}

/// Whether a URL may hold a token that only its place in the path gives away.
pub(crate) fn has_opaque_segment(url: &[u8]) -> bool {
    url.split(|byte| matches!(byte, b'/' | b'?' | b'#')).any(shapes::is_opaque)
}
