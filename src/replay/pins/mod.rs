//! Pins: what a seeded replay gave, when its recording was adopted, at the places that the recording cannot check.
//!
//! A pin stands in for the recording at its place. It trusts the code that made it, so it is written only on request,
//! and only if nothing else differs.

mod file;
mod keys;
mod orphans;
mod report;

use std::collections::BTreeMap;
use std::env;
use std::io::Write;

use self::file::{Found, Pinned};
use self::report::{Complaint, Objection};
use super::findings::Place;
use super::options::Options;
use super::values::Rules;
use super::values::verdict::Finding;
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

impl Pins {
    pub(super) fn load(options: &Options) -> Result<Self, Divergence> {
        let saved = options.run.source.as_deref().map(file::beside).map(|path| {
            file::load(&path, options.run.id).map_err(|error| {
                let headline = format!("the pins in {} cannot be read: {error}", path.display());
                let advice = "Restore the file, or delete it and pin again.";
                Divergence::new(DivergenceKind::Setup, printable(&headline)).advise(advice)
            })
        });
        let (in_code, is_strict) = (options.pins.clone(), options.amendments.is_none());
        let Found { pinned: saved, orphans } = saved.transpose()?.unwrap_or_default();
        Ok(Self { saved, orphans, in_code, is_strict })
    }

    pub(super) fn get(&self, place: &str) -> Option<&str> {
        self.in_code.get(place).or_else(|| self.saved.as_ref()?.pins.get(place)).map(String::as_str)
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
        let is_asked = env::var_os("TOWER_REPLAY").is_some_and(|mode| mode == "pin");
        let is_ci = env::var_os("CI").is_some_and(|ci| !(ci.is_empty() || ci == "false" || ci == "0"));
        let recording = rules.run.source.as_deref().filter(|_| is_asked && !is_ci);
        let is_refused = |complaint: &Complaint<'_>| {
            self.in_code.contains_key(complaint.name)
                || complaint.place.is_some_and(|place| !can_be_saved(rules, place))
        };
        match recording {
            Some(recording) if !complaints.iter().any(is_refused) => self.write(rules, recording, places, &complaints),
            _ if complaints.is_empty() && self.orphans.is_empty() => Ok(()),
            _ => Err(report::refusal(rules, &complaints, &self.orphans, is_asked && is_ci)),
        }
    }

    fn write(
        &self,
        rules: &Rules,
        recording: &std::path::Path,
        places: &[Place],
        complaints: &[Complaint<'_>],
    ) -> Result<(), Divergence> {
        let mut pinned = self.saved.clone().unwrap_or_default();
        for Complaint { name, place, .. } in complaints {
            pinned.pins.remove(*name);
            pinned.pins.extend(place.and_then(Place::pin).map(|pin| ((*name).to_owned(), pin_of(pin))));
        }
        let free = places.iter().filter(|place| place.is_in_first && place.finding == Finding::Free);
        if self.is_strict {
            pinned.free.clear();
            pinned.dummies.clear();
        }
        for place in places.iter().filter(|place| place.needs_no_pin()) {
            pinned.dummies.remove(&place.name);
            pinned.dummies.extend((!place.dummies.is_empty()).then(|| (place.name.clone(), place.dummies.clone())));
        }
        pinned.free.extend(free.map(|place| place.name.clone()));
        // Even an empty entry is worth having, since it keeps a constant from turning into a fresh UUID unnoticed.
        if self.saved.as_ref() == Some(&pinned) || !self.is_strict && complaints.is_empty() && self.orphans.is_empty() {
            return Ok(());
        }
        let path = file::beside(recording);
        file::save(recording, rules.run.id, pinned).map_err(|error| {
            let headline = format!("the pins cannot be written to {}: {error}", path.display());
            Divergence::new(DivergenceKind::Setup, printable(&headline))
        })?;
        // `eprintln!` would be captured, and the test passes.
        _ = std::io::stderr().write_all(report::written(rules, &path, complaints, &self.orphans).as_bytes());
        Ok(())
    }
}

fn can_be_saved(rules: &Rules, place: &Place) -> bool {
    place.needs_no_pin() || place.pin().is_some() && keys::real_key(rules, place).is_none()
}
