//! What a run's steps tell of its data.

use std::collections::{BTreeMap, HashMap};

use tower_replay::Value;
use tower_replay::run::Answer;

use super::entry::Entry;
use super::log::Log;

/// The name of a step that uses the run's data is one of these, a space, and the name of the entry.
pub(crate) const GET: &str = "get";
pub(crate) const SET: &str = "set";
pub(crate) const DELETE: &str = "delete";
pub(crate) const INCREMENT: &str = "increment";

impl Entry {
    fn verb_and_name(&self) -> Option<(&str, &str)> {
        self.request.name.split_once(' ').filter(|_| self.request.builtin)
    }

    pub(super) fn is_increment(&self) -> bool {
        self.verb_and_name().is_some_and(|(verb, _)| verb == INCREMENT)
    }

    fn arg(&self, name: &str) -> Option<Value> {
        Value::from_encoded(self.request.args.as_deref()?).get(name)
    }
}

impl Log {
    /// For each entry that the run changed after its first `kept` steps, the encoded value that it had before that change
    /// as far as the steps tell, or `None` if it was not there.
    pub(super) fn data_before(&self, kept: usize) -> BTreeMap<String, Option<String>> {
        let (mut seen, mut before) = (HashMap::new(), BTreeMap::new());
        for (index, entry) in self.entries.iter().enumerate() {
            let (Some((verb, name)), Some(Answer::Output(output))) = (entry.verb_and_name(), &entry.answer) else {
                continue;
            };
            let value = match verb {
                GET => inside_option(output.as_str()).map(str::to_owned),
                SET => entry.arg(name).map(|value| value.as_str().to_owned()),
                DELETE => None,
                INCREMENT => Some(output.as_str().to_owned()),
                _ => continue,
            };
            let last_seen = seen.insert(name, value).flatten();
            if index >= kept && verb != GET {
                // A sum also counts what side flows and earlier turns have added. No entry counts as 0.
                let number = || output.to::<i64>().ok()?.checked_sub(entry.arg("by")?.to().ok()?);
                let earlier = match verb {
                    INCREMENT => number().filter(|&it| it != 0 || last_seen.is_some()).map(|it| it.to_string()),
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
