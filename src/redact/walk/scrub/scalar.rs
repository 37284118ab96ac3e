//! One string or number under its rule. The rule says what it may be, and its looks say whether it is.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Dialect, Scrubber, http};
use crate::redact::detect::links::Link;
use crate::redact::detect::{cards, dates, looks, personal};
use crate::redact::json;
use crate::redact::rules::class::Class;
use crate::redact::rules::field::{Field, Verdict};
use crate::redact::rules::grammar;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::{Reach, Rule};
use crate::redact::rules::vocabulary::List;
use crate::redact::stand_in::derived::iso_date;
use crate::redact::stand_in::secret::{Kind, Side};
use crate::redact::text::{Escapes, Text, runs, trim};

const PANICKED: &str = "the redaction function panicked on it";

impl Scrubber<'_> {
    /// A scalar with the name that it goes by.
    pub(crate) fn field(&mut self, text: Text<'_>, name: &[u8], mut rule: Rule, kind: Kind) {
        if let Some(judge) = &self.rules.judge {
            let (name, value) = (String::from_utf8_lossy(name), String::from_utf8_lossy(text.old));
            match catch_unwind(AssertUnwindSafe(|| judge.0(Field { place: &self.place, name: &name, value: &value }))) {
                Ok(Verdict::Default) => {}
                Ok(Verdict::Keep) => rule = Rule::Exempt,
                Ok(Verdict::Secret) => return self.secret(text, Sort::Credential, Reason::Name),
                Err(_) => (self.trouble, rule) = (Some(PANICKED), Rule::Marked),
            }
        }
        if self.is_replacing() && rule.is_open() && looks::is_digits(text.old) {
            if let Some(length) = self.new_length(text.old, name).filter(|_| !self.sight.side.is_in()) {
                return self.put(text, length);
            }
            // A total of 100 is not the CVV 100. An id of six digits is too rare a coincidence, though.
            let may_be_chance = text.old.len() < if rule == Rule::Reference { 6 } else { Reach::LONG };
            if may_be_chance && self.shared.table.is_short_code(text.old) && grammar::mentions(name, List::Amount) {
                return;
            }
        }
        // A translation gives out `{"password": "Password"}`. That is still replaced if the flow was handed it.
        if matches!(rule, Rule::Secret | Rule::Password | Rule::PersonName | Rule::Street)
            && matches!(self.sight.side, Side::Out(_))
            && self.rules.base() == Rule::Text
            && grammar::is_caption(text.old, name)
        {
            rule = Rule::Text;
        }
        // A number is an id or an amount rather than a card, unless it goes by a name such as `number`.
        let is_plain_number = kind == Kind::Number && rule == Rule::Text;
        if is_plain_number
            && (text.old.len() < 13 || !matches!(self.rules.names.class(name), Class::Number | Class::Value))
        {
            return self.by_pattern_or_known(text, kind);
        }
        self.scalar(text, rule, kind);
    }

    /// The length that a replay gives in place of `digits`, if those are the length of a body that was packed again.
    fn new_length(&self, digits: &[u8], name: &[u8]) -> Option<Vec<u8>> {
        let length = str::from_utf8(digits).ok().filter(|_| !self.shared.lengths.is_empty())?.parse().ok()?;
        let new = self.shared.lengths.get(&length).filter(|_| grammar::mentions(name, List::Size))?;
        Some(new.to_string().into_bytes())
    }

    /// The message of an error or a panic.
    pub(crate) fn message(&mut self, mut text: Text<'_>, rule: Rule) {
        if rule.is_open() {
            return self.field(text, b"", rule, Kind::String);
        }
        self.field(text.all(), b"", rule, Kind::String);
        if !self.is_replacing() && !text.old.is_empty() {
            // A rebuilt error may display its own words, not the stand-in for them.
            self.shared.table.doubt(Escapes::strip(text.old).trim_ascii());
        }
    }

    pub(super) fn scalar(&mut self, mut text: Text<'_>, rule: Rule, kind: Kind) {
        match rule {
            Rule::Text | Rule::Thing | Rule::Named | Rule::AboutPerson | Rule::Login => self.text(text, kind),
            Rule::Label if kind == Kind::String && looks::is_wordlike(text.old) => self.text(text, Kind::Name),
            Rule::Label => self.text(text, kind),
            Rule::Reference => {
                if text.old.iter().all(|&byte| byte.is_ascii_digit() || cards::is_gap(byte)) && cards::any_in(text.old)
                {
                    self.exempt(text.old, Reason::Shape);
                }
                self.text(text, kind);
            }
            Rule::Exempt => {
                self.exempt(text.old, Reason::Shape);
                self.known_in_any_spelling(text.all(), kind);
                self.hide_echo(text, kind);
            }
            Rule::Ip => self.addresses(text),
            _ if json::is_document(text.old) => {
                self.inner_document(|this| _ = this.document(text, b"", rule, Dialect::Json));
            }
            Rule::Allowed => {
                self.exempt(text.old, Reason::Unlisted);
                self.text(text, kind);
            }
            Rule::Unlisted => self.unlisted(text, kind),
            // A payment's authorization has the same name.
            Rule::Authorization if looks::is_typed_id(text.old) && self.rules.base() != Rule::Unlisted => {
                self.text(text, kind)
            }
            Rule::Authorization => self.authorization(text, Sort::Credential),
            Rule::MarkedAuthorization => self.authorization(text, self.marked()),
            Rule::Signature => self.labelled(text, Sort::Credential),
            Rule::Cookies | Rule::SetCookie | Rule::MarkedCookies(_) => self.cookies(text, rule),

            // It is still replaced if the flow was handed the same text as a password.
            Rule::Secret | Rule::Password if !self.sight.side.is_in() && personal::is_verdict(text.old) => {
                self.text(text, kind)
            }
            // The members of a password's policy have no names that say so.
            Rule::Secret | Rule::Password if self.is_setting(text.old, rule, kind) => self.text(text, kind),
            Rule::Secret | Rule::Returned => self.credential(text, Sort::Credential),
            Rule::Password => self.credential(text, Sort::Password),
            Rule::Marked => self.credential(text, self.marked()),
            Rule::Drawn => self.secret(text, Sort::Local, Reason::Name),
            Rule::BirthPart(date, part) => self.birth_part(text, date, part),
            _ => match Escapes::outermost(text.old) {
                Some(escapes) => self.deeper(|this| text.unescaped(escapes, |text| this.scalar(text, rule, kind))),
                None => self.by_looks(text, rule, kind),
            },
        }
    }

    /// Whether a value under a secret's name is a mask, a count such as `3`, or a label such as `enabled`. A password
    /// may be any word.
    fn is_setting(&self, value: &[u8], rule: Rule, kind: Kind) -> bool {
        let is_count = kind == Kind::Number && value.len() <= 2;
        let is_label = rule == Rule::Secret && List::Setting.has(value);
        self.rules.base() != Rule::Unlisted && (is_count || is_label || looks::is_mask(value))
    }

    /// The sort of a marked value here. What a command answered has not come in anywhere else.
    pub(super) fn marked(&self) -> Sort {
        if matches!(self.sight.side, Side::In(1..)) { Sort::Answer } else { Sort::Marked }
    }

    fn unlisted(&mut self, mut text: Text<'_>, kind: Kind) {
        self.secret(text.all(), Sort::Other, Reason::Unlisted);
        if !self.is_replacing() {
            self.text(text, kind);
        }
    }

    fn credential(&mut self, text: Text<'_>, sort: Sort) {
        match http::scheme(text.old) {
            Some(scheme) if http::is_common_scheme(scheme) => self.authorization(text, sort),
            _ => self.secret(text, sort, Reason::Name),
        }
    }

    /// A scalar with no escapes, whose name says only what it may be.
    fn by_looks(&mut self, mut text: Text<'_>, rule: Rule, kind: Kind) {
        let (all, old) = (text.old, text.old.trim_ascii());
        // A pattern for SQL's `LIKE`.
        if rule == Rule::PersonName && old.starts_with(b"%") {
            return self.by_looks(
                text.part(trim(all, 0..all.len(), |byte| byte == b'%' || byte.is_ascii_whitespace())),
                rule,
                kind,
            );
        }
        let is_id = || looks::is_typed_id(old);
        let is_short_number =
            |least| looks::is_digits(old) && old.len() < least || old.contains(&b'.') && kind == Kind::Number;
        let sort = match rule {
            // A setting such as `no` stays, but with a capital it may be a person's name.
            _ if List::Setting.has(old) && !(rule == Rule::PersonName && personal::starts_name(old[0])) => None,
            Rule::Token | Rule::Session if is_id() => None,
            Rule::Token => (old.len() >= 6 && !looks::is_uuid(old) && !is_short_number(6)).then_some(Sort::Credential),
            // A `session` may also be a conference's, and its title is no credential.
            Rule::Session => (!is_short_number(10) && !personal::is_full_name(old)).then_some(Sort::Credential),
            Rule::Link if looks::is_uuid(old) => Some(Sort::Credential),
            Rule::Card => {
                personal::is_number(old, if kind == Kind::Number { 12 } else { 8 }).then_some(Sort::Credential)
            }
            Rule::Person => personal::is_full_name(old).then_some(Sort::Name),
            Rule::Party if kind != Kind::Number && personal::is_bare_phone(old) => Some(Sort::Phone),
            Rule::Party => personal::is_name_of_person(old).then_some(Sort::Name),
            Rule::Email => (kind == Kind::String && personal::is_mistyped_email(old)).then_some(Sort::Email),
            Rule::Account => (personal::iban_at(old, 0) == Some(0..old.len())).then_some(Sort::Other),
            Rule::Birth if dates::is_unset(old) => None,
            Rule::PersonName => personal::is_name(old).then_some(Sort::Name),
            // A long number is where a message or a payment is sent.
            Rule::Address => (personal::is_street(old) || !old.starts_with(b"+") && personal::is_number(old, 10))
                .then_some(Sort::Other),
            Rule::Street => (!personal::is_complaint(old)).then_some(Sort::Other),
            Rule::Coordinate => (json::is_valid(old) && old.iter().rev().position(|&byte| byte == b'.') > Some(1))
                .then_some(Sort::Coordinate),
            Rule::Birth => (old.len() > 4 && old.iter().any(u8::is_ascii_digit) && !personal::is_complaint(old))
                .then_some(Sort::Birth),
            Rule::Bank => (personal::is_number(old, 5) || personal::is_code(old)).then_some(Sort::Other),
            Rule::Identifier => {
                let has_digit = old.iter().any(u8::is_ascii_digit);
                (has_digit && !is_id() && !is_short_number(3) && !personal::is_complaint(old)).then_some(Sort::Other)
            }
            _ => None,
        };
        match sort {
            Some(Sort::Credential) => self.credential(text, Sort::Credential),
            Some(Sort::Birth) if looks::is_timestamp(all) => self.secret(text.part(0..10), Sort::Birth, Reason::Name),
            Some(Sort::Coordinate) => {
                self.secret(text.part(trim(all, 0..all.len(), |byte| byte == b'-')), Sort::Coordinate, Reason::Name)
            }
            Some(sort) => self.secret(text, sort, Reason::Name),
            None if self.rules.base() == Rule::Unlisted => self.unlisted(text, kind),
            None => {
                self.parts_by_looks(text.all(), rule, kind);
                self.text(text, kind);
            }
        }
    }

    /// The secrets that are only a part of their value.
    fn parts_by_looks(&mut self, mut text: Text<'_>, rule: Rule, kind: Kind) {
        let old = text.old;
        let is_sentence = || memchr::memchr_iter(b' ', old).any(|at| !old[..at].ends_with(b","));
        match rule {
            Rule::Phone => {
                personal::phones(old).for_each(|phone| self.secret(text.part(phone), Sort::Phone, Reason::Name))
            }
            Rule::PersonName if !looks::is_mask(old) => {
                personal::decorated_names(old).for_each(|name| self.secret(text.part(name), Sort::Name, Reason::Name))
            }
            Rule::Webhook => Link::Webhook
                .tokens(old)
                .for_each(|token| self.secret(text.part(token), Sort::Credential, Reason::Name)),
            // A cache's key is built from a constant and a value, as `session:k3j5h2g8f1` is. A header may list some.
            Rule::Opaque | Rule::Link if kind != Kind::Number && !is_sentence() && !old.starts_with(b"http") => {
                for part in
                    runs(old, |byte| !b":|, ".contains(&byte)).filter(|part| looks::is_random(&old[part.clone()]))
                {
                    self.secret(text.part(part), Sort::Credential, Reason::Name);
                }
            }
            _ => {}
        }
    }

    /// One number of a birth date. The date is hidden as a whole, and the number is taken from its stand-in.
    fn birth_part(&mut self, text: Text<'_>, mut date: [u16; 3], part: u8) {
        // A birthday without a year has no age to keep.
        date[0] = if date[0] == 0 { 2000 } else { date[0] };
        let old = iso_date(date);
        let mut new = old.clone();
        self.secret(Text { old: &old, new: &mut new }, Sort::Birth, Reason::Name);
        let digits = &new[[0..4, 5..7, 8..10][usize::from(part)].clone()];
        if let Some(start) = digits.len().checked_sub(text.old.len()).filter(|_| looks::is_digits(text.old)) {
            text.new.copy_from_slice(&digits[start..]);
        }
    }
}
