//! The addresses that people paste from Jaeger's UI and from Grafana.

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tower_replay::run::TraceId;
use ureq::http::Uri;

use super::server::Product;

/// A trace, and where it is.
pub(super) struct Link {
    pub(super) product: Product,
    pub(super) base: Uri,
    pub(super) id: TraceId,
    /// Whether `base` is Grafana's proxy for a data source.
    pub(super) is_proxy: bool,
}

/// Reads the API's URL, up to `/api`. People also paste that of Jaeger's search page, so `/search` is cut off.
pub(super) fn parse_base(text: &str) -> Option<Uri> {
    let base = text.split(['?', '#']).next()?.trim_end_matches('/');
    let base = base.strip_suffix("/search").filter(|base| !base.ends_with('/')).unwrap_or(base);
    base.parse().ok().filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")))
}

/// No error repeats the link, which may hold a password.
pub(super) fn parse(text: &str) -> Result<Link> {
    const EXPECTED: &str =
        "expected a trace id in hex, a link such as http://localhost:16686/trace/ID, or a link to a trace in Grafana";
    let text = text.split('#').next().unwrap_or_default();
    let (page, query) = text.split_once('?').unwrap_or((text, ""));
    let page = page.trim_end_matches('/');
    if let Some((base, id)) = page.rsplit_once("/trace/") {
        let (base, id) = parse_base(base).zip(id.parse().ok()).context(EXPECTED)?;
        return Ok(Link { product: Product::Jaeger, base, id, is_proxy: false });
    }
    let (grafana, found) =
        match (page.strip_suffix("/a/grafana-exploretraces-app/explore"), page.strip_suffix("/explore")) {
            (Some(grafana), _) => (grafana, in_drilldown(query)),
            (None, Some(grafana)) => (grafana, in_explore(query)),
            _ if page.contains("/goto/") => {
                bail!("that is a short link of Grafana's. Open it, and copy the long address")
            }
            _ => bail!(EXPECTED),
        };
    let (product, source, id) =
        found.context("that link to Grafana shows no single trace. Open the trace, and copy the address then")?;
    let is_plain =
        !source.is_empty() && source.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let base = is_plain.then(|| parse_base(&format!("{grafana}/api/datasources/proxy/uid/{source}"))).flatten();
    let base =
        base.with_context(|| format!("that link has no data source's UID. Pull {id} with {}", product.flag()))?;
    Ok(Link { product, base, id, is_proxy: true })
}

fn parameter(query: &str, wanted: &str) -> Option<String> {
    let (_, value) = query.split('&').filter_map(|pair| pair.split_once('=')).find(|(name, _)| *name == wanted)?;
    Some(percent_decode_str(&value.replace('+', " ")).decode_utf8().ok()?.into_owned())
}

fn in_drilldown(query: &str) -> Option<(Product, String, TraceId)> {
    Some((Product::Tempo, parameter(query, "var-ds").unwrap_or_default(), parameter(query, "traceId")?.parse().ok()?))
}

/// Explore keeps its panes as JSON: all in `panes`, or before Grafana 10 in `left` and `right`. A trace that was opened
/// from a search or from a log line is in one of them, as a query that is just its id.
fn in_explore(query: &str) -> Option<(Product, String, TraceId)> {
    let json = |name| serde_json::from_str::<Value>(&parameter(query, name)?).ok();
    let panes = json("panes").and_then(|panes| Some(Vec::from_iter(panes.as_object()?.values().cloned())));
    panes.into_iter().flatten().chain(json("right")).chain(json("left")).find_map(|pane| {
        pane["queries"].as_array()?.iter().find_map(|query| {
            let id = query["query"].as_str()?.trim().parse().ok()?;
            let source = query["datasource"]["uid"].as_str().or(pane["datasource"].as_str()).unwrap_or_default();
            let product = if query["datasource"]["type"] == "jaeger" { Product::Jaeger } else { Product::Tempo };
            Some((product, source.to_owned(), id))
        })
    })
}
