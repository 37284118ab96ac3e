use std::fmt::{self, Display};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::header::CONTENT_ENCODING;
use http::{HeaderValue, Method, Response};
use http_body::Body;
use pin_project_lite::pin_project;

use super::options::Options;
use super::outcome::fault_of;
use super::response_body::ResponseBody;
use crate::record::{Recorded, Recording};
use crate::run::http::packing::Packing;
use crate::run::{Outcome, Output};

pin_project! {
    /// The future of a [`Record`](super::Record). Dropping it early ends the run as cancelled.
    #[must_use = "futures do nothing unless awaited"]
    pub struct ResponseFuture<F> {
        #[pin]
        inner: Recorded<F>,
        request: Option<(Arc<Options>, Method)>,
        is_new: bool,
    }
}

impl<F> ResponseFuture<F> {
    pub(super) fn recorded(future: F, recording: Recording, options: Arc<Options>, method: Method) -> Self {
        Self { inner: Recorded::new(future, Some(recording)), request: Some((options, method)), is_new: true }
    }

    pub(super) fn unrecorded(future: F) -> Self {
        Self { inner: Recorded::new(future, None), request: None, is_new: false }
    }
}

impl<F, B, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body,
    E: Display + 'static,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        // Middleware that sets a context value around this future had not set it yet when it called the service.
        if std::mem::take(this.is_new) {
            this.inner.as_mut().inherit_values();
        }
        let (result, recording) = ready!(this.inner.poll(cx));
        let Some((recording, (options, method))) = recording.zip(this.request.take()) else {
            return Poll::Ready(result.map(|response| response.map(ResponseBody::unrecorded)));
        };
        let (mut parts, body) = match result {
            Ok(response) => response.into_parts(),
            Err(error) => {
                recording.fail(Outcome::Failure, Output::Fault(fault_of(&error)));
                return Poll::Ready(Err(error));
            }
        };
        let is_unknown =
            |encoding: &HeaderValue| encoding != "identity" && Packing::named(encoding.as_bytes(), &[]).is_none();
        if parts.headers.get(CONTENT_ENCODING).is_some_and(is_unknown) {
            options.warn_of_compression();
        }
        let trace_id = recording.span().trace_id();
        let body = ResponseBody::recorded(body, &parts, &method, recording);
        if let Some(name) = &options.trace_id_header
            && let Ok(value) = HeaderValue::try_from(trace_id.to_string())
        {
            parts.headers.insert(name, value);
        }
        Poll::Ready(Ok(Response::from_parts(parts, body)))
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
