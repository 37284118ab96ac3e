//! One module for each subcommand.

mod check;
mod diff;
#[cfg(feature = "journal")]
mod journal;
mod list;
mod pull;
mod review;
mod seal;
mod show;
mod suite;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List the runs in an export
    List(list::Args),
    /// Show one run as a tree, with a waterfall, arguments and answers
    Show(show::Args),
    /// Fetch runs from Jaeger or Tempo, and save each as a file
    Pull(pull::Args),
    /// Save a run under tests/runs, and write a test that replays it
    Test(test::Args),
    /// Keep one run of each route, status and sequence of steps under tests/suite, and write a test that replays them
    Suite(suite::Args),
    /// Go through the differences that the last test run found, and accept those that are meant
    Review(review::Args),
    /// Compare two runs step by step. Exits with 1 if they differ
    Diff(diff::Args),
    /// Verify that runs are whole. Exits with 1 if one is damaged or there is none, and 2 if the input is unreadable
    Check(check::Args),
    /// Accept a recording that was edited on purpose, and redact more of it if asked
    Seal(seal::Args),
    /// Look into a journal of durable runs, and act on them
    #[cfg(feature = "journal")]
    #[command(subcommand)]
    Journal(Box<journal::Command>),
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
            Self::Suite(args) => args.run(),
            Self::Review(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Seal(args) => args.run(),
            #[cfg(feature = "journal")]
            Self::Journal(command) => command.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "tower-replay", &mut script);
                crate::output::print_bytes(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
