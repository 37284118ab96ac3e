use std::sync::Arc;
use std::time::Duration;

use super::by_name::chooser::Amendments;
use super::edits::Edits;
use super::runtime::confinement::Permits;
use super::runtime::watchdog::PATIENCE;
use crate::hook::Hooks;
use crate::run::{Name, Run};
use crate::value::Value;

/// A recording, with all that a test has said about replaying it. Public only so that a sealed trait can name it.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) run: Arc<Run>,
    /// `None` for a strict replay.
    pub(super) amendments: Option<Amendments>,
    pub(super) unordered: Vec<String>,
    pub(super) outside: Vec<Name>,
    pub(super) permits: Permits,
    pub(super) context: Vec<(&'static str, Value)>,
    pub(super) edits: Edits,
    pub(super) hooks: Hooks,
    pub(super) build: Option<String>,
    pub(super) narrate: bool,
    pub(super) patience: Duration,
}

impl Options {
    pub(super) fn new(run: Run) -> Self {
        Self {
            run: Arc::new(run),
            amendments: None,
            unordered: Vec::new(),
            outside: Vec::new(),
            permits: Permits::default(),
            context: Vec::new(),
            edits: Edits::default(),
            hooks: Hooks::new(),
            build: None,
            narrate: false,
            patience: PATIENCE,
        }
    }
}
