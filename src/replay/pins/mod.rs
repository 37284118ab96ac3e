//! Pins: what a seeded replay gave, when its recording was adopted, at the places that the recording cannot check.
//!
//! A pin stands in for the recording at its place. It trusts the code that made it, so it is written only on request,
//! and only if nothing else differs.

mod keys;
mod report;

use std::collections::BTreeMap;
use std::env;
use std::io::Write;
use std::path::Path;

pub(super) use self::keys::{Candidate, real_keys};
use self::report::{Complaint, Objection};
use super::findings::Place;
use super::options::Options;
use super::values::Rules;
use super::values::verdict::Finding;
use crate::review::{Change, Found, Pinned, is_ci, pins_of};
use crate::run::{RunId, printable};
use crate::schedule::{Divergence, DivergenceKind};

/// A longer value is pinned by its digest.
const LONGEST: usize = 4000;

pub(super) struct Pins {
    saved: Option<Pinned>,
    /// The runs that were pinned under this file name, if it now has other runs.
    orphans: Vec<RunId>,
    in_code: BTreeMap<String, String>,
    /// After a change, places come and go, so only those that the replay still has are checked.
    is_strict: bool,
}

/// What a pin holds for `text`.
fn pin_of(text: &str) -> String {
    if text.len() > LONGEST { super::values::digest(text.as_bytes()) } else { text.to_owned() }
}

/// Whether the variable `TOWER_REPLAY` has this value.
pub(super) fn is_asked_to(action: &str) -> bool {
    env::var_os("TOWER_REPLAY").is_some_and(|asked| asked == action)
}

impl Pins {
    pub(super) fn new(options: &Options) -> Self {
        let Found { pinned: saved, orphans } = options.saved.clone();
        Self { saved, orphans, in_code: options.pins.clone(), is_strict: options.amendments.is_none() }
    }

    pub(super) fn get(&self, place: &str) -> Option<&str> {
        self.in_code.get(place).or_else(|| self.saved.as_ref()?.pins.get(place)).map(String::as_str)
    }

    /// Whether the places that differ freely are held to a list, or are about to be listed.
    pub(super) fn lists_free_places(&self) -> bool {
        self.is_strict && (self.saved.is_some() || is_asked_to("pin") || is_asked_to("accept"))
    }

    /// Whether `place` is pinned as `text`.
    pub(super) fn holds(&self, place: &str, text: &str) -> bool {
        self.get(place).is_some_and(|pin| pin == pin_of(text))
    }

    /// Whether the pins cover `places`, none of which plainly differs, and no others.
    pub(super) fn cover(&self, places: &[Place]) -> bool {
        self.complaints(places).is_empty()
    }

    fn complaints<'a>(&'a self, places: &'a [Place]) -> Vec<Complaint<'a>> {
        let listed = self.saved.as_ref().filter(|_| self.is_strict).map(|saved| &saved.free);
        let found = places.iter().filter_map(|place| {
            let dummies = self.saved.as_ref().and_then(|saved| saved.dummies.get(&place.name));
            let objection = match (&place.finding, self.get(&place.name)) {
                (Finding::Dummy | Finding::Free, _) if dummies.is_some_and(|dummies| *dummies != place.dummies) => {
                    Objection::OtherDummy
                }
                (Finding::Pinned | Finding::Ignored | Finding::Dummy, _) => return None,
                (_, Some(pin)) => Objection::Changed(pin),
                (Finding::Free, None) if listed.is_none_or(|free| !place.is_in_first || free.contains(&place.name)) => {
                    return None;
                }
                (Finding::Free, None) => Objection::NewlyFree,
                (_, None) => Objection::Unpinned,
            };
            Some(Complaint { name: &place.name, place: Some(place), objection })
        });
        let names: foldhash::HashSet<_> = places.iter().map(|place| &place.name).collect();
        let pins = self.saved.iter().flat_map(|saved| &saved.pins).chain(&self.in_code);
        let gone = pins.filter(|(name, _)| self.is_strict && !names.contains(name));
        found
            .chain(gone.map(|(name, pin)| Complaint { name, place: None, objection: Objection::Changed(pin) }))
            .collect()
    }

