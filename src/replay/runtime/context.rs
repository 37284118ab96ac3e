//! The context values of one try.
//!
//! A value that was set around the run is restored from the recording. One that the flow sets is the flow's own
//! behaviour, so it is kept, and compared like an argument: a command may read it, and nothing else would show that.
//! For the same reason the flow must still set it.

use foldhash::{HashMap, HashSet};

use crate::replay::values::{Comparer, Gap, Given, Site, digest};
use crate::run::ContextEntry;
use crate::run::narration::Brief;
use crate::schedule::{Divergence, DivergenceKind};
use crate::value::{Value, diff};

const ADVICE: &str = "If the change is meant, replay with `.context(value)` or `.after_change()`, or record again.";

pub(crate) struct ContextValues {
    comparer: Comparer,
    /// The values that the test replaces.
    replaced: Vec<(&'static str, Value)>,
    is_strict: bool,
    /// The values that the flow has set, in order, by the index of their name in the recording.
    set: HashMap<usize, Vec<String>>,
    /// The indexes of the values that the flow has looked for where it had set them live, and has not set now.
    lacking: HashSet<usize>,
    /// The first name that the flow has set and that the recording lacks.
    added: Option<&'static str>,
    /// Whether the flow got into a branch that it never reached live, as the loser of a `select!` may.
    pub(super) ran_ahead: bool,
}

impl ContextValues {
    pub(crate) fn new(comparer: Comparer, replaced: Vec<(&'static str, Value)>, is_strict: bool) -> Self {
        Self {
            comparer,
            replaced,
            is_strict,
            set: HashMap::default(),
            lacking: HashSet::default(),
            added: None,
            ran_ahead: false,
        }
    }

    /// The value to use where the flow sets `set`, or else finds none.
    pub(crate) fn get(&mut self, name: &'static str, set: Option<&[u8]>) -> Result<Option<Value>, Divergence> {
        if let Some((_, value)) = self.replaced.iter().rfind(|(replaced, _)| *replaced == name) {
            return Ok(Some(value.clone()));
        }
        let mut entries = self.comparer.rules.run.context.iter().enumerate();
        let Some((index, entry)) = entries.find(|(_, entry)| entry.name == name) else {
            self.added = self.added.or(set.map(|_| name));
            return Ok(None);
        };
        let Some(set) = set.map(Value::from_encoded) else {
            self.lacking.extend((entry.own && !entry.missed && !entry.varied).then_some(index));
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

    /// Gives the report on a name that only the replay has set, or only the recorded flow. `fell_behind` says that the
    /// flow never got into a branch which it reached live, as into the loser of a `select!`.
    ///
    /// Of a name that had several values the recording has only the first, so those are left for a pin to check.
    pub(crate) fn finish(&self, fell_behind: bool) -> Option<Divergence> {
        self.is_strict.then_some(())?;
        let mut removed = None;
        for (index, entry) in self.comparer.rules.run.context.iter().enumerate() {
            let is_lacking = self.lacking.contains(&index) && !self.ran_ahead;
            match self.set.get(&index) {
                Some(set) if entry.varied => {
                    let recorded = format!("{} and others", entry.value);
                    self.comparer.unrecorded(Site::Context(index), "", Gap::Varied, recorded, set.join(", "));
                }
                set if entry.own && (is_lacking || set.is_none() && !fell_behind) => {
                    let is_replaced = self.replaced.iter().any(|(name, _)| *name == entry.name);
                    removed =
                        removed.or((!is_replaced && !self.comparer.ignores(Site::Context(index))).then_some(entry));
                }
                _ => {}
            }
        }
        removed.map(no_longer_set).or_else(|| self.newly_set())
    }

    fn newly_set(&self) -> Option<Divergence> {
        let name = Brief(self.added.filter(|_| !self.ran_ahead)?);
        let headline = format!("the code sets the context `{name}`, which the recording does not have");
        Some(Divergence::new(DivergenceKind::Arguments, headline).advise(ADVICE))
    }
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
