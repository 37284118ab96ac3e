//! OTLP over HTTP, as protobuf or as JSON.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanExporter;
use parking_lot::Mutex;

use super::body::Bodies;
use super::config::{Config, Protocol};
use super::receiver::{Receiver, connection_error};
use super::reply;
use crate::export::batch::MAX_BATCH_BYTES;
use crate::export::destination::reactor::Reactor;
use crate::export::destination::sink::{Batches, SendError, Sink, Trouble};
use crate::export::encoded::Encoding;
use crate::export::error::SetupError;
use crate::spans::otlp::protobuf::Envelope;

pub(super) struct HttpSink {
    format: Format,
    bodies: Bodies,
    /// Each request is a copy of this, with a body.
    request: Request<()>,
    client: Arc<dyn HttpClient>,
    receiver: Receiver,
    reactor: Reactor,
}

enum Format {
    Protobuf(Envelope),
    Json(Box<opentelemetry_otlp::SpanExporter>, Arc<Written>),
}

/// Takes the request that opentelemetry-otlp's exporter has written, in place of a client. The exporter would keep
/// partial success to itself and reduce every other failure to text, so the sink does the sending.
#[derive(Debug, Default)]
struct Written(Mutex<Request<Bytes>>);

#[async_trait::async_trait]
impl HttpClient for Written {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        *self.0.lock() = request;
        Ok(Response::default())
    }
}

impl HttpSink {
    pub(super) fn new(
        config: Config,
        client: Arc<dyn HttpClient>,
        resource: &Resource,
        reactor: Reactor,
    ) -> Result<Self, SetupError> {
        let (format, content_type) = match config.protocol {
            Protocol::HttpJson => (Format::json(&config, resource)?, "application/json"),
            _ => (Format::Protobuf(Envelope::new(resource)), "application/x-protobuf"),
        };
        let (receiver, mut request) = (Receiver::new(&config), Request::new(()));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (Method::POST, config.endpoint, config.headers);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if config.gzip {
            request.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(Self { format, bodies: Bodies::new(config.gzip), request, client, receiver, reactor })
    }
}

impl Format {
    fn json(config: &Config, resource: &Resource) -> Result<Self, SetupError> {
        let written = Arc::new(Written::default());
        let mut builder = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(opentelemetry_otlp::Protocol::HttpJson)
            .with_endpoint(config.endpoint.to_string())
            .with_shared_http_client(written.clone());
        if config.gzip {
            builder = builder.with_compression(opentelemetry_otlp::Compression::Gzip);
        }
        let mut exporter = builder.build().map_err(|error| SetupError::setting("OTEL_EXPORTER_OTLP_*", error))?;
        exporter.set_resource(resource);
        Ok(Self::Json(Box::new(exporter), written))
    }
}

impl Sink for HttpSink {
    fn encoding(&self) -> Encoding {
        if let Format::Protobuf(_) = self.format { Encoding::Protobuf } else { Encoding::Data }
    }

    fn send(&mut self, batches: Batches<'_, '_>) -> Result<(), SendError> {
        self.reactor.block_on(async {
            for batch in batches {
                let mut request = self.request.clone().map(|()| Bytes::new());
                match &self.format {
                    Format::Protobuf(envelope) => {
                        *request.body_mut() = self.bodies.plain(&envelope.head(batch.byte_count()), &batch.bytes);
                    }
                    Format::Json(exporter, written) => {
                        exporter
                            .export(batch.data)
                            .await
                            .map_err(|error| Trouble::Failed.because(error.to_string()))?;
                        // Only the body and its encoding are taken. The exporter reads its other headers from the
                        // process's environment, and the recorder may have been given other variables.
                        let (mut head, body) = std::mem::take(&mut *written.0.lock()).into_parts();
                        request
                            .headers_mut()
                            .extend(head.headers.remove(CONTENT_ENCODING).map(|it| (CONTENT_ENCODING, it)));
                        *request.body_mut() = body;
                    }
                }
                let attempt = async {
                    let response = self.client.send_bytes(request).await;
                    let (head, body) = response.map_err(|error| connection_error(&*error))?.into_parts();
                    reply::read(&head, &body)
                };
                self.receiver.call(attempt).await?;
            }
            Ok(())
        })
    }

    fn may_be_retried(&self) -> bool {
        true
    }

    fn max_batch_weight(&self) -> usize {
        // Values are JSON themselves, and escaping their quotes can double them.
        if let Format::Json(..) = self.format { MAX_BATCH_BYTES / 2 } else { usize::MAX }
    }
}
