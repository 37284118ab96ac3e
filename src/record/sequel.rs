//! What is kept of a request that goes on after its run was ended early: just enough to report a later failure.
//!
//! It is outside the memory budget, so it holds no values, only the names of a few steps in flight.

use std::collections::VecDeque;
use std::sync::Weak;

use super::open_runs::OpenRun;
use super::steps::Label;
use crate::driver::StepId;
use crate::run::StepKind;

/// The most steps whose names are remembered.
const MOST_LABELS: usize = 16;

pub(super) struct Sequel {
    /// The run, to be listed as open again if something goes wrong.
    pub(super) run: Weak<dyn OpenRun>,
    /// The commands and tasks in flight, oldest first.
    going: VecDeque<(StepId, Label)>,
}

impl Sequel {
    pub(super) fn new(run: Weak<dyn OpenRun>) -> Self {
        Self { run, going: VecDeque::new() }
    }

    pub(super) fn remember(&mut self, step: StepId, label: Label) {
        if label.kind.is_command() || label.kind == StepKind::Task {
            if self.going.len() == MOST_LABELS {
                self.going.pop_front();
            }
            self.going.push_back((step, label));
        }
    }

    pub(super) fn has_command_in_flight(&self) -> bool {
        self.going.iter().any(|(_, label)| label.kind.is_command())
    }

    pub(super) fn forget(&mut self, step: StepId) -> Option<Label> {
        let index = self.going.iter().position(|(going, _)| *going == step)?;
        self.going.remove(index).map(|(_, label)| label)
    }
}
