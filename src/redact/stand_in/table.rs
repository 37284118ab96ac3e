//! The secrets of one run, each with its stand-in.

use std::ops::Range;

use foldhash::HashMap;

use super::derived;
use super::dictionary::{Dictionary, Folded, TooRepetitive, fold};
use crate::redact::rules::treatment::{Reach, Reason};
use crate::redact::rules::vocabulary::is_vocabulary;
use crate::redact::text::Text;

/// Which way a value crosses the edge of the flow, and its rank among the run's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// The flow is handed it, so on replay it gets the stand-in.
    In(u32),
    /// The flow gives it out, so a replay compares it.
    Out(u32),
    /// A replay never sees it.
    Aside,
}

/// An occurrence of a secret.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sight {
    pub(crate) side: Side,
    /// The index of its place among those that are redacted.
    pub(crate) place: usize,
}

#[derive(Debug)]
pub(crate) struct Secret {
    /// As it was first spelled.
    pub(crate) text: Folded,
    /// Empty while it is not drawn, and for good if the secret is exempt.
    pub(crate) stand_in: Folded,
    pub(crate) reach: Reach,
    /// Whether a flow may well give out the same text without having been handed it.
    pub(crate) commonplace: bool,
    reason: Reason,
    /// The secrets that its stand-in is built from.
    pub(crate) parts: Vec<usize>,
    /// The rank of the first event that handed it to the flow.
    handed: Option<u32>,
    /// A place where the flow was handed it.
    handed_at: Option<usize>,
    /// The rank and the place of the first event in which the flow gave it out.
    given: Option<(u32, usize)>,
    /// A place where the flow gave out equal text that may be a coincidence.
    doubted: Option<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct SecretTable {
    dictionary: Dictionary,
    pub(crate) secrets: Vec<Secret>,
    /// Values that stay, unless there is a stronger reason than this one to replace them.
    exempt: HashMap<Folded, Reason>,
    /// The widest reach among the secrets that are not searched for inside text.
    short_reach: Option<Reach>,
    /// The [`hint`] of each of those.
    short_hints: u128,
    /// Whether any secret has a character that JSON must escape.
    has_escapable: bool,
}

impl SecretTable {
    pub(crate) fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// Returns whether the secret is new.
    pub(crate) fn add(&mut self, text: &[u8], reason: Reason, reach: Reach) -> bool {
        let number = self.dictionary.insert(text);
        let is_new = number == self.secrets.len();
        if is_new {
            self.has_escapable |=
                text.iter().fold(false, |has, &byte| has | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
            self.secrets.push(Secret {
                text: Folded::from_slice(text),
                stand_in: Folded::new(),
                reach,
                commonplace: text.len() <= 16 && text.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b' '),
                reason,
                parts: Vec::new(),
                handed: None,
                handed_at: None,
                given: None,
                doubted: None,
            });
        }
        let secret = &mut self.secrets[number];
        (secret.reason, secret.reach) = (secret.reason.max(reason), secret.reach.max(reach));
        is_new
    }

    /// Makes `text` [commonplace](Secret::commonplace), if it is a secret.
    pub(crate) fn doubt(&mut self, text: &[u8]) {
        if let Some(number) = self.number(text) {
            self.secrets[number].commonplace = true;
        }
    }

    /// Lets `text` stay everywhere, unless it is secret for a stronger reason than `despite`.
    pub(crate) fn exempt(&mut self, text: &[u8], despite: Reason) {
        let reason = self.exempt.entry(fold(text)).or_insert(despite);
        *reason = despite.max(*reason);
    }

    fn is_exempt(&self, secret: &Secret) -> bool {
        !self.exempt.is_empty() && self.exempt.get(&fold(&secret.text)).is_some_and(|&despite| secret.reason <= despite)
    }

    /// Adds the secrets that follow from the others, and indexes them all. Returns those that need a stand-in.
    pub(crate) fn complete(&mut self) -> Vec<usize> {
        let mut order = Vec::with_capacity(self.secrets.len());
        let mut number = 0;
        while let Some(secret) = self.secrets.get(number) {
            if !self.is_exempt(secret) {
                let reason = secret.reason;
                for (part, reach) in derived::derived(&secret.text) {
                    self.add(&part, reason, reach);
                }
                order.push(number);
            }
            number += 1;
        }
        let secrets = &self.secrets;
        self.dictionary.index(|number| secrets[number].reach == Reach::Anywhere);
        for secret in secrets.iter().filter(|secret| secret.reach < Reach::Anywhere) {
            self.short_reach = self.short_reach.max(Some(secret.reach));
            self.short_hints |= hint(&secret.text);
        }
        order
    }

    /// The number of the secret that `text` is, even an exempt one.
    pub(crate) fn number(&self, text: &[u8]) -> Option<usize> {
        self.dictionary.get(text)
    }

    /// As [`Self::number`], but quicker, and only sure to find a secret that is not searched for inside text.
    pub(crate) fn short_number(&self, text: &[u8]) -> Option<usize> {
        (self.short_hints & hint(text) != 0).then(|| self.number(text))?
    }

    /// The secret with this number, if it has a stand-in.
    pub(crate) fn secret(&self, number: usize) -> Option<&Secret> {
        Some(&self.secrets[number]).filter(|secret| !secret.stand_in.is_empty())
    }

    /// Whether any secret that is replaced only as a whole value or a word has at least this reach.
    pub(crate) fn has_short(&self, reach: Reach) -> bool {
        self.short_reach >= Some(reach)
    }

