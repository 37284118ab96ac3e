//! What the members of one record say about each other.
//!
//! A record is a JSON object, a form, a row, an XML element or a protobuf message. Its `name` is a person's if it also
//! has an email address, and its `value` is secret if its `name` is `password`. A reader first [notes](Record::note)
//! every member, since their order means nothing, and then asks for the [rule](Record::rule) of each.

use super::class::Class;
use super::names::{MAX_LABEL, Names};
use super::treatment::Rule;
use crate::redact::detect::{cards, personal, shapes};
use crate::redact::escapes::Escapes;

#[derive(Clone, Copy, Default)]
pub(crate) struct Record<'a> {
    /// The values of its `name`, its `key` and its `type` or `path`, any of which may name its `value`.
    labels: [&'a [u8]; 3],
    has_value: bool,
    /// Whether its value is an object or a list, as an event's `data` is.
    has_payload: bool,
    is_person: bool,
    /// Whether it has an email address under another name, such as `login`.
    has_email: bool,
    has_street: bool,
    has_bank: bool,
    has_number: bool,
    /// Whether its `number` is a card's, if perhaps a mistyped one.
    has_card: bool,
    /// Its year, month and day, or 0.
    date: [u16; 3],
    /// Whether their own names say that they are a birth date.
    is_birth: bool,
}

impl<'a> Record<'a> {
    /// Notes a member. `value` is `None` for one that holds others.
    #[inline]
    pub(crate) fn note(&mut self, class: Class, value: Option<&'a [u8]>, names: &Names) {
        let text = value.unwrap_or_default();
        match class {
            // Under escapes a character takes up to six bytes.
            Class::Name | Class::Key | Class::Tag | Class::Path if text.len() > 6 * MAX_LABEL => {}
            Class::Name => self.labels[0] = text,
            Class::Key => self.labels[1] = text,
            Class::Tag | Class::Path if self.labels[2].is_empty() || names.class_of_label(text).is_some() => {
                self.labels[2] = text
            }
            Class::Value => (self.has_value, self.has_payload) = (true, value.is_none()),
            Class::Email => self.is_person |= Escapes::strip(text).contains(&b'@'),
            Class::Phone => self.is_person = true,
            Class::Street | Class::Address if value.is_none_or(personal::is_street) => {
                (self.is_person, self.has_street) = (true, true);
            }
            Class::Bank | Class::Identifier => self.has_bank = true,
            Class::Number | Class::Secret => {
                self.has_number = true;
                self.has_card |= class == Class::Number && cards::is_shaped(text);
            }
            _ => {}
        }
        // A `to` or a `from` is someone else's.
        let may_be_email = || {
            (6..=6 * personal::MAX_EMAIL).contains(&text.len()) && memchr::memchr3(b'@', b'\\', b'%', text).is_some()
        };
        if class != Class::Party && !self.is_person && may_be_email() {
            self.has_email |= shapes::is_email(&Escapes::strip(text));
        }
        if let Some(part) = date_part(class) {
            let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
            self.date[usize::from(part)] = number.unwrap_or(self.date[usize::from(part)]);
            self.is_birth |= class.is_personal() && number.is_some();
            self.is_person |= class.is_personal();
        }
    }

    /// The rule for a member whose name has `class`, where the record itself is under `holder`.
    #[inline]
    pub(crate) fn rule(&self, holder: Rule, class: Class, names: &Names, base: Rule) -> Rule {
        let is_free = !matches!(holder, Rule::Marked | Rule::Exempt);
        let hides_personal_data = is_free && !names.keeps_personal_data;
        match class {
            Class::Value => holder.member(self.label(names).unwrap_or(class), base),
            Class::Name if self.has_value && self.label(names).is_some() => holder.member(Class::Tag, base),
            // A comment has a `name`, an `email` and a `content`, and is no pair.
            Class::Name if self.has_value && !self.is_person => match holder {
                Rule::Person | Rule::AboutPerson if hides_personal_data => Rule::Person,
                _ => holder.member(Class::Detail, base),
            },
            Class::Key if self.has_value && is_free => Rule::Opaque,
            Class::Number if self.has_card && holder.is_undecided() && holder != Rule::Reference => Rule::Card,
            _ if !hides_personal_data => holder.member(class, base),
            Class::Name | Class::NamePart if self.is_person && holder != Rule::Thing => Rule::PersonName,
            Class::Name if self.has_number && holder == Rule::Card => Rule::PersonName,
            Class::Name if self.has_email && holder.member(class, base) == Rule::Named && holder != Rule::Thing => {
                Rule::Party
            }
            Class::Coordinate if self.has_street => Rule::Coordinate,
            Class::Account if self.has_bank => Rule::Bank,
            _ => match date_part(class) {
                Some(part) if (holder == Rule::Birth || self.is_birth && class.is_personal()) && self.has_date() => {
                    Rule::BirthPart(self.date, part)
                }
                _ => holder.member(class, base),
            },
        }
    }

    /// The rule for the text of an XML element, which an attribute may name.
    pub(crate) fn rule_of_text(&self, own: Rule, names: &Names, base: Rule) -> Rule {
        self.label(names).map_or(own, |label| own.member(label, base))
    }

    pub(crate) fn has_value(&self) -> bool {
        self.has_value
    }

    /// What its `key` says about the value that it looks up, if it does not hold that itself.
    pub(crate) fn key(&self, names: &Names) -> Option<Class> {
        (!self.has_value && !self.labels[1].is_empty()).then(|| names.class_of_label(self.labels[1]))?
    }

    /// What the record's labels say about its value.
    fn label(&self, names: &Names) -> Option<Class> {
        // The `data` of a `password_changed` is no password.
        let last_word =
            self.labels[2].rsplit(|byte| matches!(byte, b'_' | b'.' | b'-' | b'/')).next().unwrap_or_default();
        let is_event = self.has_payload && names.class_of_label(last_word).is_none();
        let labels = self.labels[..if is_event { 2 } else { 3 }].iter().filter(|label| !label.is_empty());
        labels.filter_map(|label| names.class_of_label(&Escapes::strip(label))).next()
    }

    fn has_date(&self) -> bool {
        let [year, month, day] = self.date;
        (year == 0 || (1000..=9999).contains(&year)) && (1..=12).contains(&month) && (1..=31).contains(&day)
    }
}

fn date_part(class: Class) -> Option<u8> {
    match class {
        Class::Year | Class::BirthYear => Some(0),
        Class::Month | Class::BirthMonth => Some(1),
        Class::Day | Class::Birth => Some(2),
        _ => None,
    }
}
