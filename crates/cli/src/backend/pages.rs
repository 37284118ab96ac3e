//! Pages through a search.
//!
//! Neither Jaeger nor Tempo has a cursor, and which traces fill a reply is up to their storage. So a period whose reply
//! is full is cut in two, and each half is searched, the later one first, until every reply has room to spare.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::SignedDuration;
use tower_replay::run::TraceId;
use tower_replay::{LoadError, Run, Runs};

use super::server::{Product, Query, Server};
use super::{jaeger, tempo};
use crate::output::{self, plural};

/// The most traces that one request asks for.
const PAGE: usize = 200;

/// A period this short is not cut again, since Tempo counts in seconds. It is searched with a higher limit.
const SHORTEST: SignedDuration = SignedDuration::from_secs(1);

/// By default, Tempo refuses to search more than a week at once.
const LONGEST_FOR_TEMPO: SignedDuration = SignedDuration::from_hours(6 * 24);

pub(super) type Visit<'a> = dyn FnMut(Result<Run, LoadError>) -> Result<()> + 'a;

pub(super) fn each_run(runs: &Runs) -> impl Iterator<Item = Result<Run, LoadError>> {
    runs.iter().cloned().map(Ok).chain(runs.damaged().iter().cloned().map(Err))
}

pub(super) fn fetch(server: &Server, id: TraceId) -> Result<Option<Runs>> {
    match server.product {
        Product::Jaeger => jaeger::trace(server, id),
        Product::Tempo => tempo::trace(server, id),
    }
}

/// Searches that count towards one limit, and give no trace twice.
pub(super) struct Pages<'a> {
    server: &'a Server,
    limit: usize,
    seen: HashSet<TraceId>,
    bar: ProgressBar,
    /// The count that was last written as a note, where there is no terminal for the bar.
    noted: usize,
}

impl<'a> Pages<'a> {
    pub(super) fn new(server: &'a Server, limit: usize) -> Self {
        let style = ProgressStyle::with_template("{spinner} {pos} traces").expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, ..Self::quiet(server, limit) }
    }

    /// The same, with no progress bar.
    pub(super) fn quiet(server: &'a Server, limit: usize) -> Self {
        Self { server, limit, seen: HashSet::new(), bar: ProgressBar::hidden(), noted: 0 }
    }

    pub(super) fn is_at_limit(&self) -> bool {
        self.seen.len() >= self.limit
    }

    pub(super) fn search(&mut self, whole: Query<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let mut queries = vec![Query { limit: PAGE.min(self.limit), ..whole }];
        while let Some(query) = queries.pop().filter(|_| !self.is_at_limit()) {
            let length = query.until.duration_since(query.since);
            let is_too_long = self.server.product == Product::Tempo && length > LONGEST_FOR_TEMPO;
            if is_too_long || self.page(&query, visit)? >= query.limit {
                if length <= SHORTEST {
                    queries.push(Query { limit: query.limit * 4, ..query });
                } else {
                    let middle = query.since + length / 2;
                    queries.extend([Query { until: middle, ..query }, Query { since: middle, ..query }]);
                }
            }
            let count = self.seen.len();
            if !io::stderr().is_terminal() && !queries.is_empty() && count >= PAGE.max(self.noted * 2) {
                output::note(format_args!("{} so far", plural(count, "trace")));
                self.noted = count;
            }
        }
        Ok(())
    }

    /// Visits the runs of the traces that are new, and gives how many traces the reply had in all.
    fn page(&mut self, query: &Query<'_>, visit: &mut Visit<'_>) -> Result<usize> {
        if self.server.product == Product::Jaeger {
            let runs = jaeger::search(self.server, query)?;
            let trace_of =
                |run: &Result<Run, LoadError>| run.as_ref().map_or_else(LoadError::trace_id, |run| Some(run.trace_id));
            let found = Vec::from_iter(each_run(&runs));
            let new: HashSet<_> = found.iter().rev().filter_map(trace_of).filter(|&id| self.take(id)).collect();
            for run in found.into_iter().filter(|run| trace_of(run).is_some_and(|id| new.contains(&id))) {
                self.bar.suspend(|| visit(run))?;
            }
            self.bar.inc(new.len() as u64);
            return Ok(runs.contents().traces);
        }
        let ids = tempo::search(self.server, query)?;
        let new = Vec::from_iter(ids.iter().copied().filter(|&id| self.take(id)));
        tempo::traces(self.server, &new, |id, runs| {
            self.bar.inc(1);
            self.bar.suspend(|| {
                let Some(runs) = runs else {
                    output::warning(format_args!("Tempo lists the trace {id}, and does not have it"));
                    return Ok(());
                };
                each_run(&runs).try_for_each(&mut *visit)
            })
        })?;
        Ok(ids.len())
    }

    /// Whether the trace is new, and within the limit.
    fn take(&mut self, id: TraceId) -> bool {
        !self.is_at_limit() && self.seen.insert(id)
    }
}
