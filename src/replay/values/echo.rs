//! Puts the replay's own ids into later answers.
//!
//! A flow that stores a fresh id may get it back, as from `INSERT .. RETURNING`. The recorded answer has the recorded
//! id, which this replay has never seen. Only long tokens are replaced, since a time or a small number may be in an
//! answer by chance.

use foldhash::HashMap;
use uuid::Uuid;

use super::marks::{self, LONG, Mark};
use super::rules::Rules;
use super::seen::Sighting;
use super::template::{Hole, Template};
use crate::fault::Fault;
use crate::run::Answer;
use crate::value::Value;

/// A token of no known sort must be at least this long.
const OPAQUE: usize = 15;

#[derive(Debug, Default)]
pub(super) struct Echoes {
    ids: HashMap<Uuid, Uuid>,
    hidden: HashMap<usize, String>,
    tokens: HashMap<String, String>,
    /// The last pair of texts that taught anything. An id is mostly given out several times in a row.
    last: (String, String),
}

impl Echoes {
    pub(super) fn learn(&mut self, rules: &Rules, Sighting { recorded, actual, .. }: &Sighting) {
        if self.last.0 == *recorded && self.last.1 == *actual {
            return;
        }
        let template = Template::of(recorded, &rules.hidden);
        if template.is_one_time() {
            return;
        }
        self.last = (recorded.clone(), actual.clone());
        let Some(fillings) = template.fill(actual, &rules.dummies) else {
            let [recorded, actual] = [recorded, actual].map(|text| marks::pieces(text).collect::<Vec<_>>());
            for (was, now) in recorded.iter().zip(&actual).step_by(2).filter(|_| recorded.len() == actual.len()) {
                let is_time = || matches!(marks::leading(was.as_bytes()), Some((_, Mark::Time(_))));
                if was != now && was.len() >= OPAQUE && !is_time() && !rules.was_handed(was) && is_like(was, now) {
                    self.tokens.entry((*was).to_owned()).or_insert_with(|| (*now).to_owned());
                }
            }
            return;
        };
        for ((hole, was), now) in template.holes().zip(fillings).filter(|((_, was), now)| was != now) {
            match (hole, Uuid::try_parse(&now)) {
                (Hole::Hidden(number), _) if was.len() >= LONG && !rules.was_handed(was) && is_like(was, &now) => {
                    self.hidden.entry(number).or_insert(now);
                }
                (Hole::Mark(Mark::Uuid(was)), Ok(now)) if !rules.handed().has_id(was) => {
                    self.ids.entry(was).or_insert(now);
                }
                _ => {}
            }
        }
    }

    pub(super) fn apply(&self, rules: &Rules, answer: Answer) -> Answer {
        if self.ids.is_empty() && self.hidden.is_empty() && self.tokens.is_empty() {
            return answer;
        }
        match answer {
            Answer::Output(output) => Answer::Output(self.value(rules, &output)),
            Answer::Fault(fault) => {
                Answer::Fault(Fault::from_value(&self.value(rules, &fault.to_value())).unwrap_or(fault))
            }
            answer => answer,
        }
    }

    fn value(&self, rules: &Rules, value: &Value) -> Value {
        let text = value.as_str();
        let hidden = rules.hidden.find(text).into_iter().filter_map(|(number, range)| {
            let quoted = serde_json::to_string(self.hidden.get(&number)?).ok()?;
            Some((range, quoted[1..quoted.len() - 1].to_owned()))
        });
        let text = marks::splice(text, hidden);
        let ids = marks::find(&text).filter_map(|(range, mark)| {
            let Mark::Uuid(id) = mark else { return None };
            Some((range.clone(), spelled_like(&text[range], *self.ids.get(&id)?)))
        });
        let text = marks::splice(&text, ids);
        if self.tokens.is_empty() {
            return Value::from_encoded(text);
        }
        let pieces = marks::pieces(&text).map(|piece| self.tokens.get(piece).map_or(piece, String::as_str));
        Value::from_encoded(pieces.collect::<String>())
    }
}

/// Only a number can take the place of a number in JSON.
fn is_like(was: &str, now: &str) -> bool {
    was.parse::<f64>().is_err() || serde_json::from_str::<serde_json::Number>(now).is_ok()
}

fn spelled_like(model: &str, id: Uuid) -> String {
    let text = if model.contains('-') { id.hyphenated().to_string() } else { id.simple().to_string() };
    if model.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_uppercase() } else { text }
}
