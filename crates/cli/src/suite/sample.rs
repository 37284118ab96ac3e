//! How good a test one run of a path would make, and how it differs from the others.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::UNIX_EPOCH;

use serde_json::Value as Json;
use tower_replay::Run;
use tower_replay::run::http::BodyEnd;
use tower_replay::run::{Answer, Input, Output, Part, Step, StepKind};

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

/// What tells runs of one path apart, as hashes. Each stands for a field of the request, of an answer or of the
/// response, together with its sort of value, such as "`total` is a positive number of three digits".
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

/// Reading the commands' answers takes the most time, so it is left out where only one run of a path is kept.
pub(super) fn measure(run: &Run, lacks_startup: bool, reads_answers: bool) -> (Rank, Traits) {
    let now = run.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let mut survey = Survey { now, ..Survey::default() };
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
    let mut parts = vec![(hash("input"), input, false), (hash("output"), output, is_refusal)];
    // The other kinds of step are mostly reads of the clock and of chance, which differ in every run.
    for step in run.steps.iter().filter(|step| reads_answers && step.kind == StepKind::Command) {
        if let Answer::Output(answer) = &step.answer {
            parts.push((hash(("answer", &*step.name)), answer.as_str().as_bytes(), false));
        }
    }
    for (place, bytes, is_refusal) in parts {
        if (1..=SMALL).contains(&bytes.len()) {
            let json = serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into());
            survey.note(place, &json, is_refusal);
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
    /// When the run began, in seconds since 1970.
    now: f64,
}

impl Survey {
    /// A number's sign and its count of digits. All Unix times are alike in those, and code branches on how far off
    /// they are. So a number within ten years of the run counts by that distance: under a day, under two, four, and so
    /// on.
    fn size(&self, number: f64) -> u64 {
        let days = [1.0, 1e3].map(|per_second| (number / per_second - self.now) / 86_400.0);
        match days.into_iter().find(|days| days.abs() < 3650.0) {
            Some(days) => hash(("time", days < 0.0, (days.abs() as u32).checked_ilog2())),
            None => hash((number < 0.0, number.abs().log10().floor() as i32)),
        }
    }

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
            Json::Number(number) => self.size(number.as_f64().unwrap_or_default()),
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
