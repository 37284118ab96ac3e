use std::collections::HashSet;
use std::fmt::Write as _;
use std::path::PathBuf;

use opentelemetry_sdk::trace::SpanData;

use super::collect::{Collector, Settings};
use super::error::excerpt;
use super::{Contents, LoadError, LoadErrorKind, memory};
use crate::run::{Run, RunId};

/// How many runs an error lists.
const LISTED: usize = 10;

/// The runs of an export, oldest first, and the errors of those that are damaged.
///
/// It holds them all in memory. [`Loader::for_each`](super::Loader::for_each) does not.
#[derive(Clone, Debug, Default)]
pub struct Runs {
    whole: Vec<Run>,
    damaged: Vec<LoadError>,
    contents: Contents,
    source: Option<PathBuf>,
}

impl Runs {
    /// The runs among spans that an exporter was given. They have no service and no build, as spans do not carry them.
    pub fn from_spans(spans: &[SpanData]) -> Self {
        let mut runs = Self::default();
        let mut keep = |run| runs.push(run);
        let mut collector = Collector::new(Settings { max_run_bytes: usize::MAX, ..Settings::default() }, &mut keep);
        for span in spans {
            collector.add(memory::span(span)).expect("only a limit refuses a span");
        }
        let contents = collector.finish();
        runs.complete(contents, None)
    }

    pub(super) fn push(&mut self, run: Result<Run, LoadError>) {
        match run {
            Ok(run) => self.whole.push(run),
            Err(error) => self.damaged.push(error),
        }
    }

    pub(super) fn complete(mut self, contents: Contents, source: Option<PathBuf>) -> Self {
        self.whole.sort_by_key(|run| (run.started, run.id, run.trace_id));
        self.whole.iter_mut().for_each(|run| contents.attach_startup(run));
        #[cfg(feature = "replay-core")]
        share_calls(&mut self.whole);
        Self { contents, source, ..self }
    }

    /// The whole runs.
    pub fn iter(&self) -> std::slice::Iter<'_, Run> {
        self.whole.iter()
    }

    /// The number of whole runs.
    pub fn len(&self) -> usize {
        self.whole.len()
    }

    /// Whether there is no whole run.
    pub fn is_empty(&self) -> bool {
        self.whole.is_empty()
    }

    /// What is wrong with each run that is not whole.
    pub fn damaged(&self) -> &[LoadError] {
        &self.damaged
    }

    /// What else the export held.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// The run with this id, or why it cannot be had.
    pub fn get(&self, id: RunId) -> Result<&Run, LoadError> {
        self.iter().find(|run| run.id == id).ok_or_else(|| self.lacks(id))
    }

    /// Every run, unless one is damaged.
    pub fn all(self) -> Result<Vec<Run>, LoadError> {
        self.damaged.into_iter().next().map_or(Ok(self.whole), Err)
    }

    /// The only run, not counting the start-up that it names. The error says what there is instead.
    pub fn only(mut self) -> Result<Run, LoadError> {
        let named: HashSet<RunId> = self.iter().filter_map(|run| Some(run.startup.as_ref()?.id)).collect();
        self.whole.retain(|run| !named.contains(&run.id));
        if self.len() == 1 && self.damaged.iter().any(|error| error.run_id().is_some_and(|id| named.contains(&id))) {
            return Err(self.damaged.remove(0));
        }
        match self.whole.len() + self.damaged.len() {
            0 => Err(self.no_run(match self.contents.records {
                0 => "holds no run, and no span at all".to_owned(),
                spans => format!(
                    "holds no run: none of its spans ({spans}) was written by tower-replay. Check that the service \
                     has the recording layer, and that nothing on the way removes its attributes"
                ),
            })),
            1 => self.whole.pop().ok_or_else(|| self.damaged.remove(0)),
            _ => Err(self.several()),
        }
    }

    pub(super) fn lacks(&self, id: RunId) -> LoadError {
        let damaged = self.damaged.iter().find(|error| error.run_id() == Some(id)).cloned();
        damaged.unwrap_or_else(|| self.no_run(format!("holds no run {id}. `tower-replay list` shows what it holds")))
    }

    fn no_run(&self, mut message: String) -> LoadError {
        for warning in &self.contents.warnings {
            _ = write!(message, "\n  passed over {warning}");
        }
        self.error(LoadErrorKind::NoRun, &message)
    }

    fn several(&self) -> LoadError {
        let count = self.whole.len() + self.damaged.len();
        let list = list_runs(self.iter().map(Ok).chain(self.damaged.iter().map(Err)), count);
        let message = format!(
            "holds {count} runs. Choose one with `Run::find(path, id)`, or go through them with `Runs::load(path)`:{list}"
        );
        self.error(LoadErrorKind::SeveralRuns, &message)
    }

    fn error(&self, kind: LoadErrorKind, predicate: &str) -> LoadError {
        let subject = if self.source.is_some() { "it" } else { "the input" };
        LoadError::new(kind, format!("{subject} {predicate}")).in_source(self.source.as_deref())
    }
}

/// Tells each run what its process has called. Runs are of one process if they have one start-up, or else one file.
#[cfg(feature = "replay-core")]
fn share_calls(runs: &mut [Run]) {
    use std::collections::HashMap;
    use std::sync::Arc;

    let process = |run: &Run| match &run.startup {
        Some(startup) => (Some(startup.id), None),
        None if run.is_startup() => (Some(run.id), None),
        None => (None, run.source.clone()),
    };
    let mut calls = HashMap::<_, crate::run::Calls>::new();
    runs.iter().for_each(|run| calls.entry(process(run)).or_default().add(run.started, &run.steps));
    let calls: HashMap<_, _> = calls.into_iter().map(|(process, calls)| (process, Arc::new(calls))).collect();
    runs.iter_mut().for_each(|run| run.process_calls = calls.get(&process(run)).cloned());
}

/// The first few of `count` runs for a message that asks for a choice, each on a line that starts with a line break.
pub fn list_runs<'a>(runs: impl Iterator<Item = Result<&'a Run, &'a LoadError>>, count: usize) -> String {
    let line = |run: Result<&Run, &LoadError>| match run {
        Ok(run) => format!("\n  {}  {:9}  {}", run.id, run.outcome, excerpt(&run.flow)),
        Err(error) => format!("\n  {}  damaged", error.run_id().unwrap_or(RunId(0))),
    };
    let mut lines: Vec<_> = runs.take(LISTED).map(line).collect();
    if count > lines.len() {
        lines.push(format!("\n  and {} more, which `tower-replay list` shows", count - lines.len()));
    }
    lines.concat()
}

impl<'a> IntoIterator for &'a Runs {
    type Item = &'a Run;
    type IntoIter = std::slice::Iter<'a, Run>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
