//! Where spans go.

mod custom;
mod file;
mod memory;
#[cfg(feature = "otlp")]
mod otlp;
mod reactor;
mod sink;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "otlp")]
use opentelemetry_http::HttpClient;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanExporter;

use self::custom::CustomSink;
use self::file::FileSink;
pub(crate) use self::file::Rotation;
pub(crate) use self::memory::Memory;
use self::reactor::Reactor;
pub(super) use self::sink::{SendError, Sink, Trouble};
use super::error::SetupError;
use super::status::Status;
use super::variables::Variables;

/// A place for spans that is chosen but not yet opened.
pub(crate) struct Destination(Kind);

type OpenCustom = dyn FnOnce(&Resource, Reactor, Duration) -> Box<dyn Sink> + Send + Sync;

enum Kind {
    #[cfg(feature = "otlp")]
    Otlp(Option<Arc<dyn HttpClient>>),
    File(PathBuf),
    Memory(Memory),
    Custom(Box<OpenCustom>),
}

impl Destination {
    /// The collector that the `OTEL_EXPORTER_OTLP_*` variables name, through the user's `client` if there is one.
    #[cfg(feature = "otlp")]
    pub(crate) fn otlp_from_env(client: Option<Arc<dyn HttpClient>>) -> Self {
        Self(Kind::Otlp(client))
    }

    /// A file of OTLP/JSON lines.
    pub(crate) fn file(path: impl Into<PathBuf>) -> Self {
        Self(Kind::File(path.into()))
    }

    /// A list in memory, and the handle that reads it.
    pub(crate) fn memory() -> (Self, Memory) {
        let memory = Memory::default();
        (Self(Kind::Memory(memory.clone())), memory)
    }

    /// The user's exporter.
    pub(crate) fn custom(exporter: impl SpanExporter + 'static) -> Self {
        Self(Kind::Custom(Box::new(|resource, reactor, timeout| {
            Box::new(CustomSink::new(exporter, resource, reactor, timeout))
        })))
    }

    pub(super) fn is_memory(&self) -> bool {
        matches!(self.0, Kind::Memory(_))
    }

    #[cfg_attr(not(feature = "otlp"), expect(unused_variables))]
    pub(super) fn open(
        self,
        resource: &Resource,
        variables: &Variables,
        rotation: Rotation,
        retry_for: Duration,
        status: &Arc<Status>,
    ) -> Result<Box<dyn Sink>, SetupError> {
        Ok(match self.0 {
            #[cfg(feature = "otlp")]
            Kind::Otlp(client) => otlp::open(client, resource, variables, status)?,
            Kind::File(path) => Box::new(FileSink::open(path, rotation, resource, status)?),
            Kind::Memory(memory) => Box::new(memory.describe(resource)),
            Kind::Custom(open) => open(resource, Reactor::start(status, None)?, retry_for),
        })
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            #[cfg(feature = "otlp")]
            Kind::Otlp(_) => f.write_str("Otlp"),
            Kind::File(path) => f.debug_tuple("File").field(path).finish(),
            Kind::Memory(_) => f.write_str("Memory"),
            Kind::Custom(_) => f.write_str("Custom"),
        }
    }
}
