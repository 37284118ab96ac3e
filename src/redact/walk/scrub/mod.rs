//! Reads one value of a run closely. The same code runs twice: to find the secrets, and then to replace them.

mod document;
mod http;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) use self::document::Dialect;
pub(crate) use self::http::has_opaque_segment;
use crate::redact::config::Rules;
use crate::redact::detect::pairs::{self, Pair};
use crate::redact::detect::{cards, screen, shapes};
use crate::redact::json;
use crate::redact::rules::field::{Field, Verdict};
use crate::redact::rules::treatment::{Reach, Reason, Rule};
use crate::redact::rules::vocabulary::Class;
use crate::redact::stand_in::table::{SecretTable, Side, Sight};
use crate::redact::text::{Escapes, MAX_LAYERS, Text, trim, words};

const TOO_DEEP: &str = "it has more than 16 layers of escapes and embedded JSON, so redaction cannot inspect it";
const TOO_REPETITIVE: &str = "it is too repetitive for redaction to search";
const PANICKED: &str = "the redaction function panicked on it";
const UNSTEADY: &str = "the redaction function gave two verdicts on it";

/// Which of the two readings this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Find,
    Replace,
}

/// What a piece of text is in the value that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    String,
    Number,
    /// A key, or the name of a parameter or a step.
    Name,
}

pub(crate) struct Scrubber<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) table: &'a mut SecretTable,
    pub(crate) turn: Turn,
    pub(crate) sight: Sight,
    /// The place in words, if the user's function needs it.
    pub(crate) place: String,
    pub(crate) layers: usize,
    /// Why the value must be withheld, if it must.
    pub(crate) trouble: Option<&'static str>,
}

