//! What a person reads about places that are not as pinned.

use std::cmp::Reverse;
use std::fmt::Write;
use std::path::Path;

use super::keys::real_keys;
use super::pin_of;
use crate::replay::findings::Place;
use crate::replay::sandbox;
use crate::replay::values::verdict::{Finding, Why};
use crate::replay::values::{Gap, Rules, Site, without_dummies};
use crate::review::Change;
use crate::run::narration::Brief;
use crate::run::{RunId, printable};
use crate::schedule::{Divergence, DivergenceKind, Shown, users_line};
use crate::value::{Difference, Value};

const COMMAND: &str = "TOWER_REPLAY=pin cargo test";

/// How many places get a line of advice.
const ADVISED: usize = 12;

pub(super) struct Complaint<'a> {
    pub(super) name: &'a str,
    /// `None` if the replay now gives what the recording has.
    pub(super) place: Option<&'a Place>,
    pub(super) objection: Objection<'a>,
}

pub(super) enum Objection<'a> {
    Unpinned,
    /// It has this pin.
    Changed(&'a str),
    /// It has a time or a fresh UUID, and had none when the run was pinned.
    NewlyFree,
    /// It had another dummy when the run was pinned.
    OtherDummy,
}

impl Complaint<'_> {
    /// The real keys in it, the longest first, since one may be a part of another.
    fn keys(&self, rules: &Rules) -> Vec<String> {
        let place = self.place.filter(|place| place.pin().is_some());
        let mut keys = place.map(|place| real_keys(rules, &place.into())).unwrap_or_default();
        keys.sort_by_key(|key| Reverse(key.len()));
        keys
    }

    fn difference(&self, rules: &Rules) -> Difference {
        let before = match (&self.objection, self.place) {
            (Objection::Changed(pin), _) => Some(*pin),
            (_, place) => place.map(|place| place.recorded.as_str()),
        };
        let keys = self.keys(rules);
        let now = self.place.map(|place| match place.pin() {
            // The report may end up in a log.
            _ if !keys.is_empty() => keys.iter().fold(place.actual.clone(), |text, key| {
                text.replace(key, &format!("{key:.0$}…", (key.len() / 5).min(4)))
            }),
            Some(pin) if before.is_some_and(|before| before != place.recorded) => pin_of(pin),
            pin => pin.unwrap_or(&place.actual).to_owned(),
        });
        let [recorded, actual] = [before, now.as_deref()].map(|text| text.and_then(|text| Value::of(text).ok()));
        Difference { at: self.name.to_owned(), recorded, actual, reordered: false }
    }

    pub(super) fn change(&self, rules: &Rules) -> Change {
        let part = self.place.map_or_else(|| "a place".to_owned(), |place| rules.part(place.site, &place.at));
        let fate = if matches!(self.objection, Objection::Unpinned) { "needs a pin" } else { "is not as pinned" };
        let Difference { recorded, actual, .. } = self.difference(rules);
        let [before, after] = [recorded, actual].map(|side| side.as_ref().map(Value::to_string));
        // Such a place may hold a dummy, which may be a real key.
        let after = after.map(|after| without_dummies(&after, &rules.dummies));
        Change { title: format!("{part} {fate}"), place: self.name.to_owned(), before, after }
    }

    fn remark(&self, rules: &Rules) -> String {
        let reason = match (&self.objection, self.place.map(|place| &place.finding)) {
            (Objection::Changed(_), None) => "The first value is its pin. The replay no longer gives one of its own.",
            (Objection::Changed(_), _) => "The first value is its pin.",
            (Objection::OtherDummy, _) => {
                "It had another dummy when the run was pinned. Dummies go by the order in which the test declares them."
            }
            (_, Some(Finding::Unchecked(why, _))) => explain(*why),
            _ if matches!(self.place, Some(Place { site: Site::Timer(_), .. })) => {
                "A timer of tokio's, such as a `timeout`, would drop this call. None did when the run was pinned."
            }
            _ => "It is now a time or a fresh UUID, and was not when the run was pinned.",
        };
        let Some(Place { site: Site::Step(step) | Site::Timer(step), location, .. }) = self.place else {
            return reason.to_owned();
        };
        let at = location.and_then(users_line).map(|line| format!(" at {line}")).unwrap_or_default();
        format!("In `{}`{at}. {reason}", Brief(&rules.run.steps[*step].name))
    }

    /// What to do about it, unless that is to write the file of pins.
    fn advice(&self, rules: &Rules) -> Option<String> {
        let place = self.place.filter(|place| !place.needs_no_pin())?;
        Some(match (place.pin(), &place.finding) {
            (_, Finding::Unchecked(Why::RealClock, _)) => sandbox::check().err()?.to_string(),
            (None, _) => {
                let at = if place.at.is_empty() { &place.name } else { &place.at };
                format!("No pin can hold {}. As a last resort, replay with `.ignore({at:?})`.", Brief(self.name))
            }
            _ if !self.keys(rules).is_empty() => format!(
                "{} looks like a real key or a password, so it is not pinned. Give the test a dummy, and declare it with `.dummy(value)`.",
                Brief(self.name)
            ),
            (Some(pin), _) if rules.run.source.is_none() => {
                format!("If the value is right, replay with `.pin({:?}, {:?})`.", self.name, pin_of(pin))
            }
            _ => return None,
        })
    }
}

