//! Turns the differences that a try collected into an entry for the file of pins, and into changes for people to read.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::value::{RawValue, to_raw_value};

use crate::replay::values::{Given, Rules, Seen, Site, inside, names, without_dummies};
use crate::review::{AcceptedValue, Change, Pinned};
use crate::run::narration::Brief;
use crate::run::{Outcome, Output, Run, excerpt};
use crate::schedule::{Divergence, DivergenceKind, Shown};
use crate::value::{Difference, Value};

/// How much of a long recorded value is kept beside the accepted one.
const WAS_CHARS: usize = 200;

pub(super) struct Collected {
    /// It has only removed commands and accepted values.
    pub(super) entry: Pinned,
    /// Where that differs from what is saved.
    pub(super) changes: Vec<Change>,
    /// The sort of the first change.
    pub(super) kind: DivergenceKind,
}

/// `removals` has the commands that the try did without. The error says why the recording cannot stand for the change.
pub(super) fn collect(
    rules: &Rules,
    dummies: &[String],
    saved: Option<&Pinned>,
    removals: &Pinned,
    seen: &Seen,
) -> Result<Collected, Divergence> {
    let saved = saved.cloned().unwrap_or_default();
    let mut entry = Pinned { removed: removals.removed.clone(), ..Pinned::default() };
    let mut changes = changed_commands(&saved, &entry);
    let mut kind = changes
        .first()
        .map(|first| if first.after.is_some() { DivergenceKind::Extra } else { DivergenceKind::Missing });
    let mut unvisited = saved.accepted.clone();
    for (&site, compared) in seen {
        let root = rules.place(site, "");
        for (difference, place) in compared.changes.iter().zip(names(&root, &compared.changes)) {
            let value = storable(difference, dummies).ok_or_else(|| {
                let headline = format!("{} is of another sort, or is not stored whole", rules.subject(site));
                Divergence::new(DivergenceKind::Output, headline).within(&rules.run, &[], &[])
            })?;
            let earlier = unvisited.remove(&place).filter(|earlier| earlier.was.is_some() == value.was.is_some());
            if earlier.as_ref().is_none_or(|earlier| !is_same(earlier, &value)) {
                let before = earlier.map_or_else(|| value.was.clone(), |earlier| earlier.now);
                changes.push(change(rules, site, &difference.at, &place, [&before, &value.now]));
            }
            entry.accepted.insert(place, value);
        }
        let undone = inside(&saved.accepted, &root).filter_map(|(place, at, _)| {
            unvisited.remove(place).map(|earlier| change(rules, site, at, place, [&earlier.now, &earlier.was]))
        });
        changes.extend(undone);
        let here = if site == Site::Ending { DivergenceKind::Output } else { DivergenceKind::Arguments };
        kind = kind.or((!changes.is_empty()).then_some(here));
    }
    // What is left belongs to steps that are gone.
    let title = "a call with accepted arguments is gone";
    changes.extend(unvisited.into_keys().map(|place| Change { title: title.into(), place, before: None, after: None }));

    if fails_on_old_answers(&rules.run, seen) {
        let headline = "a call has other arguments, and the flow fails on the answer to the old ones";
        return Err(Divergence::new(DivergenceKind::Arguments, headline).within(&rules.run, &[], &[]));
    }
    Ok(Collected { entry, changes, kind: kind.unwrap_or(DivergenceKind::Unchecked) })
}

fn changed_commands(saved: &Pinned, entry: &Pinned) -> Vec<Change> {
    let gone = entry.removed.iter().filter(|(place, _)| !saved.removed.contains_key(*place)).map(|it| (it, true));
    let back = saved.removed.iter().filter(|(place, _)| !entry.removed.contains_key(*place)).map(|it| (it, false));
    let changes = gone.chain(back).map(|((place, name), is_gone)| Change {
        title: format!("the code {} `{}`", if is_gone { "no longer calls" } else { "again calls" }, Brief(name)),
        place: place.clone(),
        before: is_gone.then(|| name.clone()),
        after: (!is_gone).then(|| name.clone()),
    });
    changes.collect()
}

/// `None` if the difference only describes a value, as it does for a panic or for what is too large to store.
fn storable(difference: &Difference, dummies: &[String]) -> Option<AcceptedValue> {
    let json = |value: &Value, text| RawValue::from_string(text).ok().filter(|_| value.omission().is_none());
    let now = match &difference.actual {
        Some(actual) => Some(json(actual, without_dummies(actual.as_str(), dummies))?),
        None => None,
    };
    let was = difference.recorded.as_ref().and_then(|recorded| {
        let whole = (recorded.as_str().len() <= WAS_CHARS).then(|| json(recorded, recorded.to_string())).flatten();
        whole.or_else(|| to_raw_value(&excerpt(recorded.as_str(), WAS_CHARS)).ok())
    });
    Some(AcceptedValue { was, now })
}

/// Compares values and not text, since the file may have been reformatted, and a map's keys come in any order.
fn is_same(one: &AcceptedValue, other: &AcceptedValue) -> bool {
    let [one, other] = [one, other].map(|it| it.now.as_ref().map(|now| Value::from_encoded(now.get()).fingerprint()));
    one == other
}

/// A query that selects one more column still gets the old rows. The error that follows is no behaviour to accept.
fn fails_on_old_answers(run: &Run, seen: &Seen) -> bool {
    let fails = match seen.get(&Site::Ending).and_then(|ending| ending.given.as_ref()) {
        Some(Given::Ending(Output::Response(response))) => response.status.is_server_error(),
        Some(Given::Ending(output)) => matches!(output, Output::Fault(_)),
        _ => false,
    };
    let has_other_args = seen.values().any(|compared| matches!(compared.given, Some(Given::Args(..))));
    fails && has_other_args && run.outcome == Outcome::Ok
}

fn change(rules: &Rules, site: Site, at: &str, place: &str, sides: [&Option<Box<RawValue>>; 2]) -> Change {
    let [before, after] = sides.map(|side| side.as_ref().map(|raw| raw.get().to_owned()));
    let title = rules.title(site, at, before.as_deref(), after.as_deref());
    Change { title, place: place.to_owned(), before, after }
}

fn difference(change: &Change) -> Difference {
    let [recorded, actual] = [&change.before, &change.after].map(|side| side.as_deref().map(Value::from_encoded));
    Difference { at: change.place.clone(), recorded, actual, reordered: false }
}

/// The report for a recording that has not been through a replay that diagnoses it.
pub(super) fn report(run: &Run, kind: DivergenceKind, changes: &[Change]) -> Divergence {
    Divergence::new(kind, &changes[0].title).with(changes.iter().map(difference).collect()).within(run, &[], &[])
}

/// What was accepted: each sort of change once, and every value if asked.
pub(super) fn describe(changes: &[Change], shows_values: bool) -> String {
    let mut seen = BTreeSet::new();
    let titles = changes.iter().map(|change| change.title.as_str()).filter(|&title| seen.insert(title));
    let mut text = Vec::from_iter(titles).join("; ");
    changes.iter().filter(|_| shows_values).for_each(|change| _ = write!(text, "{}", Shown(&difference(change))));
    text
}
