//! OTLP over HTTP and gRPC.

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

use opentelemetry_sdk::Resource;

use self::config::{Config, Protocol};
use super::reactor::Reactor;
use super::sink::Sink;
use crate::export::error::SetupError;
use crate::export::status::Status;
use crate::export::variables::Variables;

/// Checks the variables and sets up the client. Nothing connects before the first batch.
pub(super) fn open(
    resource: &Resource,
    variables: &Variables,
    status: &Arc<Status>,
) -> Result<Box<dyn Sink>, SetupError> {
    let config = Config::read(variables)?;
    let connector = connector::connector(&config, variables)?;
    Ok(match config.protocol {
        Protocol::HttpProtobuf | Protocol::HttpJson => {
            Box::new(http::HttpSink::new(config, connector, resource, Reactor::start(status, None)?)?)
        }
        #[cfg(feature = "grpc")]
        Protocol::Grpc => Box::new(grpc::GrpcSink::new(config, connector, resource, status)?),
    })
}
