//! Fetches the start-up that a run names, which is in a trace of its own.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tower_replay::import::search_attributes;
use tower_replay::run::{RunId, TraceId};
use tower_replay::{LoadError, Run};

use super::pages::{Pages, each_run, fetch};
use super::server::{Query, Server};
use crate::time;

/// A busy process sends a copy of its start-up every ten minutes. If the copy that a run names has expired, a later one
/// is searched for within this time after the run.
const LATER: Duration = Duration::from_secs(3600);
/// The most traces that this search fetches.
const MOST: usize = 200;

/// Each start-up is fetched once, however many runs name it.
#[derive(Default)]
pub(super) struct Startups {
    found: HashMap<RunId, Arc<Run>>,
    asked: HashSet<TraceId>,
}

impl Startups {
    /// Gives the run its start-up, if the server has a whole copy.
    pub(super) fn attach(
        &mut self,
        server: &Server,
        mut run: Result<Run, LoadError>,
    ) -> Result<Result<Run, LoadError>> {
        let Ok(Run { startup: Some(startup), service, started, .. }) = &mut run else { return Ok(run) };
        if startup.run.is_none() && !self.found.contains_key(&startup.id) && self.asked.insert(startup.trace_id) {
            each_run(&fetch(server, startup.trace_id)?.unwrap_or_default()).for_each(|copy| self.keep(copy));
            // The copy that a run names is older than the run, so it expires first.
            if let Some(service) = service.as_deref().filter(|_| !self.found.contains_key(&startup.id)) {
                let (since, until) = (time::timestamp(*started), time::timestamp(*started + LATER));
                for tags in search_attributes(Some(Run::STARTUP), None) {
                    let query = Query { service, tags: &tags, since, until, limit: MOST };
                    Pages::quiet(server, MOST).search(query, &mut |copy| {
                        self.keep(copy);
                        Ok(())
                    })?;
                }
            }
        }
        startup.run = startup.run.take().or_else(|| self.found.get(&startup.id).cloned());
        Ok(run)
    }

    fn keep(&mut self, copy: Result<Run, LoadError>) {
        self.found.extend(copy.into_iter().filter(Run::is_startup).map(|copy| (copy.id, Arc::new(copy))));
    }
}