    /// Fails unless the pins cover `places`, or are written so that they do.
    pub(super) fn check(&self, rules: &Rules, places: &[Place]) -> Result<(), Divergence> {
        let complaints = self.complaints(places);
        let is_asked = is_asked_to("pin");
        match rules.run.source.as_deref().filter(|_| is_asked && !is_ci()) {
            Some(recording) if self.can_meet(rules, &complaints) => self.write(rules, recording, places, &complaints),
            _ if complaints.is_empty() && self.orphans.is_empty() => Ok(()),
            _ => Err(report::refusal(rules, &complaints, &self.orphans, is_asked && is_ci())),
        }
    }

    /// The entry that would cover `places`, and how it differs from the saved one. Nothing is written.
    pub(super) fn revise(&self, rules: &Rules, places: &[Place]) -> Result<(Pinned, Vec<Change>), Divergence> {
        let complaints = self.complaints(places);
        if !self.can_meet(rules, &complaints) {
            return Err(report::refusal(rules, &complaints, &self.orphans, false));
        }
        Ok((
            self.covering(rules, places, &complaints),
            complaints.iter().map(|complaint| complaint.change(rules)).collect(),
        ))
    }

    /// Whether the file can hold what each complaint asks for.
    fn can_meet(&self, rules: &Rules, complaints: &[Complaint<'_>]) -> bool {
        complaints.iter().all(|complaint| {
            !self.in_code.contains_key(complaint.name) && complaint.place.is_none_or(|place| can_be_saved(rules, place))
        })
    }

    fn covering(&self, rules: &Rules, places: &[Place], complaints: &[Complaint<'_>]) -> Pinned {
        let mut pinned = self.saved.clone().unwrap_or_default();
        for Complaint { name, place, .. } in complaints {
            pinned.pins.remove(*name);
            pinned.pins.extend(place.and_then(Place::pin).map(|pin| ((*name).to_owned(), pin_of(pin))));
        }
        // An accepted value is what the first trial gave, so a time or a fresh UUID in it differs only in later ones.
        let is_listed = |place: &Place| place.is_in_first || rules.accepted.holds(&place.name);
        let free = places.iter().filter(|place| place.finding == Finding::Free && is_listed(place));
        if self.is_strict {
            pinned.free.clear();
            pinned.dummies.clear();
        }
        for place in places.iter().filter(|place| place.needs_no_pin()) {
            pinned.dummies.remove(&place.name);
            pinned.dummies.extend((!place.dummies.is_empty()).then(|| (place.name.clone(), place.dummies.clone())));
        }
        pinned.free.extend(free.map(|place| place.name.clone()));
        pinned
    }

    fn write(
        &self,
        rules: &Rules,
        recording: &Path,
        places: &[Place],
        complaints: &[Complaint<'_>],
    ) -> Result<(), Divergence> {
        let pinned = self.covering(rules, places, complaints);
        // Even an empty entry is worth having, since it keeps a constant from turning into a fresh UUID unnoticed.
        if self.saved.as_ref() == Some(&pinned) || !self.is_strict && complaints.is_empty() && self.orphans.is_empty() {
            return Ok(());
        }
        let path = pins_of(recording);
        Pinned::update(recording, rules.run.id, |_| pinned).map_err(|error| {
            let headline = format!("the pins cannot be written to {}: {error}", path.display());
            Divergence::new(DivergenceKind::Setup, printable(&headline))
        })?;
        // `eprintln!` would be captured, and the test passes.
        _ = std::io::stderr().write_all(report::written(rules, &path, complaints, &self.orphans).as_bytes());
        Ok(())
    }
}

fn can_be_saved(rules: &Rules, place: &Place) -> bool {
    place.needs_no_pin() || place.pin().is_some() && real_keys(rules, &place.into()).is_empty()
}
