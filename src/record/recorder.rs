use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry_sdk::trace::SpanData;

use super::recording::{Recording, Start};
use super::shared::Shared;
use crate::export::{ExportError, Stats};
use crate::hook::{Hook, Hooks};

/// Records runs and exports them as OpenTelemetry spans. Clones share one queue and one worker thread.
///
/// Dropping the last clone blocks while the queue is sent, for at most the
/// [shutdown timeout](super::RecorderBuilder::shutdown_timeout). Call [`shutdown`](Self::shutdown) to wait without
/// blocking, and to learn of losses.
#[derive(Clone)]
pub struct Recorder {
    pub(crate) shared: Arc<Shared>,
    pub(crate) hooks: Hooks,
}

impl Recorder {
    /// A recorder that shares this one's queue and also calls `hook`, for some runs or just one.
    #[must_use]
    pub fn with_hook(&self, hook: impl Hook) -> Self {
        Self { shared: self.shared.clone(), hooks: self.hooks.with(hook) }
    }

    pub(crate) fn start(&self, start: Start<'_>) -> Option<Recording> {
        Recording::start(&self.shared, &self.hooks, start)
    }

    /// What has become of every run so far.
    pub fn stats(&self) -> Stats {
        self.shared.queue.stats()
    }

    /// Waits until the runs that have ended are exported.
    ///
    /// # Errors
    ///
    /// If a run was lost since the last flush, or the [timeout](super::RecorderBuilder::shutdown_timeout) passes. Runs
    /// that are not out by then stay queued.
    pub async fn flush(&self) -> Result<(), ExportError> {
        self.shared.queue.flush().await
    }

    /// Waits for the runs in flight, exports everything, and stops the worker. Runs that end later are dropped.
    ///
    /// It takes at most the [timeout](super::RecorderBuilder::shutdown_timeout), and waits for runs in flight for
    /// three quarters of that. Those that are still going are then exported as far as they have got.
    ///
    /// # Errors
    ///
    /// If a run that [went wrong](crate::hook::Summary::went_wrong) was lost in the recorder's life, as
    /// [`Stats::failures_lost`] counts them. Other losses are only in the stats and the log.
    pub async fn shutdown(&self) -> Result<(), ExportError> {
        self.shared.queue.shutdown(Duration::ZERO).await
    }

    /// The spans of every run that has ended.
    ///
    /// # Panics
    ///
    /// If the recorder is not [in memory](Self::in_memory).
    pub async fn spans(&self) -> Vec<SpanData> {
        let memory = self.shared.memory.as_ref().expect("only a recorder from `in_memory` keeps its spans");
        // Losses are in the stats.
        _ = self.flush().await;
        memory.spans()
    }

    /// The ended runs of an [in-memory](Self::in_memory) recorder, as they load from their redacted
    /// [spans](Self::spans).
    ///
    /// # Errors
    ///
    /// If a run is not whole.
    ///
    /// # Panics
    ///
    /// If the recorder is not [in memory](Self::in_memory).
    #[cfg(feature = "import")]
    pub async fn runs(&self) -> Result<Vec<crate::run::Run>, crate::import::LoadError> {
        let mut runs = crate::import::Runs::from_spans(&self.spans().await).all()?;
        if let Some(memory) = &self.shared.memory {
            for run in &mut runs {
                (run.service, run.build) = (memory.resource("service.name"), memory.resource("service.version"));
            }
        }
        Ok(runs)
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder")
            .field("limits", &self.shared.limits)
            .field("hooks", &self.hooks)
            .finish_non_exhaustive()
    }
}
