//! URLs and forms.

use std::ops::Range;

use super::Scrubber;
use crate::redact::detect::links::Link;
use crate::redact::detect::pairs;
use crate::redact::rules::class::Class;
use crate::redact::rules::record::Record;
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::{Escapes, Text, run_end, runs};

/// Splits `name=value`. Without an `=`, the name is empty.
pub(super) fn split_pair(text: &[u8], pair: Range<usize>) -> (Range<usize>, Range<usize>) {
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
    pub(crate) fn url(&mut self, mut url: Text<'_>, route: Option<&str>, rule: Rule, mut link: Link) {
        let old = url.old;
        let query = run_end(old, 0, |byte| !matches!(byte, b'?' | b'#'));
        let scheme = run_end(old, 0, |byte| byte.is_ascii_alphanumeric() || byte == b'+');
        let mut path = 0;
        if old[scheme..].starts_with(b"://") {
            path = run_end(&old[..query], scheme + 3, |byte| byte != b'/');
            link = link.or_by_host(&old[scheme + 3..query]);
        }
        self.text(url.part(0..path), Kind::Name);
        let route = route.filter(|route| follows(&old[path..query], route));
        self.path(url.part(path..query), route, rule, link);
        let fragment = run_end(old, query, |byte| byte != b'#');
        for part in [query..fragment, fragment..old.len()].into_iter().filter(|part| !part.is_empty()) {
            self.form(url.part(part.start + 1..part.end), rule, true);
        }
        if route.is_none() {
            self.known_in_any_spelling(url, Kind::Name);
        }
    }

    fn path(&mut self, mut path: Text<'_>, route: Option<&str>, holder: Rule, link: Link) {
        let old = path.old;
        let mut parts = route.map(|route| route.split('/').filter(|part| !part.is_empty()));
        let (mut previous, mut done): (&[u8], usize) = (b"", 0);
        for mut segment in runs(old, |byte| byte != b'/') {
            if segment.start < done {
                break;
            }
            let before = std::mem::replace(&mut previous, &old[segment.clone()]);
            let is_id = || self.rules.names.class(before.strip_suffix(b"s").unwrap_or(before)) == Class::Reference;
            let (name, rule, kind) = match parts.as_mut().and_then(Iterator::next) {
                Some(part) => {
                    // The text around a parameter must stay, or the route no longer matches.
                    let Some((prefix, name, suffix)) = parameter(part) else { continue };
                    let end = if name.starts_with('*') { old.len() } else { segment.end - suffix.len() };
                    segment = segment.start + prefix.len()..end;
                    (name.as_bytes(), self.rules.member(holder, name.as_bytes()), Kind::String)
                }
                None if !holder.is_searched() => (&b""[..], holder, Kind::String),
                None => (&b""[..], if is_id() { Rule::Reference } else { Rule::Text }, Kind::Segment),
            };
            done = segment.end;
            path.part(segment).unescaped(Escapes::Percent, |mut value| {
                match link
                    .token(before, value.old)
                    .filter(|_| !matches!(rule, Rule::Exempt | Rule::Marked | Rule::Unlisted))
                {
                    Some(token) => self.field(value.part(token), name, Rule::Secret, Kind::String),
                    None => self.field(value, name, rule, kind),
                }
            });
        }
    }

    /// A query, a fragment or a form.
    pub(crate) fn form(&mut self, mut form: Text<'_>, holder: Rule, in_url: bool) {
        let (old, names, base) = (form.old, &self.rules.names, self.rules.base());
        let pairs = || runs(old, |byte| byte != b'&').map(|pair| split_pair(old, pair));
        let has = |names: &[&[u8]]| pairs().any(|(name, _)| names.contains(&&old[name]));
        let is_oauth = if in_url { has(&[b"code", b"client_id", b"error"]) } else { has(&[b"grant_type"]) };
        let mut record = Record::default();
        for (key, value) in pairs() {
            record.note(self.nested(&Escapes::strip(&old[key]), holder).1, Some(&old[value]), names);
        }
        let mut previous = Rule::Text;
        for (key, value) in pairs() {
            let name = Escapes::strip(&old[key.clone()]);
            let (inner, class) = self.nested(&name, holder);
            let class = match class {
                class if class.is_quiet() && pairs::is_oauth(&name) && is_oauth => Class::Secret,
                class if class.is_quiet() && pairs::is_oauth(&name) && in_url => Class::Opaque,
                class => class,
            };
            // What has no name after a password is the rest of it, after an `&` that nobody escaped.
            let is_tail = key.is_empty() && previous == Rule::Password && !in_url;
            let rule = if is_tail { previous } else { record.rule(inner, class, names, base) };
            previous = rule;
            form.part(key).unescaped(Escapes::Percent, |key| self.key(key, holder));
            // Where nothing was escaped, a `+` may be meant as itself, as in base64.
            let has_spaces = rule.is_searched() && [b'+', b'%'].iter().all(|sign| old[value.clone()].contains(sign));
            let mut read = |value: Text<'_>| {
                value.unescaped(Escapes::Percent, |value| self.field(value, &name, rule, Kind::String));
            };
            if has_spaces { form.part(value).with_spaces(read) } else { read(form.part(value)) }
        }
        // A secret that nobody escaped may span several parts.
        self.known_in_any_spelling(form, Kind::Name);
    }

    /// The rule of what holds a field such as `user[address][line1]`, and the class of its last name.
    pub(super) fn nested(&self, name: &[u8], mut holder: Rule) -> (Rule, Class) {
        let whole = self.rules.names.class(name);
        if let Some(&alias) = self.aliases.get(name).filter(|_| whole.is_quiet()) {
            return (holder, alias);
        }
        if !name.contains(&b'[') || matches!(whole, Class::Exempt | Class::Allowed | Class::Secret) {
            return (holder, whole);
        }
        let mut parts =
            name.split(|byte| matches!(byte, b'[' | b']')).filter(|part| !part.iter().all(u8::is_ascii_digit));
        let last = parts.next_back().unwrap_or_default();
        parts.for_each(|part| holder = self.rules.member(holder, part));
        (holder, self.rules.names.class(last))
    }
}
