//! Draws the stand-ins of a run, so that a flow can derive one from another as it derived the secrets.

use std::ops::Range;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use foldhash::{HashSet, HashSetExt};
use smallvec::{SmallVec, smallvec};

use super::derived::{Encoding, claims, stretches, ungrouped};
use super::dictionary::{Folded, are_alike, folded_hash};
use super::draw::{self, Draw};
use super::filler;
use super::personal::Personal;
use super::secret::{Held, Secret, Side};
use super::table::{Found, SecretTable};
use crate::redact::detect::{cards, shapes};
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Reach;
use crate::redact::text::{Escapes, Text};
use crate::value::tokens::{Token, tokens};

/// A stand-in that another secret has already is drawn again. The budget for that is this many draws for each secret.
const DRAWS: usize = 16;
/// The budget also starts with this many bytes, enough to give every number of three digits a stand-in of its own.
const SPARE_BYTES: usize = 1 << 17;
/// A secret that comes out as itself this often in a row has no character that can change, like the cookie `next=/`.
const HOPELESS: usize = 24;

impl SecretTable {
    /// Draws the stand-ins, once every secret is known. Birth dates keep the age that they gave at `now`.
    pub(crate) fn draw(&mut self, now: SystemTime) {
        let mut order = self.complete();
        // A stand-in is built from those of the shorter secrets inside it.
        order.sort_by_cached_key(|&number| (self.secrets[number].text.len(), self.secrets[number].origin.is_some()));
        let (mut rng, mut taken, mut budget) = (rand::rng(), HashSet::with_capacity(order.len()), SPARE_BYTES);
        let personal = order.iter().map(|&number| &self.secrets[number]).filter(|secret| secret.sort.is_personal());
        let mut personal = personal.clone().next().map(|_| Personal::new(personal, now, &mut rng));
        for number in order {
            let secret = &self.secrets[number];
            let (recipe, length) = (Recipe::of(secret, self), secret.text.len());
            budget += DRAWS * length;
            // Names are drawn in their sorted order, which a second draw would break. So a short one keeps its first
            // draw, even if that is the name itself: no reader can tell that it is.
            let is_ordered = secret.sort == Sort::Name && (2..=6).contains(&length);
            let (mut draw, mut varies) = (Draw { rng: &mut rng, attempt: 0 }, false);
            let stand_in = loop {
                let stand_in = recipe.follow(secret, self, &mut draw, personal.as_mut());
                if is_ordered || matches!(recipe, Recipe::Encode(..)) || budget < length {
                    break stand_in;
                }
                let is_other = !are_alike(&stand_in, &secret.text);
                varies |= is_other;
                if is_other && taken.insert(folded_hash(&stand_in, taken.hasher()))
                    || !varies && draw.attempt == HOPELESS
                {
                    break stand_in;
                }
                budget -= length;
                draw.attempt += 1;
            };
            let secret = &mut self.secrets[number];
            (secret.stand_in, secret.parts) = (Held::from_slice(&stand_in), recipe.parts());
        }
    }

    /// Makes `text` a secret after the others were drawn, and gives its number if it fits. The stand-in does not show
    /// where a plain password stood in it.
    pub(crate) fn draw_late(&mut self, text: &[u8], side: Side) -> Option<usize> {
        let number = self.number_if_it_fits(text, Sort::Echo)?;
        self.note(number, text, Sort::Echo, Reach::Here, Reason::Name, side);
        if self.secret(number).is_none() {
            let mut stand_in = Held::from_slice(text);
            Draw { rng: &mut rand::rng(), attempt: 0 }.characters(&mut stand_in, true);
            let inner = self.search(text, |secret, _| !secret.is_plain_password()).unwrap_or_default();
            self.overlay(Text { old: text, new: &mut stand_in }, &inner);
            self.secrets[number].stand_in = stand_in;
        }
        Some(number)
    }

    fn overlay(&self, mut text: Text<'_>, parts: &Found) {
        parts.iter().for_each(|(number, range)| self.write(*number, text.part(range.clone())));
    }
}

/// How the stand-in for one secret is made.
enum Recipe {
    /// The stand-in for this secret, with the gaps put back.
    Regroup(usize),
    /// The stand-in for this secret, encoded.
    Encode(usize, Encoding),
    /// `user:password` with its parts replaced, in base64.
    Basic(Vec<u8>, Found),
    /// The same header, other claims, and a signature that no key made.
    Jwt(Range<usize>, Vec<u8>),
    /// Drawn at random, except where other secrets stand in it.
    Draw(Found),
}

