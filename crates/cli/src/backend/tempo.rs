//! Tempo's HTTP API, as its documentation describes it.

use std::io::{BufReader, Read};
use std::thread;

use anyhow::{Context, Result};
use serde::Deserialize;
use tower_replay::Runs;
use tower_replay::run::TraceId;

use super::server::{Query, Server};
use crate::output;

/// How many traces are fetched at once.
const AT_ONCE: usize = 8;

/// Bounds the memory that a wrong server's reply can take. A real list of traces is far smaller.
const MAX_LIST_BYTES: u64 = 256 << 20;

/// Uses `/api/traces` and not `/api/v2/traces`, which older versions lack and newer ones may drop spans from.
pub(super) fn trace(server: &Server, id: TraceId) -> Result<Option<Runs>> {
    server.runs(server.get(&format!("/api/traces/{id}"), &[])?)
}

pub(super) fn traces(
    server: &Server,
    ids: &[TraceId],
    mut visit: impl FnMut(TraceId, Option<Runs>) -> Result<()>,
) -> Result<()> {
    ids.chunks(AT_ONCE).try_for_each(|ids| {
        thread::scope(|scope| {
            let fetches = Vec::from_iter(ids.iter().map(|&id| (id, scope.spawn(move || trace(server, id)))));
            fetches.into_iter().try_for_each(|(id, fetch)| visit(id, fetch.join().expect("a fetch does not panic")?))
        })
    })
}

/// Tempo answers a search with ids only.
pub(super) fn search(server: &Server, query: &Query<'_>) -> Result<Vec<TraceId>> {
    #[derive(Deserialize)]
    struct Found {
        #[serde(default)]
        traces: Option<Vec<Trace>>,
        #[serde(default)]
        metrics: Jobs,
    }
    /// Tempo splits a search into jobs, and stops early once it has found as many traces as the limit.
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Jobs {
        completed_jobs: u64,
        total_jobs: u64,
    }
    #[derive(Deserialize)]
    struct Trace {
        #[serde(rename = "traceID")]
        id: TraceId,
    }

    let parameters = [
        ("q", trace_ql(query)),
        ("start", query.since.as_second().max(1).to_string()),
        ("end", (query.until.as_second() + 1).to_string()),
        ("limit", query.limit.to_string()),
    ];
    let body = server.body(server.get("/api/search", &parameters)?)?;
    let body =
        body.with_context(|| format!("{} has no /api/search. Is it the address of Tempo's API?", server.host()))?;
    let found: Found = serde_json::from_reader(BufReader::new(body.take(MAX_LIST_BYTES)))
        .with_context(|| format!("the reply from {} is not Tempo's list of traces", server.host()))?;
    let ids = Vec::from_iter(found.traces.into_iter().flatten().map(|trace| trace.id));
    let Jobs { completed_jobs, total_jobs } = found.metrics;
    if ids.len() < query.limit && completed_jobs < total_jobs {
        output::warning(format_args!(
            "Tempo finished only {completed_jobs} of a search's {total_jobs} jobs, so traces may be missing"
        ));
    }
    Ok(ids)
}

fn trace_ql(query: &Query<'_>) -> String {
    // TraceQL has Go's strings, of which JSON's are a subset.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let tags = query.tags.iter().map(|(key, value)| match value.parse::<u32>() {
        // A number in TraceQL does not equal the same digits as text, and the attribute may be either.
        Ok(number) => format!(" && (span.{key} = {number} || span.{key} = {})", quoted(value)),
        Err(_) => format!(" && span.{key} = {}", quoted(value)),
    });
    format!("{{ resource.service.name = {}{} }}", quoted(query.service), String::from_iter(tags))
}
