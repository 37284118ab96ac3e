use std::io::{self, Write};
use std::time::SystemTime;

use anstyle::Style;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use tower_replay::run::{RunId, excerpt};
use tower_replay::{Redaction, Value};
use tower_replay_durable::journal::RunRow;
use tower_replay_durable::{Durable, ErrorKind, Query, Status};

use super::privacy::{Privacy, WITHHELD, redact};
use super::target::Journal;
use crate::output::{self, BOLD, DIM, GREEN, RED, YELLOW};
use crate::time::{self, parse_time};

/// How many runs are read at the same time.
const AT_ONCE: usize = 4;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    journal: Journal,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    /// List at most this many
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
    /// List the oldest first
    #[arg(long)]
    oldest_first: bool,
    /// Go on after this run, the last of the page before
    #[arg(long, value_name = "ID")]
    after: Option<RunId>,
    #[command(flatten, next_help_heading = "Filters")]
    filter: Filter,
    #[command(flatten)]
    privacy: Privacy,
}

#[derive(Debug, clap::Args)]
struct Filter {
    /// Is of the flow with this name
    #[arg(long, value_name = "NAME")]
    flow: Option<String>,
    /// Has this key
    #[arg(long, requires = "flow")]
    key: Option<String>,
    /// Has this status
    #[arg(long, value_parser = status_parser())]
    status: Option<Status>,
    /// Is a child or a side flow of this run
    #[arg(long, value_name = "ID")]
    parent: Option<RunId>,
    /// Has this entry of data, such as customer=42 or 'stage="paid"'. Repeat it to ask for several
    #[arg(long, value_name = "NAME=JSON", value_parser = parse_entry)]
    data: Vec<(String, Value)>,
    /// Began at or after: 2h (ago), 2027-01-31 or 2027-01-31T09:30:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Began before
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
}

fn status_parser() -> impl TypedValueParser<Value = Status> {
    PossibleValuesParser::new(Status::ALL.map(Status::as_str))
        .try_map(|word| Status::from_word(&word).ok_or("no status"))
}

/// JSON as it was typed, so that no number is rounded and the space after a variant stays.
pub(super) fn parse_json(text: &str) -> Result<Value, String> {
    let json = serde_json::from_str::<&RawValue>(text).map(|_| Value::from_encoded(text));
    json.map_err(|error| format!("expected JSON, in which text has double quotes: {error}"))
}

fn parse_entry(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=JSON")?;
    Ok((name.to_owned(), parse_json(value)?))
}

impl Args {
    pub(super) async fn run(self) -> Result<()> {
        let (durable, Filter { flow, key, status, parent, data, since, until }) =
            (self.journal.open().await?, self.filter);
        let mut query =
            data.iter().fold(Query::new().limit(self.limit), |query, (name, value)| query.data(name, value));
        (query.flow, query.key, query.status, query.parent) = (flow, key, status, parent);
        (query.since, query.until) =
            (since.map(TryInto::try_into).transpose()?, until.map(TryInto::try_into).transpose()?);
        query.newest_first = !self.oldest_first;
        if let Some(last) = self.after {
            query = query.after(&durable.handle::<()>(last).row().await?);
        }
        let mut rows = Vec::from_iter(durable.list(&query).await?.into_iter().map(Summary::of));
        if let Some(rules) = self.privacy.rules()? {
            let rows = stream::iter(&mut rows).map(Ok);
            rows.try_for_each_concurrent(AT_ONCE, |row| row.redact(&durable, &rules)).await?;
        }

        if self.json {
            output::print_json(&rows)?;
        } else if rows.is_empty() {
            output::note("no run matches");
        } else {
            output::print(|out| write_table(out, &rows))?;
            if rows.iter().any(Summary::is_stopping) {
                output::note("* has been asked to stop");
            }
        }
        if let Some(last) = rows.last().filter(|_| rows.len() == self.limit) {
            output::note(format_args!("there may be more: add --after {}", last.id));
        }
        Ok(())
    }
}

/// What reports say of a run.
#[derive(Serialize)]
pub(super) struct Summary {
    pub(super) id: RunId,
    pub(super) flow: String,
    pub(super) key: Option<String>,
    pub(super) queue: String,
    pub(super) status: &'static str,
    pub(super) cancelled: bool,
    pub(super) parent: Option<RunId>,
    pub(super) concurrency_key: Option<String>,
    pub(super) began: String,
    pub(super) moved: String,
    pub(super) ended: Option<String>,
    pub(super) deadline: Option<String>,
    #[serde(skip)]
    pub(super) style: Style,
}

impl Summary {
    pub(super) fn of(row: RunRow) -> Self {
        let text = |at: SystemTime| format!("{:.3}", time::timestamp(at));
        Self {
            id: row.id,
            flow: row.flow,
            key: row.key,
            queue: row.queue,
            status: row.status.as_str(),
            cancelled: row.flags.cancelled,
            parent: row.parent,
            concurrency_key: row.limit.map(|limit| limit.key),
            began: text(row.began),
            moved: text(row.moved),
            ended: row.ended.map(text),
            deadline: row.deadline.map(text),
            style: match row.status {
                Status::Completed => GREEN,
                Status::Parked | Status::Failed => RED,
                status if status.has_ended() => YELLOW,
                _ => Style::new(),
            },
        }
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.cancelled && self.ended.is_none()
    }

    /// Those that an app makes from its users' data.
    pub(super) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.key.iter_mut().chain(&mut self.concurrency_key)
    }

    /// Reads the run, since only its steps say which parts of its keys are secret.
    async fn redact(&mut self, durable: &Durable, rules: &Redaction) -> Result<()> {
        let (run, texts) = (durable.handle::<()>(self.id), Vec::from_iter(self.texts()));
        if texts.is_empty() {
            return Ok(());
        }
        match run.recording().await {
            Ok(mut run) => return redact(rules, &mut run, texts),
            Err(error) if error.kind() == ErrorKind::Journal => return Err(error.into()),
            // It is damaged, or has just expired.
            Err(_) => texts.into_iter().for_each(|text| *text = WITHHELD.to_owned()),
        }
        Ok(())
    }
}

fn write_table(out: &mut dyn Write, rows: &[Summary]) -> io::Result<()> {
    let text = |text: &str| excerpt(text, output::VALUE_CHARS);
    let width = rows.iter().map(|row| text(&row.flow).chars().count()).fold(4, usize::max);
    let heading =
        format!("{:16}  {:11}  {:24}  {:24}  {:24}  {:width$}  KEY", "ID", "STATUS", "BEGAN", "MOVED", "ENDED", "FLOW");
    writeln!(out, "{BOLD}{heading}{BOLD:#}")?;
    for row @ Summary { id, flow, key, status, began, moved, ended, style, .. } in rows {
        let status = if row.is_stopping() { format!("{status}*") } else { (*status).to_owned() };
        let (ended, flow, key) = (ended.as_deref().unwrap_or("-"), text(flow), text(key.as_deref().unwrap_or("-")));
        writeln!(
            out,
            "{id}  {style}{status:11}{style:#}  {DIM}{began}  {moved}  {ended:24}{DIM:#}  {flow:width$}  {key}"
        )?;
    }
    Ok(())
}
