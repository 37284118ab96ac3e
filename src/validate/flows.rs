//! Flow twice: replays a live run as a test would, after its trip through redaction and spans.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

use super::findings::Findings;
use super::report::{Problem, Report};
use crate::driver::panic_message;
use crate::import::Runs;
use crate::redact::Redaction;
use crate::replay::{ReplayError, sandbox};
use crate::run::{Input, Name, Run};
use crate::schedule::{Divergence, DivergenceKind};
use crate::spans::Writer;

/// A value's pieces are joined again on load, so their size makes no difference.
const PIECE_SIZE: usize = 2000;

pub(super) type Replayer = Arc<dyn Fn(&Run) -> Result<(), ReplayError> + Send + Sync>;

/// The code that runs are replayed against.
#[derive(Clone, Default)]
pub(super) struct Offline {
    pub(super) service: Option<Replayer>,
    pub(super) jobs: Vec<(Name, Replayer)>,
    pub(super) others: Option<Replayer>,
    /// The latest start-up, redacted.
    startup: Arc<Mutex<Option<Arc<Run>>>>,
}

impl Offline {
    pub(super) fn is_empty(&self) -> bool {
        self.service.is_none() && self.jobs.is_empty() && self.others.is_none()
    }

    fn replayer(&self, run: &Run) -> Option<&Replayer> {
        let own = match run.input {
            Input::Request(_) => self.service.as_ref(),
            Input::Value(_) => self.jobs.iter().rfind(|(name, _)| *name == run.flow).map(|(_, replayer)| replayer),
            Input::Startup => None,
        };
        own.or(self.others.as_ref())
    }

    pub(super) fn check(&self, mut run: Run, redaction: &Redaction, findings: &Findings) {
        if run.is_startup() {
            redaction.apply(&mut run);
            *self.startup.lock() = Some(Arc::new(run));
            return;
        }
        let Some(replay) = self.replayer(&run) else { return findings.count(|counts| counts.skipped += 1) };
        redaction.apply(&mut run);
        let (id, name, mut spans) = (run.id, run.flow.clone(), Vec::new());
        Writer::new(PIECE_SIZE).write(run, &mut spans);

        let setup = |headline: String| Divergence::new(DivergenceKind::Setup, headline);
        let replay = || {
            let mut run = Runs::from_spans(&spans).only()?;
            run.startup.iter_mut().for_each(|startup| startup.run = self.startup.lock().clone());
            sandbox::forbid(|| replay(&run))
        };
        let result = panic::catch_unwind(AssertUnwindSafe(replay));
        let divergence = match result {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(error.divergence().cloned().unwrap_or_else(|| setup(error.to_string()))),
            Err(payload) => Some(setup(format!("the replay panicked: {}", panic_message(&*payload)))),
        };
        let is_unchecked = divergence.as_ref().is_some_and(|divergence| divergence.kind() == DivergenceKind::Unchecked);
        findings.count(|counts| {
            counts.replayed += 1;
            counts.unchecked += u64::from(is_unchecked);
        });
        if let Some(divergence) = divergence.filter(|_| !is_unchecked) {
            findings.add(Report { name, location: None, problem: Problem::Diverged(id, divergence) });
        }
    }
}
