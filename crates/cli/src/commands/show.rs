use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::Style;
use anyhow::Result;
use serde::Serialize;
use serde_json::value::RawValue;
use tower_replay::Run;
use tower_replay::run::{Answer, Step, excerpt};

use super::list::Summary;
use crate::flags::{Edits, Format, Which};
use crate::output::{self, BOLD, DIM, GREEN, RED, YELLOW, nested};
use crate::source::Source;
use crate::time::{self, duration_text};
use crate::tree::{self, Node};

/// The width of the waterfall, in characters.
const CELLS: u128 = 24;

/// Deeper steps are indented no further.
const MAX_INDENT: usize = 16;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: Which,
    /// Print values whole, with headers and the sources of errors
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    edits: Edits,
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let run = self.which.choose(self.edits.loader(&self.source)?)?;
        self.format.print(|| Report::of(&run), |out| Page { run: &run, full: self.full, out }.write())?;
        Ok(ExitCode::SUCCESS)
    }
}

struct Page<'a> {
    run: &'a Run,
    full: bool,
    out: &'a mut dyn Write,
}

impl Page<'_> {
    fn write(&mut self) -> io::Result<()> {
        let run = self.run;
        let (style, flow) = (output::outcome_style(run.outcome), self.text(&run.flow));
        writeln!(self.out, "{BOLD}{flow}{BOLD:#}  {style}{}{style:#}  {}", run.outcome, duration_text(run.duration))?;
        self.field("run", &format!("{} of trace {}", run.id, run.trace_id))?;
        self.field("began", &format!("{:.3}", time::timestamp(run.started)))?;
        if let Some(service) = &run.service {
            self.field("service", &self.text(&format!("{service} {}", run.build.as_deref().unwrap_or(""))))?;
        }
        self.field("input", &if self.full { self.text(tree::input(run).as_str()) } else { run.input.to_string() })?;
        for entry in &run.context {
            self.field("context", &format!("{} {}", self.text(&entry.name), self.text(entry.value.as_str())))?;
        }

        let mut guides = Vec::new();
        for (index, node) in tree::walk(run).into_iter().enumerate() {
            if index == 0 {
                writeln!(self.out)?;
            }
            self.step(node, &mut guides)?;
        }

        writeln!(self.out)?;
        let whole = tree::output(run).1.filter(|_| self.full);
        self.field("output", &whole.map_or_else(|| run.output.to_string(), |value| self.text(value.as_str())))?;
        for omission in &run.omitted {
            self.field("omitted", &format!("{}: {}", self.text(omission.place.as_str()), self.text(&omission.reason)))?;
        }
        if !run.redacted.is_empty() {
            let places = Vec::from_iter(run.redacted.iter().map(|redacted| &*redacted.place));
            self.field("redacted", &self.text(&places.join(", ")))?;
        }
        Ok(())
    }

    fn field(&mut self, label: &str, text: &str) -> io::Result<()> {
        writeln!(self.out, "{DIM}{label:9}{DIM:#}{text}")
    }

    /// `guides` has the tree's left margin for each level above this step: a line if more steps follow there, or a gap.
    fn step(&mut self, Node { step, depth, last }: Node<'_>, guides: &mut Vec<&str>) -> io::Result<()> {
        guides.truncate(depth);
        let indent = guides[..depth.min(MAX_INDENT)].concat();
        let (branch, guide) = if last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        guides.push(guide);

        let style = match step.answer {
            Answer::Output(_) | Answer::Done => GREEN,
            Answer::Dropped => YELLOW,
            _ => RED,
        };
        let (bar, duration) = (bar(step, self.run.duration, style), duration_text(step.duration()));
        let (path, name) = (self.text(step.path.as_str()), self.text(&step.name));
        let args = step.args.as_ref().map(|args| format!(" {}", self.text(args.as_str()))).unwrap_or_default();
        write!(self.out, "{bar} {duration:>9}  {DIM}{indent}{branch}{path}{DIM:#} {BOLD}{name}{BOLD:#}{args}")?;

        let answer = match (&step.answer, tree::answer(step)) {
            (Answer::Done, _) => return writeln!(self.out),
            (_, (word, None)) => return writeln!(self.out, "  {style}{word}{style:#}"),
            (Answer::Output(value), _) => self.text(value.as_str()),
            (_, (word, Some(value))) if self.full => format!("{style}{word}: {}{style:#}", self.text(value.as_str())),
            (answer, _) => format!("{style}{answer}{style:#}"),
        };
        writeln!(self.out, "\n{:margin$}{DIM}{indent}{guide}→{DIM:#} {answer}", "", margin = CELLS as usize + 12)
    }

    fn text(&self, text: &str) -> String {
        excerpt(text, if self.full { usize::MAX } else { output::VALUE_CHARS })
    }
}

/// When the step ran, within the time of the run.
fn bar(step: &Step, total: Duration, style: Style) -> String {
    let total = total.as_micros().max(1);
    let first = (step.begin.at.as_micros() * CELLS / total).min(CELLS - 1);
    let end = (step.end.at.as_micros() * CELLS).div_ceil(total).clamp(first + 1, CELLS);
    let [before, during, after] = [("·", first), ("█", end - first), ("·", CELLS - end)];
    let [before, during, after] = [before, during, after].map(|(cell, count)| cell.repeat(count as usize));
    format!("{DIM}{before}{DIM:#}{style}{during}{style:#}{DIM}{after}{DIM:#}")
}

#[derive(Serialize)]
struct Report<'a> {
    run: Summary,
    build: Option<&'a str>,
    input: Box<RawValue>,
    context: Vec<(&'a str, Box<RawValue>)>,
    steps: Vec<StepReport<'a>>,
    ending: &'static str,
    output: Option<Box<RawValue>>,
    omitted: Vec<[&'a str; 2]>,
    redacted: Vec<&'a str>,
}

#[derive(Serialize)]
struct StepReport<'a> {
    path: &'a str,
    name: &'a str,
    kind: String,
    parent: Option<usize>,
    begin_us: u128,
    duration_us: u128,
    args: Option<Box<RawValue>>,
    ending: &'static str,
    answer: Option<Box<RawValue>>,
}

impl<'a> Report<'a> {
    fn of(run: &'a Run) -> Self {
        let (ending, output) = tree::output(run);
        Self {
            run: Summary::of(run),
            build: run.build.as_deref(),
            input: nested(&tree::input(run)),
            context: run.context.iter().map(|entry| (&*entry.name, nested(&entry.value))).collect(),
            steps: run.steps.iter().map(StepReport::of).collect(),
            ending,
            output: output.as_ref().map(nested),
            omitted: run.omitted.iter().map(|omission| [omission.place.as_str(), &*omission.reason]).collect(),
            redacted: run.redacted.iter().map(|redacted| &*redacted.place).collect(),
        }
    }
}

impl<'a> StepReport<'a> {
    fn of(step: &'a Step) -> Self {
        let (ending, answer) = tree::answer(step);
        Self {
            path: step.path.as_str(),
            name: &step.name,
            kind: format!("{:?}", step.kind).to_lowercase(),
            parent: step.parent,
            begin_us: step.begin.at.as_micros(),
            duration_us: step.duration().as_micros(),
            args: step.args.as_ref().map(nested),
            ending,
            answer: answer.as_ref().map(nested),
        }
    }
}
