//! An outgoing call's messages as the argument and the output of its command.

use http::header::CONTENT_LENGTH;
use http::{HeaderName, Response, request};

use super::body::ClientBody;
use crate::driver::Store;
use crate::http::copier::over_limit;
use crate::run::http::{self as stored, Body, listed};
use crate::value::{Probe, Value, ValueError};

/// Request headers that differ from one sending to the next, or that follow from the body.
const VOLATILE: [&str; 10] = [
    "b3",
    "baggage",
    "content-length",
    "date",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "x-amzn-trace-id",
    "x-request-id",
];

pub(super) fn request<B>(head: &request::Parts, body: &ClientBody<B>, ignored: &[HeaderName], limit: usize) -> Value {
    let mut headers = listed(&head.headers);
    headers.retain(|(name, _)| {
        !(VOLATILE.contains(&name.as_str()) || name.as_str().starts_with("x-b3-") || ignored.contains(name))
    });
    // The order between names means nothing, and may come from a hash map.
    headers.sort_by(|(a, _), (b, _)| a.as_str().cmp(b.as_str()));
    let (method, uri, version) = (head.method.clone(), head.uri.to_string(), head.version);
    let mut request = stored::Request { method, uri, version, headers, ..stored::Request::default() };
    Value::from_encoded(within(limit, body.to_stored(), |body| {
        request.body = body;
        request.encode()
    }))
}

/// A message with its body if that fits the limit, else without it, else nothing.
fn within(limit: usize, body: Body, mut encode: impl FnMut(Body) -> Vec<u8>) -> Vec<u8> {
    let mut fit = |body| Some(encode(body)).filter(|text| text.len() <= limit);
    fit(body).or_else(|| fit(Body { omitted: Some(over_limit(limit)), ..Body::default() })).unwrap_or_else(|| {
        Value::omitted(&format!("its head is over the limit of {limit} bytes a value")).as_str().into()
    })
}

pub(super) enum AsResponse {}

impl<B> Store<Response<ClientBody<B>>> for AsResponse {
    const PROBE: Option<Probe> = None;

    fn store(response: &Response<ClientBody<B>>, text: &mut Vec<u8>, limit: usize) {
        let (status, headers) = (response.status(), listed(response.headers()));
        let mut message = stored::Response { status, headers, body: Body::default() };
        let encoded = within(limit, response.body().to_stored(), |body| {
            message.body = body;
            message.encode()
        });
        text.extend_from_slice(&encoded);
    }

    fn restore(value: &Value) -> Result<Response<ClientBody<B>>, ValueError> {
        let stored::Response { status, headers, body } = stored::Response::from_value(value)?;
        let has_length = headers.iter().any(|(name, _)| name == CONTENT_LENGTH);
        let mut response = Response::new(ClientBody::from_stored(body, has_length));
        *response.status_mut() = status;
        for (name, value) in headers {
            response.headers_mut().try_append(name, value).map_err(|error| ValueError(error.to_string()))?;
        }
        Ok(response)
    }
}
