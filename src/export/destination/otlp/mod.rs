//! OTLP over HTTP and gRPC.

mod body;
mod client;
mod config;
mod connector;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
#[cfg(feature = "tls")]
mod proxy;
mod receiver;
mod reply;

use std::sync::Arc;

use opentelemetry_http::HttpClient;
use opentelemetry_sdk::Resource;

use self::config::{Config, Protocol};
use super::reactor::Reactor;
use super::sink::Sink;
use crate::export::error::SetupError;
use crate::export::status::Status;
use crate::export::variables::Variables;

/// Checks the variables and sets up the client. Nothing connects before the first batch.
pub(super) fn open(
    client: Option<Arc<dyn HttpClient>>,
    resource: &Resource,
    variables: &Variables,
    status: &Arc<Status>,
) -> Result<Box<dyn Sink>, SetupError> {
    let config = Config::read(variables)?;
    let connector = connector::connector(&config, variables)?;
    Ok(match config.protocol {
        Protocol::HttpProtobuf | Protocol::HttpJson => {
            let client = client.unwrap_or_else(|| Arc::new(client::Hyper::new(connector)));
            Box::new(http::HttpSink::new(config, client, resource, Reactor::start(status, None)?)?)
        }
        #[cfg(feature = "grpc")]
        Protocol::Grpc if client.is_some() => {
            return Err(SetupError::setting("OTEL_EXPORTER_OTLP_PROTOCOL", "gRPC cannot go through `http_client`"));
        }
        #[cfg(feature = "grpc")]
        Protocol::Grpc => Box::new(grpc::GrpcSink::new(config, connector, resource, status)?),
    })
}
