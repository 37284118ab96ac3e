//! Which outputs of `random()` a credential may have been made from.
//!
//! Hiding a token is no use if the recording still holds the numbers that it was made of. But a number that only chose
//! a branch or a delay must stay, or the replay takes another way. The recording does not say what became of a number,
//! so one stays only if no credential that the flow made after it could have come from it.

use memchr::memmem;

use crate::redact::detect::looks;
use crate::redact::stand_in::secret::Side;
use crate::redact::stand_in::table::SecretTable;
use crate::run::{Answer, Builtin, Step};

/// From so many numbers, a token can be put together character by character.
const MANY: usize = 6;

/// The indexes of those steps, in order.
pub(super) fn revealing(steps: &[Step], table: &SecretTable) -> Vec<usize> {
    let draws =
        steps.iter().enumerate().filter(|(_, step)| Builtin::of(step.kind, &step.name) == Some(Builtin::Random));
    let draws: Vec<_> = draws.collect();
    if draws.is_empty() {
        return Vec::new();
    }
    let credentials = || table.secrets.iter().filter(|secret| secret.is_credential);
    let made: Vec<_> = credentials()
        .filter_map(|secret| if let Side::Out(rank) = secret.found { Some((rank, &secret.text[..])) } else { None })
        .collect();
    let last =
        |is_wanted: fn(&[u8]) -> bool| made.iter().filter(|(_, text)| is_wanted(text)).map(|(rank, _)| *rank).max();
    let (last_made, last_code, has_credential) =
        (last(|_| true), last(looks::is_digits), credentials().next().is_some());
    let is_revealing = |step: &Step| {
        let Answer::Output(output) = &step.answer else { return false };
        let (drawn, rank) = (output.as_str(), Some(step.end.order));
        // A replay never sees what a command draws for itself.
        if step.parent.is_some_and(|parent| steps.get(parent).is_some_and(|parent| parent.kind.is_command())) {
            return has_credential;
        }
        let is_spelled_out = |number: u128| {
            let spellings = [drawn.to_owned(), format!("{number:x}"), format!("{number:X}")];
            made.iter()
                .any(|(_, text)| spellings.iter().any(|spelling| memmem::find(text, spelling.as_bytes()).is_some()))
        };
        rank < last_made
            && match drawn.trim_start_matches('-').parse::<u128>() {
                Ok(number) => {
                    draws.len() >= MANY
                        || rank < last_code
                        || number > u64::MAX.into()
                        || number > 0xffff && is_spelled_out(number)
                }
                // Bytes, a list or a character. A float or a boolean makes a code at most.
                Err(_) => drawn.starts_with(['{', '[', '"']) || rank < last_code,
            }
    };
    draws.iter().filter(|(_, step)| is_revealing(step)).map(|(index, _)| *index).collect()
}
