//! Carries marks from run to run.
//!
//! Each run is redacted alone. So a value that goes to another run takes along a list of the marked secrets in it: in
//! the new run's origin, or beside the message or the entry of data. The step that gets the value keeps the list with
//! its answer, and the run's recording hands all such lists to redaction.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;
use tower_replay::run::RunId;
use tower_replay::{Redaction, Value};

use super::entry::{Entry, to_json};

/// A shorter secret is in a value only as a whole word, since it turns up inside others by chance.
const LONG: usize = 8;

/// The strings and numbers that a run knows to be secret by a mark.
#[derive(Default)]
pub(crate) struct Secrets {
    /// The secrets of its own steps, except the steps that are `unread`.
    own: BTreeSet<String>,
    /// The marked steps that have yet to be searched. Most runs never pass a value on, and never need to.
    unread: BTreeSet<usize>,
    /// Those that came from other runs.
    handed: BTreeSet<String>,
}

/// A list as the journal keeps it.
pub(crate) fn write_list(secrets: &[String]) -> Option<String> {
    (!secrets.is_empty()).then(|| to_json(&secrets))
}

pub(crate) fn read_list(list: Option<&str>) -> Vec<String> {
    list.and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
}

impl Secrets {
    pub(crate) fn hand(&mut self, secrets: impl IntoIterator<Item = String>) {
        self.handed.extend(secrets);
    }

    /// A step has begun, or got its answer.
    pub(super) fn note(&mut self, index: usize, entry: &Entry) {
        let marks = entry.request.marks;
        self.unread.extend((marks.secret || marks.secret_args != 0).then_some(index));
        self.hand(entry.secrets.iter().cloned());
    }

    /// The secrets that are in an encoded value.
    pub(super) fn within(&mut self, entries: &[Entry], value: &str) -> Vec<String> {
        while let Some(index) = self.unread.pop_first() {
            self.own.extend(marked(&entries[index]));
        }
        if self.own.is_empty() && self.handed.is_empty() {
            return Vec::new();
        }
        let mut text = String::new();
        spell_out(value, &mut text);
        text.make_ascii_lowercase();
        let whole: BTreeSet<_> = words(&text).collect();
        // Word by word, since escapes change only what is between words.
        let is_in = |secret: &&String| {
            let has = |word: &str| if secret.len() < LONG { whole.contains(word) } else { text.contains(word) };
            words(&secret.to_ascii_lowercase()).all(has)
        };
        self.own.union(&self.handed).filter(is_in).cloned().collect()
    }

    /// The list of what other runs have marked. It leaves out the run's own secrets, which a replay may make afresh.
    pub(super) fn foreign(&self, entries: &[Entry]) -> Option<Value> {
        let unread = self.unread.iter().filter(|_| !self.handed.is_empty());
        let unread: BTreeSet<_> = unread.flat_map(|&index| marked(&entries[index])).collect();
        let foreign = self.handed.difference(&self.own).filter(|secret| !unread.contains(*secret));
        write_list(&Vec::from_iter(foreign.cloned())).map(Value::from_encoded)
    }
}

fn marked(entry: &Entry) -> Vec<String> {
    static RULES: LazyLock<Redaction> = LazyLock::new(Redaction::new);
    RULES.secrets_in(&entry.step(RunId(1), 0))
}

/// Appends `text` and, if it is JSON, all that its strings and bytes say. Each layer of JSON inside a string doubles
/// the escapes, so there are few.
fn spell_out(text: &str, out: &mut String) {
    out.extend([text, " "]);
    let mut parts = Vec::from_iter(serde_json::from_str(text).ok());
    while let Some(part) = parts.pop() {
        match part {
            Json::String(text) => spell_out(&text, out),
            Json::Array(items) => parts.extend(items),
            Json::Object(members) => {
                let bytes = members.get("$base64").and_then(|text| STANDARD.decode(text.as_str()?).ok());
                out.extend([&*String::from_utf8_lossy(&bytes.unwrap_or_default()), " "]);
                parts.extend(members.into_iter().flat_map(|(key, value)| [Json::String(key), value]));
            }
            _ => {}
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}
