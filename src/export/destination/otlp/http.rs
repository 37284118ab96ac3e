use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Compression, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanExporter;
use parking_lot::Mutex;

use super::config::{self, Config};
use super::connector::Connector;
use super::receiver::{Receiver, connection_error};
use super::reply;
use crate::export::batch::MAX_BATCH_BYTES;
use crate::export::destination::reactor::Reactor;
use crate::export::destination::sink::{Batches, SendError, Sink, Trouble};
use crate::export::error::SetupError;

/// The most that is read of a collector's answer.
const ANSWER_BYTES: usize = 64 << 10;

/// opentelemetry-otlp's exporter for HTTP, on a client that keeps the receiver's answer.
pub(super) struct HttpSink {
    exporter: opentelemetry_otlp::SpanExporter,
    transport: Arc<Transport>,
    reactor: Reactor,
    is_json: bool,
}

impl HttpSink {
    pub(super) fn new(
        config: Config,
        connector: Connector,
        resource: &Resource,
        reactor: Reactor,
    ) -> Result<Self, SetupError> {
        let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        let (receiver, is_json) = (Receiver::new(&config), config.protocol == config::Protocol::HttpJson);
        let transport = Arc::new(Transport { client, headers: config.headers, receiver, failure: Mutex::new(None) });
        let mut builder = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(if is_json { Protocol::HttpJson } else { Protocol::HttpBinary })
            .with_endpoint(config.endpoint.to_string())
            .with_shared_http_client(transport.clone());
        if config.gzip {
            builder = builder.with_compression(Compression::Gzip);
        }
        let mut exporter = builder.build().map_err(|error| SetupError::setting("OTEL_EXPORTER_OTLP_*", error))?;
        exporter.set_resource(resource);
        Ok(Self { exporter, transport, reactor, is_json })
    }
}

impl Sink for HttpSink {
    fn send(&mut self, batches: Batches<'_>) -> Result<(), SendError> {
        self.reactor.block_on(async {
            for batch in batches {
                self.exporter.export(batch).await.map_err(|error| Trouble::Failed.because(error.to_string()))?;
                self.transport.failure.lock().take().map_or(Ok(()), Err)?;
            }
            Ok(())
        })
    }

    fn may_be_retried(&self) -> bool {
        true
    }

    fn max_batch_weight(&self) -> usize {
        // Values are JSON themselves, and escaping their quotes can double them.
        if self.is_json { MAX_BATCH_BYTES / 2 } else { usize::MAX }
    }
}

/// Delivers the exporter's requests.
///
/// The exporter keeps partial success to itself and reduces every other failure to text. So it is always told that all
/// went well, and the sink reads what happened from `failure`.
struct Transport {
    client: Client<Connector, Full<Bytes>>,
    headers: HeaderMap,
    receiver: Receiver,
    failure: Mutex<Option<SendError>>,
}

impl Transport {
    async fn attempt(&self, request: Request<Bytes>) -> Result<ExportTraceServiceResponse, SendError> {
        let response = self.client.request(request.map(Full::new)).await.map_err(|error| connection_error(&error))?;
        let ((head, mut body), mut bytes) = (response.into_parts(), Vec::new());
        while bytes.len() < ANSWER_BYTES {
            match body.frame().await {
                Some(Ok(frame)) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
                // A refusal counts even if its explanation is cut short.
                Some(Err(error)) if head.status.is_success() => return Err(connection_error(&error)),
                _ => break,
            }
        }
        reply::read(&head, &bytes)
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
        let result = self.receiver.call(self.attempt(request)).await;
        *self.failure.lock() = result.err();
        Ok(Response::default())
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}
