//! The client for OTLP over HTTP, unless the user gives another.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use opentelemetry_http::{HttpClient, HttpError};

use super::connector::Connector;

/// The most that is read of a collector's answer.
const ANSWER_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Hyper(Client<Connector, Full<Bytes>>);

impl Hyper {
    pub(super) fn new(connector: Connector) -> Self {
        Self(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector))
    }
}

#[async_trait::async_trait]
impl HttpClient for Hyper {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let ((head, mut body), mut bytes) = (self.0.request(request.map(Full::new)).await?.into_parts(), Vec::new());
        while bytes.len() < ANSWER_BYTES {
            match body.frame().await {
                Some(Ok(frame)) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
                // A refusal counts even if its explanation is cut short.
                Some(Err(error)) if head.status.is_success() => return Err(error.into()),
                _ => break,
            }
        }
        Ok(Response::from_parts(head, bytes.into()))
    }
}
