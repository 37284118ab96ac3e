//! Jaeger's HTTP query API. Its versions differ in their routes, so each request has a second one to fall back on.

use anyhow::Result;
use tower_replay::Runs;
use tower_replay::run::TraceId;
use ureq::Body;
use ureq::http::Response;

use super::server::{Query, Server};

pub(super) fn trace(server: &Server, id: TraceId) -> Result<Option<Runs>> {
    let mut response = server.get(&format!("/api/traces/{id}"), &[])?;
    if is_absent(&response) {
        response = server.get(&format!("/api/v3/traces/{id}"), &[])?;
    }
    server.runs(response)
}

/// Jaeger answers a search with whole traces.
pub(super) fn search(server: &Server, query: &Query<'_>) -> Result<Runs> {
    let tags = serde_json::Value::from_iter(query.tags.iter().cloned()).to_string();
    let parameters = [
        ("service", query.service.to_owned()),
        ("tags", tags.clone()),
        ("start", query.since.as_microsecond().to_string()),
        ("end", query.until.as_microsecond().to_string()),
        ("limit", query.limit.to_string()),
    ];
    // The newest versions can search only under v3. Older ones have that route too, but ignore attributes there.
    let mut response = server.get("/api/traces", &parameters)?;
    if is_absent(&response) {
        let parameters = [
            ("query.service_name", query.service.to_owned()),
            ("query.attributes", tags),
            ("query.start_time_min", query.since.to_string()),
            ("query.start_time_max", query.until.to_string()),
            ("query.num_traces", query.limit.to_string()),
            ("query.search_depth", query.limit.to_string()),
        ];
        response = server.get("/api/v3/traces", &parameters)?;
    }
    Ok(server.runs(response)?.unwrap_or_default())
}

/// Whether this version lacks the route, or has nothing there. Jaeger answers an unknown path with its UI's page.
fn is_absent(response: &Response<Body>) -> bool {
    matches!(response.status().as_u16(), 404 | 405 | 410 | 501)
        || response.status().is_success() && response.body().mime_type() == Some("text/html")
}
