//! Fetches runs from Jaeger and Tempo, each with its start-up.

mod jaeger;
mod link;
mod pages;
mod server;
mod startups;
mod tempo;

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use tower_replay::import::search_attributes;
use tower_replay::{LoadError, Run};
use ureq::http::{HeaderName, HeaderValue, Uri};

use self::pages::{Pages, Visit, each_run, fetch};
use self::server::{Product, Query, Server};
use self::startups::Startups;
use crate::flags::{Edits, Scope};
use crate::output;
use crate::source::NotThere;
use crate::time::parse_duration;

/// Addresses and headers are parsed later and not by clap, whose errors would print the credentials in them.
#[derive(Debug, clap::Args)]
pub(crate) struct Backend {
    /// The address of Jaeger's UI. A link brings its own [env: JAEGER_URL] [default: http://localhost:16686]
    #[arg(long, value_name = "URL", help_heading = "Jaeger and Tempo")]
    jaeger: Option<String>,
    /// The address of Tempo's API, such as http://localhost:3200 [env: TEMPO_URL]
    #[arg(long, value_name = "URL", conflicts_with = "jaeger", help_heading = "Jaeger and Tempo")]
    tempo: Option<String>,
    /// A header to send, as 'Name: value'. Repeat it for several [env: JAEGER_HEADER or TEMPO_HEADER]
    #[arg(short = 'H', long = "header", value_name = "HEADER", help_heading = "Jaeger and Tempo")]
    headers: Vec<String>,
    /// How long each request may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    #[arg(help_heading = "Jaeger and Tempo")]
    timeout: Duration,
    /// The most traces that a search fetches [default: 20 for pull, 10000 for suite]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Jaeger and Tempo")]
    limit: Option<u32>,
}

pub(crate) struct Search<'a> {
    pub(crate) service: &'a str,
    /// The flow's whole name.
    pub(crate) flow: Option<&'a str>,
    pub(crate) scope: &'a Scope,
    /// How far back it looks without `--since`, and how many traces it fetches without `--limit`.
    pub(crate) defaults: (Duration, u32),
}

impl Backend {
    /// Whether the command line names a server.
    pub(crate) fn is_named(&self) -> bool {
        self.jaeger.is_some() || self.tempo.is_some()
    }

    /// Visits the runs of one trace, which is given by its id or by a link.
    pub(crate) fn trace(&self, text: &str, edits: Edits, visit: &mut Visit<'_>) -> Result<()> {
        let (server, id) = match text.parse() {
            Ok(id) => (self.server(edits)?, id),
            Err(_) => match link::parse(text)? {
                // With `--tempo` or `--jaeger`, that server is asked directly, which needs no token for Grafana.
                link if link.is_proxy && self.is_named() => (self.server(edits)?, link.id),
                link => (self.server_at(link.product, link.base, edits)?, link.id),
            },
        };
        let Some(runs) = fetch(&server, id)? else {
            bail!(NotThere(format!(
                "{} has no trace {id}. It may have expired, or not have arrived yet",
                server.host()
            )));
        };
        let mut startups = Startups::default();
        each_run(&runs).try_for_each(|run| visit(startups.attach(&server, run)?))
    }

    /// Visits the runs of the traces that a search finds, apart from start-ups. Not all of those runs need match it.
    pub(crate) fn search(&self, search: &Search<'_>, edits: Edits, visit: &mut Visit<'_>) -> Result<()> {
        let &Search { service, flow, scope, defaults: (period, limit) } = search;
        let until = scope.until.unwrap_or_else(Timestamp::now);
        let since = scope.since.map_or_else(|| until.checked_sub(period), Ok)?;
        ensure!(since < until, "--since is not before --until");
        let (server, limit) = (self.server(edits)?, self.limit.unwrap_or(limit) as usize);
        let (mut pages, mut startups) = (Pages::new(&server, limit), Startups::default());
        let mut visit = |run: Result<Run, LoadError>| match run {
            Ok(run) if run.is_startup() && flow != Some(Run::STARTUP) => Ok(()),
            run => visit(startups.attach(&server, run)?),
        };
        let outcomes = scope.outcome.iter().copied().map(Some).chain(scope.outcome.is_empty().then_some(None));
        for tags in outcomes.flat_map(|outcome| search_attributes(flow, outcome)) {
            pages.search(Query { service, tags: &tags, since, until, limit }, &mut visit)?;
        }
        if pages.is_at_limit() {
            drop(pages);
            output::note(format_args!(
                "there may be more than these {}. Raise --limit",
                output::plural(limit, "trace")
            ));
        }
        Ok(())
    }

    fn server(&self, edits: Edits) -> Result<Server> {
        let named = [(Product::Jaeger, self.jaeger.clone()), (Product::Tempo, self.tempo.clone())];
        let from_env = [(Product::Jaeger, variable("JAEGER_URL")), (Product::Tempo, variable("TEMPO_URL"))];
        let found = named.into_iter().chain(from_env).find_map(|(product, url)| Some((product, url?)));
        let (product, url) = found.unwrap_or((Product::Jaeger, "http://localhost:16686".to_owned()));
        let example = if product == Product::Jaeger { "http://localhost:16686" } else { "http://localhost:3200" };
        let base =
            link::parse_base(&url).with_context(|| format!("{} is not a URL such as {example}", product.flag()))?;
        self.server_at(product, base, edits)
    }

    fn server_at(&self, product: Product, base: Uri, Edits { accept_edits }: Edits) -> Result<Server> {
        let from_env = variable(if product == Product::Jaeger { "JAEGER_HEADER" } else { "TEMPO_HEADER" });
        let headers = self.headers.iter().chain(from_env.iter().filter(|_| self.headers.is_empty()));
        let headers = headers.map(|text| parse_header(text).context("a --header is not 'Name: value'"));
        Ok(Server {
            product,
            base,
            agent: server::agent(self.timeout),
            headers: headers.collect::<Result<_>>()?,
            accept_edits,
        })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn parse_header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}
