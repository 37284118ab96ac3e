use std::error::Error;
use std::sync::Arc;

use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use parking_lot::Mutex;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::{Code, Extensions, Request};
use tonic_types::StatusExt;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::config::Config;
use super::connector::Connector;
use super::receiver::{Receiver, connection_error, quote};
use crate::export::destination::reactor::Reactor;
use crate::export::destination::sink::{Batches, SendError, Sink, Trouble};
use crate::export::error::SetupError;
use crate::export::status::Status;

type Service = TraceServiceClient<Client<Connector, tonic::body::Body>>;

/// OpenTelemetry's generated gRPC client, called directly.
///
/// opentelemetry-otlp's wrapper around it gives up on a batch whose connection breaks in mid-call, and hides the status
/// and partial success from its caller.
pub(super) struct GrpcSink {
    config: Config,
    connector: Connector,
    /// The client of the last call, if that was answered. One that timed out may be on a dead connection.
    proven: Mutex<Option<Service>>,
    resource: ResourceAttributesWithSchema,
    receiver: Receiver,
    reactor: Reactor,
    /// Hides connections from `tracing`. Suppressing telemetry is not enough: h2 gives each a root span, which lifts that.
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
        Ok(Self { config, connector, proven: Mutex::new(None), resource: resource.into(), receiver, reactor, untraced })
    }

    fn connect(&self) -> Service {
        let client = Client::builder(TokioExecutor::new()).http2_only(true).build(self.connector.clone());
        let service = TraceServiceClient::with_origin(client, self.config.endpoint.clone());
        let service = service.accept_compressed(CompressionEncoding::Gzip);
        if self.config.gzip { service.send_compressed(CompressionEncoding::Gzip) } else { service }
    }

    async fn attempt(&self, message: ExportTraceServiceRequest) -> Result<ExportTraceServiceResponse, SendError> {
        let mut service = self.proven.lock().take().unwrap_or_else(|| self.connect());
        let metadata = MetadataMap::from_headers(self.config.headers.clone());
        let response =
            service.export(Request::from_parts(metadata, Extensions::new(), message)).await.map_err(failure)?;
        *self.proven.lock() = Some(service);
        Ok(response.into_inner())
    }
}

impl Sink for GrpcSink {
    fn send(&mut self, batches: Batches<'_>) -> Result<(), SendError> {
        self.reactor.block_on(async {
            for batch in batches {
                let resource_spans = group_spans_by_resource_and_scope(batch, &self.resource);
                let message = ExportTraceServiceRequest { resource_spans };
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
