//! Keeps real secrets out of accepted values.
//!
//! A new field or header has no stand-in in the recording to show that it is a secret. So what the replay gave is put
//! through the default redaction, and whatever that hides is suspect. A suspect is harmless if the recording has it,
//! as it has every stand-in, or if it changes with the seed. Otherwise it can only have come from the test's settings.

use std::cell::LazyCell;
use std::time::SystemTime;

use foldhash::HashSet;

use crate::redact::Redaction;
use crate::replay::pins::{Candidate, real_keys};
use crate::replay::values::{Given, Rules, Seen, names, without_dummies};
use crate::review::Change;
use crate::run::http::Response;
use crate::run::{Answer, ContextEntry, Moment, Output, Run, Step, StepKind};
use crate::value::Value;

/// The first changed place that holds what may be a real secret.
pub(super) fn find(
    rules: &Rules,
    changes: &[Change],
    seen: &Seen,
    with_other_seeds: impl FnOnce() -> Seen,
) -> Option<String> {
    let mut run = as_run(&rules.run, seen);
    let plain = text_of(&run);
    Redaction::new().keep_personal_data().keep_bodies_of_type("*").apply(&mut run);
    let redacted = text_of(&run);
    let kept: HashSet<&str> = words(&redacted).collect();
    let hidden: HashSet<&str> = words(&plain).filter(|word| !kept.contains(word)).collect();

    let recording = LazyCell::new(|| words(&rules.run.to_json()).map(str::to_owned).collect::<HashSet<_>>());
    let reseeded = LazyCell::new(|| text_of(&as_run(&rules.run, &with_other_seeds())));
    // A trial that did not get as far gives no evidence that anything changes with the seed.
    let evidence = || Vec::from_iter((!reseeded.is_empty()).then(|| reseeded.clone()));
    let is_from_settings =
        |word: &str| !recording.contains(word) && evidence().iter().all(|other| words(other).any(|it| it == word));

    let is_suspect = |text: &str| words(text).any(|word| hidden.contains(word) && is_from_settings(word));

    let places: HashSet<&String> = changes.iter().map(|change| &change.place).collect();
    let differences = seen.iter().flat_map(|(&site, compared)| {
        names(&rules.place(site, ""), &compared.changes).into_iter().zip(&compared.changes)
    });
    differences.filter(|(place, _)| places.contains(place)).find_map(|(place, difference)| {
        // The key of a map is a part of the place's name, so a report must not show that either.
        if is_suspect(&difference.at) {
            return Some("the key of a map".to_owned());
        }
        let value = difference.actual.as_ref().filter(|value| !matches!(value.as_str(), "null" | "true" | "false"))?;
        let text = |value: &Value| value.to::<String>().unwrap_or_else(|_| value.to_string());
        let (at, recorded, actual) =
            (&difference.at, &difference.recorded.as_ref().map(text).unwrap_or_default(), &text(value));
        let is_key = |others: &[String]| !real_keys(rules, &Candidate { at, recorded, actual, others }).is_empty();
        let is_secret =
            is_suspect(&without_dummies(value.as_str(), &rules.dummies)) || is_key(&[]) && is_key(&evidence());
        is_secret.then_some(place)
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// The replay as a recorder would hold it before it redacts, with only the values that have a change in them.
///
/// It takes a whole run to ask what a recording would hide: the request's route says which names are secret in the
/// response, and a secret in the input, the context or an argument is hidden in all the others.
fn as_run(recorded: &Run, seen: &Seen) -> Run {
    let mut run = Run::new(recorded.trace_id, recorded.id, "", SystemTime::UNIX_EPOCH, recorded.input.clone());
    for given in seen.values().filter_map(|compared| compared.given.clone()) {
        match given {
            Given::Context(name, value) => {
                run.context.push(ContextEntry { name, value, missed: false, varied: false, own: false, probe: None });
            }
            Given::Args(asked) => {
                let mut step = Step::new(0, StepKind::Command, asked.name, Moment::default());
                (step.args, step.marks, step.answer) = (asked.args, asked.marks, Answer::Done);
                run.steps.push(step);
            }
            Given::Ending(output) => run.output = output,
        }
    }
    run
}

fn text_of(run: &Run) -> String {
    let ending = match &run.output {
        Output::None => None,
        Output::Value(value) => Some(value.clone()),
        Output::Response(response) => {
            let body = response.body.unpacked(&response.headers).unwrap_or_else(|| response.body.clone());
            Some(Response { body, ..response.clone() }.to_value())
        }
        Output::Fault(fault) => Some(fault.to_value()),
        Output::Panic(message) => Value::of(message).ok(),
    };
    let context = run.context.iter().map(|entry| &entry.value);
    let values = context.chain(run.steps.iter().flat_map(|step| &step.args)).chain(&ending);
    Vec::from_iter(values.map(Value::as_str)).join("\n")
}
