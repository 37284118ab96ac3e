use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use tokio::time::{sleep, timeout};

use super::config::Config;
use crate::export::destination::sink::SendError;
use crate::export::status::{Status, Topic};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The longest pause that a collector can ask for.
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);

/// Why one attempt failed.
pub(super) enum Failure {
    /// OTLP allows another, after at least the time that the collector asked for.
    Passing {
        why: String,
        throttle: Option<Duration>,
    },
    Final(String),
}

impl Failure {
    /// The connection could not be made, or it broke.
    pub(super) fn connection(error: &(dyn Error + 'static)) -> Self {
        let chain: Vec<_> =
            std::iter::successors(Some(error), |&error| error.source()).map(|it| it.to_string()).collect();
        Self::Passing { why: format!("cannot be reached: {}", chain.join(": ")), throttle: None }
    }
}

/// Repeats an export with growing pauses, for a bounded time.
pub(super) struct Retry {
    /// The collector's host and port. The rest of its URL may hold a key.
    collector: String,
    attempt_timeout: Duration,
    give_up_after: Duration,
    status: Arc<Status>,
}

impl Retry {
    pub(super) fn new(config: &Config, give_up_after: Duration, status: &Arc<Status>) -> Self {
        let collector = config.endpoint.authority().map(ToString::to_string).unwrap_or_default();
        Self { collector, attempt_timeout: config.timeout, give_up_after, status: Arc::clone(status) }
    }

    pub(super) async fn send<F>(&self, mut attempt: impl FnMut() -> F) -> Result<(), SendError>
    where
        F: Future<Output = Result<ExportTraceServiceResponse, Failure>>,
    {
        let describe = |why: &str| format!("the collector at {} {why}", self.collector);
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let (why, throttle) = match timeout(self.attempt_timeout, attempt()).await {
                Ok(Ok(response)) => {
                    let Some(partial) = response.partial_success.filter(|it| it.rejected_spans > 0) else {
                        return Ok(());
                    };
                    let why = format!("rejected {} spans: {:?}", partial.rejected_spans, partial.error_message);
                    return Err(SendError::Rejected {
                        spans: partial.rejected_spans.unsigned_abs(),
                        why: describe(&why),
                    });
                }
                Ok(Err(Failure::Final(why))) => {
                    return Err(SendError::Rejected { spans: u64::MAX, why: describe(&why) });
                }
                Ok(Err(Failure::Passing { why, throttle })) => (describe(&why), throttle),
                Err(_) => (describe(&format!("did not answer within {:?}", self.attempt_timeout)), None),
            };
            let Some(left) = self.give_up_after.checked_sub(began.elapsed()) else {
                return Err(SendError::Undelivered(why));
            };
            self.status.trouble(Topic::Retrying, "runs stay queued", &why);
            sleep(throttle.unwrap_or_default().min(LONGEST_THROTTLE).min(left)).await;
            // The jitter keeps a fleet from coming back all at once.
            self.pause(pause.mul_f64(0.5 + fastrand::f64() / 2.0).min(left)).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Sleeps for `length`, or only briefly once a flush or a shutdown is waiting.
    async fn pause(&self, mut length: Duration) {
        while !length.is_zero() {
            let part = length.min(FIRST_PAUSE * 2);
            sleep(part).await;
            length = if self.status.is_hurried() { Duration::ZERO } else { length - part };
        }
    }
}
