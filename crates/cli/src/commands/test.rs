use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tower_replay::Run;
use tower_replay::run::{Input, Outcome, excerpt, printable};

use crate::flags::{Format, Which};
use crate::project::{self, Project, parse_expression};
use crate::source::{NotThere, Source};
use crate::suite::Folder;
use crate::{files, output, time};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Rust that builds the service, such as 'shop::routes(shop::Shop::offline())'. For a job, its async function
    #[arg(long, visible_alias = "job", value_name = "EXPR", value_parser = parse_expression)]
    service: String,
    /// The name of the test and of its files [default: the flow and the start of the run's id]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: Source,
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let valid = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
    valid.then(|| text.to_owned()).ok_or("expected lower-case letters, digits, - and _, with a letter first")
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let tests = self.project.tests()?;
        let run = self.which.choose(self.source.loader()?)?;
        ensure!(!run.is_startup(), NotThere("that run is a start-up. Choose a run that names it".to_owned()));
        let name = self.name.clone().unwrap_or_else(|| format!("{}_{:.8}", files::slug(&run.flow), run.id.to_string()));

        let recording = (tests.join("runs").join(format!("{name}.json")), run.to_json());
        let test = (tests.join(format!("{name}.rs")), test_source(&run, &name, &self.service));
        let both = [&recording, &test];
        both.iter().try_for_each(|(path, text)| files::ensure_free(path, text)).context("choose another --name")?;
        both.iter().try_for_each(|(path, text)| files::create(path, text))?;
        let suite = tests.join("suite");
        if run.outcome != Outcome::Ok && suite.is_dir() {
            Folder::open(suite, Some(&tests.join("runs")), false)?.leave_to_incidents()?;
        }

        let [recording, test] = both.map(|(path, _)| path.to_string_lossy());
        let json = || serde_json::json!({ "recording": recording, "test": test });
        self.format.print(json, |out| writeln!(out, "{}\n{}", printable(&recording), printable(&test)))?;
        if let Some(startup) = run.startup.as_ref().filter(|startup| startup.run.is_none()) {
            output::warning(format_args!(
                "the source lacks the run's start-up, which is in trace {}",
                startup.trace_id
            ));
        }
        for omission in &run.omitted {
            output::warning(format_args!("the recording leaves out the {}: {}", omission.place, omission.reason));
        }
        project::note_how_to_run(&name);
        Ok(ExitCode::SUCCESS)
    }
}

/// The flow's name is recorded text. It stands only in a comment, with line breaks escaped, so it cannot become code.
fn test_source(run: &Run, name: &str, expression: &str) -> String {
    let replay = match run.input {
        Input::Request(_) => {
            project::service_call(expression, run.startup.as_ref().is_some_and(|startup| startup.run.is_some()))
        }
        _ => format!("job({expression})"),
    };
    let (flow, time) = (excerpt(&run.flow, 80), time::timestamp(run.started));
    let function = Vec::from_iter(name.split(['-', '_']).filter(|word| !word.is_empty())).join("_");
    format!(
        r#"//! Replays a recorded run, with no database and no network.

use tower_replay::{{Replay, ReplayError, Run}};

// {flow}: {outcome} at {time:.0}, in trace {trace_id}.
#[test]
fn {function}_replays() -> Result<(), ReplayError> {{
    let run = Run::load("tests/runs/{name}.json")?;
    Replay::of(&run).{replay}?;
    Ok(())
}}
"#,
        outcome = run.outcome,
        trace_id = run.trace_id,
    )
}
