use std::io::{self, Write};
use std::mem::discriminant;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::value::RawValue;
use similar::{Algorithm, DiffTag};
use tower_replay::run::{Step, excerpt};
use tower_replay::{Run, Value};

use super::list::Summary;
use crate::flags::{Edits, Format};
use crate::output::{self, BOLD, DIM, GREEN, RED, YELLOW, nested};
use crate::source::{self, Id, NotThere, Source};
use crate::tree::{self, Ending, Node};

/// How many differences of one step are printed. JSON has them all.
const SHOWN: usize = 8;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tower-replay diff good.json bad.json
  tower-replay diff traces.jsonl --run 4bf9 --run 00f0")]
pub(crate) struct Args {
    /// Which runs, if there are more than two. Give it twice
    #[arg(long = "run", value_name = "ID", value_parser = Id::parse)]
    ids: Vec<Id>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    edits: Edits,
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let [left, right] = self.load()?;
        let comparison = Comparison::of(&left, &right);
        self.format.print(|| &comparison, |out| comparison.write(out, &left, &right))?;
        Ok(super::exit_code(comparison.is_same()))
    }

    fn load(&self) -> Result<[Run; 2]> {
        let loader = |source: &Source| self.edits.loader(source);
        match (&self.source.paths[..], &self.ids[..]) {
            // The two files may hold one run before and after an edit, and reading them together would merge the two.
            ([left, right], []) => {
                let [left, right] = [left, right]
                    .map(|path| source::choose(loader(&self.source.with_paths(vec![path.clone()]))?, None));
                Ok([left?, right?])
            }
            (_, [] | [_, _]) => {
                let (mut runs, count) = source::matching(loader(&self.source)?, &self.ids)?;
                if let Some(id) =
                    self.ids.iter().find(|id| !runs.iter().any(|run| id.matches(run))).filter(|_| count <= 2)
                {
                    bail!(NotThere(format!("the input holds no run whose id starts with {id}")));
                }
                runs.sort_by_key(|run| self.ids.iter().position(|id| id.matches(run)));
                match <[_; 2]>::try_from(runs) {
                    Ok([left, right]) => Ok([left?, right?]),
                    Err(runs) => bail!(source::several(&runs, count, " to compare. Choose two with --run ID --run ID")),
                }
            }
            _ => bail!("give --run twice, once for each run to compare"),
        }
    }
}

#[derive(Serialize)]
struct Comparison<'a> {
    left: Summary,
    right: Summary,
    input: Vec<Change>,
    steps: Vec<Row<'a>>,
    output: Vec<Change>,
    /// Where the runs part: the index of the first step that only one of them made, or that ended differently.
    parts_at: Option<usize>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    /// The step's path in each run that made it.
    left: Option<&'a str>,
    right: Option<&'a str>,
    changes: Vec<Change>,
    #[serde(skip)]
    steps: [Option<&'a Step>; 2],
}

#[derive(Serialize)]
struct Change {
    at: String,
    left: Option<Box<RawValue>>,
    right: Option<Box<RawValue>>,
}

impl<'a> Comparison<'a> {
    fn of(left: &'a Run, right: &'a Run) -> Self {
        let steps = align(&tree::walk(left), &tree::walk(right));
        let mut input = changes("", Some(&tree::input(left)), Some(&tree::input(right)));
        let only_right = right.context.iter().filter(|entry| left.context.iter().all(|other| other.name != entry.name));
        for name in left.context.iter().chain(only_right).map(|entry| &entry.name) {
            let [left, right] = [left, right].map(|run| run.context.iter().find(|entry| entry.name == *name));
            input.extend(changes(&format!("context {name}"), left.map(|it| &it.value), right.map(|it| &it.value)));
        }
        Self {
            left: Summary::of(left),
            right: Summary::of(right),
            input,
            output: ending_changes(tree::output(left), tree::output(right)),
            parts_at: steps.iter().position(Row::parts),
            steps,
        }
    }

    fn is_same(&self) -> bool {
        let mut changes = self.steps.iter().map(|row| &row.changes).chain([&self.input, &self.output]);
        self.parts_at.is_none() && changes.all(Vec::is_empty)
    }

    fn write(&self, out: &mut dyn Write, left: &Run, right: &Run) -> io::Result<()> {
        for (style, sign, run) in [(RED, '-', left), (GREEN, '+', right)] {
            writeln!(out, "{style}{sign} {}{style:#}  {}  {}", run.id, short(&run.flow), run.outcome)?;
        }
        writeln!(out)?;
        write_both(out, "input", &self.input)?;
        for row in &self.steps {
            match row.steps {
                [Some(step), None] => writeln!(out, "{RED}- {step}{RED:#}")?,
                [None, Some(step)] => writeln!(out, "{GREEN}+ {step}{GREEN:#}")?,
                _ => write_both(out, &row.label(), &row.changes)?,
            }
        }
        write_both(out, "output", &self.output)?;

        let verdict = match self.parts_at.map(|index| (self.steps[index].label(), self.steps[index].steps)) {
            Some((label, [Some(_), None])) => format!("The runs part at step {label}: only {} made it.", left.id),
            Some((label, [None, Some(_)])) => format!("The runs part at step {label}: only {} made it.", right.id),
            Some((label, _)) => format!("The runs part at step {label}: it ended in another way."),
            None if self.is_same() => "The runs are the same.".to_owned(),
            None => "The runs took the same steps, with other values.".to_owned(),
        };
        writeln!(out, "\n{BOLD}{verdict}{BOLD:#}")
    }
}