impl Scrubber<'_> {
    /// A scalar with the name that it goes by.
    pub(crate) fn field(&mut self, text: Text<'_>, name: &[u8], mut rule: Rule, kind: Kind) {
        if let Some(judge) = &self.rules.judge {
            let (name, value) = (String::from_utf8_lossy(name), String::from_utf8_lossy(text.old));
            match catch_unwind(AssertUnwindSafe(|| judge.0(Field { place: &self.place, name: &name, value: &value }))) {
                Ok(Verdict::Default) => {}
                Ok(Verdict::Keep) => rule = Rule::Exempt,
                Ok(Verdict::Secret) => return self.secret(text, Reason::Name, Reach::of),
                Err(_) => (self.trouble, rule) = (Some(PANICKED), Rule::Marked),
            }
        }
        // A number is an id or an amount rather than a card, unless it goes by a name such as `number`.
        if kind == Kind::Number && rule == Rule::Text && self.rules.names.class(name) != Class::Substance {
            return self.by_pattern_or_known(text, kind);
        }
        self.scalar(text, rule, kind);
    }

    /// The message of an error or a panic.
    pub(crate) fn message(&mut self, mut text: Text<'_>, rule: Rule) {
        self.field(text.all(), b"", rule, Kind::String);
        if !rule.is_open() && self.turn == Turn::Find && !text.old.is_empty() {
            // A rebuilt error may display its own words, not the stand-in for them.
            let message = Escapes::strip(text.old);
            self.table.doubt(message.trim_ascii());
        }
    }

    fn scalar(&mut self, text: Text<'_>, rule: Rule, kind: Kind) {
        match rule {
            Rule::Text => self.text(text, kind),
            Rule::Opaque if kind == Kind::Number || !shapes::is_opaque(&Escapes::strip(text.old)) => {
                self.text(text, kind);
            }
            Rule::Reference if text.old.iter().all(|&byte| byte.is_ascii_digit() || cards::is_gap(byte)) => {
                if cards::any_in(text.old) {
                    self.exempt(text.old, Reason::Shape);
                }
                self.text(text, kind);
            }
            Rule::Reference => self.text(text, kind),
            Rule::Exempt => {
                self.exempt(text.old, Reason::Shape);
                self.known_in_any_spelling(text, kind);
            }
            Rule::Address => self.addresses(text),
            _ if json::is_document(text.old) => self.embedded(text, rule),
            Rule::Allowed => {
                self.exempt(text.old, Reason::Unlisted);
                self.text(text, kind);
            }
            Rule::Authorization => self.authorization(text),
            Rule::Cookies | Rule::SetCookie => self.cookies(text, rule),
            Rule::Cookie => self.secret(text, Reason::Name, Reach::of_cookie),
            Rule::Unlisted => {
                let mut text = text;
                self.secret(text.all(), Reason::Unlisted, Reach::of);
                self.text(text, kind);
            }
            Rule::Opaque | Rule::Secret | Rule::Session | Rule::Card | Rule::Marked => match http::scheme(text.old) {
                Some(scheme) if http::is_common_scheme(scheme) => self.authorization(text),
                _ => self.secret(text, Reason::Name, Reach::of),
            },
        }
    }

    fn exempt(&mut self, text: &[u8], despite: Reason) {
        if self.turn == Turn::Find {
            self.table.exempt(&Escapes::strip(text), despite);
        }
    }

    /// Goes one layer down, unless that is too deep.
    fn deeper(&mut self, read: impl FnOnce(&mut Self)) {
        if self.layers == MAX_LAYERS {
            self.trouble = Some(TOO_DEEP);
        } else if self.trouble != Some(TOO_DEEP) {
            self.layers += 1;
            read(self);
            self.layers -= 1;
        }
    }

    fn embedded(&mut self, text: Text<'_>, rule: Rule) {
        self.deeper(|this| this.document(text, b"", rule, Dialect::Json));
    }

    /// Text that is secret as a whole.
    fn secret(&mut self, mut text: Text<'_>, reason: Reason, reach: fn(&[u8]) -> Reach) {
        if let Some(escapes) = Escapes::outermost(text.old) {
            return self.deeper(|this| text.unescaped(escapes, |text| this.secret(text, reason, reach)));
        }
        let text = text.part(trim(text.old, 0..text.old.len(), |byte| byte.is_ascii_whitespace()));
        if matches!(text.old, b"" | b"true" | b"false" | b"null") || shapes::is_timestamp(text.old) {
            return;
        }
        if self.turn == Turn::Replace {
            match self.table.number(text.old) {
                Some(number) => self.replace(number, text, false),
                None if self.rules.judge.is_some() => self.trouble = Some(UNSTEADY),
                // Only stand-ins are being drawn again, and this is none.
                None => {}
            }
        } else if self.table.add(text.old, reason, reach(text.old)) && reason == Reason::Name {
            // The password in a secret URL or sentence may turn up alone.
            if self.layers < 4 && memchr::memchr2(b':', b' ', text.old).is_some() {
                self.deeper(|this| this.text(text, Kind::String));
            }
        }
    }

    fn replace(&mut self, number: usize, text: Text<'_>, doubtful: bool) {
        self.table.write(number, text);
        self.table.saw(number, self.sight, doubtful);
    }

    /// Text that may hold secrets.
    pub(crate) fn text(&mut self, mut text: Text<'_>, kind: Kind) {
        let has_escapes = Escapes::outermost(text.old).is_some();
        let is_suspect = has_escapes || screen::suspects(text.old, &self.rules.names);
        if kind == Kind::String && json::is_document(text.old) {
            self.embedded(text.all(), Rule::Text);
            // The whole document may be a secret elsewhere.
            return self.known(text, Kind::Name);
        }
        // The secrets with a name come first, since escapes hide the characters that would end them.
        let mut done = 0;
        if is_suspect {
            for separator in memchr::memchr2_iter(b'=', b':', text.old) {
                let pair = if separator < done { None } else { pairs::after(text.old, separator, &self.rules.names) };
                if let Some(pair) = pair {
                    let taken = self.pair(&mut text, pair);
                    self.between_pairs(text.part(done..taken.start), kind);
                    done = taken.end;
                }
            }
            self.between_pairs(text.part(done..text.old.len()), kind);
        }
        self.by_pattern_or_known(text, kind);
    }

    fn by_pattern_or_known(&mut self, mut text: Text<'_>, kind: Kind) {
        for pattern in &self.rules.patterns {
            for found in pattern.captures_iter(text.old).filter_map(|groups| groups.get(1).or(groups.get(0))) {
                self.secret(text.part(found.range()), Reason::Shape, Reach::of);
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
                // A user name is often a word such as `postgres`, which means something else elsewhere.
                let reach = |user: &[u8]| if shapes::is_opaque(user) { Reach::Anywhere } else { Reach::Here };
                self.secret(text.part(user.clone()), Reason::Name, reach);
                self.secret(text.part(password.clone()), Reason::Name, Reach::of);
                user.start..password.end
            }
        }
    }

    fn between_pairs(&mut self, mut text: Text<'_>, kind: Kind) {
        if let Some(escapes) = Escapes::outermost(text.old) {
            return self.deeper(|this| text.unescaped(escapes, |text| this.text(text, kind)));
        }
        let old = text.old;
        let emails = memchr::memchr_iter(b'@', old).filter_map(|at| shapes::email(old, at));
        for range in cards::find(old).chain(emails).chain(shapes::prefixed(old)) {
            self.secret(text.part(range), Reason::Shape, Reach::of);
        }
    }

    pub(crate) fn known_in_any_spelling(&mut self, mut text: Text<'_>, kind: Kind) {
        if let Some(escapes) = Escapes::outermost(text.old).filter(|_| self.turn == Turn::Replace) {
            self.deeper(|this| text.all().unescaped(escapes, |text| this.known_in_any_spelling(text, kind)));
        }
        self.known(text, kind);
    }

    /// Replaces the secrets that were found anywhere in the run.
    fn known(&mut self, mut text: Text<'_>, kind: Kind) {
        if self.turn == Turn::Find {
            return;
        }
        self.known_short(&mut text, kind);
        let Ok(found) = self.table.search(text.old, kind == Kind::Name) else {
            return self.trouble = Some(TOO_REPETITIVE);
        };
        for (number, range) in found {
            let doubtful = self.table.secret(number).is_some_and(|secret| secret.commonplace);
            if kind != Kind::Number || text.old[range.clone()].iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) {
                self.replace(number, text.part(range), doubtful);
            }
        }
    }

    fn known_short(&mut self, text: &mut Text<'_>, kind: Kind) {
        let (as_whole, as_word) = match (kind, self.sight.side) {
            (Kind::Name, _) => (Reach::Word, Reach::Word),
            (Kind::String, Side::Out(_) | Side::Aside) => (Reach::EchoedText, Reach::EchoedText),
            (Kind::Number, Side::Out(_) | Side::Aside) => (Reach::Echoed, Reach::Anywhere),
            (Kind::String, Side::In(_)) => (Reach::Whole, Reach::Word),
            (Kind::Number, Side::In(_)) => (Reach::Word, Reach::Anywhere),
        };
        if !self.table.has_short(as_whole) {
            return;
        }
        let old = text.old;
        let searched = if kind == Kind::Number || !self.table.has_short(as_word) { &old[..0] } else { old };
        let words = words(searched).filter(|word| (4..Reach::LONG).contains(&word.len())).map(|word| (word, as_word));
        for (range, needed) in words.chain([(0..old.len(), as_whole)]) {
            // Last four digits are text. An equal number is an amount or a year.
            let needed =
                if kind == Kind::Number && range.len() < 6 { needed..Reach::Word } else { needed..Reach::Anywhere };
            let Some(number) = self.table.short_number(&old[range.clone()]) else { continue };
            if let Some(secret) = self.table.secret(number).filter(|secret| needed.contains(&secret.reach)) {
                self.replace(number, text.part(range), secret.reach < Reach::Word);
            }
        }
    }
}
