//! The context values of one try.
//!
//! A value that was set around the run is restored from the recording. One that the flow sets is the flow's own
//! behaviour, so it is kept, and compared like an argument.

use foldhash::{HashMap, HashSet};

use crate::replay::values::{Comparer, Gap, Site, digest};
use crate::run::ContextEntry;
use crate::run::narration::Brief;
use crate::schedule::{Divergence, DivergenceKind};
use crate::value::{Value, diff};

pub(crate) struct ContextValues {
    comparer: Comparer,
    /// The values that the test replaces.
    replaced: Vec<(&'static str, Value)>,
    is_strict: bool,
    /// The distinct values that the flow has set, by the index of their name in the recording.
    set: HashMap<usize, HashSet<String>>,
    /// The names whose recorded value the flow was given.
    restored: HashSet<usize>,
}

impl ContextValues {
    pub(crate) fn new(comparer: Comparer, replaced: Vec<(&'static str, Value)>, is_strict: bool) -> Self {
        Self { comparer, replaced, is_strict, set: HashMap::default(), restored: HashSet::default() }
    }

    /// The value to use where the flow sets `set`, or else finds none.
    pub(crate) fn get(&mut self, name: &str, set: Option<&[u8]>) -> Result<Option<Value>, Divergence> {
        if let Some((_, value)) = self.replaced.iter().rfind(|(replaced, _)| *replaced == name) {
            return Ok(Some(value.clone()));
        }
        let mut entries = self.comparer.rules.run.context.iter().enumerate();
        let Some((index, entry)) = entries.find(|(_, entry)| entry.name == name) else { return Ok(None) };
        let Some(set) = set.map(Value::from_encoded) else {
            // Where it had no value live, it has none now.
            return Ok((!entry.missed).then(|| entry.value.clone()).inspect(|_| _ = self.restored.insert(index)));
        };
        let is_new = self.set.entry(index).or_default().insert(set.as_str().to_owned());
        if !is_new || entry.varied || !self.is_strict {
            return Ok(None);
        } else if let Some(reason) = entry.value.omission() {
            self.comparer.omitted(Site::Context(index), "", &reason, digest(set.as_str().as_bytes()));
            return Ok(None);
        }
        let differences = self.comparer.compare(Site::Context(index), |rules| diff(&entry.value, &set, rules));
        if differences.is_empty() { Ok(None) } else { Err(changed(entry).with(differences)) }
    }

    /// Of a name that had several values, the recording has only the first. So it must be one of those that the flow
    /// has set, unless it was set around the run.
    pub(crate) fn finish(&self) {
        for (&index, set) in self.set.iter().filter(|_| self.is_strict) {
            let entry = &self.comparer.rules.run.context[index];
            let is_recorded = |text: &String| entry.value.diff(&Value::from_encoded(text.as_str())).is_empty();
            if entry.varied && set.len() > 1 && !self.restored.contains(&index) && !set.iter().any(is_recorded) {
                let mut values: Vec<_> = set.iter().map(String::as_str).collect();
                values.sort_unstable();
                let recorded = format!("{} and others", entry.value);
                self.comparer.unrecorded(Site::Context(index), "", Gap::Varied, recorded, values.join(", "));
            }
        }
    }
}

/// The report on a context value that the flow now sets differently.
pub(crate) fn changed(entry: &ContextEntry) -> Divergence {
    let headline = format!("the code sets another value for the context `{}`", Brief(&entry.name));
    Divergence::new(DivergenceKind::Arguments, headline)
        .advise("If the change is meant, replay with `.context(value)` or `.after_change()`, or record again.")
}
