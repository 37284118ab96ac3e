//! The secrets of one run, each with its stand-in.

use std::mem;
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::derived::{self, Encoding};
use super::dictionary::{Dictionary, TooRepetitive, fold};
use super::room::{Overflow, Room};
use super::secret::{Kind, Occurrence, Secret, Side, Sight};
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Reach;
use crate::redact::text::{Escapes, Text, words};

/// No longer text is a name, whose every word is followed on its own.
const MAX_NAME: usize = 256;

/// Secrets by their number, and where each stands in some text.
pub(crate) type Found = SmallVec<[(usize, Range<usize>); 2]>;

#[derive(Debug, Default)]
pub(crate) struct SecretTable {
    dictionary: Dictionary,
    pub(crate) secrets: Vec<Secret>,
    /// Values that stay, unless there is a stronger reason than this one to replace them.
    exempt: HashMap<Box<[u8]>, Reason>,
    /// The widest reach among the secrets that are not searched for inside text.
    short_reach: Option<Reach>,
    short_hints: Hints,
    /// Whether any secret has a character that JSON must escape.
    has_escapable: bool,
    pub(crate) has_plain_password: bool,
    /// Whether something must go that gets no stand-in, such as an unknown field of a protobuf message.
    pub(crate) has_other_changes: bool,
    /// Whether some text was not UTF-8, so that the flow may have garbled it.
    pub(crate) has_other_charset: bool,
    /// The numbers of the opaque bodies.
    pub(super) opaque: Vec<usize>,
    room: Room,
    /// The secrets that did not fit.
    pub(crate) overflow: Overflow,
}