impl<'a> Row<'a> {
    fn new(left: Option<&'a Step>, right: Option<&'a Step>) -> Self {
        let mut all = Vec::new();
        if let (Some(left), Some(right)) = (left, right) {
            all = changes("args", left.args.as_ref(), right.args.as_ref());
            all.extend(ending_changes(tree::answer(left), tree::answer(right)));
        }
        let name = left.or(right).map_or("", |step| &step.name);
        let path = |step: Option<&'a Step>| step.map(|step| step.path.as_str());
        Self { name, left: path(left), right: path(right), changes: all, steps: [left, right] }
    }

    /// Whether the runs go different ways here. A scope fails only because a step inside it did, so that step is named.
    fn parts(&self) -> bool {
        let [Some(left), Some(right)] = self.steps else { return true };
        !left.kind.is_scope() && discriminant(&left.answer) != discriminant(&right.answer)
    }

    fn label(&self) -> String {
        format!("{} {}", short(self.left.or(self.right).unwrap_or("")), short(self.name))
    }
}

/// Pairs the steps that have the same name and place in both trees.
fn align<'a>(left: &[Node<'a>], right: &[Node<'a>]) -> Vec<Row<'a>> {
    let keys = |nodes: &[Node<'a>]| Vec::from_iter(nodes.iter().map(|node| (node.depth, &*node.step.name)));
    // The best pairing of two long, unlike runs takes quadratic time. At the deadline, a rougher one is taken.
    let deadline = Instant::now() + Duration::from_secs(2);
    let mut rows = Vec::new();
    for operation in similar::capture_diff_slices_deadline(Algorithm::Myers, &keys(left), &keys(right), Some(deadline))
    {
        let (tag, old, new) = operation.as_tag_tuple();
        let [old, new] = [&left[old], &right[new]].map(|nodes| nodes.iter().map(|node| Some(node.step)));
        if tag == DiffTag::Equal {
            rows.extend(old.zip(new).map(|(left, right)| Row::new(left, right)));
        } else {
            rows.extend(old.map(|left| Row::new(left, None)).chain(new.map(|right| Row::new(None, right))));
        }
    }
    rows
}

fn changes(part: &str, left: Option<&Value>, right: Option<&Value>) -> Vec<Change> {
    let change = |at: &str, left: Option<&Value>, right: Option<&Value>| {
        let dot = if part.is_empty() || at.is_empty() || at.starts_with('[') { "" } else { "." };
        Change { at: format!("{part}{dot}{at}"), left: left.map(nested), right: right.map(nested) }
    };
    match (left, right) {
        (None, None) => Vec::new(),
        (Some(left), Some(right)) => {
            left.diff(right).iter().map(|it| change(&it.at, it.recorded.as_ref(), it.actual.as_ref())).collect()
        }
        _ => vec![change("", left, right)],
    }
}

fn ending_changes((left_word, left): Ending, (right_word, right): Ending) -> Vec<Change> {
    if left_word == right_word {
        return changes(left_word, left.as_ref(), right.as_ref());
    }
    let whole = |word: &str, value: Option<Value>| {
        let text = value.map_or_else(|| format!("\"{word}\""), |value| format!("{{\"{word}\":{value}}}"));
        Some(nested(&Value::from_encoded(text)))
    };
    vec![Change { at: "ending".to_owned(), left: whole(left_word, left), right: whole(right_word, right) }]
}

fn write_both(out: &mut dyn Write, label: &str, changes: &[Change]) -> io::Result<()> {
    if changes.is_empty() {
        return writeln!(out, "{DIM}= {label}{DIM:#}");
    }
    writeln!(out, "{YELLOW}~ {label}{YELLOW:#}")?;
    for Change { at, left, right } in changes.iter().take(SHOWN) {
        let [left, right] =
            [left, right].map(|value| value.as_ref().map_or("nothing".to_owned(), |it| short(it.get())));
        let at = if at.is_empty() { String::new() } else { format!("{}: ", short(at)) };
        writeln!(out, "    {at}{RED}{left}{RED:#} → {GREEN}{right}{GREEN:#}")?;
    }
    if changes.len() > SHOWN {
        writeln!(out, "    {DIM}and {} more, which --json shows{DIM:#}", changes.len() - SHOWN)?;
    }
    Ok(())
}

fn short(text: &str) -> String {
    excerpt(text, output::VALUE_CHARS)
}
