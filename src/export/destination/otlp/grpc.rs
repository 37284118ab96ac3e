use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_sdk::Resource;
use parking_lot::Mutex;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::{Code, Extensions, Request};
use tonic_types::StatusExt;
use tower::ServiceExt;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::body::Bodies;
use super::config::Config;
use super::connector::Connector;
use super::receiver::{Receiver, connection_error, quote};
use crate::export::destination::reactor::Reactor;
use crate::export::destination::sink::{Batches, SendError, Sink, Trouble};
use crate::export::encoded::Encoding;
use crate::export::error::SetupError;
use crate::export::status::Status;
use crate::spans::otlp::protobuf::Envelope;

type Connection = Client<Connector, Full<Bytes>>;

/// OpenTelemetry's generated gRPC client, called directly.
///
/// opentelemetry-otlp's wrapper around it gives up on a batch whose connection breaks in mid-call, and hides the status
/// and partial success from its caller. The generated client would encode the spans anew and compress them slowly, so
/// it is given an empty message, and our own takes the place of that on the way to the connection.
pub(super) struct GrpcSink {
    config: Config,
    connector: Connector,
    /// The client of the last call, if that was answered. One that timed out may be on a dead connection.
    proven: Mutex<Option<Connection>>,
    envelope: Envelope,
    bodies: Mutex<Bodies>,
    receiver: Receiver,
    reactor: Reactor,
    /// Hides connections from `tracing`. Suppressing telemetry is not enough: h2 gives each connection a root span,
    /// under which it is no longer suppressed.
    untraced: Dispatch,
}

impl GrpcSink {
    pub(super) fn new(
        config: Config,
        connector: Connector,
        resource: &Resource,
        status: &Arc<Status>,
    ) -> Result<Self, SetupError> {
        let untraced = Dispatch::new(NoSubscriber::new());
        let reactor = Reactor::start(status, Some(untraced.clone()))?;
        let receiver = Receiver::new(&config);
        let (envelope, bodies) = (Envelope::new(resource), Mutex::new(Bodies::new(config.gzip)));
        Ok(Self { config, connector, proven: Mutex::new(None), envelope, bodies, receiver, reactor, untraced })
    }

    async fn attempt(&self, message: Bytes) -> Result<ExportTraceServiceResponse, SendError> {
        let connect = || Client::builder(TokioExecutor::new()).http2_only(true).build(self.connector.clone());
        let (connection, gzip) = (self.proven.lock().take().unwrap_or_else(connect), self.config.gzip);
        let swap = move |mut request: http::Request<tonic::body::Body>| {
            if gzip {
                request.headers_mut().insert("grpc-encoding", HeaderValue::from_static("gzip"));
            }
            request.map(|_| Full::new(message.clone()))
        };
        let service =
            TraceServiceClient::with_origin(connection.clone().map_request(swap), self.config.endpoint.clone());
        let metadata = MetadataMap::from_headers(self.config.headers.clone());
        let request = Request::from_parts(metadata, Extensions::new(), ExportTraceServiceRequest::default());
        let response = service.accept_compressed(CompressionEncoding::Gzip).export(request).await.map_err(failure)?;
        *self.proven.lock() = Some(connection);
        Ok(response.into_inner())
    }
}

impl Sink for GrpcSink {
    fn encoding(&self) -> Encoding {
        Encoding::Protobuf
    }

    fn send(&mut self, batches: Batches<'_, '_>) -> Result<(), SendError> {
        self.reactor.block_on(async {
            for batch in batches {
                let message = self.bodies.lock().framed(&self.envelope.head(batch.byte_count()), &batch.bytes);
                self.receiver.call(self.attempt(message).with_subscriber(self.untraced.clone())).await?;
            }
            Ok(())
        })
    }

    fn may_be_retried(&self) -> bool {
        true
    }
}

/// Sorts a status by OTLP's table of retryable codes.
fn failure(status: tonic::Status) -> SendError {
    // Only a status that was made on this side of the connection has a source.
    if let Some(error) = status.source() {
        return connection_error(error);
    }
    let throttle = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    let trouble = match status.code() {
        Code::ResourceExhausted if throttle.is_none() => Trouble::TooLarge,
        Code::ResourceExhausted | Code::Aborted | Code::Unavailable | Code::DataLoss => Trouble::Busy(throttle),
        // These may be due to the batch's size. A tonic server calls a message that is too large out of range.
        Code::Cancelled | Code::DeadlineExceeded | Code::OutOfRange => Trouble::Broken,
        Code::Unauthenticated | Code::Unimplemented => Trouble::Misconfigured,
        _ => Trouble::Refused,
    };
    trouble.because(format!("answered {:?}{}", status.code(), quote(status.message())))
}
