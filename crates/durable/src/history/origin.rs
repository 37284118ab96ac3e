//! What a run begins with, beside its input.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanContext, TraceFlags};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tower_replay::Value;
use tower_replay::resume::{context_values, current_span};
use tower_replay::run::{RunId, TraceId};
use uuid::Uuid;

use super::entry::to_json;
use crate::error::{Cause, Error};
use crate::flow::Flow;
use crate::journal::{Contents, NewRun, RunRow};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) started: SystemTime,
    pub(crate) trace: TraceId,
    pub(crate) parent: Option<ParentSpan>,
    /// What the keys of its steps come from.
    seed: Uuid,
    /// The encoded context values that were set where it was started.
    pub(crate) context: BTreeMap<String, String>,
    /// The secrets in those, in its input and in its keys that the run which started it has marked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) secrets: Vec<String>,
    /// It does the work of an undo of its parent's, so no cancel stops it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_undo: bool,
    /// The encoded input that it has continued as new with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    input: Option<String>,
    /// The id of its span, if the run's own was used up when it continued as new or ended before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    recorded_as: Option<RunId>,
    /// The run and the path of the step that it is a fork of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fork_of: Option<(RunId, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) redo: Option<Redo>,
}

/// What a run [whose undos are retried](super::redo) keeps of the steps that it was rewound past. An undo is named by
/// the [address](super::Log::address) of its saga's task, and its number there.
///
/// A child that [takes another's place](super::successor) begins with one too, which has only keys.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Redo {
    /// The requests by their addresses, each with its answer unless it must run again.
    pub(super) steps: BTreeMap<String, (String, Option<String>)>,
    /// The children whose places others will take, by the idempotency keys of the steps that started them.
    pub(crate) replaced: BTreeMap<Uuid, RunId>,
    pub(crate) failed: BTreeSet<(String, u32)>,
    pub(crate) succeeded: BTreeSet<(String, u32)>,
    /// The encoded fault that the run had ended with.
    pub(crate) fault: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ParentSpan {
    pub(crate) id: RunId,
    pub(crate) remote: bool,
    pub(crate) sampled: bool,
    pub(crate) state: String,
}

/// A run that begins now, under the current span, with the current context values and then those of `outer`.
/// `secrets_in` gets its encoded values, and lists the marked secrets that it takes along.
pub(crate) fn new_run<I, T>(
    flow: Flow<I, T>,
    input: String,
    outer: Option<&Origin>,
    is_undo: bool,
    secrets_in: impl FnOnce(&[&String]) -> Vec<String>,
) -> Result<NewRun, Error> {
    let span = current_span();
    let trace = span.as_ref().map_or_else(rand::random, |span| u128::from_be_bytes(span.trace_id().to_bytes()));
    let parent = span.map(|span| ParentSpan {
        id: RunId(u64::from_be_bytes(span.span_id().to_bytes())),
        remote: span.is_remote(),
        sampled: span.is_sampled(),
        state: span.trace_state().header(),
    });
    let mut context = outer.map(|outer| outer.context.clone()).unwrap_or_default();
    context.extend(current_context());
    if let Some(reason) = context.values().find_map(|value| Value::from_encoded(value.as_str()).omission()) {
        return Err(Cause::Unstorable("a context value", reason).into());
    }
    let origin = Origin {
        started: SystemTime::now(),
        trace: TraceId(trace.max(1)),
        parent,
        seed: Uuid::from_u128(rand::random()),
        secrets: secrets_in(&Vec::from_iter(context.values().chain([&input]))),
        context,
        is_undo,
        input: None,
        recorded_as: None,
        fork_of: None,
        redo: None,
    };
    Ok(NewRun {
        id: random_id(),
        flow: flow.name.to_owned(),
        queue: flow.queue.to_owned(),
        key: None,
        input,
        origin: origin.text(),
        parent: None,
        shares_data: false,
        limit: None,
        deadline: None,
        contents: Contents::default(),
    })
}

pub(super) fn random_id() -> RunId {
    RunId(rand::random::<u64>().max(1))
}

/// An id that is the same whenever `text` is.
pub(crate) fn derived_id(text: &str) -> RunId {
    let digest = Sha256::digest(text);
    RunId(u64::from_le_bytes(std::array::from_fn(|index| digest[index])).max(1))
}

impl Origin {
    pub(crate) fn read(text: &str) -> Result<Self, Error> {
        serde_json::from_str(text).map_err(|error| Cause::Unreadable("the run's origin", error.to_string()).into())
    }

    pub(crate) fn text(&self) -> String {
        to_json(self)
    }

    /// The origin of a run which goes on now, `elapsed` after it began, with new keys and a new span.
    pub(super) fn rewound(&self, elapsed: Duration) -> Self {
        let (started, seed) = (SystemTime::now() - elapsed, Uuid::from_u128(rand::random()));
        Self { started, seed, recorded_as: Some(random_id()), redo: None, ..self.clone() }
    }

    /// The origin of a child which takes another's place.
    pub(crate) fn succeeding(self, keys: Redo) -> Self {
        Self { redo: Some(keys), ..self }
    }

    /// The origin of a fork, which is a run of its own.
    pub(super) fn forked(self, of: RunId, path: &str) -> Self {
        Self { fork_of: Some((of, path.to_owned())), recorded_as: None, is_undo: false, ..self }
    }

    /// The origin of the run's next turn. It gets a trace of its own, since a run may go on for ever.
    pub(crate) fn continued(&self, input: String, secrets: Vec<String>) -> Self {
        let trace = TraceId(rand::random::<u128>().max(1));
        Self { trace, parent: None, input: Some(input), secrets, ..self.rewound(Duration::ZERO) }
    }

    pub(super) fn has_continued(&self) -> bool {
        self.input.is_some()
    }

    /// The encoded input that the flow is called with.
    pub(crate) fn input<'a>(&'a self, row: &'a RunRow) -> &'a str {
        self.input.as_ref().unwrap_or(&row.input)
    }

    /// The id that the run's recording has.
    pub(crate) fn recorded_as(&self, run: RunId) -> RunId {
        self.recorded_as.unwrap_or(run)
    }

    /// The key of the step with this number. It is part of the format: a resumed run must get the same.
    pub(super) fn key(&self, step: usize) -> u128 {
        let digest = Sha256::new().chain_update(self.seed).chain_update((step as u64).to_le_bytes()).finalize();
        u128::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }

    /// The run's own span.
    pub(crate) fn span(&self, run: RunId, sampled: bool) -> SpanContext {
        let state = self.parent.as_ref().and_then(|parent| parent.state.parse().ok()).unwrap_or_default();
        SpanContext::new(
            self.trace.0.into(),
            self.recorded_as(run).0.into(),
            TraceFlags::default().with_sampled(sampled),
            false,
            state,
        )
    }

    pub(crate) fn parent_sampled(&self) -> Option<bool> {
        self.parent.as_ref().map(|parent| parent.sampled)
    }
}

/// The innermost value under each name.
fn current_context() -> BTreeMap<String, String> {
    context_values().into_iter().rev().map(|(name, value)| (name.to_owned(), value.as_str().to_owned())).collect()
}
