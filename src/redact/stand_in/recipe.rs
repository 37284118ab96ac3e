//! Draws the stand-ins of a run, so that a flow can derive one from another as it derived the secrets.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use foldhash::HashSet;

use super::derived::{claims, stretches, ungrouped};
use super::dictionary::{Folded, fold};
use super::draw::{self, Draw};
use super::table::SecretTable;
use crate::redact::detect::{cards, shapes};
use crate::redact::json::{self, Token};
use crate::redact::text::{Escapes, Text};

/// Stand-ins that are taken are drawn again, this many times on average at most.
const DRAWS: usize = 16;
/// And this many bytes of them besides, which is enough to tell every number of three digits apart.
const SPARE_BYTES: usize = 1 << 17;
/// A secret that comes out as itself so often in a row has nothing to draw, as the cookie `next=/` has not.
const HOPELESS: usize = 24;

impl SecretTable {
    /// Draws the stand-ins, once every secret is known.
    pub(crate) fn draw(&mut self) {
        let mut order = self.complete();
        // A stand-in is built from those of the shorter secrets inside it.
        order.sort_unstable_by_key(|&number| self.secrets[number].text.len());
        let (mut rng, mut taken, mut budget) = (rand::rng(), HashSet::default(), SPARE_BYTES);
        for number in order {
            let text = &self.secrets[number].text;
            let recipe = Recipe::of(text, self);
            let own = fold(text);
            budget += DRAWS * text.len();
            let mut draw = Draw { rng: &mut rng, attempt: 0 };
            let mut varies = false;
            let stand_in = loop {
                let stand_in = recipe.follow(text, self, &mut draw);
                let folded = fold(&stand_in);
                varies |= folded != own;
                if folded != own && taken.insert(folded) || budget < text.len() || !varies && draw.attempt == HOPELESS {
                    break stand_in;
                }
                budget -= text.len();
                draw.attempt += 1;
            };
            let secret = &mut self.secrets[number];
            (secret.stand_in, secret.parts) = (stand_in, recipe.parts());
        }
    }
}

/// Secrets by their number, and where each stands in some text.
type Parts = Vec<(usize, Range<usize>)>;

/// How the stand-in for one secret is made.
pub(crate) enum Recipe {
    /// The stand-in for this secret, with the gaps put back.
    Regroup(usize),
    /// `user:password` with its parts replaced, in base64.
    Basic(Vec<u8>, Parts),
    /// The same header, other claims, and a signature that no key made.
    Jwt(Range<usize>, Vec<u8>),
    /// Drawn at random, except where other secrets stand in it.
    Draw(Parts),
}

impl Recipe {
    pub(crate) fn of(secret: &[u8], table: &SecretTable) -> Self {
        let drawn = |text: &[u8]| table.number(text).filter(|&number| table.secret(number).is_some());
        let part = |text: &[u8], range: Range<usize>| Some((drawn(&text[range.clone()])?, range));
        if let Some(number) = ungrouped(secret).and_then(|compact| drawn(&compact)) {
            Self::Regroup(number)
        } else if let Some((credentials, colon)) = shapes::basic_credentials(secret) {
            let ranges = [0..colon, colon + 1..credentials.len()];
            let parts = ranges.into_iter().filter_map(|range| part(credentials.as_bytes(), range)).collect();
            Self::Basic(credentials.into_bytes(), parts)
        } else if let Some((range, json)) = claims(secret) {
            Self::Jwt(range, json)
        } else {
            let mut parts: Parts = stretches(secret).into_iter().filter_map(|(range, _)| part(secret, range)).collect();
            // Without the inner secrets, the stand-in hides no less.
            parts.extend(table.search(secret, false).unwrap_or_default());
            Self::Draw(parts)
        }
    }

    pub(crate) fn follow(&self, secret: &[u8], table: &SecretTable, draw: &mut Draw<'_>) -> Folded {
        let mut stand_in = Folded::from_slice(secret);
        let overlay = |mut text: Text<'_>, parts: &Parts| {
            parts.iter().for_each(|(number, range)| table.write(*number, text.part(range.clone())));
        };
        match self {
            Self::Regroup(number) => {
                let old: Folded = secret.iter().copied().filter(|&byte| !cards::is_gap(byte)).collect();
                let mut new = old.clone();
                table.write(*number, Text { old: &old, new: &mut new });
                stand_in.iter_mut().filter(|byte| !cards::is_gap(**byte)).zip(new).for_each(|(byte, new)| *byte = new);
            }
            Self::Basic(old, parts) => {
                let mut new = old.clone();
                overlay(Text { old, new: &mut new }, parts);
                stand_in.copy_from_slice(STANDARD.encode(new).as_bytes());
            }
            Self::Jwt(range, old) => {
                let mut new = old.clone();
                replace_claims(Text { old, new: &mut new }, table, draw);
                stand_in[range.clone()].copy_from_slice(URL_SAFE_NO_PAD.encode(new).as_bytes());
                draw.characters(&mut stand_in[range.end..], true);
            }
            Self::Draw(parts) => {
                draw.stand_in(&mut stand_in);
                overlay(Text { old: secret, new: &mut stand_in }, parts);
                draw::match_luhn(secret, &mut stand_in);
            }
        }
        stand_in
    }

    /// The secrets that a flow has once it has this one.
    pub(crate) fn parts(self) -> Vec<usize> {
        match self {
            Self::Regroup(number) => vec![number],
            Self::Basic(_, parts) | Self::Draw(parts) => parts.into_iter().map(|(number, _)| number).collect(),
            Self::Jwt(..) => Vec::new(),
        }
    }
}

/// Replaces every claim but the times. A claim is no secret of its own: a role or a user id stays elsewhere in the run.
fn replace_claims(mut claims: Text<'_>, table: &SecretTable, draw: &mut Draw<'_>) {
    let old = claims.old;
    let mut is_time = false;
    for token in json::tokens(old) {
        let range = match token {
            Token::Key(range) => {
                is_time = matches!(&old[range.clone()], b"exp" | b"iat" | b"nbf" | b"auth_time");
                if !old[range.clone()].contains(&b'@') {
                    continue;
                }
                range
            }
            Token::String(range) if !range.is_empty() => range,
            Token::Number(range) if !is_time => range,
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