impl SecretTable {
    /// A table that takes at most `bytes`, apart from opaque bodies, which may be `opaque_bytes` long together.
    pub(crate) fn within(bytes: usize, opaque_bytes: usize) -> Self {
        let (room, overflow) = Room::divide(bytes, opaque_bytes);
        Self { room, overflow, ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.secrets.is_empty() && !self.has_other_changes && self.overflow.is_empty()
    }

    /// Returns whether the secret is new.
    pub(crate) fn add(&mut self, text: &[u8], sort: Sort, reason: Reason, side: Side) -> bool {
        let known = self.secrets.len();
        let sort = if sort == Sort::Name && text.len() > MAX_NAME { Sort::Other } else { sort };
        // A name that the flow gives out came in somewhere, perhaps under no name, and must be hidden there too.
        let least = if sort == Sort::Name && !side.is_in() && text.len() > 1 { Reach::Word } else { Reach::Here };
        self.offer(text, sort, sort.reach(text).max(least), reason, side).is_none_or(|number| number == known)
    }

    /// Inserts a secret if it fits, and notes it in the overflow if not.
    fn offer(&mut self, text: &[u8], sort: Sort, reach: Reach, reason: Reason, side: Side) -> Option<usize> {
        let number = self.number_if_it_fits(text, sort);
        match number {
            Some(number) => self.note(number, text, sort, reach, reason, side),
            None => self.overflow.note(text, sort, reach),
        }
        number
    }

    /// Gives `text` a number and the room that it needs, unless it has them already. [`Self::note`] must follow.
    pub(super) fn number_if_it_fits(&mut self, text: &[u8], sort: Sort) -> Option<usize> {
        self.dictionary.insert_if(text, || self.room.take(text.len(), sort))
    }

    /// Notes that the secret with this number was found.
    pub(super) fn note(&mut self, number: usize, text: &[u8], sort: Sort, reach: Reach, reason: Reason, side: Side) {
        if number == self.secrets.len() {
            self.has_escapable |=
                text.iter().fold(false, |has, &byte| has | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
            // Doubling would take more than the room that is counted for each.
            if number == self.secrets.capacity() {
                self.secrets.reserve_exact(8 + number / 4);
            }
            self.secrets.push(Secret::new(text, side));
        }
        let secret = &mut self.secrets[number];
        secret.may_have_parts |= sort > secret.sort;
        (secret.sort, secret.reach, secret.reason) =
            (secret.sort.max(sort), secret.reach.max(reach), secret.reason.max(reason));
        secret.is_credential |= sort.is_credential();
        secret.is_marked |= sort == Sort::Marked;
        secret.is_spared = false;
    }

    /// Lets the secrets that were found so far stay, unless they are added again.
    #[cfg(feature = "replay-core")]
    pub(crate) fn spare_all(&mut self) {
        self.secrets.iter_mut().for_each(|secret| secret.is_spared = true);
    }

    /// Notes that the flow may give out `text` without having been handed it, if it is a secret.
    pub(crate) fn doubt(&mut self, text: &[u8]) {
        if let Some(number) = self.number(text) {
            self.secrets[number].is_commonplace = true;
        }
    }

    /// Lets `text` stay everywhere, unless it is secret for a stronger reason than `despite`.
    pub(crate) fn exempt(&mut self, text: &[u8], despite: Reason) {
        let text = fold(text);
        if let Some(reason) = self.exempt.get_mut(&text[..]) {
            *reason = despite.max(*reason);
        } else if self.room.take_for_exempt(text.len()) {
            self.exempt.insert(text.into_boxed_slice(), despite);
        }
    }

    fn is_exempt(&self, secret: &Secret) -> bool {
        secret.is_spared
            || !self.exempt.is_empty()
                && self.exempt.get(&fold(&secret.text)[..]).is_some_and(|&despite| secret.reason <= despite)
    }

    /// Adds the secrets that follow from the others, and indexes them all. Returns those that need a stand-in.
    pub(super) fn complete(&mut self) -> Vec<usize> {
        let mut number = 0;
        while let Some(secret) = self.secrets.get(number) {
            if !self.is_exempt(secret) && secret.origin.is_none() {
                self.add_derived(number);
            }
            number += 1;
        }
        let mut order = Vec::from_iter(0..self.secrets.len());
        order.retain(|&number| !self.is_exempt(&self.secrets[number]));
        let secrets = &self.secrets;
        self.dictionary.index(|number| secrets[number].reach == Reach::Anywhere);
        for (number, secret) in order.iter().map(|&number| (number, &secrets[number])) {
            self.has_plain_password |= secret.is_plain_password();
            self.opaque.extend((secret.sort == Sort::Opaque).then_some(number));
            if secret.reach < Reach::Anywhere {
                self.short_reach = self.short_reach.max(Some(secret.reach));
                self.short_hints.add(&secret.text, secrets.len());
            }
        }
        order
    }

    /// Adds the parts and the encodings of one secret.
    fn add_derived(&mut self, number: usize) {
        let Secret { sort, reason, found: side, reach, is_credential, .. } = self.secrets[number];
        // It may be large, so it is not copied. Nothing reads it meanwhile.
        let secret = mem::take(&mut self.secrets[number].text);
        let parts = derived::derived(&secret, sort);
        self.secrets[number].may_have_parts = !parts.is_empty();
        parts.iter().for_each(|(part, sort, reach)| _ = self.offer(part, *sort, *reach, reason, side));
        let is_ascii = secret.is_ascii();
        for encoding in Encoding::ALL.into_iter().filter(|encoding| !(is_ascii && encoding.is_readable())) {
            if matches!(encoding, Encoding::Lossy) && !self.has_other_charset && str::from_utf8(&secret).is_ok() {
                continue;
            }
            let Some(text) = encoding.of(&secret, sort, is_credential) else { continue };
            let is_short = encoding.is_readable() && (text.len() < Reach::LONG || reach == Reach::Here);
            let reach = if is_short { reach } else { Reach::Anywhere };
            // The room that an opaque body took covers its base64.
            let encoded = match sort {
                Sort::Opaque => Some(self.dictionary.insert(&text))
                    .inspect(|&encoded| self.note(encoded, &text, Sort::Other, reach, reason, side)),
                _ => self.offer(&text, Sort::Other, reach, reason, side),
            };
            if let Some(encoded) = encoded {
                self.secrets[encoded].origin.get_or_insert((number, encoding));
            }
        }
        self.secrets[number].text = secret;
    }

    /// The number of the secret that `text` is, even an exempt one.
    pub(crate) fn number(&self, text: &[u8]) -> Option<usize> {
        self.dictionary.get(text)
    }

    /// The secret with this number, if it has a stand-in.
    pub(crate) fn secret(&self, number: usize) -> Option<&Secret> {
        Some(&self.secrets[number]).filter(|secret| !secret.stand_in.is_empty())
    }

    /// Whether `text` is a code of a few digits, such as a CVV or a one-time code, that a rule has found and no mark.
    pub(crate) fn is_short_code(&self, text: &[u8]) -> bool {
        let is_code = |secret: &Secret| {
            matches!(secret.sort, Sort::Other | Sort::Credential | Sort::Password)
                && secret.reason == Reason::Name
                && secret.reach < Reach::Anywhere
        };
        text.len() < Reach::LONG
            && self.short_hints.may_have(text)
            && self.number(text).is_some_and(|number| is_code(&self.secrets[number]))
    }

    /// The long secrets in `text` that are `wanted`.
    pub(super) fn search(
        &self,
        text: &[u8],
        wanted: impl Fn(&Secret, Range<usize>) -> bool,
    ) -> Result<Found, TooRepetitive> {
        let mut found = Found::new();
        self.dictionary.search(text, |number, range| {
            let Some(secret) = self.secret(number).filter(|secret| secret.reach == Reach::Anywhere) else {
                return false;
            };
            let beside = [text[..range.start].last(), text.get(range.end)];
            let in_longer_number = beside.iter().flatten().any(|byte| byte.is_ascii_digit())
                && secret.text.len() < 16
                && secret.text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
            let taken = !in_longer_number && wanted(secret, range.clone());
            found.extend(taken.then_some((number, range)));
            taken
        })?;
        Ok(found)
    }

    /// The short secrets that are `text` or one of its words.
    fn short<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (usize, Range<usize>)> + 'a {
        let inside = words(text).filter(|word| (1..Reach::LONG.min(text.len())).contains(&word.len()));
        inside.chain(std::iter::once(0..text.len())).filter_map(|range| {
            let number =
                self.short_hints.may_have(&text[range.clone()]).then(|| self.number(&text[range.clone()]))??;
            self.secret(number).is_some_and(|secret| secret.reach < Reach::Anywhere).then_some((number, range))
        })
    }

    /// The long secrets that are spelled with escapes in `text`, and where they stand in that spelling.
    fn escaped(&self, text: &[u8]) -> Result<Found, TooRepetitive> {
        let Some(escapes) = Escapes::outermost(text) else { return Ok(Found::new()) };
        // Where each escape ends in the plain text, and how much shorter that is up to there.
        let mut saved = 0;
        let ends = Vec::from_iter(escapes.find(text).map(|(escape, unit)| {
            saved += escape.len() - unit.len();
            (escape.end - saved, saved)
        }));
        let spelled = |at: usize| at + ends[..ends.partition_point(|&(end, _)| end <= at)].last().map_or(0, |it| it.1);
        let found = self.search(&escapes.decode(text), |_, _| true)?.into_iter();
        let found = found.map(|(number, plain)| (number, spelled(plain.start)..spelled(plain.end)));
        Ok(found.filter(|(number, range)| range.len() > self.secrets[*number].text.len()).collect())
    }

    fn has_short(&self, side: Side) -> bool {
        self.short_reach >= Some(if side.is_in() { Reach::Whole } else { Reach::EchoedText })
    }

    /// Writes stand-ins over the secrets in `text` that were found anywhere in the run.
    pub(crate) fn replace_known(&mut self, mut text: Text<'_>, kind: Kind, sight: Sight) -> Result<(), TooRepetitive> {
        let old = text.old;
        let at = |range: Range<usize>| Occurrence {
            is_whole: range.len() == old.len(),
            before: &old[..range.start],
            after: &old[range.end..],
            text: &old[range],
            kind,
            side: sight.side,
        };
        let mut found = self.search(old, |secret, range| secret.admits(at(range)))?;
        let long = found.len();
        if self.has_short(sight.side) {
            for (number, range) in self.short(old) {
                let next = found[..long].partition_point(|(_, long)| long.end <= range.start);
                let is_covered =
                    found[..long].get(next).is_some_and(|(_, long)| long.start <= range.start && range.end <= long.end);
                found.extend((!is_covered).then_some((number, range)));
            }
        }
        let escaped = if found.is_empty() { Found::new() } else { self.escaped(old)? };
        // The long ones are written last, so that each stands whole.
        for (index, (number, range)) in found.into_iter().enumerate().rev() {
            // A part of a longer secret, which was replaced when the text was read without its escapes.
            let around = escaped.get(escaped.partition_point(|(_, around)| around.end < range.end));
            if around.is_some_and(|(_, around)| around.start <= range.start && around.len() > range.len())
                && text.new[range.clone()] != old[range.clone()]
            {
                continue;
            }
            let (secret, occurrence) = (&mut self.secrets[number], at(range.clone()));
            if index < long || secret.admits(occurrence) {
                let is_doubtful = secret.is_doubtful(occurrence);
                self.write(number, text.part(range));
                self.saw(number, sight, is_doubtful);
            } else if sight.side.is_in() && kind != Kind::Name && secret.sort == Sort::Name {
                secret.is_ordinary = true;
            }
        }
        Ok(())
    }

    /// Whether a password that is a plain word stands in `text`, beside other words.
    pub(crate) fn has_plain_password_inside(&self, text: &[u8]) -> bool {
        let is_inside = |secret: &Secret, range: Range<usize>| secret.is_plain_password() && range.len() < text.len();
        let is_short_inside = |(number, range): (usize, Range<usize>)| {
            (range.len() >= 4 || self.secrets[number].is_marked) && is_inside(&self.secrets[number], range)
        };
        self.search(text, is_inside).map_or(true, |found| !found.is_empty()) || self.short(text).any(is_short_inside)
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
        for (number, range) in self.search(old, |_, _| true).unwrap_or_default().into_iter().chain(whole) {
            self.write(number, Text { old, new: &mut new }.part(range));
        }
        (new != old).then_some(new)
    }

    /// Whether a secret that was found elsewhere may stand in `text`, which the screen has cleared. Such text has no
    /// escapes but those that JSON cannot do without.
    pub(crate) fn may_be_in(&self, text: &[u8], side: Side, is_json: bool) -> bool {
        let mut found = false;
        let note = |_, _| {
            found = true;
            true
        };
        // In JSON a short one is a word or a string. Other text has parts that only its reader knows.
        let may_have_short = || {
            let is_short = |string: &[u8]| self.short_hints.may_have(string) && self.number(string).is_some();
            !is_json
                || text.contains(&b'\\')
                || self.short(text).next().is_some()
                || text.split(|&byte| byte == b'"').any(is_short)
        };
        self.has_short(side) && may_have_short()
            || self.has_plain_password
            || !self.opaque.is_empty()
            || !self.overflow.is_empty()
            || self.has_escapable && memchr::memchr(b'\\', text).is_some()
            || self.dictionary.search(text, note).is_err()
            || found
    }
}

/// A bit for each secret that is not searched for, which saves looking most words up.
#[derive(Debug, Default)]
struct Hints(Vec<u64>);

impl Hints {
    /// Notes one of at most `count` texts.
    fn add(&mut self, text: &[u8], count: usize) {
        self.0.resize(count.next_power_of_two(), 0);
        let (word, bit) = self.place(text);
        self.0[word] |= bit;
    }

    #[inline]
    fn may_have(&self, text: &[u8]) -> bool {
        let (word, bit) = self.place(text);
        self.0.get(word).is_some_and(|word| word & bit != 0)
    }

    /// Equal texts have the same place, whatever their case.
    #[inline]
    fn place(&self, text: &[u8]) -> (usize, u64) {
        let letter = |at: usize| text.get(at).filter(|byte| byte.is_ascii_alphanumeric()).map_or(0, |byte| byte & 31);
        let key = [letter(0), letter(text.len() / 2), letter(text.len().wrapping_sub(1)), text.len() as u8];
        let hash = u64::from(u32::from_le_bytes(key)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((hash >> 32) as usize & self.0.len().wrapping_sub(1), 1 << (hash >> 58))
    }
}
