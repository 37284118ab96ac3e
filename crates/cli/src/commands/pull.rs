use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use tower_replay::run::printable;
use tower_replay::{LoadError, Run};

use super::list::Summary;
use crate::backend::{Backend, Search};
use crate::flags::{Edits, Format, Scope};
use crate::source::NotThere;
use crate::{files, output};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tower-replay pull 4bf92f3577b34da6a3ce929d0e0e4736
  tower-replay pull https://jaeger.example.com/trace/4bf92f3577b34da6 -H \"Authorization: Bearer $TOKEN\"
  tower-replay pull --tempo http://localhost:3200 --service shop --outcome failure --since 2h")]
pub(crate) struct Args {
    /// Trace ids, or links to traces in Jaeger or Grafana. Without any, it searches the last hour of --service
    #[arg(value_name = "TRACE", required_unless_present = "service")]
    traces: Vec<String>,
    /// The folder to save in
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    edits: Edits,
    #[command(flatten)]
    backend: Backend,
    /// Was recorded by this service
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    service: Option<String>,
    /// Is of this flow, such as 'POST /checkout'
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    flow: Option<String>,
    #[command(flatten, next_help_heading = "Filters")]
    scope: Scope,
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
        let mut visit = |run: Result<Run, LoadError>| {
            match run.map_err(Into::into).and_then(|run| self.admits(&run).then(|| self.save(&run)).transpose()) {
                Ok(file) => saved.extend(file),
                Err(error) => {
                    output::error(format_args!("{error:#}"));
                    failures += 1;
                }
            }
            Ok(())
        };
        let fetched = match (&self.service, &self.traces[..]) {
            (Some(service), []) => {
                let (flow, defaults) = (self.flow.as_deref(), (Duration::from_secs(3600), 20));
                self.backend.search(&Search { service, flow, scope: &self.scope, defaults }, self.edits, &mut visit)
            }
            (_, traces) => traces.iter().try_for_each(|trace| self.backend.trace(trace, self.edits, &mut visit)),
        };
        // What was saved before a request failed is still listed.
        if fetched.is_ok() || !saved.is_empty() {
            self.format.print(
                || &saved,
                |out| saved.iter().try_for_each(|saved| writeln!(out, "{}", printable(&saved.file))),
            )?;
        }
        fetched?;
        if saved.is_empty() && failures == 0 {
            let advice = if self.traces.is_empty() {
                "Check --service, widen --since or raise --limit"
            } else {
                "Is it recorded?"
            };
            bail!(NotThere(format!("found no such run. {advice}")));
        }
        Ok(super::exit_code(failures == 0))
    }

    /// A search finds whole traces, which may hold other runs too.
    fn admits(&self, run: &Run) -> bool {
        (self.service.is_none() || self.service == run.service)
            && self.flow.as_ref().is_none_or(|flow| *flow == run.flow)
            && self.scope.admits(run)
    }

    fn save(&self, run: &Run) -> Result<Saved> {
        let file = self.out.clone().unwrap_or_default().join(format!("{}-{}.json", files::slug(&run.flow), run.id));
        files::create(&file, &run.to_json())?;
        if let Some(startup) = run.startup.as_ref().filter(|startup| startup.run.is_none()) {
            output::warning(format_args!(
                "run {} is saved without its start-up: the server has no whole copy in trace {}",
                run.id, startup.trace_id
            ));
        }
        Ok(Saved { run: Summary::of(run), file: file.display().to_string() })
    }
}
