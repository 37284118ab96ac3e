//! Compares what a replayed flow gives with what was recorded, allowing for stand-ins and for sets.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::fault::Fault;
use crate::redact::StandIns;
use crate::run::{Output, Part, Run, Step};
use crate::value::{Difference, Leniency, Value, diff};

/// One try's comparisons. Clones share what has been learnt about stand-ins.
#[derive(Clone)]
pub(super) struct Comparer(Arc<Mutex<State>>);

struct State {
    stand_ins: StandIns,
    unordered: Vec<String>,
    is_exact: bool,
    notes: Vec<String>,
}

/// The rules for one place in the run.
struct Rules<'a> {
    state: &'a mut State,
    place: &'a str,
}

impl Leniency for Rules<'_> {
    fn same(&mut self, at: &str, recorded: &str, actual: &str) -> bool {
        self.state.stand_ins.same(&within(self.place, at), recorded, actual)
    }

    fn unordered(&self, at: &str) -> bool {
        self.state.unordered.contains(&without_indexes(at))
    }
}

/// `rows[3].tags` as `rows[].tags`, so that marking one row's list marks every row's.
fn without_indexes(at: &str) -> String {
    let mut is_index = false;
    at.chars()
        .filter(|&c| {
            is_index = c == '[' || (is_index && c.is_ascii_digit());
            c == '[' || !is_index
        })
        .collect()
}

pub(super) fn within(place: &str, at: &str) -> String {
    match (place.is_empty() || at.is_empty() || at.starts_with('['), place, at) {
        (true, ..) => format!("{place}{at}"),
        (false, ..) => format!("{place}.{at}"),
    }
}

impl Comparer {
    pub(super) fn new(run: &Run, unordered: &[String]) -> Self {
        let notes: Vec<_> = (run.steps.iter())
            .filter_map(|step| Some((&step.path, sent_body_omission(step)?)))
            .map(|(path, reason)| format!("the request body of step {path} was not compared: {reason}"))
            .collect();
        let is_exact = unordered.is_empty() && run.redacted.is_empty() && notes.is_empty();
        let unordered = unordered.iter().map(|at| without_indexes(at)).collect();
        Self(Arc::new(Mutex::new(State { stand_ins: StandIns::of(run), unordered, is_exact, notes })))
    }

    /// Whether only equal values can match.
    pub(super) fn is_exact(&self) -> bool {
        self.0.lock().is_exact
    }

    /// Runs one comparison. What it learns about stand-ins is kept only if it finds no difference.
    pub(super) fn compare(
        &self,
        place: &str,
        compare: impl FnOnce(&mut dyn Leniency) -> Vec<Difference>,
    ) -> Vec<Difference> {
        let state = &mut *self.0.lock();
        let differences = compare(&mut Rules { state, place });
        if differences.is_empty() {
            state.stand_ins.commit();
        } else {
            state.stand_ins.rollback();
        }
        differences
    }

    pub(super) fn args(&self, step: &Step, recorded: &Value, actual: &Value) -> Vec<Difference> {
        self.compare(&format!("step {} args", step.path), |rules| {
            let mut differences = diff(recorded, actual, rules);
            if sent_body_omission(step).is_some() {
                differences.retain(|difference| {
                    !difference.at.starts_with("request.body") && difference.at != "request.length"
                });
            }
            differences
        })
    }

    /// Adds to the result's notes, such as that something was not compared.
    pub(super) fn note(&self, note: String) {
        self.0.lock().notes.push(note);
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let state = self.0.lock();
        let secrets = state.stand_ins.matched().into_iter();
        let secrets = secrets.map(|place| format!("{place} is a secret that the flow made, so any value matched"));
        state.notes.iter().cloned().chain(secrets).collect()
    }

    /// Compares endings, other than two responses.
    pub(super) fn endings(&self, run: &Run, actual: &Output) -> Vec<Difference> {
        let omitted = run.omitted.iter().find(|omission| omission.place == Part::Output);
        let omitted = match &run.output {
            Output::Value(value) => value.omission().filter(|_| matches!(actual, Output::Value(_))),
            Output::None if !matches!(actual, Output::Value(_) | Output::Response(_)) => {
                omitted.map(|omission| omission.reason.clone())
            }
            _ => None,
        };
        if let Some(reason) = omitted {
            self.note(format!("the output was not compared: {reason}"));
            return Vec::new();
        }
        let (recorded, actual) = match (&run.output, actual) {
            (Output::None, _) if run.cut.is_some() && !matches!(actual, Output::Panic(_)) => return Vec::new(),
            (Output::Value(recorded), Output::Value(actual)) => (recorded.clone(), actual.clone()),
            (Output::Fault(recorded), Output::Fault(actual)) => (essence(recorded), essence(actual)),
            (Output::Panic(recorded), Output::Panic(actual)) => {
                (labelled("panic", recorded), labelled("panic", actual))
            }
            (recorded, actual) => {
                let text = |output: &Output| Some(Value::from_encoded(output.to_string()));
                return vec![Difference {
                    at: String::new(),
                    recorded: text(recorded),
                    actual: text(actual),
                    reordered: false,
                }];
            }
        };
        self.compare("output", |rules| diff(&recorded, &actual, rules))
    }
}

/// Why the body that an outgoing HTTP call sent is not in the recording, if it is not.
fn sent_body_omission(step: &Step) -> Option<String> {
    step.args.as_ref().filter(|_| step.marks.http)?.omission()
}

/// What a rebuilt error has in common with the original, whatever its type.
fn essence(fault: &Fault) -> Value {
    let messages: Vec<_> = fault.messages().collect();
    labelled("error", &serde_json::json!({ "message": messages[0], "sources": messages[1..], "code": fault.code() }))
}

fn labelled(label: &str, value: &impl serde::Serialize) -> Value {
    Value::of(&std::collections::BTreeMap::from([(label, value)]))
        .unwrap_or_else(|error| Value::omitted(&error.to_string()))
}
