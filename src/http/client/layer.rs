use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;

use crate::run::Name;

/// Makes each call of a tower HTTP client a command, and passes `traceparent` on. With the feature `reqwest`, it is
/// also a middleware for reqwest-middleware.
///
/// ```
/// use bytes::Bytes;
/// use http_body_util::{BodyExt, Full};
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use tower::{BoxError, Layer, ServiceExt};
/// use tower_replay::ClientLayer;
///
/// # async fn flow() -> Result<(), BoxError> {
/// let client = ClientLayer::new().layer(Client::builder(TokioExecutor::new()).build_http());
/// let request = http::Request::get("http://rates.internal/eur").body(Full::<Bytes>::default())?;
/// let rates = client.oneshot(request).await?.into_body().collect().await?.to_bytes();
/// # Ok(()) }
/// ```
///
/// The command is named `{method} {host}`. Its argument is the request and its output the response, both redacted
/// like any other, and held to [`Limits::value_bytes`](crate::Limits::value_bytes).
///
/// # What is buffered
///
/// A command's answer is stored before the flow sees it. So in a run, **the caller gets a response only once its body
/// has been read**, or has passed the limit, or [`buffer_for`](Self::buffer_for) is up, whichever is first. In the last
/// two cases the caller still gets every frame, and the body is marked as omitted. Server-sent events, gRPC, other
/// streaming content types and upgrades are not held back at all, and are omitted.
///
/// A request body is stored if its length is known and all of it is at hand. The layer never waits for one.
///
/// A replay fails where the flow reads an omitted response body, and does not compare an omitted request body.
/// Outside a run, and inside another command, nothing is buffered or stored.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientLayer(pub(super) Arc<Options>);

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub(super) name: Option<Name>,
    pub(super) ignored: Vec<HeaderName>,
    pub(super) buffer_for: Duration,
}

impl ClientLayer {
    /// A layer with the defaults.
    pub fn new() -> Self {
        Self(Arc::new(Options { name: None, ignored: Vec::new(), buffer_for: Duration::from_secs(1) }))
    }

    /// Gives every call's command this name, in place of `{method} {host}`.
    pub fn name(mut self, name: impl Into<Name>) -> Self {
        Arc::make_mut(&mut self.0).name = Some(name.into());
        self
    }

    /// Neither stores nor compares this request header, because it differs each time. It is still sent.
    ///
    /// These are ignored already: `baggage`, `b3`, `content-length`, `date`, `sentry-trace`, `traceparent`,
    /// `tracestate`, `uber-trace-id`, `x-amzn-trace-id`, `x-b3-*` and `x-request-id`.
    pub fn ignore_header(mut self, name: HeaderName) -> Self {
        Arc::make_mut(&mut self.0).ignored.push(name);
        self
    }

    /// Sets how long after its head a response is held back for the rest of its body. The default is 1 second.
    pub fn buffer_for(mut self, duration: Duration) -> Self {
        Arc::make_mut(&mut self.0).buffer_for = duration;
        self
    }
}

impl Default for ClientLayer {
    fn default() -> Self {
        Self::new()
    }
}
