use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Compression, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanExporter;
use parking_lot::Mutex;
use prost::Message;

use super::config::Config;
use super::connector::Connector;
use super::retry::{Failure, Retry};
use crate::export::destination::reactor::Reactor;
use crate::export::destination::sink::{Batches, SendError, Sink};
use crate::export::error::SetupError;

/// The most that is read of a collector's answer.
const ANSWER_BYTES: usize = 64 << 10;

/// opentelemetry-otlp's exporter for HTTP and protobuf, on a client that retries.
pub(super) struct HttpSink {
    exporter: opentelemetry_otlp::SpanExporter,
    transport: Arc<Transport>,
    reactor: Reactor,
}

impl HttpSink {
    pub(super) fn new(
        config: Config,
        connector: Connector,
        resource: &Resource,
        retry: Retry,
        reactor: Reactor,
    ) -> Result<Self, SetupError> {
        let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        let transport = Arc::new(Transport { client, headers: config.headers, retry, failure: Mutex::new(None) });
        let mut builder = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(config.endpoint.to_string())
            .with_shared_http_client(transport.clone());
        if config.gzip {
            builder = builder.with_compression(Compression::Gzip);
        }
        let mut exporter = builder.build().map_err(|error| SetupError::setting("OTEL_EXPORTER_OTLP_*", error))?;
        exporter.set_resource(resource);
        Ok(Self { exporter, transport, reactor })
    }
}

impl Sink for HttpSink {
    fn send(&mut self, batches: Batches<'_>) -> Result<(), SendError> {
        self.reactor.block_on(async {
            for batch in batches {
                self.exporter.export(batch).await.map_err(|error| SendError::Undelivered(error.to_string()))?;
                self.transport.failure.lock().take().map_or(Ok(()), Err)?;
            }
            Ok(())
        })
    }
}

/// Delivers the exporter's requests.
///
/// The exporter keeps partial success to itself and reduces every other failure to text. So it is always told that all
/// went well, and the sink reads what happened from `failure`.
struct Transport {
    client: Client<Connector, Full<Bytes>>,
    headers: HeaderMap,
    retry: Retry,
    failure: Mutex<Option<SendError>>,
}

impl Transport {
    async fn attempt(&self, request: Request<Bytes>) -> Result<ExportTraceServiceResponse, Failure> {
        let response =
            self.client.request(request.map(Full::new)).await.map_err(|error| Failure::connection(&error))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, ANSWER_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let why = || format!("answered {}", head.status);
        match head.status.as_u16() {
            // The status alone says that the batch was taken, whatever the body is.
            200..300 => Ok(ExportTraceServiceResponse::decode(body).unwrap_or_default()),
            429 | 502 | 503 | 504 => Err(Failure::Passing { why: why(), throttle: retry_after(&head.headers) }),
            _ => Err(Failure::Final(why())),
        }
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        // The exporter adds headers from the process's environment, which need not be where the variables come from.
        let given = std::mem::replace(request.headers_mut(), self.headers.clone());
        for name in [CONTENT_TYPE, CONTENT_ENCODING] {
            request.headers_mut().extend(given.get(&name).map(|value| (name, value.clone())));
        }
        let result = self.retry.send(|| self.attempt(request.clone())).await;
        *self.failure.lock() = result.err();
        Ok(Response::default())
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(date)
}
