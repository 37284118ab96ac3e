//! One outgoing call, whatever the client.

use std::future::{pending, ready};
use std::panic::Location;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, EXPECT, HOST};
use http::{HeaderMap, Method, Request, Response, StatusCode, request};
use http_body::Body;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_http::HeaderInjector;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tower::BoxError;

use super::body::ClientBody;
use super::layer::Options;
use super::stored::{self, AsResponse};
use crate::driver::{Setting, exchange};
use crate::fault::StoredError;
use crate::run::Name;

/// The beginnings of the content types whose frames must reach the caller as they come.
const STREAMS: [&str; 6] = [
    "text/event-stream",
    "application/grpc",
    "application/connect+",
    "application/x-ndjson",
    "application/json-seq",
    "multipart/x-mixed-replace",
];

const STREAMED: &str = "it is a stream";

/// Has `send` make the request, as a command.
pub(super) async fn call<ReqBody, ResBody, E, Fut>(
    options: &Options,
    location: &'static Location<'static>,
    request: Request<ReqBody>,
    send: impl FnOnce(Request<ClientBody<ReqBody>>) -> Fut,
) -> Result<Response<ClientBody<ResBody>>, E>
where
    ReqBody: Body<Data = Bytes, Error: Into<BoxError>>,
    ResBody: Body<Data = Bytes, Error: Into<BoxError>>,
    E: StoredError,
    Fut: Future<Output = Result<Response<ResBody>, E>>,
{
    let (mut head, mut body) = request.map(ClientBody::new).into_parts();
    let (setting, name) = (Setting::current(), name(options, &head));
    let mut argument = None;
    if let Setting::Flow { limit } = setting {
        // reqwest sends a multipart form as a stream, even if all its parts are at hand.
        let is_form = head.headers.contains_key(CONTENT_LENGTH) && has_type(&head.headers, "multipart/form-data");
        if body.size_hint().exact().is_none() && !is_form || head.headers.contains_key(EXPECT) {
            body.omit(STREAMED);
        } else {
            body.read_ahead(limit, || ready("it was not all at hand when the call began".to_owned())).await;
        }
        argument = Some(stored::request(&head, &body, &options.ignored, limit));
    }
    let is_tunnel = head.method == Method::CONNECT;
    let is_upgrade =
        move |status: StatusCode| status == StatusCode::SWITCHING_PROTOCOLS || (is_tunnel && status.is_success());
    let send = || async move {
        if setting != Setting::Outside {
            propagate(&mut head.headers);
        }
        let (head, mut body) = send(Request::from_parts(head, body)).await?.map(ClientBody::new).into_parts();
        match setting {
            Setting::Outside | Setting::Command => {}
            Setting::Flow { .. } if is_upgrade(head.status) => body.omit("the connection was upgraded"),
            Setting::Flow { .. } if is_stream(&head.headers) && !body.is_end_stream() => body.omit(STREAMED),
            Setting::Flow { limit } => {
                let patience = options.buffer_for;
                let give_up = || async move {
                    tokio::time::sleep(patience).await;
                    format!("it took longer than the {patience:?} that `ClientLayer::buffer_for` allows")
                };
                body.read_ahead(limit, give_up).await;
            }
        }
        Ok(Response::from_parts(head, body))
    };
    if setting == Setting::Command {
        return send().await;
    }
    // Even outside a run it is a command, since that is how a retry or a parallel knows of it.
    let (response, answerer) = exchange::<AsResponse, _, _, _>(location, name, argument, send).await;
    let mut response = response?;
    let is_upgrade = is_upgrade(response.status());
    if response.body_mut().answered_by(answerer) && is_upgrade {
        response.body().report_omission();
        pending::<()>().await;
    }
    Ok(response)
}

fn name(options: &Options, request: &request::Parts) -> Name {
    options.name.clone().unwrap_or_else(|| {
        let host = request.uri.host().or_else(|| request.headers.get(HOST)?.to_str().ok());
        host.map_or_else(|| request.method.to_string(), |host| [request.method.as_str(), " ", host].concat()).into()
    })
}

fn is_stream(headers: &HeaderMap) -> bool {
    STREAMS.iter().any(|start| has_type(headers, start))
}

fn has_type(headers: &HeaderMap, start: &str) -> bool {
    let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    content_type.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
}

/// Names the current span as the parent of whatever the other side records.
fn propagate(headers: &mut HeaderMap) {
    TraceContextPropagator::new().inject(&mut HeaderInjector(headers));
    if headers.get("tracestate").is_some_and(|state| state.is_empty()) {
        headers.remove("tracestate");
    }
}
