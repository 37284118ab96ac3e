//! The small languages of HTTP headers: credentials, signatures, cookies and addresses.

use super::Scrubber;
use super::url::split_pair;
use crate::redact::detect::{looks, personal};
use crate::redact::rules::class::Class;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Rule;
use crate::redact::rules::vocabulary::List;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::{Escapes, Text, run_end, runs, trim};

/// The word before the credentials in the value of an authorization header.
pub(super) fn scheme(text: &[u8]) -> Option<&[u8]> {
    let end = run_end(text, 0, |byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_word = (1..=20).contains(&end) && text[..end].iter().take(3).all(u8::is_ascii_alphabetic);
    (is_word && text.get(end) == Some(&b' ')).then(|| &text[..end])
}

pub(super) fn is_common_scheme(scheme: &[u8]) -> bool {
    scheme.eq_ignore_ascii_case(b"bearer") || scheme.eq_ignore_ascii_case(b"basic")
}

/// The length of a label such as `sha256=` or `v1,` at the start of `text`. The padding of base64 follows no label.
fn label(text: &[u8]) -> Option<usize> {
    let end = run_end(text, 0, |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    let has_value = text.get(end + 1).is_some_and(|&next| next != b'=');
    (text.get(end) == Some(&b'=') && end <= 24 && text[0].is_ascii_alphabetic() && has_value).then_some(end + 1)
}

impl Scrubber<'_> {
    pub(super) fn authorization(&mut self, mut text: Text<'_>, sort: Sort) {
        let old = text.old;
        match scheme(old) {
            Some(scheme) if is_common_scheme(scheme) => {
                self.secret(text.part(scheme.len()..old.len()), sort, Reason::Name)
            }
            Some(scheme) => self.labelled(text.part(scheme.len()..old.len()), sort),

            None => self.secret(text, sort, Reason::Name),
        }
    }

    /// A secret that may have labels, as `t=1790000000,v1=5257a8` has. The flow finds its way by those.
    pub(super) fn labelled(&mut self, mut text: Text<'_>, sort: Sort) {
        let old = text.old;
        let start = old.trim_ascii_start();
        if label(start).is_none() && !matches!(start, [b'v', b'0'..=b'9', b',', ..]) {
            return self.secret(text, sort, Reason::Name);
        }
        for part in runs(old, |byte| !matches!(byte, b',' | b' '))
            .filter(|part| !matches!(old[part.clone()], [b'v', b'0'..=b'9']))
        {
            let length = label(&old[part.clone()]).unwrap_or(0);
            let name = &old[part.start..part.start + length.saturating_sub(1)];
            let value = trim(old, part.start + length..part.end, |byte| byte == b'"');
            let is_time = matches!(name, b"t" | b"ts") && looks::is_digits(&old[value.clone()]);
            if !is_time && !matches!(self.rules.names.class(name), Class::Time | Class::State) {
                self.secret(text.part(value), sort, Reason::Name);
            }
        }
    }

    pub(super) fn cookies(&mut self, mut text: Text<'_>, holder: Rule) {
        let (old, base) = (text.old, self.rules.base());
        for (index, pair) in runs(old, |byte| byte != b';').enumerate() {
            let (name, value) = match split_pair(old, pair.clone()) {
                // The padding of base64 follows no name.
                (_, value) if pair.len() > 20 && old[value.clone()].iter().all(|&byte| byte == b'=') => (0..0, pair),
                split => split,
            };
            let value = trim(old, value, |byte| matches!(byte, b' ' | b'"'));
            let is_attribute = index > 0 && matches!(holder, Rule::SetCookie | Rule::MarkedCookies(true));
            // Such a cookie comes with most requests, and means nothing elsewhere: `logged_in=1`, `sid=deleted`.
            let is_setting = value.len() < 3 || List::Setting.has(&old[value.clone()]);
            let rule = match self.rules.names.class_of_cookie(&old[name.clone()]) {
                _ if is_attribute => Rule::Text,
                Class::Exempt => Rule::Exempt,
                _ if is_setting => base,
                // tower-http flags the whole header, so the flag says little about a short cookie such as `lang=de`.
                Class::Opaque if matches!(holder, Rule::MarkedCookies(_)) && value.len() >= 6 => Rule::Secret,
                _ if name.is_empty() => Rule::Secret,
                class => base.member(class, base),
            };
            let kind = if is_attribute { Kind::Name } else { Kind::String };
            self.text(text.part(name), Kind::Name);
            self.deeper(|this| text.part(value).unescaped(Escapes::Percent, |value| this.scalar(value, rule, kind)));
        }
    }

    pub(super) fn addresses(&mut self, mut text: Text<'_>) {
        let old = text.old;
        personal::addresses(old).for_each(|address| self.secret(text.part(address), Sort::Other, Reason::Name));
        if personal::address(old).is_none() {
            self.deeper(|this| this.scalar(text, this.rules.base(), Kind::String));
        }
    }
}
