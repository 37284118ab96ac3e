//! The context values of one try.
//!
//! A value that was set around the run is restored from the recording. One that the flow sets is the flow's own
//! behaviour, so it is kept, and compared like an argument: a command may read it, and nothing else would show that.
//! For the same reason the flow must still set it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::driver::current_poll;
use crate::replay::values::{Comparer, Gap, Given, Site, digest};
use crate::run::ContextEntry;
use crate::run::narration::Brief;
use crate::schedule::{Detour, Divergence, DivergenceKind};
use crate::value::{Value, diff};

const ADVICE: &str = "If the change is meant, replay with `.context(value)` or `.after_change()`, or record again.";

pub(crate) struct ContextValues {
    comparer: Comparer,
    /// The values that the test replaces.
    replaced: Vec<(&'static str, Value)>,
    is_strict: bool,
    /// The values that the flow has set, in order, by the index of their name in the recording.
    set: HashMap<usize, Vec<String>>,
    /// The values that the flow has looked for in vain, though live it always found its own. Each index has the first
    /// poll that did so.
    lacking: HashMap<usize, u32>,
    /// The names that the flow has set and that the recording lacks, each with the first poll that did so.
    added: BTreeMap<&'static str, u32>,
}

impl ContextValues {
    pub(crate) fn new(comparer: Comparer, replaced: Vec<(&'static str, Value)>, is_strict: bool) -> Self {
        let (set, lacking, added) = Default::default();
        Self { comparer, replaced, is_strict, set, lacking, added }
    }

    /// The value to use where the flow sets `set`, or else finds none.
    pub(crate) fn get(&mut self, name: &'static str, set: Option<&[u8]>) -> Result<Option<Value>, Divergence> {
        if let Some((_, value)) = self.replaced.iter().rfind(|(replaced, _)| *replaced == name) {
            return Ok(Some(value.clone()));
        }
        let mut entries = self.comparer.rules.run.context.iter().enumerate();
        let Some((index, entry)) = entries.find(|(_, entry)| entry.name == name) else {
            if set.is_some() {
                self.added.entry(name).or_insert_with(current_poll);
            }
            return Ok(None);
        };
        let Some(set) = set.map(Value::from_encoded) else {
            if entry.own && !entry.missed && !entry.varied {
                self.lacking.entry(index).or_insert_with(current_poll);
            }
            // Where it had no value live, it has none now.
            return Ok((!entry.missed).then(|| entry.value.clone()));
        };
        let earlier = self.set.entry(index).or_default();
        let is_new = earlier.last().is_none_or(|last| last != set.as_str());
        earlier.extend((is_new || entry.varied).then(|| set.as_str().to_owned()));
        if !is_new || entry.varied || !self.is_strict {
            return Ok(None);
        } else if let Some(reason) = entry.value.omission() {
            self.comparer.omitted(Site::Context(index), "", &reason, digest(set.as_str().as_bytes()));
            return Ok(None);
        }
        let differences = self.comparer.compare(Site::Context(index), |rules| diff(&entry.value, &set, rules));
        let given = || Given::Context(entry.name.clone(), set);
        let differences = self.comparer.unaccepted(Site::Context(index), differences, given);
        if differences.is_empty() { Ok(None) } else { Err(changed(entry).with(differences)) }
    }

    /// Gives a report on each name that only the replay has set, or only the recorded flow, and the sort of race that
    /// could explain it.
    ///
    /// Of a name that had several values the recording has only the first, so those are left for a pin to check.
    pub(crate) fn finish(&self) -> Vec<(Divergence, Detour)> {
        if !self.is_strict {
            return Vec::new();
        }
        let mut reports = Vec::new();
        for (index, entry) in self.comparer.rules.run.context.iter().enumerate() {
            let detour = match self.set.get(&index) {
                Some(set) if entry.varied => {
                    let recorded = format!("{} and others", entry.value);
                    self.comparer.unrecorded(Site::Context(index), "", Gap::Varied, recorded, set.join(", "));
                    None
                }
                Some(_) => self.lacking.get(&index).map(|&poll| Detour::RanAhead { poll }),
                None => entry.own.then_some(Detour::FellBehind),
            };
            let is_checked = |_: &Detour| {
                !self.replaced.iter().any(|(name, _)| *name == entry.name)
                    && !self.comparer.ignores(Site::Context(index))
            };
            reports.extend(detour.filter(is_checked).map(|detour| (no_longer_set(entry), detour)));
        }
        reports.extend(self.added.iter().map(|(name, &poll)| (newly_set(name), Detour::RanAhead { poll })));
        reports
    }
}

fn newly_set(name: &str) -> Divergence {
    let headline = format!("the code sets the context `{}`, which the recording does not have", Brief(name));
    Divergence::new(DivergenceKind::Arguments, headline).advise(ADVICE)
}

fn no_longer_set(entry: &ContextEntry) -> Divergence {
    let name = Brief(&entry.name);
    let left_out = format!("If the test leaves out the code that sets it, replay with `.ignore(\"context {name}\")`.");
    Divergence::new(DivergenceKind::Missing, format!("the code no longer sets the context `{name}` where it did"))
        .advise(format!("{ADVICE}\n{left_out}"))
}

/// The report on a context value that the flow now sets differently.
pub(crate) fn changed(entry: &ContextEntry) -> Divergence {
    let headline = format!("the code sets another value for the context `{}`", Brief(&entry.name));
    Divergence::new(DivergenceKind::Arguments, headline).advise(ADVICE)
}
