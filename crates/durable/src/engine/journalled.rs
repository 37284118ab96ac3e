//! A run in memory, as its flow's steps and its own task share it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use opentelemetry::trace::SpanContext;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tower_replay::run::RunId;

use super::setup::{Code, Setup};
use super::state::State;
use crate::history::Origin;
use crate::journal::RunRow;

pub(super) struct Journalled {
    pub(super) setup: Arc<Setup>,
    pub(super) id: RunId,
    pub(super) owner: RunId,
    /// Whether a cancel undoes it even if it gets to its end. Nobody wants the output of a cancelled child or side
    /// flow, and a turn that continued as new would stand, though the run then ends as cancelled.
    pub(super) is_revocable: bool,
    pub(super) origin: Origin,
    /// The run's own span, if it has a recorder.
    pub(super) span: Option<SpanContext>,
    pub(super) polls: AtomicU32,
    pub(super) state: Mutex<State>,
    /// Wakes the run's task when a blocking thread has changed the state.
    pub(super) nudged: Notify,
    /// Tells the run's task that the turn which it waits for will never end.
    pub(super) stranded: Notify,
}

tokio::task_local! {
    /// The run whose tasks are being polled.
    pub(super) static RUN: Arc<Journalled>;
}

impl Journalled {
    /// Hands a run that has closed to the recorder.
    pub(super) fn export(&self, row: &RunRow, code: &Code) {
        let recording = || {
            let state = self.state.lock();
            let mut run = state.log.recording(row, &self.origin);
            (run.context, run.input_probe) = (state.context.clone().into_entries(), Some(code.input_probe));
            run
        };
        #[cfg(feature = "validate")]
        if self.setup.validation.repeats().is_some() {
            self.setup.validation.replay(recording());
        }
        if let (Some(recorder), Some(span)) = (&self.setup.recorder, &self.span) {
            recorder.submit(recording(), span.is_sampled());
        }
    }
}
