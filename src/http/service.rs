use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{HeaderMap, HeaderName, Request, Response, Uri};
use http_body::Body;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tower::Service;

use super::copier::Copier;
use super::future::ResponseFuture;
use super::message_buffer::{REQUEST, RequestHead, flow_name};
use super::options::Options;
use super::request_body::RequestBody;
use super::response_body::ResponseBody;
use crate::hook::Hooks;
use crate::record::{Recording, Side, Start};

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// A service whose requests are recorded. Made by [`RecordLayer`](super::RecordLayer).
///
/// Its readiness, errors and panics are those of the inner service.
#[derive(Clone, Debug)]
pub struct Record<S> {
    inner: S,
    options: Arc<Options>,
}

impl<S> Record<S> {
    pub(super) fn new(inner: S, options: Arc<Options>) -> Self {
        Self { inner, options }
    }

    fn start(&self, request: &Parts) -> Option<Recording> {
        if self.options.skips(request) {
            return None;
        }
        let recorder = &self.options.recorder;
        let hooks = request.extensions.get::<Hooks>().map(|hooks| recorder.hooks.and(hooks));
        let start = Start {
            flow: &|| flow_name(&request.method, route(request)),
            name_is_cheap: false,
            remote_parent: &|| remote_parent(&request.headers),
            link: None,
            codec: &REQUEST,
            input_probe: None,
        };
        Recording::start(&recorder.shared, hooks.as_ref().unwrap_or(&recorder.hooks), start)
    }
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Record<S>
where
    S: Service<Request<RequestBody<ReqBody>>, Response = Response<ResBody>>,
    S::Error: Display + 'static,
    ReqBody: Body,
    ResBody: Body,
{
    type Response = Response<ResponseBody<ResBody>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let (parts, body) = request.into_parts();
        let Some(mut recording) = self.start(&parts) else {
            let request = Request::from_parts(parts, RequestBody::new(body, None));
            return ResponseFuture::unrecorded(self.inner.call(request));
        };
        let head = RequestHead { parts: &parts, uri: whole_uri(&parts), route: route(&parts), peer: peer(&parts) };
        let copier = Copier::begin(&recording, Side::Input, &head, &body);
        let method = parts.method.clone();
        let request = Request::from_parts(parts, RequestBody::new(body, copier));
        let future = recording.enter(|| self.inner.call(request));
        ResponseFuture::recorded(future, recording, self.options.clone(), method)
    }
}

fn remote_parent(headers: &HeaderMap) -> Option<SpanContext> {
    struct TraceHeaders<'a> {
        parent: &'a str,
        state: String,
    }

    impl Extractor for TraceHeaders<'_> {
        fn get(&self, key: &str) -> Option<&str> {
            Some(if key == TRACEPARENT { self.parent } else { &self.state })
        }

        fn keys(&self) -> Vec<&str> {
            vec![TRACEPARENT.as_str(), TRACESTATE.as_str()]
        }
    }

    let parent = headers.get(&TRACEPARENT)?.to_str().ok()?;
    // W3C Trace Context lets the list come in several headers, with blanks and empty members.
    let lists = headers.get_all(&TRACESTATE).into_iter().filter_map(|list| list.to_str().ok());
    let members = lists.flat_map(|list| list.split(',')).map(str::trim).filter(|member| !member.is_empty());
    let headers = TraceHeaders { parent, state: members.collect::<Vec<_>>().join(",") };
    let context = TraceContextPropagator::new().extract_with_context(&opentelemetry::Context::new(), &headers);
    Some(context.span().span_context()).filter(|span| span.is_valid()).cloned()
}

/// The URI as the client sent it, before any nested router stripped its prefix.
fn whole_uri(request: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(uri)) = request.extensions.get() {
        return uri;
    }
    &request.uri
}

#[cfg(feature = "axum")]
fn route(request: &Parts) -> Option<&str> {
    request.extensions.get().map(axum::extract::MatchedPath::as_str)
}

#[cfg(not(feature = "axum"))]
fn route(_: &Parts) -> Option<&str> {
    None
}

fn peer(request: &Parts) -> Option<SocketAddr> {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::ConnectInfo(peer)) = request.extensions.get() {
        return Some(*peer);
    }
    #[cfg(feature = "tonic")]
    if let Some(tonic::transport::server::TcpConnectInfo { remote_addr, .. }) = request.extensions.get() {
        return *remote_addr;
    }
    request.extensions.get().copied()
}
