//! The package that a test is added to, and the Rust that replays a run in it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::output;

#[derive(Debug, clap::Args)]
pub(crate) struct Project {
    /// The folder of the package to add the test to [default: the nearest with a Cargo.toml]
    #[arg(long, value_name = "FOLDER")]
    project: Option<PathBuf>,
}

impl Project {
    /// The package's folder `tests`.
    pub(crate) fn tests(&self) -> Result<PathBuf> {
        let folder = self.project.clone().map_or_else(nearest, Ok)?;
        let manifest = folder.join("Cargo.toml");
        ensure!(is_package(&manifest), "{} is not a package's manifest. Name one with --project", manifest.display());
        Ok(folder.join("tests"))
    }
}

/// The way up to the nearest folder with a `Cargo.toml`. It is empty if that is the current one, or there is none.
pub(crate) fn nearest() -> Result<PathBuf> {
    let levels = std::env::current_dir()?.ancestors().position(|folder| folder.join("Cargo.toml").is_file());
    Ok(std::iter::repeat_n("..", levels.unwrap_or(0)).collect())
}

/// A manifest may be that of a workspace and no package. Cargo would not find a test beside it.
fn is_package(manifest: &Path) -> bool {
    std::fs::read_to_string(manifest).is_ok_and(|text| text.contains("[package"))
}

/// Reads the Rust that a person gives for a service or a job.
pub(crate) fn parse_expression(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    (!text.is_empty()).then(|| text.to_owned()).ok_or("it is empty. Give the Rust that builds the service")
}

/// The call on a `Replay` that replays a request. A constructor that was recorded is async, and can fail.
pub(crate) fn service_call(expression: &str, has_startup: bool) -> String {
    format!("{}(|| {expression})", if has_startup { "try_service" } else { "service" })
}

pub(crate) fn note_how_to_run(test: &str) {
    output::note(format_args!(
        "run it with `cargo test --test {test}`. It needs tower-replay's feature `replay` in [dev-dependencies]"
    ));
}
