use std::collections::HashMap;
use std::sync::Arc;

use super::error::LoadError;
use crate::run::{Run, RunId};

/// What an export held besides runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Contents {
    /// The distinct spans, of runs or not. Zero unless [`Loader::count_spans`](super::Loader::count_spans) was set.
    pub spans: usize,
    /// The distinct traces. Zero unless [`Loader::count_spans`](super::Loader::count_spans) was set.
    pub traces: usize,
    /// How many things could not be read and were passed over: torn lines, and files in a folder that are no exports.
    pub skipped: usize,
    /// Where and why, for the first ten of them.
    pub warnings: Vec<String>,
    /// The first flaw of each export that was passed over in whole or in part. A suite of recordings must have none.
    pub flaws: Vec<LoadError>,
    /// The spans that were read, with their repeats.
    pub(super) records: usize,
    /// The first whole copy of each start-up.
    pub(super) startups: HashMap<RunId, Arc<Run>>,
}

impl Contents {
    /// Gives `run` the [start-up](Run::startup) that it names, if the export held that.
    pub fn attach_startup(&self, run: &mut Run) {
        if let Some(startup) = run.startup.as_mut().filter(|startup| startup.run.is_none()) {
            startup.run = self.startups.get(&startup.id).cloned();
        }
    }

    pub(super) fn skip(&mut self, warning: impl FnOnce() -> String) {
        self.skipped += 1;
        if self.warnings.len() < 10 {
            self.warnings.push(warning());
        }
    }
}
