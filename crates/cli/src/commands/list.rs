use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use tower_replay::Run;
use tower_replay::run::{Outcome, RunId, TraceId, excerpt};

use crate::flags::{Edits, Filter, Format};
use crate::output::{self, BOLD, DIM};
use crate::source::{self, Id, Source};
use crate::time::{self, duration_text};
use crate::tree;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    edits: Edits,
    #[command(flatten)]
    source: Source,
    /// The id of a run, its first digits, or the id of a trace
    #[arg(long = "run", visible_alias = "id", value_name = "ID", value_parser = Id::parse, help_heading = "Filters")]
    id: Option<Id>,
    /// Was recorded by this service
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    service: Option<String>,
    #[command(flatten, next_help_heading = "Filters")]
    filter: Filter,
}

/// What reports say of a run.
#[derive(Serialize)]
pub(super) struct Summary {
    #[serde(serialize_with = "as_text")]
    id: RunId,
    #[serde(serialize_with = "as_text")]
    trace_id: TraceId,
    #[serde(serialize_with = "as_text")]
    time: Timestamp,
    service: Option<String>,
    flow: String,
    #[serde(serialize_with = "as_text")]
    outcome: Outcome,
    status: Option<u16>,
    duration_us: u64,
    steps: usize,
}

fn as_text<S: Serializer>(value: &impl std::fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

impl Summary {
    pub(super) fn of(run: &Run) -> Self {
        Self {
            id: run.id,
            trace_id: run.trace_id,
            time: time::timestamp(run.started),
            service: run.service.clone(),
            flow: run.flow.to_string(),
            outcome: run.outcome,
            status: tree::status(run),
            duration_us: run.duration.as_micros() as u64,
            steps: run.steps.len(),
        }
    }
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let (mut rows, mut damaged, mut seen) = (Vec::new(), Vec::new(), 0);
        source::scan(self.edits.loader(&self.source)?, |run| {
            seen += 1;
            if self.id.as_ref().is_none_or(|id| id.matches(&run)) {
                match run {
                    Ok(run) => {
                        rows.extend(self.filter.admits(&run, self.service.as_deref()).then(|| Summary::of(&run)))
                    }
                    Err(error) => damaged.push(error),
                }
            }
        })?;
        rows.sort_by_key(|row| (row.time, row.id));

        self.format.print(|| &rows, |out| if rows.is_empty() { Ok(()) } else { write_table(out, &rows) })?;
        if seen == 0 {
            output::note("the input holds no run");
        } else if rows.is_empty() {
            output::note(format_args!("no whole run matches, of {} in the input", output::plural(seen, "run")));
        }
        damaged.iter().for_each(output::warning);
        Ok(ExitCode::SUCCESS)
    }
}

fn write_table(out: &mut dyn Write, rows: &[Summary]) -> io::Result<()> {
    let heading =
        format!("{:16}  {:24}  {:9}  {:6}  {:>9}  {:>5}  FLOW", "ID", "TIME", "OUTCOME", "STATUS", "DURATION", "STEPS");
    writeln!(out, "{BOLD}{heading}{BOLD:#}")?;
    for Summary { id, time, flow, outcome, status, duration_us, steps, .. } in rows {
        let (style, duration) = (output::outcome_style(*outcome), duration_text(Duration::from_micros(*duration_us)));
        let flow = excerpt(flow, output::VALUE_CHARS);
        let status = status.map_or("-".to_owned(), |status| status.to_string());
        write!(out, "{id}  {DIM}{time:.3}{DIM:#}  {style}{outcome:9}{style:#}  ")?;
        writeln!(out, "{status:6}  {duration:>9}  {steps:5}  {flow}")?;
    }
    Ok(())
}
