//! Carries marks from run to run.
//!
//! Each run is redacted alone. So a value that goes to another run takes along the marked secrets that are in it, as a
//! message that no step receives. The other run's recording lists them under a secret name, and redaction then replaces
//! them wherever they turn up.

use std::collections::BTreeSet;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::IgnoredAny;
use tower_replay::run::{Answer, ContextEntry, Input, RunId, Step, TraceId};
use tower_replay::{Redaction, Run, Value};

use super::entry::{Entry, to_json};
use crate::journal::Message;

const TOPIC: &str = "secrets";

/// Redaction goes by the last part of a context value's name.
const CONTEXT: &str = "tower_replay_durable::Secret";

/// A shorter secret counts only as a word, as it does in redaction.
const LONG: usize = 8;

/// How many layers of JSON inside strings are read.
const LAYERS: usize = 4;

/// The strings and numbers that a run knows to be secret by a mark.
#[derive(Default)]
pub(crate) struct Secrets {
    /// Those of its own steps, except the steps that are `unread`.
    own: BTreeSet<String>,
    unread: BTreeSet<usize>,
    /// Those that came from other runs.
    handed: BTreeSet<String>,
}

impl Secrets {
    /// The message that carries a list from [`within`](Self::within).
    pub(crate) fn message(list: String) -> Message {
        Message { topic: TOPIC.to_owned(), payload: list }
    }

    pub(crate) fn hear(&mut self, message: &Message) {
        if message.topic == TOPIC {
            self.handed.extend(scalars(&message.payload, 0));
        }
    }

    /// A step has begun, or got its answer. It is read only once a value leaves the run.
    pub(super) fn note(&mut self, index: usize, entry: &Entry) {
        let marks = entry.request.marks;
        self.unread.extend((marks.secret || marks.secret_args != 0).then_some(index));
    }

    /// Lists the secrets that are in an encoded value, if there are any.
    pub(super) fn within(&mut self, entries: &[Entry], value: &str) -> Option<String> {
        while let Some(index) = self.unread.pop_first() {
            self.own.extend(marked(&entries[index]));
        }
        if self.own.is_empty() && self.handed.is_empty() {
            return None;
        }
        let text = searchable(value);
        let whole: BTreeSet<_> = words(&text).collect();
        // Word by word, since escapes change only what is between words.
        let is_in = |secret: &&String| {
            let has = |word: &str| if secret.len() < LONG { whole.contains(word) } else { text.contains(word) };
            words(&secret.to_ascii_lowercase()).all(has)
        };
        let found: Vec<_> = self.own.union(&self.handed).filter(is_in).collect();
        (!found.is_empty()).then(|| to_json(&found))
    }

    /// The context value that makes redaction hide what other runs have marked. It leaves out the run's own secrets,
    /// which a replay may make afresh.
    pub(super) fn context(&self, entries: &[Entry]) -> Option<ContextEntry> {
        let unread = self.unread.iter().filter(|_| !self.handed.is_empty());
        let unread: BTreeSet<_> = unread.flat_map(|&index| marked(&entries[index])).collect();
        let foreign: Vec<_> = self.handed.difference(&self.own).filter(|secret| !unread.contains(*secret)).collect();
        let value = (!foreign.is_empty()).then(|| Value::from_encoded(to_json(&foreign)))?;
        Some(ContextEntry { name: CONTEXT.into(), value, missed: false, varied: false, probe: None })
    }
}

/// What redaction replaces in a marked step. That leaves out field names, tags and times.
fn marked(entry: &Entry) -> Vec<String> {
    let mut run = Run::new(TraceId(1), RunId(1), "", SystemTime::UNIX_EPOCH, Input::Value(Value::from_encoded("null")));
    let mut step = entry.step(run.id, 0);
    (step.parent, step.probe) = (None, None);
    let mut before = contents(&step);
    run.steps.push(step);
    Redaction::new().apply(&mut run);
    let after: BTreeSet<_> = run.steps.iter().flat_map(contents).collect();
    before.retain(|scalar| !after.contains(scalar));
    before
}

fn contents(step: &Step) -> Vec<String> {
    let answer = match &step.answer {
        _ if !step.marks.secret => None,
        Answer::Output(output) => Some(output.clone()),
        Answer::Fault(fault) | Answer::Veto(fault) => Some(fault.to_value()),
        Answer::Panic(message) => Value::of(message).ok(),
        _ => None,
    };
    step.args.iter().chain(&answer).flat_map(|value| scalars(value.as_str(), LAYERS)).collect()
}

/// The keys, strings and numbers of some JSON. Numbers keep their text, which parsing them could change.
fn scalars(mut json: &str, layers: usize) -> Vec<String> {
    let mut found = Vec::new();
    while let Some(start) = json.find(|c: char| c == '"' || c.is_ascii_digit()) {
        json = &json[start..];
        let length = if json.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(json).into_iter::<String>();
            let Some(Ok(text)) = strings.next() else { break };
            if layers > 0 && text.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(&text).is_ok() {
                found.extend(scalars(&text, layers - 1));
            } else {
                found.push(text);
            }
            strings.byte_offset()
        } else {
            let length = json.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(json.len());
            found.push(json[..length].to_owned());
            length
        };
        json = &json[length..];
    }
    found
}

/// All that an encoded value says, in lower case and with its bytes decoded.
fn searchable(value: &str) -> String {
    let mut parts = scalars(value, LAYERS);
    let bytes = parts.windows(2).filter(|pair| pair[0] == "$base64").filter_map(|pair| STANDARD.decode(&pair[1]).ok());
    let decoded: Vec<_> = bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect();
    parts.extend(decoded);
    parts.join(" ").to_ascii_lowercase()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}
