//! What a run's steps tell of its data.

use std::collections::{BTreeMap, HashMap};

use tower_replay::Value;
use tower_replay::run::Answer;

use super::entry::Entry;
use super::log::Log;
use super::own_step::{OwnStep, Verb};

impl Entry {
    pub(super) fn is_increment(&self) -> bool {
        matches!(self.request.own_step(), Some(OwnStep(Verb::Increment, _)))
    }

    fn arg(&self, name: &str) -> Option<Value> {
        Value::from_encoded(self.request.args.as_deref()?).get(name)
    }
}

impl Log {
    /// For each entry that the run changed after its first `kept` steps, the encoded value that it had before that
    /// change as far as the steps tell, or `None` if it was not there.
    pub(super) fn data_before(&self, kept: usize) -> BTreeMap<String, Option<String>> {
        let (mut seen, mut before) = (HashMap::new(), BTreeMap::new());
        for (index, entry) in self.entries.iter().enumerate() {
            let (Some(OwnStep(verb, name)), Some(Answer::Output(output))) = (entry.request.own_step(), &entry.answer)
            else {
                continue;
            };
            let value = match verb {
                Verb::Get => inside_option(output.as_str()).map(str::to_owned),
                Verb::Set => entry.arg(name).map(|value| value.as_str().to_owned()),
                Verb::Delete => None,
                Verb::Increment => Some(output.as_str().to_owned()),
                Verb::Emit | Verb::StartChild => continue,
            };
            let last_seen = seen.insert(name, value).flatten();
            if index >= kept && verb != Verb::Get {
                // A sum also counts what side flows and earlier turns have added. No entry counts as 0.
                let number = || output.to::<i64>().ok()?.checked_sub(entry.arg("by")?.to().ok()?);
                let earlier = match verb {
                    Verb::Increment => number().filter(|&it| it != 0 || last_seen.is_some()).map(|it| it.to_string()),
                    _ => last_seen,
                };
                before.entry(name.to_owned()).or_insert(earlier);
            }
        }
        before
    }
}

/// The encoded `T` in an encoded `Option<T>`.
fn inside_option(text: &str) -> Option<&str> {
    let wrapped = text.strip_prefix(r#"{"$some":"#).and_then(|rest| rest.strip_suffix('}'));
    wrapped.or((text != "null").then_some(text))
}
