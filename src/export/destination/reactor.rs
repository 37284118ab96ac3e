use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use futures_util::future::{Either, select};
use opentelemetry::Context;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tracing::Dispatch;

use super::sink::{SendError, Trouble};
use crate::export::error::SetupError;
use crate::export::status::Status;

/// A tokio runtime for an exporter's sockets and timers, on a thread of its own.
///
/// The exporter itself is polled on the worker's thread. So connections are served between batches too, and an exporter
/// may block, as opentelemetry-otlp's default client does, which tokio forbids on a runtime's own thread.
pub(super) struct Reactor {
    handle: Handle,
    status: Arc<Status>,
    /// Dropping this ends the thread.
    _running: oneshot::Sender<()>,
}

impl Reactor {
    /// A `subscriber` replaces the global one on the new thread.
    pub(super) fn start(status: &Arc<Status>, subscriber: Option<Dispatch>) -> Result<Self, SetupError> {
        let (running, stopped) = oneshot::channel();
        let (report, started) = mpsc::channel();
        let serve = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                report.send(Ok(runtime.handle().clone())).ok();
                let _untraced = Context::enter_telemetry_suppressed_scope();
                let _subscriber = subscriber.as_ref().map(tracing::dispatcher::set_default);
                runtime.block_on(stopped).ok();
                // The runtime's tasks are dropped while the two guards above still keep them out of traces.
                drop(runtime);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        thread::Builder::new().name("replay-io".to_owned()).spawn(serve).map_err(SetupError::thread)?;
        let handle = started.recv().map_err(io::Error::other).flatten().map_err(SetupError::thread)?;
        Ok(Self { handle, status: Arc::clone(status), _running: running })
    }

    /// Runs `call` within reach of the runtime, and with its own calls kept out of traces.
    pub(super) fn enter<R>(&self, call: impl FnOnce() -> R) -> R {
        let _runtime = self.handle.enter();
        let _untraced = Context::enter_telemetry_suppressed_scope();
        call()
    }

    /// Blocks until `export` is done or shutdown times out.
    pub(super) fn block_on(&self, export: impl Future<Output = Result<(), SendError>>) -> Result<(), SendError> {
        let (abandoned, export) = (pin!(self.status.abandoned()), pin!(export));
        match self.enter(|| futures_executor::block_on(select(abandoned, export))) {
            Either::Left(_) => Err(Trouble::Abandoned.because("shutdown timed out")),
            Either::Right((result, _)) => result,
        }
    }
}
