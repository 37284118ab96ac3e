//! Lays the sightings of several trials side by side, place by place.

use std::collections::BTreeMap;
use std::panic::Location;

use foldhash::HashMap;

use super::values::verdict::{Finding, Samples};
use super::values::{Rules, Seen, Sighting, Site, Sort};
use crate::value::{Difference, Value};

/// A place where some trial did not give what the recording has.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) site: Site,
    pub(super) at: String,
    /// Its full name, which no other place of the run has.
    pub(super) name: String,
    pub(super) location: Option<&'static Location<'static>>,
    pub(super) recorded: String,
    /// What the first trial gave.
    pub(super) actual: String,
    /// What the others gave, in their order.
    pub(super) others: Vec<String>,
    /// Whether the first trial saw a difference here.
    pub(super) is_in_first: bool,
    /// The numbers of the dummies that the first trial gave.
    pub(super) dummies: Vec<usize>,
    pub(super) finding: Finding,
    pub(super) sort: Sort,
    /// Which of the sightings with this `at` it is. A map's keys and a header's values share theirs.
    nth: usize,
}

/// One trial's sightings, by where they were.
pub(super) struct Sightings<'a>(&'a Seen, BTreeMap<(Site, &'a str, usize), &'a Sighting>);

impl<'a> Sightings<'a> {
    pub(super) fn of(seen: &'a Seen) -> Self {
        let mut by_place = BTreeMap::new();
        for (&site, compared) in seen {
            let mut counts = HashMap::<&str, usize>::default();
            for sighting in &compared.sightings {
                let nth = *counts.entry(&sighting.at).and_modify(|count| *count += 1).or_default();
                by_place.insert((site, sighting.at.as_str(), nth), sighting);
            }
        }
        Self(seen, by_place)
    }

    /// What the trial gave at `place`, if it was not what its recording has.
    pub(super) fn differing(&self, place: &Place) -> Option<&'a str> {
        let key: (Site, &str, usize) = (place.site, &place.at, place.nth);
        let by_place: &BTreeMap<(Site, &str, usize), &'a Sighting> = &self.1;
        by_place.get(&key).map(|&sighting| sighting.actual.as_str())
    }

    /// What the trial gave at `place`, if it got that far.
    pub(super) fn get<'b>(&self, place: &'b Place) -> Option<&'b str>
    where
        'a: 'b,
    {
        self.differing(place).or(self.0.contains_key(&place.site).then_some(&place.recorded))
    }
}

/// Every place that any of the trials sighted, in the order of the run. None is judged yet.
pub(super) fn gather<'a>(rules: &Rules, trials: impl Iterator<Item = &'a Seen>) -> Vec<Place> {
    let trials: Vec<_> = trials.map(Sightings::of).collect();
    let all: BTreeMap<_, _> = trials
        .iter()
        .rev()
        .flat_map(|trial| trial.1.iter().map(move |(key, sighting)| (key, (trial.0, sighting))))
        .collect();
    let places = all.into_iter().map(|(&(site, at, nth), (seen, sighting))| {
        let name = rules.place(site, at);
        let mut place = Place {
            site,
            at: at.to_owned(),
            name: if nth == 0 { name } else { format!("{name} #{}", nth + 1) },
            location: seen[&site].location,
            recorded: sighting.recorded.clone(),
            actual: String::new(),
            others: Vec::new(),
            is_in_first: false,
            dummies: Vec::new(),
            finding: Finding::Differs(None),
            sort: sighting.sort,
            nth,
        };
        let mut texts: Vec<_> =
            trials.iter().map(|trial| trial.differing(&place).unwrap_or(&place.recorded).to_owned()).collect();
        place.is_in_first = trials[0].differing(&place).is_some();
        (place.actual, place.others) = (texts.remove(0), texts);
        if place.sort == Sort::Text && !rules.dummies.is_empty() {
            place.dummies = rules.dummies_in(&place.recorded, &place.actual);
        }
        place
    });
    places.collect()
}

impl Place {
    pub(super) fn samples(&self) -> Samples<'_> {
        let texts = [&self.actual].into_iter().chain(&self.others).map(String::as_str).collect();
        Samples { sort: self.sort, recorded: &self.recorded, texts }
    }

    /// Whether it differs only in times, fresh UUIDs and dummies.
    pub(super) fn needs_no_pin(&self) -> bool {
        matches!(self.finding, Finding::Free | Finding::Dummy)
    }

    /// What a pin would hold, if it needs one and one can.
    pub(super) fn pin(&self) -> Option<&str> {
        if let Finding::Unchecked(_, pin) = &self.finding { pin.as_deref() } else { None }
    }

    pub(super) fn sighting(&self) -> Sighting {
        let actual = self.samples().texts.into_iter().find(|text| *text != self.recorded).unwrap_or(&self.actual);
        Sighting { at: self.at.clone(), recorded: self.recorded.clone(), actual: actual.to_owned(), sort: self.sort }
    }

    pub(super) fn difference(&self) -> Difference {
        let Sighting { at, recorded, actual, .. } = self.sighting();
        let are_numbers = [&recorded, &actual].iter().all(|text| text.parse::<serde_json::Number>().is_ok());
        let [recorded, actual] = [recorded, actual]
            .map(|text| if are_numbers { Some(Value::from_encoded(text)) } else { Value::of(&text).ok() });
        Difference { at, recorded, actual, reordered: false }
    }
}