    /// The secrets that are replaced anywhere and stand in `text`. A field's `name` keeps the word `password`.
    pub(crate) fn search(&self, text: &[u8], name: bool) -> Result<Vec<(usize, Range<usize>)>, TooRepetitive> {
        let mut found = Vec::new();
        self.dictionary.search(text, |number, range| {
            let Some(secret) = self.secret(number).filter(|secret| secret.reach == Reach::Anywhere) else {
                return false;
            };
            let beside = [text[..range.start].last(), text.get(range.end)];
            let in_longer_number = beside.iter().flatten().any(|byte| byte.is_ascii_digit())
                && secret.text.len() < 16
                && secret.text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
            let taken = !(in_longer_number || name && is_vocabulary(&secret.text));
            found.extend(taken.then_some((number, range)));
            taken
        })?;
        Ok(found)
    }

    /// Writes the stand-in of a secret over its occurrence `text`, in the case that it has there.
    pub(crate) fn write(&self, number: usize, text: Text<'_>) {
        let Some(secret) = self.secret(number) else { return };
        text.new.copy_from_slice(&secret.stand_in);
        if text.old == &secret.text[..] {
            return;
        }
        for ((new, &old), &first) in text.new.iter_mut().zip(text.old).zip(&secret.text) {
            match old {
                _ if old == first => {}
                b'a'..=b'z' => new.make_ascii_lowercase(),
                b'A'..=b'Z' => new.make_ascii_uppercase(),
                _ => *new = old,
            }
        }
        // Base64 inside a stand-in has capitals in other places than its secret had.
        match (text.old.iter().any(u8::is_ascii_lowercase), text.old.iter().any(u8::is_ascii_uppercase)) {
            (true, false) => text.new.make_ascii_lowercase(),
            (false, true) => text.new.make_ascii_uppercase(),
            _ => {}
        }
    }

    /// `text` with stand-ins for the secrets in it, if there are any.
    pub(crate) fn replaced(&self, old: &[u8]) -> Option<Vec<u8>> {
        let mut new = old.to_vec();
        let whole = self.number(old).map(|number| (number, 0..old.len()));
        for (number, range) in self.search(old, false).unwrap_or_default().into_iter().chain(whole) {
            self.write(number, Text { old, new: &mut new }.part(range));
        }
        (new != old).then_some(new)
    }

    /// Whether a secret that was found elsewhere may stand in `text`, which the screen has cleared. Such text has no
    /// escapes but those that JSON cannot do without.
    pub(crate) fn may_be_in(&self, text: &[u8], side: Side) -> bool {
        let mut found = false;
        let note = |_, _| {
            found = true;
            true
        };
        self.has_short(if matches!(side, Side::In(_)) { Reach::Whole } else { Reach::EchoedText })
            || self.has_escapable && memchr::memchr(b'\\', text).is_some()
            || self.dictionary.search(text, note).is_err()
            || found
    }

    /// Notes an occurrence. It is `doubtful` if it may be a constant of the flow that happens to equal the secret.
    pub(crate) fn saw(&mut self, number: usize, sight: Sight, doubtful: bool) {
        let secret = &mut self.secrets[number];
        match sight.side {
            Side::In(rank) => {
                secret.handed = earliest(secret.handed, Some(rank));
                secret.handed_at.get_or_insert(sight.place);
            }
            Side::Out(_) if doubtful => secret.doubted = secret.doubted.or(Some(sight.place)),
            Side::Out(rank) => secret.given = earliest(secret.given, Some((rank, sight.place))),
            Side::Aside => {}
        }
    }

    /// The stand-ins that the flow was handed before it gave them out, each with a place where it was.
    pub(crate) fn handed(&self) -> impl Iterator<Item = (usize, String)> {
        self.secrets.iter().filter(|secret| !secret.stand_in.is_empty()).filter_map(|secret| {
            let is_echo = secret.given.is_some_and(|(rank, _)| Some(rank) < secret.handed);
            Some((secret.handed_at.filter(|_| !is_echo)?, String::from_utf8_lossy(&secret.stand_in).into_owned()))
        })
    }

    /// The stand-ins that a replay cannot reproduce, each with the place where it first appears.
    pub(crate) fn made(&mut self) -> Vec<(usize, String)> {
        if self.secrets.iter().all(|secret| secret.given.is_none() && secret.doubted.is_none()) {
            return Vec::new();
        }
        let mut order: Vec<usize> = (0..self.secrets.len()).collect();
        order.sort_unstable_by_key(|&number| self.secrets[number].text.len());
        for &number in order.iter().rev() {
            for part in self.secrets[number].parts.clone() {
                self.secrets[part].handed = earliest(self.secrets[part].handed, self.secrets[number].handed);
            }
        }
        let made = self.secrets.iter().filter(|secret| !secret.stand_in.is_empty()).filter_map(|secret| {
            let ungrouped = derived::ungrouped(&secret.text).and_then(|text| self.number(&text));
            let handed = earliest(secret.handed, ungrouped.and_then(|number| self.secrets[number].handed));
            let given = secret.given.filter(|&(rank, _)| handed.is_none_or(|handed| rank < handed));
            let place = given.map(|(_, place)| place).or(secret.doubted)?;
            Some((place, String::from_utf8_lossy(&secret.stand_in).into_owned()))
        });
        made.collect()
    }
}

fn earliest<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}

/// One bit that equal texts share, whatever their case.
fn hint(text: &[u8]) -> u128 {
    let first = text.first().filter(|byte| byte.is_ascii_alphanumeric()).map_or(0, |byte| byte & 31);
    1 << ((text.len() * 37 + usize::from(first)) % 128)
}
