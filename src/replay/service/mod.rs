//! Replays a request to a service.

mod compare;
mod request;
mod response;
mod result;

use std::fmt::Display;
use std::future::{poll_fn, ready};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use http_body::Body;
use tower::Service;

use super::builder::Replay;
use super::error::ReplayError;
use super::mode::ReplayMode;
use super::recorded_body::RecordedBody;
use super::subject::{EndSlot, Flow, FlowEnd, Subject};
use crate::http::fault_of;
use crate::run::narration::Brief;
use crate::run::{Outcome, Output, Run};
use crate::schedule::{Divergence, DivergenceKind};

impl<M> Replay<M> {
    /// Changes the replayed request before the service gets it: to add an extension that the server would have added,
    /// a credential of the test's own, or a body that the recording leaves out.
    ///
    /// ```no_run
    /// # use tower_replay::{Replay, Run};
    /// # fn routes() -> axum::Router { axum::Router::new() }
    /// # let run = Run::load("tests/runs/refund.json")?;
    /// Replay::of(&run)
    ///     .edit_request(|request| _ = request.headers_mut().insert("x-api-key", "test-key".parse().unwrap()))
    ///     .service(routes)?;
    /// # Ok::<(), tower_replay::ReplayError>(())
    /// ```
    pub fn edit_request(mut self, edit: impl Fn(&mut Request<RecordedBody>) + Send + Sync + 'static) -> Self {
        self.options.edits.0.push(Arc::new(edit));
        self
    }
}

impl<M: ReplayMode> Replay<M> {
    /// Replays a run that the [layer](crate::Recorder::layer) recorded, sending its request to what `build` gives.
    ///
    /// Build the service that the layer wrapped, with lazy pools and dummy secrets. A recording layer in it does
    /// nothing. The response is read as far as the client read it live.
    ///
    /// ```no_run
    /// # use tower_replay::{Replay, Run};
    /// # fn routes() -> axum::Router { axum::Router::new() }
    /// let run = Run::load("tests/runs/free-cart.json")?;
    /// let replayed = Replay::of(&run).service(routes)?;
    /// assert_eq!(replayed.status(), 502);
    /// # Ok::<(), tower_replay::ReplayError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the service diverges. One that gives the 500 or the error which was recorded has not.
    pub fn service<F, S, B>(self, mut build: F) -> Result<M::Ending<Response<Bytes>>, ReplayError>
    where
        F: FnMut() -> S + Send + 'static,
        S: Service<Request<RecordedBody>, Response = Response<B>, Error: Display> + 'static,
        B: Body<Error: Display> + 'static,
    {
        self.try_service(move || ready(Ok::<_, std::convert::Infallible>(build())))
    }

    /// Like [`service`](Self::service), with a builder that is async and can fail.
    ///
    /// If the run has a [start-up](crate::Recorder::startup), the builder can be the service's own constructor.
    ///
    /// ```no_run
    /// # use tower_replay::{Replay, Run};
    /// # async fn routes(config: &str) -> std::io::Result<axum::Router> { Ok(axum::Router::new()) }
    /// # let run = Run::load("tests/runs/free-cart.json")?;
    /// Replay::of(&run).try_service(|| routes("tests/offline.toml"))?;
    /// # Ok::<(), tower_replay::ReplayError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the builder fails, or the service diverges.
    pub fn try_service<F, Fut, E, S, B>(self, mut build: F) -> Result<M::Ending<Response<Bytes>>, ReplayError>
    where
        F: FnMut() -> Fut + Send + 'static,
        Fut: Future<Output = Result<S, E>> + 'static,
        E: Display,
        S: Service<Request<RecordedBody>, Response = Response<B>, Error: Display> + 'static,
        B: Body<Error: Display> + 'static,
    {
        let (edits, is_strict) = (self.options.edits.clone(), self.options.amendments.is_none());
        let build = move |run: Arc<Run>, slot: EndSlot<Response<Bytes>>| {
            let (request, service) = (request::rebuild(&run, &edits), build());
            let prepare = async move {
                let request = request?;
                let mut service = service.await.map_err(|error| setup("the builder failed", &error))?;
                // Live, too, a service was ready before its run began.
                poll_fn(|cx| service.poll_ready(cx))
                    .await
                    .map_err(|error| setup("the service is not ready", &error))?;
                slot.borrow_mut().is_behind = matches!(run.output, Output::Response(_));
                let flow: Flow = Box::pin(async move {
                    match service.call(request).await {
                        Ok(response) => response::read(response, &run, is_strict, slot).await,
                        Err(error) => {
                            let output = Output::Fault(fault_of(&error));
                            slot.replace(FlowEnd { output, outcome: Outcome::Failure, ..FlowEnd::default() });
                        }
                    }
                });
                Ok(flow)
            };
            prepare.boxed_local()
        };
        M::go(self.options, Subject { build: Box::new(build), compare: compare::endings })
    }
}

fn setup(what: &str, error: &impl Display) -> Divergence {
    Divergence::new(DivergenceKind::Setup, format!("{what}: {}", Brief(&format!("{error:#}"))))
}
