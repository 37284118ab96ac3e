//! The `tower-replay` command: from a red trace to a committed test.

mod backend;
mod commands;
mod files;
mod flags;
mod output;
mod project;
mod source;
mod suite;
mod time;
mod tree;

use std::io;
use std::process::ExitCode;

use clap::Parser;
use tower_replay::LoadError;
use tower_replay::import::LoadErrorKind;

use crate::commands::Command;
use crate::source::NotThere;

/// List, show, pull, compare and check recorded runs, and turn them into tests.
#[derive(Debug, Parser)]
#[command(name = "tower-replay", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "From an incident to a test:
  tower-replay pull http://localhost:16686/trace/4bf92f3577b34da6a3ce929d0e0e4736
  tower-replay test post_checkout-00f067aa0ba902b7.json --service 'shop::routes(shop::Shop::offline())'

From traffic to a regression suite:
  tower-replay suite traces.jsonl --service 'shop::routes(shop::Shop::offline())'
  cargo test --test suite || tower-replay review";

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        // A reader such as `head` has closed the pipe, because it has all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::error(format_args!("{error:#}"));
        // Exit code 1 means that the input was read, and the run is damaged or not there. 2 is for every other error.
        let about_runs = error.is::<NotThere>()
            || error.downcast_ref::<LoadError>().is_some_and(|error| {
                !matches!(error.kind(), LoadErrorKind::Io | LoadErrorKind::NotAnExport | LoadErrorKind::Limit)
            });
        ExitCode::from(if about_runs { 1 } else { 2 })
    })
}
