//! The `tower-replay` command: from a red trace to a committed test.

mod commands;
mod files;
mod jaeger;
mod output;
mod source;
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
  tower-replay test post_checkout-00f067aa0ba902b7.json --service 'shop::routes(shop::Shop::offline())'";

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        // The reader, such as `head`, has all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::error(format_args!("{error:#}"));
        // 1 says that the input was read and the runs in it will not do. 2 is for all other trouble.
        let about_runs = error.is::<NotThere>()
            || error.downcast_ref::<LoadError>().is_some_and(|error| {
                !matches!(error.kind(), LoadErrorKind::Io | LoadErrorKind::NotAnExport | LoadErrorKind::Limit)
            });
        ExitCode::from(if about_runs { 1 } else { 2 })
    })
}
