//! How good a test one run of a path would make, and how it differs from the others.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value as Json;
use tower_replay::Run;
use tower_replay::run::http::BodyEnd;
use tower_replay::run::{Answer, Input, Output, Part, Step};

/// Up to this many bytes of values, a run is small enough, and one that fills more fields is the better test.
const SMALL: usize = 16 << 10;

/// The best run has the lowest rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// A run that leaves something out needs a pin.
    has_gaps: bool,
    lacks_startup: bool,
    excess_bytes: usize,
    /// The very smallest run has empty lists, and so never enters the loops over them.
    filled_fields: Reverse<usize>,
    bytes: usize,
    /// Breaks ties, so that the choice does not depend on the order of the runs.
    id: u64,
}

/// What tells runs of one path apart, as hashes. Each stands for a field of the request or the response together with
/// its sort of value, such as "`total` is a positive number of three digits".
pub(super) type Traits = BTreeSet<u64>;

/// Whether the run lacks something that its replay must be given. No pin can make up for that.
pub(super) fn cannot_replay(run: &Run) -> bool {
    let lacks_input = match &run.input {
        Input::Request(request) => request.body.omitted.is_some() && request.body.end != BodyEnd::Unread,
        Input::Value(value) => value.omission().is_some(),
        _ => false,
    };
    let lacks_answer = |step: &Step| matches!(&step.answer, Answer::Output(output) if output.omission().is_some());
    !run.omitted.is_empty()
        && (lacks_input
            || run.omitted.iter().any(|omission| omission.place == Part::RequestHead)
            || run.steps.iter().any(|step| step.kind.is_command() && lacks_answer(step)))
}

pub(super) fn measure(run: &Run, lacks_startup: bool) -> (Rank, Traits) {
    let mut survey = Survey::default();
    let input = match &run.input {
        Input::Request(request) => {
            let query = request.uri.split_once('?').map_or("", |(_, query)| query);
            for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
                survey.note(
                    hash(("query", name)),
                    &serde_json::from_str(value).unwrap_or_else(|_| value.into()),
                    false,
                );
            }
            &request.body.bytes[..]
        }
        Input::Value(value) => value.as_str().as_bytes(),
        _ => &[],
    };
    let (output, is_refusal) = match &run.output {
        Output::Response(response) => (&response.body.bytes[..], response.status.as_u16() >= 400),
        Output::Value(value) => (value.as_str().as_bytes(), false),
        Output::Fault(fault) => (fault.message().as_bytes(), true),
        _ => (&[][..], false),
    };
    for (part, bytes, is_refusal) in [("input", input, false), ("output", output, is_refusal)] {
        if (1..=SMALL).contains(&bytes.len()) {
            let json = serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into());
            survey.note(hash(part), &json, is_refusal);
        }
    }

    let of_steps = run.steps.iter().map(|step| {
        let answer = if let Answer::Output(output) = &step.answer { Some(output) } else { None };
        step.args.iter().chain(answer).map(|value| value.as_str().len()).sum::<usize>()
    });
    let of_head = if let Input::Request(request) = &run.input {
        request.uri.len() + request.headers.iter().map(|(_, value)| value.len()).sum::<usize>()
    } else {
        0
    };
    let bytes = of_head + input.len() + output.len() + of_steps.sum::<usize>();
    let rank = Rank {
        has_gaps: !run.omitted.is_empty(),
        lacks_startup,
        excess_bytes: bytes.saturating_sub(SMALL),
        filled_fields: Reverse(survey.filled.len()),
        bytes,
        id: run.id.0,
    };
    (rank, survey.traits)
}

#[derive(Default)]
struct Survey {
    /// The fields that have a value other than `null` or 0. Wrong arithmetic on a 0 often still gives the right result.
    /// All the items of a list count as one field.
    filled: BTreeSet<u64>,
    traits: Traits,
}

impl Survey {
    /// Texts are told apart only in a refusal, whose message says which check the request failed.
    fn note(&mut self, place: u64, value: &Json, is_refusal: bool) {
        let sort = match value {
            Json::Object(fields) => {
                return fields.iter().for_each(|(name, value)| self.note(hash((place, name)), value, is_refusal));
            }
            Json::Array(items) => {
                items.iter().for_each(|item| self.note(hash((place, "[]")), item, is_refusal));
                hash(("list", items.len().min(2)))
            }
            Json::Number(number) => {
                let number = number.as_f64().unwrap_or_default();
                // Its sign and its number of digits.
                hash((number < 0.0, number.abs().log10().floor() as i32))
            }
            Json::String(text) if is_refusal => hash(text.replace(|c: char| c.is_ascii_digit(), "")),
            Json::String(text) => hash(("text", text.is_empty())),
            Json::Bool(is_true) => hash(is_true),
            Json::Null => 0,
        };
        self.traits.insert(hash((place, sort)));
        self.filled.extend((!value.is_null() && !value.is_array() && value.as_f64() != Some(0.0)).then_some(place));
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
