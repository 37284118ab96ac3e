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
use super::retry::{Failure, Retry};
use crate::export::destination::reactor::Reactor;
use crate::export::destination::sink::{Batches, SendError, Sink};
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
    retry: Retry,
    reactor: Reactor,
    /// Hides connections from `tracing`. Suppressing telemetry is not enough: h2 gives each a root span, which lifts that.
    untraced: Dispatch,
}

impl GrpcSink {
    pub(super) fn new(
        config: Config,
        connector: Connector,
        resource: &Resource,
        retry: Retry,
        status: &Arc<Status>,
    ) -> Result<Self, SetupError> {
        let untraced = Dispatch::new(NoSubscriber::new());
        let reactor = Reactor::start(status, Some(untraced.clone()))?;
        Ok(Self { config, connector, proven: Mutex::new(None), resource: resource.into(), retry, reactor, untraced })
    }

    fn connect(&self) -> Service {
        let client = Client::builder(TokioExecutor::new()).http2_only(true).build(self.connector.clone());
        let service = TraceServiceClient::with_origin(client, self.config.endpoint.clone());
        let service = service.accept_compressed(CompressionEncoding::Gzip);
        if self.config.gzip { service.send_compressed(CompressionEncoding::Gzip) } else { service }
    }

    async fn attempt(&self, message: ExportTraceServiceRequest) -> Result<ExportTraceServiceResponse, Failure> {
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
                self.retry.send(|| self.attempt(message.clone()).with_subscriber(self.untraced.clone())).await?;
            }
            Ok(())
        })
    }
}

/// Sorts a status by OTLP's table of retryable codes.
fn failure(status: tonic::Status) -> Failure {
    // Only a status that was made on this side of the connection has a source.
    if let Some(error) = status.source() {
        return Failure::connection(error);
    }
    let why = format!("answered {:?}: {:?}", status.code(), status.message());
    let throttle = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    match status.code() {
        Code::ResourceExhausted if throttle.is_some() => Failure::Passing { why, throttle },
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Failure::Passing { why, throttle },
        _ => Failure::Final(why),
    }
}
