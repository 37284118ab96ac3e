//! The changes of code that a resumed run survives, though a replay would report them.

use serde_json::Value as Json;
use tower_replay::Value;
use tower_replay::driver::{StepId, StepRequest};
use tower_replay::run::{Builtin, Difference, Step, StepKind};

use super::state::State;

/// The differences between a step's arguments in the journal and in the code that keep the two apart.
///
/// A timer may have another length, since the journal's deadline stands. A field that is empty may have been added, or
/// removed again by a rollback.
pub(super) fn differences(step: &Step, recorded: &Value, actual: &Value) -> Vec<Difference> {
    if step.kind == StepKind::Timer && Builtin::of(step.kind, &step.name) != Some(Builtin::Change) {
        return Vec::new();
    }
    beyond_empty_fields(recorded, actual)
}

/// The differences between two values, or none if they differ only in fields that one lacks and the other has empty.
pub(crate) fn beyond_empty_fields(recorded: &Value, actual: &Value) -> Vec<Difference> {
    let (differences, json) =
        (recorded.diff(actual), |value: &Value| serde_json::from_str::<Json>(value.as_str()).ok());
    let is_optional = |difference: &Difference| match (&difference.recorded, &difference.actual) {
        (Some(only), None) | (None, Some(only)) => json(only).is_some_and(|only| is_empty(&only)),
        _ => false,
    };
    let is_same = differences.iter().all(is_optional)
        && json(recorded).zip(json(actual)).is_some_and(|(recorded, actual)| has_same_items(&recorded, &actual));
    if is_same { Vec::new() } else { differences }
}

/// Whether it is what `None` or `#[serde(default)]` gives.
fn is_empty(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::Bool(flag) => !flag,
        Json::Number(number) => number.as_f64() == Some(0.0),
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(members) => members.values().all(is_empty),
    }
}

/// Whether each list is as long in both. An item that was added is no optional field, even if it is empty.
fn has_same_items(one: &Json, other: &Json) -> bool {
    match (one, other) {
        (Json::Array(one), Json::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| has_same_items(one, other))
        }
        (Json::Object(one), Json::Object(other)) => {
            one.iter().all(|(key, one)| other.get(key).is_none_or(|other| has_same_items(one, other)))
        }
        _ => true,
    }
}

/// Whether the request is a call of [`changed`](crate::changed).
pub(super) fn is_marker(request: &StepRequest<'_>) -> bool {
    !request.detail && Builtin::of(request.kind, request.name) == Some(Builtin::Change)
}

impl State {
    /// Whether the request is a marker whose old side this run has taken before. It must take that side again, or a
    /// step that was moved from one marker to another would be lost or made twice.
    pub(super) fn keeps_old_side(&self, request: &StepRequest<'_>) -> bool {
        self.catch_up.is_none() && is_marker(request) && self.old_sides.contains(request.args)
    }

    /// The arguments that the journal has for the first call that the code now makes as it does this one. A retried
    /// block makes its keys from them, so a new field gives no attempt a new key.
    pub(super) fn first_args(&mut self, step: StepId, args: &Value) -> Option<Value> {
        let index = self.entry(step).filter(|&index| !self.log.entries[index].request.detail)?;
        let call = (self.log.entries[index].request.name.clone(), args.fingerprint());
        let first = self.log.entries[*self.first_calls.entry(call).or_insert(index)].request.args.as_deref();
        Some(first.unwrap_or_default()).filter(|first| *first != args.as_str()).map(Value::from_encoded)
    }
}
