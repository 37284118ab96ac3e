use std::time::Duration;

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanExporter;

use super::reactor::Reactor;
use super::sink::{Batches, SendError, Sink, Trouble};

/// The user's exporter. Its errors are final: only the exporter knows which are worth a retry.
pub(super) struct CustomSink<E> {
    exporter: E,
    reactor: Reactor,
    timeout: Duration,
}

impl<E: SpanExporter> CustomSink<E> {
    pub(super) fn new(mut exporter: E, resource: &Resource, reactor: Reactor, timeout: Duration) -> Self {
        exporter.set_resource(resource);
        Self { exporter, reactor, timeout }
    }
}

impl<E: SpanExporter> Sink for CustomSink<E> {
    fn send(&mut self, batches: Batches<'_, '_>) -> Result<(), SendError> {
        self.reactor.block_on(async {
            for batch in batches {
                let why = match tokio::time::timeout(self.timeout, self.exporter.export(batch.data)).await {
                    Ok(Ok(())) => continue,
                    Ok(Err(error)) => format!("the exporter failed: {error}"),
                    Err(_) => format!("the exporter did not finish within {:?}", self.timeout),
                };
                return Err(Trouble::Failed.because(why));
            }
            Ok(())
        })
    }

    fn flush(&mut self) -> Result<(), String> {
        self.reactor.enter(|| self.exporter.force_flush()).map_err(|error| error.to_string())
    }

    fn close(&mut self) -> Result<(), String> {
        self.reactor.enter(|| self.exporter.shutdown()).map_err(|error| error.to_string())
    }
}
