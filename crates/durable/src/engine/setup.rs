//! What a worker gives to each of its runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tower_replay::run::Probe;
use tower_replay::{CancelHandle, Divergence, Recorder};

use crate::error::Error;
use crate::journal::{Journal, Status, Then};
use crate::notify::Notifier;

pub(crate) struct Setup {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) notifier: Arc<Notifier>,
    pub(crate) recorder: Option<Recorder>,
    /// A random number for this worker alone. A run remembers the workers that have parked it.
    pub(crate) worker: u64,
    /// How many runs only wait, but stay in memory for an open source. They take up no room.
    pub(crate) resting: watch::Sender<usize>,
    pub(crate) flows: HashMap<String, Code>,
    pub(crate) lease: Duration,
    pub(crate) linger: Duration,
    pub(crate) shutdown_timeout: Duration,
    #[cfg(feature = "validate")]
    pub(crate) validation: tower_replay::validate::Validation,
}

impl Setup {
    /// Parks a run that other code may be able to take further.
    pub(super) fn park(&self, report: String) -> Then {
        Then::Park { report, by: Some(self.worker) }
    }
}

/// The report of a parked run. Its first line says why, for those who may not see the values in the rest.
pub(super) fn report(divergence: &Divergence) -> String {
    let (headline, whole) = (divergence.headline(), divergence.to_string());
    if whole.starts_with(headline) { whole } else { format!("{headline}\n\n{whole}") }
}

/// What a flow gave, or why that cannot be stored.
pub(super) type Conclusion = Result<Concluded, Error>;

pub(super) enum Concluded {
    /// The run's ending, and its encoded result.
    Ended(Status, String),
    /// The encoded input to continue as new with, and the output that says so.
    Continued { input: String, output: String },
}

/// Hears of the error of a flow's body at once. Its saga passes that on only after the undos, which may never run.
pub(super) type OnFailure = Box<dyn FnOnce(&str) + Send>;

type Start = dyn Fn(String, CancelHandle, OnFailure) -> BoxFuture<'static, Conclusion> + Send + Sync;

/// A flow's code, without its types.
pub(crate) struct Code {
    pub(super) start: Box<Start>,
    pub(super) input_probe: Probe,
    /// Whether it may continue as new.
    pub(super) has_turns: bool,
}
