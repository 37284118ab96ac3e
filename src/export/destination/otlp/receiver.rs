//! What one call to the receiver comes to, over either protocol.

use std::error::Error;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;

use super::config::Config;
use crate::export::destination::sink::{SendError, Trouble};

/// The most of the receiver's own message that is logged.
const MESSAGE_BYTES: usize = 300;

pub(super) struct Receiver {
    /// Its host and port. The rest of its URL may hold a key.
    authority: String,
    timeout: Duration,
}

impl Receiver {
    pub(super) fn new(config: &Config) -> Self {
        let authority = config.endpoint.authority().map(ToString::to_string).unwrap_or_default();
        Self { authority, timeout: config.timeout }
    }

    pub(super) async fn call(
        &self,
        call: impl Future<Output = Result<ExportTraceServiceResponse, SendError>>,
    ) -> Result<(), SendError> {
        let SendError { trouble, why } = match tokio::time::timeout(self.timeout, call).await {
            Ok(Ok(response)) => {
                let Some(partial) = response.partial_success.filter(|it| it.rejected_spans > 0) else { return Ok(()) };
                let why = format!("rejected {} spans{}", partial.rejected_spans, quote(&partial.error_message));
                Trouble::Partial(partial.rejected_spans.unsigned_abs()).because(why)
            }
            Ok(Err(error)) => error,
            Err(_) => Trouble::Broken.because(format!("did not answer within {:?}", self.timeout)),
        };
        Err(trouble.because(format!("the collector at {} {why}", self.authority)))
    }
}

/// The connection could not be made, or it broke.
pub(super) fn connection_error(error: &(dyn Error + 'static)) -> SendError {
    let chain = || std::iter::successors(Some(error), |&error| error.source());
    let causes = chain().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    if chain().any(|error| error.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)) {
        Trouble::Unreachable.because(format!("cannot be reached: {causes}"))
    } else {
        Trouble::Broken.because(format!("broke the connection: {causes}"))
    }
}

/// The receiver's own words, cut short and escaped, to follow a description of its answer.
pub(super) fn quote(message: &str) -> String {
    let message = message.trim();
    if message.is_empty() {
        String::new()
    } else {
        format!(": {:?}", &message[..message.floor_char_boundary(MESSAGE_BYTES)])
    }
}
