//! Which outputs of `random()` a credential may have been made from.
//!
//! Hiding a token is no use if the recording still holds the numbers that it was made of. But a number that only chose
//! a branch or a delay must stay, or the replay takes another way. The recording does not say what became of a number,
//! so one stays only if no credential that the flow made after it could have come from it, or if the recording shows it
//! anyway, as an id.

use foldhash::HashSet;
use memchr::memmem;

use super::call::Call;
use crate::redact::detect::looks;
use crate::redact::stand_in::derived::{Encoding, hyphenated};
use crate::redact::stand_in::dictionary::{Dictionary, Folded};
use crate::redact::stand_in::secret::Side;
use crate::redact::stand_in::table::SecretTable;
use crate::run::http::{Body, Headers};
use crate::run::{Answer, Builtin, Output, Run, Step};
use crate::value::Value;

/// From so many numbers, a token can be put together character by character.
const MANY: usize = 6;

/// The indexes of the `random()` steps whose outputs must be hidden, in order.
pub(super) fn revealing(run: &Run, calls: &[Call], table: &SecretTable) -> Vec<usize> {
    let steps = &run.steps;
    let draws = steps.iter().enumerate().filter_map(|(index, step)| match &step.answer {
        Answer::Output(output) if Builtin::of(step.kind, &step.name) == Some(Builtin::Random) => Some((index, output)),
        _ => None,
    });
    let mut draws: Vec<_> = draws.collect();
    // A credential that did not fit in the table may have been made from any of them.
    if !draws.is_empty() && table.overflow.is_empty() {
        keep_sources(&mut draws, steps, table);
        let ids = shown_as_ids(&draws, given_out(run, calls), table);
        draws.retain(|(index, _)| !ids.contains(index));
    }
    draws.into_iter().map(|(index, _)| index).collect()
}

/// Keeps the draws that a credential could have come from.
fn keep_sources(draws: &mut Vec<(usize, &Value)>, steps: &[Step], table: &SecretTable) {
    let credentials = || table.secrets.iter().filter(|secret| secret.is_credential);
    let made: Vec<_> = credentials()
        .filter_map(|secret| if let Side::Out(rank) = secret.found { Some((rank, &secret.text[..])) } else { None })
        .collect();
    let last =
        |is_wanted: fn(&[u8]) -> bool| made.iter().filter(|(_, text)| is_wanted(text)).map(|(rank, _)| *rank).max();
    let (last_made, last_code, has_credential) =
        (last(|_| true), last(looks::is_digits), credentials().next().is_some());
    let are_many = draws.len() >= MANY;
    draws.retain(|&(index, output)| {
        let (step, drawn) = (&steps[index], output.as_str());
        let rank = Some(step.end.order);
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
                    are_many
                        || rank < last_code
                        || number > u64::MAX.into()
                        || number > 0xffff && is_spelled_out(number)
                }
                // Bytes, a list or a character could make any token. A float or a boolean could only make a code of
                // digits.
                Err(_) => drawn.starts_with(['{', '[', '"']) || rank < last_code,
            }
    });
}

/// The steps whose bytes the flow spelled out whole in one of `texts`, and in no secret.
fn shown_as_ids<'a>(
    draws: &[(usize, &Value)],
    texts: impl Iterator<Item = &'a [u8]>,
    table: &'a SecretTable,
) -> HashSet<usize> {
    let (mut dictionary, mut steps) = (Dictionary::default(), Vec::new());
    for &(index, output) in draws {
        for spelling in spellings(output) {
            let is_new = dictionary.insert(&spelling) == steps.len();
            steps.extend(is_new.then_some(index));
        }
    }
    dictionary.index(|_| true);
    let found_in = |texts: &mut dyn Iterator<Item = &'a [u8]>| {
        let mut found = HashSet::default();
        for text in texts {
            let note = |number: usize, _| {
                found.insert(steps[number]);
                true
            };
            dictionary.search(text, note).ok()?;
        }
        Some(found)
    };
    let secrets = &mut table.secrets.iter().map(|secret| &secret.text[..]);
    found_in(&mut { texts }).zip(found_in(secrets)).map(|(shown, secret)| &shown - &secret).unwrap_or_default()
}

/// How an id is written that is made of `drawn`, if that is bytes or a number of 128 bits.
fn spellings(drawn: &Value) -> Vec<Folded> {
    let wide = drawn.as_str().parse::<u128>().ok().filter(|&number| number > u64::MAX.into());
    let bytes = wide.map(|number| number.to_be_bytes().to_vec()).or_else(|| drawn.to::<Vec<u8>>().ok());
    let Some(mut bytes) = bytes else { return Vec::new() };
    let mut spellings = [Encoding::Hex, Encoding::Base64, Encoding::Base64Url].map(|it| it.encode(&bytes)).to_vec();
    spellings.extend(wide.map(|_| drawn.as_str().as_bytes().into()));
    if bytes.len() == 16 {
        spellings.push(hyphenated(&spellings[0]).into());
        // A random UUID has its version and its variant in these bits.
        (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
        let hex = Encoding::Hex.encode(&bytes);
        spellings.extend([hyphenated(&hex).into(), hex]);
    }
    spellings
}

/// The arguments, the outgoing requests and the result of a run.
fn given_out<'a>(run: &'a Run, calls: &'a [Call]) -> impl Iterator<Item = &'a [u8]> {
    let message = |headers: &'a Headers, body: &'a Body| {
        headers.iter().map(|(_, value)| value.as_bytes()).chain([&body.bytes[..]])
    };
    let (value, response) = match &run.output {
        Output::Value(value) => (Some(value), None),
        Output::Response(response) => (None, Some(response)),
        _ => (None, None),
    };
    let values = run.steps.iter().filter_map(|step| step.args.as_ref()).chain(value);
    let requests = calls.iter().filter_map(|call| call.request.as_ref());
    values
        .map(|value| value.as_str().as_bytes())
        .chain(requests.flat_map(move |it| message(&it.headers, &it.body).chain([it.uri.as_bytes()])))
        .chain(response.into_iter().flat_map(move |it| message(&it.headers, &it.body)))
}
