use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// The least time between two warnings on one topic.
const WARN_EVERY: Duration = Duration::from_secs(10);

/// What a destination and the rest of the queue tell each other while a batch is on its way.
pub(super) struct Status {
    /// The number of flushes and shutdowns that are waiting.
    waiting: AtomicUsize,
    abandoned: SetOnce<()>,
    last_trouble: Mutex<Option<String>>,
    warned: Mutex<[Option<Instant>; Topic::Closed as usize + 1]>,
}

/// What a warning is about. Each has a rate limit of its own, so that one cannot hide another.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    Retrying,
    Splitting,
    Failed,
    Dropped,
    Closed,
}

impl Status {
    pub(super) fn new() -> Self {
        Self {
            waiting: AtomicUsize::new(0),
            abandoned: SetOnce::new(),
            last_trouble: Mutex::new(None),
            warned: Mutex::default(),
        }
    }

    /// Runs `wait`, during which retries come sooner.
    pub(super) fn hurry<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.waiting.fetch_add(1, Relaxed);
        let result = wait();
        self.waiting.fetch_sub(1, Relaxed);
        result
    }

    pub(super) fn is_hurried(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    /// Tells the destination to stop trying: shutdown has timed out.
    pub(super) fn abandon(&self) {
        self.abandoned.set(()).ok();
    }

    pub(super) async fn abandoned(&self) {
        self.abandoned.wait().await;
    }

    /// Warns of `trouble`, and remembers it for the error of a flush or a shutdown.
    pub(super) fn trouble(&self, topic: Topic, consequence: &str, trouble: &str) {
        *self.last_trouble.lock() = Some(trouble.to_owned());
        self.warn(topic, format_args!("{consequence}: {trouble}"));
    }

    pub(super) fn last_trouble(&self) -> Option<String> {
        self.last_trouble.lock().clone()
    }

    /// Logs `message` unless the topic was warned of lately, and says whether it did.
    pub(super) fn warn(&self, topic: Topic, message: fmt::Arguments<'_>) -> bool {
        {
            let last = &mut self.warned.lock()[topic as usize];
            if last.is_some_and(|last| last.elapsed() < WARN_EVERY) {
                return false;
            }
            *last = Some(Instant::now());
        }
        // Telemetry is suppressed around an export, which would hide this from an OpenTelemetry log bridge.
        let _unsuppressed = opentelemetry::Context::new().attach();
        tracing::warn!(target: "tower_replay::export", "{message}");
        true
    }
}
