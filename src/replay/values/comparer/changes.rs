//! How a try treats the differences that were [accepted](crate::replay::values::accepted), or are to be.

use super::{Comparer, Lenience};
use crate::replay::values::accepted::Treatment;
use crate::replay::values::patterns::{Within, within};
use crate::replay::values::rules::Rules;
use crate::replay::values::seen::{Compared, Given, Sighting, Site, Sort};
use crate::run::{Answer, Output};
use crate::value::{Difference, Value, diff, diff_json};

impl Comparer {
    /// Gives those of a context value's or the ending's differences that are not accepted, and notes the others.
    pub(crate) fn unaccepted(
        &self,
        site: Site,
        differences: Vec<Difference>,
        given: impl FnOnce() -> Given,
    ) -> Vec<Difference> {
        let mut compared = Compared::default();
        let differences = self.sort_out(site, differences, &mut compared, given);
        self.write_down(site, compared);
        differences
    }

    /// Moves the differences that may pass into `compared`, and gives the rest.
    pub(super) fn sort_out(
        &self,
        site: Site,
        differences: Vec<Difference>,
        compared: &mut Compared,
        given: impl FnOnce() -> Given,
    ) -> Vec<Difference> {
        let accepted = &self.rules.accepted;
        if !accepted.is_active() {
            return differences;
        } else if accepted.is_collecting() {
            compared.given = (!differences.is_empty()).then(given);
            compared.changes = differences;
            return Vec::new();
        }
        let is_compared = matches!(accepted.treatment, Treatment::Compare);
        let (looked_up, undone) = accepted.look_up(&self.rules.place(site, ""), differences);
        let mut left = Vec::new();
        for (difference, expected) in looked_up {
            let Some(expected) = expected else {
                left.push(difference);
                continue;
            };
            if is_compared {
                left.extend(self.compare_accepted(site, expected.as_ref(), &difference, &mut compared.sightings));
            }
            compared.changes.push(difference);
        }
        left.extend(undone.into_iter().filter(|undone| is_compared && !self.rules.is_ignored(site, &undone.at)));
        left
    }

    /// Compares by the same rules as elsewhere, so that an accepted value may hold a time or a fresh UUID.
    fn compare_accepted(
        &self,
        site: Site,
        expected: Option<&Value>,
        Difference { at, actual, .. }: &Difference,
        sightings: &mut Vec<Sighting>,
    ) -> Vec<Difference> {
        let (Some(expected), Some(actual)) = (expected, actual) else {
            let (recorded, actual) = (expected.cloned(), actual.clone());
            return Vec::from_iter((recorded != actual).then(|| Difference {
                at: at.clone(),
                recorded,
                actual,
                reordered: false,
            }));
        };
        let mut lenience = Lenience { comparer: self, site, sightings: Vec::new(), is_in_accepted: true };
        let rules = &mut Within { at, rules: &mut lenience };
        let mut found = match (site, &self.rules.run.output) {
            (Site::Ending, Output::Response(_)) => diff_json(expected.as_str(), actual.as_str(), rules),
            _ => diff(expected, actual, rules),
        };
        sightings.append(&mut lenience.sightings);
        found.iter_mut().for_each(|difference| difference.at = within(at, &difference.at));
        found.retain(|difference| !self.rules.is_ignored(site, &difference.at));
        found
    }

    /// The first step that was made with its recorded arguments, though others were accepted for it.
    ///
    /// The schedule gives a request that equals its step that step, without asking the comparer.
    pub(crate) fn undone_step(&self) -> Option<(usize, Vec<Difference>)> {
        self.rules.accepted.is_active().then_some(())?;
        let steps = self.rules.run.steps.iter().enumerate().filter(|(_, step)| step.answer != Answer::Dropped);
        let mut unseen = steps.filter(|(index, _)| !self.state.lock().seen.contains_key(&Site::Step(*index)));
        unseen.find_map(|(index, _)| {
            let given = || unreachable!("nothing is collected where nothing differs");
            let undone = self.sort_out(Site::Step(index), Vec::new(), &mut Compared::default(), given);
            (!undone.is_empty()).then_some((index, undone))
        })
    }
}

/// Whether two texts that differ are let through, if acceptance decides that.
pub(super) fn lets_through(rules: &Rules, site: Site, sighting: &Sighting) -> Option<bool> {
    let name = rules.accepted.is_active().then(|| rules.place(site, &sighting.at))?;
    match &rules.accepted.treatment {
        Treatment::Collect { changed, .. } if changed.contains(&sighting.at) => Some(false),
        Treatment::Collect { pinned, .. } => {
            Some(pinned.contains(&name) || rules.hidden.is_in(&sighting.recorded) || rules.looks_free(sighting))
        }
        _ => rules.accepted.has(&name).then_some(false),
    }
}

/// A changed text as a sighting, so that an id in it is put into later answers as a fresh one would be.
pub(super) fn as_sighting(change: &Difference) -> Option<Sighting> {
    let [recorded, actual] = [&change.recorded, &change.actual].map(|side| side.as_ref()?.to::<String>().ok());
    Some(Sighting { at: change.at.clone(), recorded: recorded?, actual: actual?, sort: Sort::Text })
}
