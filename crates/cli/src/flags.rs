//! The flags that several subcommands have.

use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use serde::Serialize;
use tower_replay::Run;
use tower_replay::import::Loader;
use tower_replay::run::Outcome;

use crate::source::{self, Id, Source};
use crate::time::{self, parse_duration, parse_time};
use crate::{output, tree};

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Format {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    /// Prints what `json` gives if JSON was asked for, and otherwise what `text` writes.
    pub(crate) fn print<T: Serialize>(
        self,
        json: impl FnOnce() -> T,
        text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.json { output::print_json(&json()) } else { output::print(text) }
    }
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Edits {
    /// Also take runs that were edited, such as by a Collector's scrubber
    #[arg(long)]
    pub(crate) accept_edits: bool,
}

impl Edits {
    pub(crate) fn loader(self, source: &Source) -> Result<Loader<'static>> {
        Ok(source.loader()?.accept_edits(self.accept_edits))
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Which {
    /// Which run, if there are several: its id, the first digits of that, or the id of its trace
    #[arg(long = "run", value_name = "ID", value_parser = Id::parse)]
    id: Option<Id>,
}

impl Which {
    pub(crate) fn choose(&self, loader: Loader<'_>) -> Result<Run> {
        source::choose(loader, self.id.as_ref())
    }
}

/// When a run began, and how it ended.
#[derive(Debug, clap::Args)]
pub(crate) struct Scope {
    /// Began at or after: 2h (ago), 2027-01-31 or 2027-01-31T09:30:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(crate) since: Option<Timestamp>,
    /// Began before
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(crate) until: Option<Timestamp>,
    /// Ended in one of these ways
    #[arg(long, value_delimiter = ',', value_parser = outcome_parser())]
    pub(crate) outcome: Vec<Outcome>,
    /// Answered with one of these statuses, such as 404 or 5xx
    #[arg(long, value_delimiter = ',', value_parser = parse_statuses)]
    status: Vec<RangeInclusive<u16>>,
}

impl Scope {
    pub(crate) fn admits(&self, run: &Run) -> bool {
        let time = time::timestamp(run.started);
        let has_status =
            |wanted: &RangeInclusive<u16>| tree::status(run).is_some_and(|status| wanted.contains(&status));
        self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time < until)
            && (self.outcome.is_empty() || self.outcome.contains(&run.outcome))
            && (self.status.is_empty() || self.status.iter().any(has_status))
    }
}

fn outcome_parser() -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(Outcome::ALL.map(Outcome::as_str))
        .try_map(|word| Outcome::ALL.into_iter().find(|outcome| outcome.as_str() == word).ok_or("not an outcome"))
}

fn parse_statuses(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let statuses = match text.to_ascii_lowercase().strip_suffix("xx") {
        Some(class) => {
            class.parse().ok().filter(|class| (1..10).contains(class)).map(|class: u16| class * 100..=class * 100 + 99)
        }
        None => text.parse().ok().filter(|status| (100..1000).contains(status)).map(|status| status..=status),
    };
    statuses.ok_or("expected a status such as 404, or a class such as 5xx")
}

/// All that runs can be chosen by, once they have been read.
#[derive(Debug, clap::Args)]
pub(crate) struct Filter {
    #[command(flatten)]
    pub(crate) scope: Scope,
    /// The flow's name has this text in it
    #[arg(long, value_name = "TEXT")]
    flow: Option<String>,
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
}

impl Filter {
    pub(crate) fn admits(&self, run: &Run, service: Option<&str>) -> bool {
        self.scope.admits(run)
            && self.flow.as_ref().is_none_or(|text| run.flow.contains(text))
            && self.min_duration.is_none_or(|min| run.duration >= min)
            && self.max_duration.is_none_or(|max| run.duration <= max)
            && self.min_steps.is_none_or(|min| run.steps.len() >= min)
            && self.max_steps.is_none_or(|max| run.steps.len() <= max)
            && self.command.iter().all(|name| run.steps.iter().any(|step| step.name == *name))
            && service.is_none_or(|service| run.service.as_deref() == Some(service))
    }
}