fn explain(why: Why) -> &'static str {
    match why {
        Why::Hidden => "The flow made this value, and redaction hid it.",
        Why::Gap(Gap::Omitted) => "The recording leaves it out.",
        Why::Gap(Gap::Streamed) => "Neither the recording nor the replay has read it.",
        Why::Gap(Gap::Varied) => "It was set several times, and the recording has only the first value.",
        Why::Chance => "It is made from chance or from the clock, and is no plain time or UUID.",
        Why::Derived => "It is computed from a secret. So the recorded value may give the real one away.",
        Why::RealClock => "It is a time, and the clock could not be set.",
    }
}

pub(super) fn refusal(
    rules: &Rules,
    complaints: &[Complaint<'_>],
    orphans: &[RunId],
    is_kept_by_ci: bool,
) -> Divergence {
    let changed = complaints.iter().find(|complaint| !matches!(complaint.objection, Objection::Unpinned));
    let places =
        if complaints.len() == 1 { "1 place is".to_owned() } else { format!("{} places are", complaints.len()) };
    let (kind, headline) = match changed.map(|complaint| complaint.place.map(|place| place.site)) {
        None if complaints.is_empty() => {
            (DivergenceKind::Unchecked, "every step matched, but this run is not pinned".to_owned())
        }
        None => (DivergenceKind::Unchecked, format!("every step matched, but {places} unchecked")),
        Some(Some(Site::Ending) | None) => (DivergenceKind::Output, format!("{places} not as pinned")),
        Some(Some(Site::Timer(_))) => (DivergenceKind::Race, format!("{places} not as pinned")),
        Some(Some(_)) => (DivergenceKind::Arguments, format!("{places} not as pinned")),
    };
    let own: Vec<_> = complaints.iter().take(ADVISED).map(|complaint| complaint.advice(rules)).collect();
    let mut advice: Vec<String> = own.iter().flatten().cloned().collect();
    advice.dedup();
    if own.contains(&None) || complaints.is_empty() {
        let condition =
            if changed.is_some() { "If the change is meant, pin again" } else { "If that is right, pin it" };
        advice.push(format!("{condition}: {COMMAND}"));
    }
    advice.extend(is_kept_by_ci.then(|| "Nothing was written, because `CI` is set.".to_owned()));
    let replaced =
        orphans.first().map(|run| format!("The pins beside it are for run {run}, which it no longer holds."));
    replaced
        .into_iter()
        .fold(Divergence::new(kind, headline), Divergence::detail)
        .with(complaints.iter().map(|complaint| complaint.difference(rules)).collect())
        .remarking(complaints.iter().take(ADVISED).map(|complaint| complaint.remark(rules)).collect())
        .advise(advice.join("\n"))
        .within(&rules.run, &[], &[])
}

/// Shows each value that was pinned beside the one that it stands for.
pub(super) fn written(rules: &Rules, path: &Path, complaints: &[Complaint<'_>], orphans: &[RunId]) -> String {
    let mut text = format!("pinned run {} in {}", rules.run.id, printable(&path.to_string_lossy()));
    for run in orphans {
        _ = write!(text, "\n  The pins of run {run} were removed, since it is no longer recorded there.");
    }
    for complaint in complaints {
        _ = write!(text, "{}\n    {}", Shown(&complaint.difference(rules)), complaint.remark(rules));
    }
    text + "\n"
}
