use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use tower_replay::Run;
use tower_replay::run::{Outcome, RunId, TraceId, excerpt};

use crate::output::{self, BOLD, DIM};
use crate::source::{self, Id, Source};
use crate::time::{self, duration_text, parse_duration, parse_time};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    /// Also list runs that were edited
    #[arg(long)]
    accept_edits: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten, next_help_heading = "Filters")]
    filter: Filter,
}

#[derive(Debug, clap::Args)]
struct Filter {
    /// The id of a run, its first digits, or the id of a trace
    #[arg(long = "run", visible_alias = "id", value_name = "ID", value_parser = Id::parse)]
    id: Option<Id>,
    /// Began at or after: 2h (ago), 2027-01-31 or 2027-01-31T09:30:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Began before
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// The flow's name has this text in it
    #[arg(long, value_name = "TEXT")]
    flow: Option<String>,
    /// Ended in one of these ways
    #[arg(long, value_delimiter = ',', value_parser = super::outcome_parser())]
    outcome: Vec<Outcome>,
    /// Took at least this long, such as 250ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    min_duration: Option<Duration>,
    /// Took at most this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_duration: Option<Duration>,
    /// Has at least this many steps
    #[arg(long, value_name = "N")]
    min_steps: Option<usize>,
    /// Has at most this many steps
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// Has a step with this name. Repeat it to ask for several
    #[arg(long, value_name = "NAME")]
    command: Vec<String>,
    /// Was recorded by this service
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
}

impl Filter {
    fn admits(&self, run: &Run) -> bool {
        let time = time::timestamp(run.started);
        self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time < until)
            && self.flow.as_ref().is_none_or(|text| run.flow.contains(text))
            && (self.outcome.is_empty() || self.outcome.contains(&run.outcome))
            && self.min_duration.is_none_or(|min| run.duration >= min)
            && self.max_duration.is_none_or(|max| run.duration <= max)
            && self.min_steps.is_none_or(|min| run.steps.len() >= min)
            && self.max_steps.is_none_or(|max| run.steps.len() <= max)
            && self.command.iter().all(|name| run.steps.iter().any(|step| step.name == *name))
            && (self.service.is_none() || self.service == run.service)
    }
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
            duration_us: run.duration.as_micros() as u64,
            steps: run.steps.len(),
        }
    }
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let (mut rows, mut damaged, mut seen) = (Vec::new(), Vec::new(), 0);
        source::scan(self.source.loader()?.accept_edits(self.accept_edits), |run| {
            seen += 1;
            if self.filter.id.as_ref().is_none_or(|id| id.matches(&run)) {
                match run {
                    Ok(run) => rows.extend(self.filter.admits(&run).then(|| Summary::of(&run))),
                    Err(error) => damaged.push(error),
                }
            }
        })?;
        rows.sort_by_key(|row| (row.time, row.id));

        if self.json {
            output::print_json(&rows)?;
        } else if !rows.is_empty() {
            output::print(|out| write_table(out, &rows))?;
        } else if seen == 0 {
            output::note("the input holds no run");
        } else {
            output::note(format_args!("no whole run matches, of {} in the input", output::plural(seen, "run")));
        }
        damaged.iter().for_each(output::warning);
        Ok(ExitCode::SUCCESS)
    }
}

fn write_table(out: &mut dyn Write, rows: &[Summary]) -> io::Result<()> {
    let heading = format!("{:16}  {:24}  {:9}  {:>9}  {:>5}  FLOW", "ID", "TIME", "OUTCOME", "DURATION", "STEPS");
    writeln!(out, "{BOLD}{heading}{BOLD:#}")?;
    for Summary { id, time, flow, outcome, duration_us, steps, .. } in rows {
        let (style, duration) = (output::outcome_style(*outcome), duration_text(Duration::from_micros(*duration_us)));
        let flow = excerpt(flow, output::VALUE_CHARS);
        writeln!(out, "{id}  {DIM}{time:.3}{DIM:#}  {style}{outcome:9}{style:#}  {duration:>9}  {steps:5}  {flow}")?;
    }
    Ok(())
}
