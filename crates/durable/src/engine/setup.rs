//! What a worker gives to each of its runs.

use std::collections::HashMap;
use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::driver::panic_message;
use tower_replay::run::Probe;
use tower_replay::{CancelHandle, Recorder, SagaError, StoredError};

use crate::error::{Error, decode, encode};
use crate::flow::Flow;
use crate::journal::{Journal, Status};
use crate::notify::Notifier;

pub(crate) struct Setup {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) notifier: Arc<Notifier>,
    pub(crate) recorder: Option<Recorder>,
    pub(crate) flows: HashMap<String, Code>,
    pub(crate) lease: Duration,
    pub(crate) linger: Duration,
    pub(crate) shutdown_timeout: Duration,
    #[cfg(feature = "validate")]
    pub(crate) validation: tower_replay::validate::Validation,
}

/// A run's ending and its encoded result, or why it has none.
pub(super) type Conclusion = Result<(Status, String), Error>;

/// The error or the panic of a flow's body.
pub(super) struct Failure {
    pub(super) message: String,
    pub(super) is_panic: bool,
}

type OnFailure = Box<dyn Fn(Failure) + Send>;

type Start = dyn Fn(String, CancelHandle, OnFailure) -> BoxFuture<'static, Conclusion> + Send + Sync;

/// A flow's code, without its types.
pub(crate) struct Code {
    pub(super) start: Box<Start>,
    pub(super) input_probe: Probe,
}

impl Code {
    pub(crate) fn new<I, T, E, F, Fut>(flow: Flow<I, T>, code: F) -> Self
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
                let error = match flow.cancelled_by(cancel, watched(code(input), on_failure)).await {
                    Ok(output) => return Ok((Status::Completed, encode("the run's output", &output)?)),
                    Err(error) => error,
                };
                let status = match error {
                    SagaError::Compensated(_) => Status::Compensated,
                    SagaError::Cancelled => Status::Cancelled,
                    SagaError::Failed { .. } => Status::Failed,
                };
                Ok((status, error.to_fault().to_value().as_str().to_owned()))
            };
            run.boxed()
        };
        Self { start: Box::new(start), input_probe: Probe::of::<I>() }
    }
}

/// Tells of a body's failure at once. Its saga passes that on only after the undos, which may never run.
fn watched<T, E: StoredError>(
    body: impl Future<Output = Result<T, E>>,
    on_failure: OnFailure,
) -> impl Future<Output = Result<T, E>> {
    let mut body = Box::pin(body);
    poll_fn(move |cx| match panic::catch_unwind(AssertUnwindSafe(|| body.as_mut().poll(cx))) {
        Ok(poll) => {
            if let Poll::Ready(Err(error)) = &poll {
                on_failure(Failure { message: error.to_fault().message().to_owned(), is_panic: false });
            }
            poll
        }
        Err(payload) => {
            on_failure(Failure { message: panic_message(&*payload), is_panic: true });
            panic::resume_unwind(payload)
        }
    })
}
