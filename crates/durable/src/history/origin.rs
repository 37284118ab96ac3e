//! What a run begins with, beside its input.

use std::collections::BTreeMap;
use std::time::SystemTime;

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
use crate::journal::NewRun;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) started: SystemTime,
    pub(crate) trace: TraceId,
    pub(crate) parent: Option<ParentSpan>,
    /// What the keys of its steps come from.
    seed: Uuid,
    /// The encoded context values that were set where it was started.
    pub(crate) context: BTreeMap<String, String>,
    /// The secrets in those and in its input that the run which started it has marked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) secrets: Vec<String>,
    /// It does the work of an undo of its parent's, so no cancel stops it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_undo: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ParentSpan {
    pub(crate) id: RunId,
    pub(crate) remote: bool,
    pub(crate) sampled: bool,
    pub(crate) state: String,
}

/// A run that begins now, under the current span, with the current context values and then those of `outer`.
/// `secrets_in` lists the marked secrets in an encoded value.
pub(crate) fn new_run<I, T>(
    flow: Flow<I, T>,
    input: String,
    outer: Option<&Origin>,
    is_undo: bool,
    secrets_in: impl Fn(&str) -> Vec<String>,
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
    let secrets = context.values().chain([&input]).flat_map(|value| secrets_in(value)).collect();
    let (trace, seed) = (TraceId(trace.max(1)), Uuid::from_u128(rand::random()));
    Ok(NewRun {
        id: RunId(rand::random::<u64>().max(1)),
        flow: flow.name.to_owned(),
        queue: flow.queue.to_owned(),
        key: None,
        input,
        origin: to_json(&Origin { started: SystemTime::now(), trace, parent, seed, context, secrets, is_undo }),
        parent: None,
        shares_data: false,
    })
}

impl Origin {
    pub(crate) fn read(text: &str) -> Result<Self, Error> {
        serde_json::from_str(text).map_err(|error| Cause::Unreadable("the run's origin", error.to_string()).into())
    }

    /// The key of the step with this number. It is part of the format: a resumed run must get the same.
    pub(crate) fn key(&self, step: usize) -> u128 {
        let digest = Sha256::new().chain_update(self.seed).chain_update((step as u64).to_le_bytes()).finalize();
        u128::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }

    /// The run's own span.
    pub(crate) fn span(&self, run: RunId, sampled: bool) -> SpanContext {
        let state = self.parent.as_ref().and_then(|parent| parent.state.parse().ok()).unwrap_or_default();
        SpanContext::new(self.trace.0.into(), run.0.into(), TraceFlags::default().with_sampled(sampled), false, state)
    }

    pub(crate) fn parent_sampled(&self) -> Option<bool> {
        self.parent.as_ref().map(|parent| parent.sampled)
    }
}

/// The innermost value under each name.
fn current_context() -> BTreeMap<String, String> {
    context_values().into_iter().rev().map(|(name, value)| (name.to_owned(), value.as_str().to_owned())).collect()
}
