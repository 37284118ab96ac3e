//! Makes a flow's code into what a worker runs.

use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::run::Probe;
use tower_replay::{SagaError, StoredError};

use super::leftovers::in_saga;
use super::setup::{Code, Concluded, OnFailure};
use crate::error::{Error, decode, encode};
use crate::journal::Status;

/// Gives the encoded input that an output continues the run with, if it does.
type NextInput<T> = fn(&T) -> Option<Result<String, Error>>;

impl Code {
    pub(crate) fn new<I, T, E, F, Fut>(name: &'static str, code: F, next_input: Option<NextInput<T>>) -> Self
    where
        I: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
        E: StoredError + Send + 'static,
        F: Fn(I) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
    {
        let code = Arc::new(code);
        let start = move |input: String, cancel, on_failure: OnFailure| {
            let code = code.clone();
            let run = async move {
                let input = decode("the run's input", &input)?;
                let body = code(input).inspect_err(|error| on_failure(error.to_fault().message()));
                let error = match in_saga(name, cancel, body).await {
                    Ok(output) => {
                        let input = next_input.and_then(|next_input| next_input(&output)).transpose()?;
                        let output = encode("the run's output", &output)?;
                        return Ok(match input {
                            Some(input) => Concluded::Continued { input, output },
                            None => Concluded::Ended(Status::Completed, output),
                        });
                    }
                    Err(error) => error,
                };
                let status = match error {
                    SagaError::Compensated(_) => Status::Compensated,
                    SagaError::Cancelled => Status::Cancelled,
                    SagaError::Failed { .. } => Status::Failed,
                };
                Ok(Concluded::Ended(status, error.to_fault().to_value().as_str().to_owned()))
            };
            run.boxed()
        };
        Self { start: Box::new(start), input_probe: Probe::of::<I>(), has_turns: next_input.is_some() }
    }
}
