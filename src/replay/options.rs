use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::by_name::chooser::Amendments;
use super::edits::Edits;
use super::known_causes::KnownCauses;
use super::runtime::confinement::Permits;
use super::runtime::watchdog::PATIENCE;
use super::values::Allowances;
use crate::hook::Hooks;
use crate::review::Found;
use crate::run::{Name, Run};
use crate::value::Value;

/// A recording, with all that a test has said about replaying it. Public only so that a sealed trait can name it.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) run: Arc<Run>,
    /// `None` for a strict replay.
    pub(super) amendments: Option<Amendments>,
    pub(super) allowances: Allowances,
    /// The pins that the test gives in code, by their places.
    pub(super) pins: BTreeMap<String, String>,
    /// What its file of pins has for the run, once that has been read.
    pub(super) saved: Found,
    /// Set if the recording is replayed as one of a folder.
    pub(super) folder: Option<KnownCauses>,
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
            allowances: Allowances::default(),
            pins: BTreeMap::new(),
            saved: Found::default(),
            folder: None,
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

    /// Whether the flow runs on a test's answers alone.
    pub(super) fn is_unrecorded(&self) -> bool {
        self.amendments.as_ref().is_some_and(|amendments| amendments.unrecorded)
    }
}
