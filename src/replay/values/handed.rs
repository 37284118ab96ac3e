//! The ids and tokens that the recorded flow was handed, as opposed to those that it made.
//!
//! A replay is handed the same ones. So where the recording has one, nothing else is right: not a fresh UUID, and not
//! another user's address.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use uuid::Uuid;

use super::marks::{self, Mark, tokens};
use crate::run::{Answer, Input, Run};
use crate::schedule::details;
use crate::value::Value;

#[derive(Debug)]
pub(super) struct Handed {
    tokens: HashSet<String>,
    /// Those in context values, which the flow may have set itself.
    in_context: HashSet<String>,
}

/// The tokens and UUIDs in `text`, each in one spelling.
fn keys(text: &str) -> impl Iterator<Item = String> {
    tokens(text).map(str::to_ascii_lowercase).chain(ids(text))
}

fn ids(text: &str) -> impl Iterator<Item = String> {
    marks::find(text).filter_map(|(_, mark)| if let Mark::Uuid(id) = mark { Some(id.to_string()) } else { None })
}

impl Handed {
    pub(super) fn of(run: &Run) -> Self {
        // For each token, its first event and whether it came in there. One that the flow gave out first is no input.
        let mut first = HashMap::<String, (u32, bool)>::default();
        let mut note = |text: &str, event: (u32, bool)| {
            for key in keys(text) {
                first.entry(key).and_modify(|first| *first = event.min(*first)).or_insert(event);
            }
        };
        let input = match &run.input {
            Input::Value(value) => Cow::Borrowed(value),
            Input::Request(request) => Cow::Owned(request.to_value()),
            Input::Startup => Cow::Owned(Value::from_encoded("null")),
        };
        note(input.as_str(), (0, true));
        for (step, _) in run.steps.iter().zip(details(&run.steps)).filter(|(_, is_detail)| !is_detail) {
            step.args.iter().for_each(|args| note(args.as_str(), (step.begin.order.saturating_add(1), false)));
            let answered = (step.end.order.saturating_add(1), true);
            match &step.answer {
                Answer::Output(output) => note(output.as_str(), answered),
                Answer::Fault(fault) => note(fault.to_value().as_str(), answered),
                _ => {}
            }
        }
        // An answer may echo the flow's own id in another spelling, or inside a longer token such as a file's name.
        let is_handed = |key: &String| first.get(key).is_some_and(|(_, is_handed)| *is_handed);
        Self {
            tokens: first.keys().filter(|key| is_handed(key) && ids(key).all(|id| is_handed(&id))).cloned().collect(),
            in_context: run.context.iter().flat_map(|entry| keys(entry.value.as_str())).collect(),
        }
    }

    pub(super) fn has(&self, token: &str) -> bool {
        self.tokens.contains(&token.to_ascii_lowercase())
    }

    pub(super) fn is_in(&self, text: &str) -> bool {
        keys(text).any(|key| self.tokens.contains(&key))
    }

    pub(super) fn has_id(&self, id: Uuid) -> bool {
        self.tokens.contains(&id.to_string())
    }

    pub(super) fn context_has_id(&self, id: Uuid) -> bool {
        self.in_context.contains(&id.to_string())
    }

    /// Whether `recorded` has one that `actual` lacks. Times do not count, since two readings may agree by chance.
    pub(super) fn is_dropped(&self, recorded: &str, actual: &str) -> bool {
        let kept: HashSet<String> = keys(actual).collect();
        let is_time = |key: &str| matches!(marks::leading(key.as_bytes()), Some((_, Mark::Time(_))));
        keys(recorded).any(|key| self.tokens.contains(&key) && !kept.contains(&key) && !is_time(&key))
    }
}
