//! Whether the flow was handed a secret, or made it.
//!
//! A stand-in that was handed comes back equal on replay. One that the flow gave out first was made from something
//! that the recording does not hold, such as its configuration, so a replay cannot check it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::derived;
use super::secret::{Side, Sight};
use super::table::SecretTable;
use crate::redact::rules::sort::Sort;

impl SecretTable {
    /// Notes an occurrence. It `is_doubtful` if it may be a constant of the flow that happens to equal the secret.
    pub(crate) fn saw(&mut self, number: usize, sight: Sight, is_doubtful: bool) {
        let secret = &mut self.secrets[number];
        match sight.side {
            Side::In(rank) => {
                secret.handed = earliest(secret.handed, Some(rank));
                secret.handed_at.get_or_insert(sight.place);
                if let Some((origin, _)) = secret.origin {
                    self.secrets[origin].handed = earliest(self.secrets[origin].handed, Some(rank));
                }
            }
            Side::Out(_) if is_doubtful => secret.doubted = secret.doubted.or(Some(sight.place)),
            Side::Out(rank) => secret.given = earliest(secret.given, Some((rank, sight.place))),
            Side::Aside => {}
        }
    }

    /// Whether the flow has been handed this secret in the places that were replaced so far.
    pub(crate) fn was_handed(&self, number: usize) -> bool {
        self.secrets[number].handed.is_some()
    }

    /// The stand-ins that the flow was handed before it gave them out, each with a place where it was.
    pub(crate) fn handed(&self) -> impl Iterator<Item = (usize, String)> {
        self.secrets.iter().filter(|secret| !secret.stand_in.is_empty() && secret.sort < Sort::Bytes).filter_map(
            |secret| {
                let is_echo = secret.given.is_some_and(|(rank, _)| Some(rank) < secret.handed);
                Some((secret.handed_at.filter(|_| !is_echo)?, String::from_utf8_lossy(&secret.stand_in).into_owned()))
            },
        )
    }

    /// The stand-ins that a replay cannot reproduce, each with the place where it first appears. One that is not text
    /// is given in base64, as values store it.
    pub(crate) fn made(&mut self) -> Vec<(usize, String)> {
        if self.secrets.iter().all(|secret| secret.given.is_none() && secret.doubted.is_none()) {
            return Vec::new();
        }
        // A flow that has a secret has its parts too.
        let mut order: Vec<usize> = (0..self.secrets.len()).collect();
        order.sort_unstable_by_key(|&number| self.secrets[number].text.len());
        for &number in order.iter().rev() {
            for part in std::mem::take(&mut self.secrets[number].parts) {
                self.secrets[part].handed = earliest(self.secrets[part].handed, self.secrets[number].handed);
            }
        }
        let made = self.secrets.iter().filter(|secret| !secret.stand_in.is_empty()).filter_map(|secret| {
            secret.given.map(drop).or(secret.doubted.map(drop))?;
            let ungrouped = || self.number(&derived::ungrouped(&secret.text, secret.sort)?);
            let source = secret.origin.map(|(number, _)| number).or_else(ungrouped);
            let handed = earliest(secret.handed, source.and_then(|number| self.secrets[number].handed));
            let given = secret.given.filter(|&(rank, _)| handed.is_none_or(|handed| rank < handed));
            let place = given.map(|(_, place)| place).or(secret.doubted)?;
            Some((
                place,
                str::from_utf8(&secret.stand_in).map_or_else(|_| STANDARD.encode(&secret.stand_in), str::to_owned),
            ))
        });
        made.collect()
    }
}

fn earliest<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}
