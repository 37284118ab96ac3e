//! Sorts a stream of spans into runs, and lets go of each as soon as it is whole.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::{Contents, LoadError, LoadErrorKind};
use crate::run::{Run, RunId, TraceId};
use crate::spans::{Gathered, Span, StoredSpan};

/// How to read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) only: Option<RunId>,
    pub(super) accept_edits: bool,
    pub(super) count_spans: bool,
    pub(super) max_message_bytes: usize,
    pub(super) max_run_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            only: None,
            accept_edits: false,
            count_spans: false,
            max_message_bytes: 256 << 20,
            max_run_bytes: 128 << 20,
        }
    }
}

/// A trace id and a span id. The first is bytes, because the alignment of a `u128` would make each key a third larger.
type Key = ([u8; 16], u64);

pub(super) struct Collector<'a> {
    pub(super) settings: Settings,
    pub(super) contents: Contents,
    /// The file that is being read.
    pub(super) source: Option<Arc<Path>>,
    /// The first thing that was passed over in it.
    pub(super) flaw: Option<LoadError>,
    open: HashMap<Key, Open>,
    closed: HashSet<Key>,
    spans: HashSet<Key>,
    traces: HashSet<u128>,
    visit: &'a mut dyn FnMut(Result<Run, LoadError>),
}

#[derive(Default)]
struct Open {
    spans: Box<Gathered>,
    source: Option<Arc<Path>>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(settings: Settings, visit: &'a mut dyn FnMut(Result<Run, LoadError>)) -> Self {
        let (open, closed, spans, traces) = Default::default();
        Self { settings, contents: Contents::default(), source: None, flaw: None, open, closed, spans, traces, visit }
    }

    pub(super) fn add(&mut self, span: Span) -> Result<(), LoadError> {
        self.contents.records += 1;
        if self.settings.count_spans {
            self.spans.insert((span.trace_id.to_be_bytes(), span.id));
            self.traces.insert(span.trace_id);
        }
        let Some(span) = StoredSpan::new(span) else { return Ok(()) };
        let key = (span.trace_id.0.to_be_bytes(), span.run.0);
        if self.settings.only.is_some_and(|only| only != span.run) || self.closed.contains(&key) {
            return Ok(());
        }
        let open = self.open.entry(key).or_default();
        open.source.clone_from(&self.source);
        open.spans.add(span);
        if open.spans.bytes() > self.settings.max_run_bytes {
            let (id, limit) = (RunId(key.1), self.settings.max_run_bytes);
            let message =
                format!("run {id} is over the limit of {limit} bytes (`Loader::max_run_bytes`, or `--max-run-mib`)");
            return Err(LoadError::new(LoadErrorKind::Limit, message));
        }
        if open.spans.is_whole()
            && let Some(open) = self.open.remove(&key)
        {
            self.closed.insert(key);
            self.close(key, open);
        }
        Ok(())
    }

    /// Notes something that was passed over in the current file.
    pub(super) fn skip(&mut self, what: &LoadError) {
        self.flaw.get_or_insert_with(|| what.clone());
        self.contents.skip(|| what.clone().in_source(self.source.as_deref()).to_string());
    }

    /// Hands over the runs that never became whole.
    pub(super) fn finish(mut self) -> Contents {
        let mut open: Vec<_> = self.open.drain().collect();
        open.sort_unstable_by_key(|(key, _)| *key);
        for (key, open) in open {
            self.close(key, open);
        }
        Contents { spans: self.spans.len(), traces: self.traces.len(), ..self.contents }
    }

    fn close(&mut self, (trace_id, id): Key, Open { spans, source }: Open) {
        let flow = spans.flow().map(str::to_owned);
        let ids = (TraceId(u128::from_be_bytes(trace_id)), RunId(id));
        // One whole copy of a start-up is enough, whatever became of the others.
        if self.contents.startups.contains_key(&ids.1) {
            return;
        }
        (self.visit)(match spans.finish(self.settings.accept_edits) {
            Ok(mut run) => {
                run.source = source.as_deref().map(Path::to_owned);
                self.contents.attach_startup(&mut run);
                if run.is_startup() {
                    self.contents.startups.insert(run.id, Arc::new(run.clone()));
                }
                Ok(run)
            }
            Err(damage) => Err(LoadError::damaged(ids, flow.as_deref(), &damage).in_source(source.as_deref())),
        });
    }
}
