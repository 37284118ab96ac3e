use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tower_replay::Run;
use tower_replay::run::{Input, excerpt, printable};

use crate::source::{self, Id, Source};
use crate::{files, output, time};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Rust that builds the service, such as 'shop::routes(shop::Shop::offline())'. For a job, its async function
    #[arg(long, visible_alias = "job", value_name = "EXPR")]
    service: String,
    /// The name of the test and of its files [default: the flow and the start of the run's id]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Which run, if there are several: its id, the first digits of that, or the id of its trace
    #[arg(long, value_name = "ID", value_parser = Id::parse)]
    run: Option<Id>,
    /// The folder of the package to add the test to [default: the nearest with a Cargo.toml]
    #[arg(long, value_name = "FOLDER")]
    project: Option<PathBuf>,
    /// Print {"recording", "test"}
    #[arg(long)]
    json: bool,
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
        ensure!(!self.service.trim().is_empty(), "--service is empty. Give the Rust that builds the service");
        let project = self.project()?;
        let run = source::choose(self.source.loader()?, self.run.as_ref())?;
        let name = self.name.clone().unwrap_or_else(|| format!("{}_{:.8}", files::slug(&run), run.id.to_string()));

        let recording = (project.join("tests").join("runs").join(format!("{name}.json")), run.to_json());
        let test = (project.join("tests").join(format!("{name}.rs")), test_source(&run, &name, self.service.trim()));
        let both = [&recording, &test];
        both.iter().try_for_each(|(path, text)| files::ensure_free(path, text)).context("choose another --name")?;
        both.iter().try_for_each(|(path, text)| files::create(path, text))?;

        let [recording, test] = both.map(|(path, _)| path.to_string_lossy());
        if self.json {
            output::print_json(&serde_json::json!({ "recording": recording, "test": test }))?;
        } else {
            output::print(|out| writeln!(out, "{}\n{}", printable(&recording), printable(&test)))?;
        }
        for omission in &run.omitted {
            output::warning(format_args!("the recording leaves out the {}: {}", omission.place, omission.reason));
        }
        output::note(format_args!(
            "run it with `cargo test --test {name}`. It needs tower-replay's feature `replay` in [dev-dependencies]"
        ));
        Ok(ExitCode::SUCCESS)
    }

    fn project(&self) -> Result<PathBuf> {
        let folder = match &self.project {
            Some(folder) => folder.clone(),
            None => {
                let here = std::env::current_dir()?;
                let levels = here.ancestors().position(|folder| folder.join("Cargo.toml").is_file());
                std::iter::repeat_n("..", levels.unwrap_or(0)).collect()
            }
        };
        let manifest = folder.join("Cargo.toml");
        ensure!(is_package(&manifest), "{} is not a package's manifest. Name one with --project", manifest.display());
        Ok(folder)
    }
}

/// Cargo runs no test that stands beside the manifest of a workspace alone.
fn is_package(manifest: &Path) -> bool {
    std::fs::read_to_string(manifest).is_ok_and(|text| text.contains("[package"))
}

/// Recorded text enters only one comment, escaped so that it cannot leave the line.
fn test_source(run: &Run, name: &str, expression: &str) -> String {
    let replay = match run.input {
        Input::Request(_) => format!("service(|| {expression})"),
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
