//! The places where a try lets a difference through, to be judged later.
//!
//! Everywhere else a request must equal its step, and that is what pairs them when many calls are in flight. So a place
//! is loose only for a reason: the recording hides it, or the replay was seen to give different values there.

use foldhash::HashMap;

use super::patterns::{ancestors, pattern};
use super::rules::Rules;
use super::seen::{Sighting, Site};
use crate::run::Name;
use crate::value::{Focus, outline};

/// Where an outgoing call has its body.
pub(super) const SENT_BODY: [&str; 2] = ["request.body", "request.length"];

/// How much of a loose value still tells one call from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Looseness {
    /// All but its times, fresh UUIDs and hidden parts.
    Blurred,
    /// None of it.
    Masked,
}

/// The loose places in one sort of value, by their patterns.
#[derive(Clone, Debug, Default)]
pub(super) struct Places(HashMap<String, Looseness>);

impl Places {
    pub(super) fn get(&self, at: &str) -> Option<Looseness> {
        ancestors(&pattern(at)).filter_map(|at| self.0.get(at).copied()).max()
    }

    /// Returns whether the place was less loose before.
    fn loosen(&mut self, at: &str, looseness: Looseness) -> bool {
        self.get(at) < Some(looseness) && self.0.insert(pattern(at), looseness) != Some(looseness)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Loose {
    /// What is loose in one call of a command is loose in all.
    commands: HashMap<Name, Places>,
    others: HashMap<Site, Places>,
}

impl Loose {
    /// The places that the recording and the test make loose.
    pub(crate) fn of(rules: &Rules) -> Self {
        let mut loose = Self::default();
        for (index, step) in rules.run.steps.iter().enumerate() {
            let (site, Some(args)) = (Site::Step(index), &step.args) else { continue };
            if !rules.hidden.is_empty() {
                let mut finder = HiddenFinder { rules, found: Vec::new() };
                outline(args, &mut finder);
                finder.found.iter().for_each(|at| _ = loose.places(rules, site).loosen(at, Looseness::Blurred));
            }
            let body = SENT_BODY.into_iter().filter(|_| step.marks.http && args.omission().is_some());
            for at in rules.ignored_in(site).chain(body) {
                loose.places(rules, site).loosen(at, Looseness::Masked);
            }
        }
        loose
    }

    pub(super) fn of_command(&self, name: &str) -> Option<&Places> {
        self.commands.get(name)
    }

    pub(crate) fn has_command(&self, name: &str) -> bool {
        self.commands.contains_key(name)
    }

    pub(super) fn get(&self, rules: &Rules, site: Site, at: &str) -> Option<Looseness> {
        match site {
            Site::Step(index) => self.of_command(&rules.run.steps[index].name),
            _ => self.others.get(&site),
        }?
        .get(at)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    fn places(&mut self, rules: &Rules, site: Site) -> &mut Places {
        match site {
            Site::Step(index) => self.commands.entry(rules.run.steps[index].name.clone()).or_default(),
            _ => self.others.entry(site).or_default(),
        }
    }

    /// Makes the place of a sighting loose, unless it is plainly wrong. Returns whether that changed anything.
    pub(crate) fn learn(&mut self, rules: &Rules, site: Site, sighting: &Sighting) -> bool {
        !rules.drops_handed(&sighting.recorded, &sighting.actual)
            && self.places(rules, site).loosen(&sighting.at, needs(rules, sighting))
    }

    /// Whether a try would let this sighting through, with the same pairing of requests and steps.
    pub(crate) fn covers(&self, rules: &Rules, site: Site, sighting: &Sighting) -> bool {
        rules.hidden.is_in(&sighting.recorded)
            || self.get(rules, site, &sighting.at).is_some_and(|looseness| looseness >= needs(rules, sighting))
    }
}

fn needs(rules: &Rules, sighting: &Sighting) -> Looseness {
    if rules.looks_free(sighting) { Looseness::Blurred } else { Looseness::Masked }
}

/// Lists the places that hold a hidden value.
struct HiddenFinder<'a> {
    rules: &'a Rules,
    found: Vec<String>,
}

impl Focus for HiddenFinder<'_> {
    fn skips(&self, _: &str) -> bool {
        false
    }

    fn unordered(&self, _: &str) -> bool {
        false
    }

    fn blur(&mut self, at: &str, text: &str) -> Option<String> {
        self.found.extend(self.rules.hidden.is_in(text).then(|| at.to_owned()));
        None
    }
}

/// What counts when a request looks for its step.
pub(super) struct Likeness<'a> {
    pub(super) rules: &'a Rules,
    pub(super) places: Option<&'a Places>,
    /// A place that is at least this loose does not count at all.
    pub(super) skipped: Looseness,
}

impl Focus for Likeness<'_> {
    fn skips(&self, at: &str) -> bool {
        self.rules.is_ignored_everywhere(at) || self.places.and_then(|places| places.get(at)) >= Some(self.skipped)
    }

    fn unordered(&self, at: &str) -> bool {
        self.rules.is_unordered(at)
    }

    fn blur(&mut self, at: &str, text: &str) -> Option<String> {
        self.places?.get(at).map(|_| self.rules.blur(text))
    }
}