impl Recipe {
    fn of(secret: &Secret, table: &SecretTable) -> Self {
        let (text, sort) = (&secret.text[..], secret.sort);
        let drawn = |text: &[u8]| table.number(text).filter(|&number| table.secret(number).is_some());
        let part = |text: &[u8], range: Range<usize>| Some((drawn(&text[range.clone()])?, range));
        let stretches = || match secret.may_have_parts {
            true => stretches(text, sort).into_iter().filter_map(|(range, ..)| part(text, range)).collect(),
            false => Found::new(),
        };
        let basic_credentials = || secret.may_have_parts.then(|| shapes::basic_credentials(text)).flatten();
        if let Some((number, encoding)) = secret.origin.filter(|&(number, _)| table.secret(number).is_some()) {
            Self::Encode(number, encoding)
        } else if let Some(number) = ungrouped(text, sort).and_then(|compact| drawn(&compact)) {
            Self::Regroup(number)
        } else if sort > Sort::Marked {
            Self::Draw(stretches())
        } else if let Some((credentials, colon)) = basic_credentials() {
            let ranges = [0..colon, colon + 1..credentials.len()];
            let parts = ranges.into_iter().filter_map(|range| part(credentials.as_bytes(), range)).collect();
            Self::Basic(credentials.into_bytes(), parts)
        } else if let Some((range, json)) = claims(text) {
            Self::Jwt(range, json)
        } else {
            let mut parts = stretches();
            // If the search gives up, the secrets inside this one are drawn at random with the rest, and still hidden.
            parts.extend(table.search(text, |_, _| true).unwrap_or_default());
            Self::Draw(parts)
        }
    }

    fn follow(
        &self,
        secret: &Secret,
        table: &SecretTable,
        draw: &mut Draw<'_>,
        personal: Option<&mut Personal>,
    ) -> Folded {
        let text = &secret.text[..];
        let mut stand_in = match self {
            Self::Encode(number, encoding) => encoding.encode(&table.secrets[*number].stand_in),
            _ => Folded::from_slice(text),
        };
        match self {
            Self::Regroup(number) => {
                let is_gap =
                    |byte: u8| if secret.sort == Sort::Phone { !byte.is_ascii_digit() } else { cards::is_gap(byte) };
                let old: Folded = text.iter().copied().filter(|&byte| !is_gap(byte)).collect();
                let mut new = old.clone();
                table.write(*number, Text { old: &old, new: &mut new });
                stand_in.iter_mut().filter(|byte| !is_gap(**byte)).zip(new).for_each(|(byte, new)| *byte = new);
            }
            Self::Encode(_, encoding) => {
                // A few letters have another width in their other case.
                stand_in.resize(text.len(), b'x');
                if matches!(encoding, Encoding::Hex) && text.iter().any(u8::is_ascii_uppercase) {
                    stand_in.make_ascii_uppercase();
                }
            }
            Self::Basic(old, parts) => {
                let mut new = old.clone();
                table.overlay(Text { old, new: &mut new }, parts);
                stand_in.copy_from_slice(STANDARD.encode(new).as_bytes());
            }
            Self::Jwt(range, old) => {
                let mut new = old.clone();
                replace_claims(Text { old, new: &mut new }, table, draw);
                stand_in[range.clone()].copy_from_slice(URL_SAFE_NO_PAD.encode(new).as_bytes());
                draw.characters(&mut stand_in[range.end..], true);
            }
            Self::Draw(parts) => {
                match secret.sort {
                    Sort::Opaque => filler::fill(&mut stand_in, draw.rng),
                    Sort::Bytes => draw.bytes(&mut stand_in),
                    sort if sort.is_personal() && personal.is_some_and(|it| it.draw(&mut stand_in, sort, draw)) => {}
                    _ => draw.stand_in(&mut stand_in),
                }
                table.overlay(Text { old: text, new: &mut stand_in }, parts);
                if secret.sort <= Sort::Marked {
                    draw::match_luhn(text, &mut stand_in);
                }
            }
        }
        stand_in
    }

    /// The secrets that a flow has once it has this one.
    fn parts(self) -> SmallVec<[usize; 2]> {
        match self {
            Self::Regroup(number) | Self::Encode(number, _) => smallvec![number],
            Self::Basic(_, parts) | Self::Draw(parts) => parts.into_iter().map(|(number, _)| number).collect(),
            Self::Jwt(..) => SmallVec::new(),
        }
    }
}

/// Replaces every claim but the times. A claim is no secret of its own: a role or a user id stays elsewhere in the run.
fn replace_claims(mut claims: Text<'_>, table: &SecretTable, draw: &mut Draw<'_>) {
    let old = claims.old;
    let mut is_time = false;
    for (token, range) in tokens(old) {
        let range = match token {
            Token::String if old[range.end..].trim_ascii_start().starts_with(b":") => {
                let key = range.start + 1..range.end - 1;
                is_time = matches!(&old[key.clone()], b"exp" | b"iat" | b"nbf" | b"auth_time");
                if !old[key.clone()].contains(&b'@') {
                    continue;
                }
                key
            }
            Token::String if range.len() > 2 => range.start + 1..range.end - 1,
            Token::Number if !is_time => range.start + usize::from(old[range.start] == b'-')..range.end,
            _ => continue,
        };
        claims.part(range).unescaped(Escapes::Backslash, |claim| {
            match table.number(claim.old).filter(|&number| table.secret(number).is_some()) {
                Some(number) => table.write(number, claim),
                None => draw.stand_in(claim.new),
            }
        });
    }
}
