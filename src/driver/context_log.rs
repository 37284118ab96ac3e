use super::seam::{ContextUse, Encoded};
use crate::run::ContextEntry;
use crate::value::Value;

/// The context values that a run has set and looked for, as its recording lists them.
#[derive(Clone, Debug, Default)]
pub struct ContextLog {
    entries: Vec<ContextEntry>,
    /// The names that were looked for before any value was set under them.
    missed: Vec<&'static str>,
}

impl ContextLog {
    /// Takes note of a call of [`Driver::context`](super::Driver::context).
    pub fn note(&mut self, name: &'static str, usage: ContextUse<'_>) {
        let own = matches!(usage, ContextUse::Set(_));
        match (self.entries.iter_mut().find(|entry| entry.name == name), usage.value()) {
            (Some(entry), Some(set)) if entry.value.as_str().as_bytes() != set.text => {
                (entry.varied, entry.own) = (true, entry.own || own);
            }
            // Setting what the run has anyway changes nothing.
            (Some(entry), Some(_)) => entry.own &= own || entry.varied,
            (Some(entry), None) => entry.missed = true,
            (None, Some(Encoded { text, probe })) => {
                let (value, missed) = (Value::from_encoded(text), self.missed.contains(&name));
                self.entries.push(ContextEntry { name: name.into(), value, missed, varied: false, own, probe });
            }
            (None, None) if self.missed.contains(&name) => {}
            (None, None) => self.missed.push(name),
        }
    }

    /// The list for [`Run::context`](crate::Run::context).
    pub fn into_entries(self) -> Vec<ContextEntry> {
        self.entries
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.entries.iter().map(|entry| entry.value.as_str().len()).sum()
    }
}

/// A log that begins with these values set.
impl From<Vec<ContextEntry>> for ContextLog {
    fn from(entries: Vec<ContextEntry>) -> Self {
        Self { entries, missed: Vec::new() }
    }
}
