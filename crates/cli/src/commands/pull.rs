use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::Serialize;
use tower_replay::import::search_attributes;
use tower_replay::run::{Outcome, TraceId, printable};
use tower_replay::{Run, Runs};
use ureq::http::{HeaderName, HeaderValue, Uri};

use super::list::Summary;
use crate::jaeger::{Jaeger, Search};
use crate::source::NotThere;
use crate::time::{self, parse_duration, parse_time};
use crate::{files, output};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tower-replay pull 4bf92f3577b34da6a3ce929d0e0e4736
  tower-replay pull https://jaeger.example.com/trace/4bf92f3577b34da6 -H \"Authorization: Bearer $TOKEN\"
  tower-replay pull --service shop --outcome failure --since 2h")]
pub(crate) struct Args {
    /// Trace ids, or links to traces in Jaeger's UI. Without any, it searches the runs of --service
    #[arg(value_name = "TRACE", required_unless_present = "service")]
    traces: Vec<String>,
    /// The address of Jaeger's UI. A link brings its own
    #[arg(
        long,
        value_name = "URL",
        env = "JAEGER_URL",
        hide_env_values = true,
        default_value = "http://localhost:16686"
    )]
    jaeger: String,
    /// A header to send, as 'Name: value'. Repeat it for several
    #[arg(short = 'H', long = "header", value_name = "HEADER", env = "JAEGER_HEADER", hide_env_values = true)]
    headers: Vec<String>,
    /// How long each request may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    /// The folder to save in
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Print a JSON list of the runs and their files
    #[arg(long)]
    json: bool,
    /// Save runs even if they were edited on the way, such as by a Collector's scrubber
    #[arg(long)]
    accept_edits: bool,
    /// Only the runs of this service
    #[arg(long, value_name = "NAME", help_heading = "Search")]
    service: Option<String>,
    /// Only runs that ended this way
    #[arg(long, value_parser = super::outcome_parser(), help_heading = "Search")]
    outcome: Option<Outcome>,
    /// Only runs of this flow, such as 'POST /checkout'
    #[arg(long, value_name = "NAME", help_heading = "Search")]
    flow: Option<String>,
    /// From when: 2h (ago), 2027-01-31 or 2027-01-31T09:30:00Z [default: an hour before --until]
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "traces", help_heading = "Search")]
    since: Option<Timestamp>,
    /// Until when [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "traces", help_heading = "Search")]
    until: Option<Timestamp>,
    /// The most traces to fetch
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "traces", help_heading = "Search")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(Serialize)]
struct Saved {
    #[serde(flatten)]
    run: Summary,
    file: String,
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let (mut saved, mut failures) = (Vec::new(), 0);
        for runs in self.fetch()? {
            runs.damaged().iter().for_each(output::error);
            failures += runs.damaged().len();
            for run in runs.iter().filter(|run| self.admits(run)) {
                let file = self.out.clone().unwrap_or_default().join(format!("{}-{}.json", files::slug(run), run.id));
                match files::create(&file, &run.to_json()) {
                    Ok(()) => saved.push(Saved { run: Summary::of(run), file: file.display().to_string() }),
                    Err(error) => {
                        output::error(format_args!("{error:#}"));
                        failures += 1;
                    }
                }
            }
        }
        if self.json {
            output::print_json(&saved)?;
        } else {
            output::print(|out| saved.iter().try_for_each(|saved| writeln!(out, "{}", printable(&saved.file))))?;
        }
        if saved.is_empty() && failures == 0 {
            let advice = if self.traces.is_empty() { "Check --service, or widen --since" } else { "Is it recorded?" };
            bail!(NotThere(format!("Jaeger has no such run. {advice}")));
        }
        Ok(super::exit_code(failures == 0))
    }

    fn fetch(&self) -> Result<Vec<Runs>> {
        // These are parsed here, as clap's errors would repeat the credentials in them.
        let headers = self.headers.iter().map(|text| parse_header(text).context("a --header is not 'Name: value'"));
        let jaeger = Jaeger::new(headers.collect::<Result<_>>()?, self.timeout, self.accept_edits);
        let base = || parse_base(&self.jaeger).context("--jaeger is not a URL such as http://localhost:16686");
        let (Some(service), []) = (&self.service, &self.traces[..]) else {
            let traces = self.traces.iter().map(|text| match (text.parse(), parse_link(text)) {
                (Ok(id), _) => jaeger.trace(&base()?, id),
                (_, Some((base, id))) => jaeger.trace(&base, id),
                _ => bail!("expected a trace id in hex, or a link such as http://localhost:16686/trace/ID"),
            });
            return traces.collect();
        };
        let until = self.until.unwrap_or_else(Timestamp::now);
        let since = self.since.map_or_else(|| until.checked_sub(Duration::from_secs(3600)), Ok)?;
        let (mut found, mut limit) = (Vec::new(), self.limit);
        for tags in search_attributes(self.flow.as_deref(), self.outcome) {
            let runs = jaeger.search(&base()?, &Search { service, tags, since, until, limit })?;
            limit = limit.saturating_sub(runs.contents().traces.try_into()?);
            found.push(runs);
            if limit == 0 {
                let traces = output::plural(found.iter().map(|runs| runs.contents().traces).sum(), "trace");
                output::note(format_args!("there may be more than these {traces}. Raise --limit"));
                break;
            }
        }
        Ok(found)
    }

    /// Jaeger finds whole traces, which may hold other runs too.
    fn admits(&self, run: &Run) -> bool {
        let time = time::timestamp(run.started);
        (self.service.is_none() || self.service == run.service)
            && self.outcome.is_none_or(|outcome| outcome == run.outcome)
            && self.flow.as_ref().is_none_or(|flow| *flow == run.flow)
            && self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time < until)
    }
}

fn parse_header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

/// The address that the API stands under. People paste the one of the search page.
fn parse_base(text: &str) -> Option<Uri> {
    let base = text.split(['?', '#']).next()?.trim_end_matches('/');
    let base = base.strip_suffix("/search").filter(|base| !base.ends_with('/')).unwrap_or(base);
    base.parse().ok().filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")))
}

fn parse_link(text: &str) -> Option<(Uri, TraceId)> {
    let (base, id) = text.split(['?', '#']).next()?.trim_end_matches('/').rsplit_once("/trace/")?;
    Some((parse_base(base)?, id.parse().ok()?))
}
