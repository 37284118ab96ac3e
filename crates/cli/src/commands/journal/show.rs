//! One run with its steps: for people, as JSON, or as a recording.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::value::RawValue;
use tower_replay::run::{Answer, excerpt, printable};
use tower_replay::{Run, Value};
use tower_replay_durable::Status;

use super::list::Summary;
use super::privacy::{Privacy, redact};
use super::target::Target;
use crate::files;
use crate::output::{self, BOLD, DIM, nested};
use crate::tree::{self, Node};

/// Deeper steps are indented no further.
const MAX_INDENT: usize = 16;

#[derive(Debug, clap::Args)]
pub(crate) struct Show {
    #[command(flatten)]
    target: Target,
    /// Print values whole
    #[arg(long)]
    full: bool,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    privacy: Privacy,
}

#[derive(Serialize)]
struct Report<'a> {
    run: Summary,
    /// Why it is parked.
    parked: Option<String>,
    input: Box<RawValue>,
    steps: Vec<StepReport<'a>>,
    output: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct StepReport<'a> {
    path: &'a str,
    name: &'a str,
    depth: usize,
    args: Option<Box<RawValue>>,
    ending: &'static str,
    answer: Option<Box<RawValue>>,
}

impl Show {
    pub(super) async fn run(self) -> Result<()> {
        let handle = self.target.open().await?;
        let (row, mut run) = (handle.row().await?, handle.recording().await?);
        // After its first line a report has values that are cut short, in which redaction would not know a secret.
        let brief = |report: &str| {
            if self.privacy.reveal { report } else { report.lines().next().unwrap_or_default() }.to_owned()
        };
        let mut parked = row.result.as_deref().filter(|_| row.status == Status::Parked).map(brief);
        let mut summary = Summary::of(row);
        if let Some(rules) = self.privacy.rules()? {
            redact(&rules, &mut run, summary.texts().chain(&mut parked).collect())?;
        }

        let report = Report::of(summary, parked, &run);
        if self.json {
            return Ok(output::print_json(&report)?);
        }
        output::print(|out| report.write(out, if self.full { usize::MAX } else { output::VALUE_CHARS }))?;
        if report.parked.is_some() && !self.privacy.reveal {
            output::note("--reveal shows the whole report, with its real values");
        }
        Ok(())
    }
}

impl<'a> Report<'a> {
    fn of(summary: Summary, parked: Option<String>, run: &'a Run) -> Self {
        let step = |Node { step, depth, .. }: Node<'a>| {
            // A recording ends the steps that are open outside any poll.
            let is_open = step.answer == Answer::Dropped && step.end.poll == 0;
            let (ending, answer) = if is_open { ("open", None) } else { tree::answer(step) };
            let [args, answer] = [step.args.as_ref(), answer.as_ref()].map(|value: Option<&Value>| value.map(nested));
            StepReport { path: step.path.as_str(), name: &step.name, depth, args, ending, answer }
        };
        let (input, output) = (nested(&tree::input(run)), tree::output(run).1.as_ref().map(nested));
        Self { run: summary, parked, input, steps: tree::walk(run).into_iter().map(step).collect(), output }
    }

    fn write(&self, out: &mut dyn Write, chars: usize) -> io::Result<()> {
        let (run, style) = (&self.run, self.run.style);
        let cancelled = if run.is_stopping() { ", and asked to stop" } else { "" };
        writeln!(out, "{BOLD}{}{BOLD:#}  {style}{}{style:#}{cancelled}", excerpt(&run.flow, chars), run.status)?;
        let (id, parent) = (run.id.to_string(), run.parent.map(|parent| parent.to_string()));
        let fields = [
            ("run", Some(&*id)),
            ("key", run.key.as_deref()),
            ("queue", Some(&run.queue)),
            ("parent", parent.as_deref()),
            ("limit", run.concurrency_key.as_deref()),
            ("began", Some(&run.began)),
            ("moved", Some(&run.moved)),
            ("ended", run.ended.as_deref()),
            ("deadline", run.deadline.as_deref()),
            ("input", Some(self.input.get())),
            ("output", self.output.as_deref().map(RawValue::get)),
        ];
        for (label, text) in fields.into_iter().filter_map(|(label, text)| Some((label, text?))) {
            writeln!(out, "{DIM}{label:9}{DIM:#}{}", excerpt(text, chars))?;
        }
        for (index, line) in self.parked.iter().flat_map(|report| report.lines()).enumerate() {
            writeln!(out, "{DIM}{:9}{DIM:#}{}", if index == 0 { "parked" } else { "" }, printable(line))?;
        }

        writeln!(out)?;
        let value = |value: &Option<Box<RawValue>>| {
            value.as_ref().map(|it| format!(" {}", excerpt(it.get(), chars))).unwrap_or_default()
        };
        for StepReport { path, name, depth, args, ending, answer } in &self.steps {
            let (indent, path, name) = (2 * MAX_INDENT.min(*depth), excerpt(path, chars), excerpt(name, chars));
            writeln!(
                out,
                "{:indent$}{DIM}{path}{DIM:#} {BOLD}{name}{BOLD:#}{} → {ending}{}",
                "",
                value(args),
                value(answer)
            )?;
        }
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Export {
    #[command(flatten)]
    target: Target,
    /// A new file to write, or - for standard output. By default {flow}-{id}.json
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    privacy: Privacy,
}

impl Export {
    pub(super) async fn run(self) -> Result<()> {
        let mut run = self.target.open().await?.recording().await?;
        if let Some(rules) = self.privacy.rules()? {
            rules.apply(&mut run);
        }
        for omission in &run.omitted {
            output::warning(format_args!("left out the {}: {}", omission.place, omission.reason));
        }
        let path = self.out.unwrap_or_else(|| format!("{}-{}.json", files::slug(&run.flow), run.id).into());
        if path.as_os_str() == "-" {
            return Ok(output::print_bytes(run.to_json().as_bytes())?);
        }
        let mut options = File::options();
        #[cfg(unix)]
        if self.privacy.reveal {
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        files::create_with(options, &path, &run.to_json())?;
        output::note("a flow replays in its saga: give `tower-replay test` --job '|input| FLOW.saga(code(input))'");
        Ok(output::print(|out| writeln!(out, "{}", printable(&path.to_string_lossy())))?)
    }
}
