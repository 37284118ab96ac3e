//! JSON: each scalar under the rule that the keys above it give.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use smallvec::SmallVec;

use super::{Kind, Scrubber};
use crate::redact::detect::shapes;
use crate::redact::json::{self, Token};
use crate::redact::rules::treatment::{Reach, Reason, Rule};
use crate::redact::text::{Escapes, Text, runs};

/// What JSON text is the encoding of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Nothing else: a body, or JSON in a string.
    Json,
    /// A [`Value`](crate::Value).
    Value,
    /// The arguments of a step, with a bit for each that is marked secret.
    Arguments(u32),
}

/// What a scalar goes by.
#[derive(Clone, Copy)]
struct Member<'a> {
    name: &'a [u8],
    rule: Rule,
    /// The key with which a `Value` says what sort of thing this is, such as `$base64`.
    tag: &'a [u8],
}

impl Scrubber<'_> {
    pub(crate) fn document(&mut self, mut text: Text<'_>, name: &[u8], rule: Rule, dialect: Dialect) {
        let old = text.old;
        let mut member = Member { name, rule, tag: b"" };
        let mut holders = SmallVec::<[Member<'_>; 8]>::new();
        let mut arguments = 0;
        let is_variant = |end: usize| dialect != Dialect::Json && old.get(end + 1) == Some(&b' ');
        for token in json::tokens(old) {
            match token {
                Token::Open => holders.push(member),
                Token::Close => {
                    holders.pop();
                    member = holders.last().copied().unwrap_or(member);
                }
                Token::Key(range) => {
                    let holder = holders.last().copied().unwrap_or(member);
                    let key = &old[range.clone()];
                    if dialect != Dialect::Json && matches!(key, [b'$', next, ..] if *next != b'$') {
                        member = Member { tag: key, ..holder };
                        continue;
                    }
                    member = Member { name: key, rule: self.rules.member(holder.rule, &Escapes::strip(key)), tag: b"" };
                    if let (Dialect::Arguments(marks), 1) = (dialect, holders.len()) {
                        if marks >> arguments.min(u32::BITS - 1) & 1 == 1 {
                            member.rule = member.rule.marked();
                        }
                        arguments += 1;
                        // A name may be made from data, as that of a durable run's entry is.
                        text.part(range).unescaped(Escapes::Backslash, |key| self.key(key, Rule::Text));
                    } else if !is_variant(range.end) {
                        text.part(range).unescaped(Escapes::Backslash, |key| self.key(key, holder.rule));
                    }
                }
                Token::String(range) if is_variant(range.end) => {}
                Token::String(range) => match member.tag {
                    b"$float" => {}
                    b"$base64" => self.bytes(text.part(range), member),
                    b"$omitted" => text.part(range).unescaped(Escapes::Backslash, |why| self.text(why, Kind::String)),
                    _ => text.part(range).unescaped(Escapes::Backslash, |string| {
                        self.field(string, member.name, member.rule, Kind::String);
                    }),
                },
                Token::Number(range) => self.field(text.part(range), member.name, member.rule, Kind::Number),
            }
        }
    }

    /// A map's keys cannot be told from a struct's, except that no field has a name like a token.
    pub(super) fn key(&mut self, key: Text<'_>, holder: Rule) {
        let is_token = || {
            let numbers = runs(key.old, |byte| byte.is_ascii_digit());
            shapes::is_opaque(key.old) && numbers.map(|number| number.len() + 1).sum::<usize>() > 4
        };
        match holder {
            Rule::Unlisted if is_token() => self.secret(key, Reason::Unlisted, Reach::of),
            Rule::Secret | Rule::Marked | Rule::Session | Rule::Opaque if is_token() => {
                self.secret(key, Reason::Name, Reach::of);
            }
            Rule::Exempt => self.known_in_any_spelling(key, Kind::Name),
            _ => self.text(key, Kind::Name),
        }
    }

    /// Bytes that are not UTF-8, in base64.
    fn bytes(&mut self, text: Text<'_>, member: Member<'_>) {
        let decoded = STANDARD.decode(text.old).ok();
        let open = member.rule.is_open() || matches!(member.rule, Rule::Allowed | Rule::Exempt);
        let Some(old) = decoded.filter(|_| open) else {
            return self.field(text, member.name, Rule::Marked, Kind::String);
        };
        let mut new = old.clone();
        self.field(Text { old: &old, new: &mut new }, member.name, member.rule, Kind::String);
        text.new.copy_from_slice(STANDARD.encode(new).as_bytes());
        // The same bytes may be secret by name elsewhere.
        self.known(text, Kind::String);
    }
}
