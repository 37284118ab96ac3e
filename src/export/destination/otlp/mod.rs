//! OTLP over HTTP and gRPC.

mod config;
mod connector;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
mod retry;

use std::sync::Arc;
use std::time::Duration;

use opentelemetry_sdk::Resource;

use self::config::{Config, Protocol};
use self::retry::Retry;
use super::reactor::Reactor;
use super::sink::Sink;
use crate::export::error::SetupError;
use crate::export::status::Status;
use crate::export::variables::Variables;

/// Checks the variables and sets up the client. Nothing connects before the first batch.
pub(super) fn open(
    resource: &Resource,
    variables: &Variables,
    retry_for: Duration,
    status: &Arc<Status>,
) -> Result<Box<dyn Sink>, SetupError> {
    let config = Config::read(variables)?;
    let connector = connector::connector(&config, variables)?;
    let retry = Retry::new(&config, retry_for, status);
    Ok(match config.protocol {
        Protocol::Http => {
            Box::new(http::HttpSink::new(config, connector, resource, retry, Reactor::start(status, None)?)?)
        }
        #[cfg(feature = "grpc")]
        Protocol::Grpc => Box::new(grpc::GrpcSink::new(config, connector, resource, retry, status)?),
    })
}
