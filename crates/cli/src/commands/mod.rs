//! One module for each subcommand.

mod check;
mod diff;
mod list;
mod pull;
mod seal;
mod show;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tower_replay::run::Outcome;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List the runs in an export
    List(list::Args),
    /// Show one run as a tree, with a waterfall, arguments and answers
    Show(show::Args),
    /// Fetch runs from Jaeger, and save each as a file
    Pull(pull::Args),
    /// Save a run under tests/runs, and write a test that replays it
    Test(test::Args),
    /// Compare two runs step by step. Exits with 1 if they differ
    Diff(diff::Args),
    /// Verify that runs are whole. Exits with 1 if one is damaged or there is none, and 2 if the input is unreadable
    Check(check::Args),
    /// Accept a recording that was edited on purpose, and redact more of it if asked
    Seal(seal::Args),
    /// Print the completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::List(args) => args.run(),
            Self::Show(args) => args.run(),
            Self::Pull(args) => args.run(),
            Self::Test(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Seal(args) => args.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "tower-replay", &mut script);
                crate::output::print_bytes(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn outcome_parser() -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(Outcome::ALL.map(Outcome::as_str))
        .try_map(|word| Outcome::ALL.into_iter().find(|outcome| outcome.as_str() == word).ok_or("not an outcome"))
}

fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
