//! Replays a job.

use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::builder::Replay;
use super::error::ReplayError;
use super::mode::ReplayMode;
use super::subject::{EndSlot, Flow, FlowEnd, Subject};
use super::values::endings;
use crate::fault::StoredError;
use crate::run::{Input, Outcome, Output, Run, printable};
use crate::schedule::{Divergence, DivergenceKind};
use crate::value::Value;

impl<M: ReplayMode> Replay<M> {
    /// Replays a run that [`Recorder::run`](crate::Recorder::run) recorded, calling `flow` with the recorded input.
    ///
    /// # Errors
    ///
    /// If the flow diverges. A flow that returns the error which was recorded has not.
    pub fn job<I, T, E, F, Fut>(self, flow: F) -> Result<M::Ending<Result<T, E>>, ReplayError>
    where
        I: DeserializeOwned + 'static,
        T: Serialize + Send + 'static,
        E: StoredError + Send + 'static,
        F: FnMut(I) -> Fut + Send + 'static,
        Fut: Future<Output = Result<T, E>> + 'static,
    {
        let flow = Arc::new(Mutex::new(flow));
        let build = move |run: Arc<Run>, slot: EndSlot<Result<T, E>>| {
            let flow = flow.clone();
            let play = move |input| -> Flow {
                Box::pin(async move {
                    let future = flow.lock()(input);
                    slot.replace(ending(future.await));
                })
            };
            std::future::ready(input(&run).map(play)).boxed_local()
        };
        M::go(self.options, Subject { build: Box::new(build), compare: endings })
    }
}

fn input<I: DeserializeOwned>(run: &Run) -> Result<I, Divergence> {
    if run.is_startup() {
        return Err(Divergence::lone_startup());
    }
    let Input::Value(input) = &run.input else {
        return Err(Divergence::new(
            DivergenceKind::Setup,
            "the recording is of a request: replay it with `.service(..)`",
        ));
    };
    if let Some(reason) = input.omission() {
        return Err(Divergence::omitted("the job's input", &reason));
    }
    input.to().map_err(|error| {
        Divergence::new(DivergenceKind::Unreadable, "the job's input does not read as its type")
            .detail(printable(&error.to_string()))
            .advise("If the type has gained a field, give that field `#[serde(default)]`. Or record again.")
    })
}

fn ending<T: Serialize, E: StoredError>(result: Result<T, E>) -> FlowEnd<Result<T, E>> {
    let (output, outcome) = match &result {
        Ok(output) => {
            (Output::Value(Value::of(output).unwrap_or_else(|error| Value::omitted(&error.to_string()))), Outcome::Ok)
        }
        Err(error) => (Output::Fault(error.to_fault()), Outcome::Failure),
    };
    FlowEnd { value: Some(result), output, outcome, ..FlowEnd::default() }
}
