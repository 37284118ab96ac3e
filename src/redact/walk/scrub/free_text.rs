//! Text that may hold secrets: after their names, by their shapes, or as found elsewhere in the run.

use std::mem;
use std::ops::Range;

use super::{Dialect, Scrubber};
use crate::redact::detect::code::{self, Form, Language};
use crate::redact::detect::links::Link;
use crate::redact::detect::pairs::{self, Pair};
use crate::redact::detect::shapes::{self, Prefixed};
use crate::redact::detect::{cards, encoded, looks, personal};
use crate::redact::formats::{media, table};
use crate::redact::json;
use crate::redact::rules::record::Record;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::{Kind, Side};
use crate::redact::text::{Escapes, Text};

impl Scrubber<'_> {
    pub(crate) fn text(&mut self, mut text: Text<'_>, kind: Kind) {
        let old = text.old;
        if matches!(kind, Kind::String | Kind::Bytes) && old.len() >= 2 {
            if let Some(copy) = self.copy_of(old).filter(|copy| copy.len() == old.len()) {
                return self.put(text, copy);
            }
            if self.embedded(text.all()) {
                // The whole document may be a secret elsewhere.
                return self.known(text, Kind::Name);
            }
        }
        self.prose(text, kind);
    }

    /// Reads `text` as JSON, markup, a vCard, a query or a table, and says whether it is one of them.
    fn embedded(&mut self, text: Text<'_>) -> bool {
        let old = text.old;
        if json::is_document(old) {
            self.inner_document(|this| _ = this.document(text, b"", Rule::Text, Dialect::Json));
        } else if media::is_markup(old) && old.trim_ascii_end().ends_with(b">") {
            self.inner_document(|this| {
                if media::is_html(old) { this.html(text, Rule::Text) } else { this.xml(text, Rule::Text) }
            });
        } else if media::is_directory(old) {
            self.inner_document(|this| this.directory(text, Rule::Text));
        } else if let Some(language) = (old.len() >= 8).then(|| code::language(old)).flatten() {
            self.inner_document(|this| this.code(text, language));
        } else if let Some(delimiter) = self.table_with_secrets(old) {
            self.inner_document(|this| this.apparent_table(text, delimiter, Rule::Text));
        } else {
            return false;
        }
        true
    }

    /// The delimiter of `text`, if it is a table and a column's name says that it is secret.
    fn table_with_secrets(&self, text: &[u8]) -> Option<u8> {
        // Most strings have one line, and this rules them out quickly.
        memchr::memchr(b'\n', text).filter(|_| !self.has_read_table)?;
        table::sniff_private(text, |name| self.rules.names.is_private(name))
    }

    /// Text that is no document.
    pub(super) fn prose(&mut self, mut text: Text<'_>, kind: Kind) {
        let old = text.old;
        let is_part = mem::replace(&mut self.is_inside_text, true);
        // The secrets with a name come first, since escapes hide the characters that would end them.
        if Escapes::outermost(old).is_some() || self.rules.suspect(old, || false) {
            let mut done = 0;
            for separator in memchr::memchr2_iter(b'=', b':', old) {
                let pair = if separator < done { None } else { pairs::after(old, separator, &self.rules.names) };
                if let Some(pair) = pair {
                    let taken = self.pair(&mut text, pair);
                    self.by_shape(text.part(done..taken.start), kind);
                    done = taken.end;
                }
            }
            self.by_shape(text.part(done..old.len()), kind);
        }
        self.by_pattern_or_known(text.all(), kind);
        self.is_inside_text = is_part;
        self.hide_echo(text, kind);
    }

    /// Hides all of `text` if a password that is a plain word still stands in it. A stand-in for that word alone would
    /// give the password away: `eecfvxmg is not correct`.
    #[inline]
    pub(super) fn hide_echo(&mut self, text: Text<'_>, kind: Kind) {
        let table = &self.shared.table;
        if table.has_plain_password
            && kind == Kind::String
            && !self.is_inside_text
            && table.has_plain_password_inside(&Escapes::strip(text.new))
        {
            text.new.copy_from_slice(text.old);
            self.secret(text, Sort::Echo, Reason::Name);
        }
    }

    pub(super) fn by_pattern_or_known(&mut self, mut text: Text<'_>, kind: Kind) {
        for pattern in &self.rules.patterns {
            for found in pattern.captures_iter(text.old).filter_map(|groups| groups.get(1).or(groups.get(0))) {
                self.secret(text.part(found.range()), Sort::Other, Reason::Shape);
            }
        }
        self.known(text, kind);
    }

    fn pair(&mut self, text: &mut Text<'_>, pair: Pair) -> Range<usize> {
        match pair {
            Pair::Named(class, value) => {
                let rule = Rule::Text.member(class, Rule::Text);
                self.deeper(|this| this.scalar(text.part(value.clone()), rule, Kind::String));
                value
            }
            Pair::Credentials(user, password) => {
                // A user name alone, as in `ssh://git@host`, is a secret only if it is really a token.
                if !password.is_empty() || looks::is_opaque(&text.old[user.clone()]) {
                    self.secret(text.part(user.clone()), Sort::Local, Reason::Name);
                }
                self.secret(text.part(password.clone()), Sort::Password, Reason::Name);
                user.start..password.end
            }
        }
    }

    fn by_shape(&mut self, mut text: Text<'_>, kind: Kind) {
        if let Some(escapes) = Escapes::outermost(text.old) {
            return self.deeper(|this| text.unescaped(escapes, |text| this.text(text, kind)));
        }
        self.shapes(text.all());
    }

    pub(super) fn shapes(&mut self, mut text: Text<'_>) {
        let old = text.old;
        cards::find(old).for_each(|card| self.secret(text.part(card), Sort::Other, Reason::Shape));
        Link::Any.tokens(old).for_each(|token| self.secret(text.part(token), Sort::Credential, Reason::Shape));
        if !self.rules.names.keeps_personal_data {
            for email in memchr::memchr_iter(b'@', old).filter_map(|at| shapes::email(old, at)) {
                if let Some(name) = personal::name_before_email(old, email.start) {
                    self.secret(text.part(name), Sort::Name, Reason::Shape);
                }
                // It is still replaced if the flow was handed it.
                if !(matches!(self.sight.side, Side::Out(_)) && personal::is_example(&old[email.clone()])) {
                    self.secret(text.part(email), Sort::Email, Reason::Shape);
                }
            }
            for address in memchr::memchr_iter(b'I', old).filter_map(|at| personal::address_after(old, at)) {
                self.secret(text.part(address), Sort::Other, Reason::Shape);
            }
            let announced = memchr::memchr_iter(b'I', old).filter(|&at| old[at..].starts_with(b"IBAN "));
            for iban in announced.filter_map(|at| personal::iban_at(old, at + 5)) {
                self.secret(text.part(iban), Sort::Other, Reason::Shape);
            }
            let number_at = |at: usize| {
                if old[at] == b'+' { personal::phone_at(old, at) } else { personal::american_number_at(old, at) }
            };
            let mut done = 0;
            for number in memchr::memchr2_iter(b'+', b'-', old)
                .filter_map(number_at)
                .filter(|number| mem::replace(&mut done, number.end) <= number.start)
            {
                let is_ssn = number.len() == personal::SSN.len() && old[number.start] != b'+';
                self.secret(text.part(number), if is_ssn { Sort::Other } else { Sort::Phone }, Reason::Shape);
            }
        }
        // Each stretch is opened once: not the parts of a JWT, nor a prefix in the middle of long base64.
        let (mut runs, mut done) = (encoded::long_runs(old).peekable(), 0);
        let mut prefixed = shapes::prefixed(old).peekable();
        loop {
            let next = prefixed.peek().map_or(usize::MAX, |found| found.range().start);
            match runs.next_if(|run| run.start < next).map(Prefixed::Encoded).or_else(|| prefixed.next()) {
                None => break,
                Some(Prefixed::Secret(range)) => {
                    done = done.max(range.end);
                    self.secret(text.part(range), Sort::Credential, Reason::Shape);
                }
                Some(Prefixed::Encoded(range)) if range.start >= done => {
                    done = range.end;
                    self.encoded(text.part(range.clone()), old[..range.start].ends_with(b";base64,"));
                }
                Some(_) => {}
            }
        }
    }

    /// A query or a script, of which only the literals are data.
    pub(super) fn code(&mut self, mut text: Text<'_>, language: Language) {
        let (old, names, base) = (text.old, &self.rules.names, self.rules.base());
        let mut literals = code::literals(old, language);
        literals.retain(|literal| literal.form != Form::Placeholder);
        self.note_variables(old);
        let mut record = Record::default();
        for literal in &literals {
            record.note(names.class(&old[literal.name.clone()]), Some(&old[literal.value.clone()]), names);
        }
        let mut done = 0;
        for literal in literals {
            self.program(text.part(done..literal.value.start));
            done = literal.value.end;
            let (name, value) = (&old[literal.name], text.part(literal.value));
            // The literals of a long script are no one record.
            let record = if language == Language::Sql || old.len() < 4096 { record } else { Record::default() };
            let rule = record.rule(base, names.class(name), names, base);
            match literal.form {
                Form::Quoted(escapes) => value.unescaped(escapes, |value| self.field(value, name, rule, Kind::String)),
                _ => self.field(value, name, rule, Kind::Number),
            }
        }
        self.program(text.part(done..old.len()));
    }

    /// Notes what the arguments of a GraphQL query say about its variables.
    pub(super) fn note_variables(&mut self, query: &[u8]) {
        let classes = code::variables(query).map(|(argument, variable)| (variable, self.rules.names.class(argument)));
        self.aliases.extend(classes.filter(|(_, class)| class.can_label()).map(|(name, class)| (name.to_vec(), class)));
    }

    /// What stands between literals. A comment there may still have a key or an address in it.
    fn program(&mut self, mut text: Text<'_>) {
        self.shapes(text.all());
        self.by_pattern_or_known(text, Kind::Name);
    }
}
