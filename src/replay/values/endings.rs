//! Compares how two runs ended, unless both gave a response.

use std::collections::BTreeMap;

use serde::Serialize;

use super::comparer::Comparer;
use super::faults::essence;
use super::seen::{Site, digest};
use crate::run::{Output, Part, Run};
use crate::value::{Difference, Value, diff};

pub(crate) fn endings(comparer: &Comparer, run: &Run, actual: &Output) -> Vec<Difference> {
    let omitted = match (&run.output, actual) {
        (Output::Value(recorded), Output::Value(actual)) => recorded.omission().map(|reason| (reason, actual.clone())),
        (Output::None, Output::Value(_) | Output::Response(_)) => None,
        (Output::None, actual) => {
            let omission = run.omitted.iter().find(|omission| omission.place == Part::Output);
            omission.map(|omission| (omission.reason.clone(), failure(actual).unwrap_or(Value::from_encoded("null"))))
        }
        _ => None,
    };
    if let Some((reason, actual)) = omitted {
        comparer.omitted(Site::Ending, "", &reason, digest(actual.as_str().as_bytes()));
        return Vec::new();
    }
    let (recorded, actual) = match (&run.output, actual) {
        (Output::None, _) if run.cut.is_some() && !matches!(actual, Output::Panic(_)) => return Vec::new(),
        (Output::Value(recorded), Output::Value(actual)) => (recorded.clone(), actual.clone()),
        (Output::Fault(recorded), Output::Fault(actual)) => {
            let with_variants = !comparer.is_reshaped(actual);
            (essence(recorded, with_variants), essence(actual, with_variants))
        }
        (Output::Panic(recorded), Output::Panic(actual)) => (labelled("panic", recorded), labelled("panic", actual)),
        (recorded, actual) => {
            let [recorded, actual] = [recorded, actual].map(|output| Some(Value::from_encoded(output.to_string())));
            return vec![Difference { at: String::new(), recorded, actual, reordered: false }];
        }
    };
    comparer.compare(Site::Ending, |rules| diff(&recorded, &actual, rules))
}

fn failure(output: &Output) -> Option<Value> {
    match output {
        Output::Fault(fault) => Some(essence(fault, true)),
        Output::Panic(message) => Some(labelled("panic", message)),
        _ => None,
    }
}

fn labelled(label: &str, value: &impl Serialize) -> Value {
    Value::of(&BTreeMap::from([(label, value)])).unwrap_or_else(|error| Value::omitted(&error.to_string()))
}
