//! The subcommands for a journal of durable runs. None of them creates or migrates one.

mod act;
mod health;
mod list;
mod privacy;
mod show;
mod target;

use std::process::ExitCode;

use anyhow::Result;
use tower_replay_durable::{Error, ErrorKind};

use self::target::{NoRun, Target};
use crate::output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List runs, newest first
    List(list::Args),
    /// Show a run with its steps so far, and why it is parked
    Show(show::Show),
    /// Save a run, finished or not, as a recording for a test
    Export(show::Export),
    /// Send a run a signal
    Signal(act::Signal),
    /// Ask a run and its children to stop, and to undo what they have done
    Cancel(Target),
    /// End a run and its children at once, with no undos
    Terminate(Target),
    /// Queue a parked run, to try again
    Resume(act::Resume),
    /// Have a failed run make its failed undos again
    RetryUndos(Target),
    /// Start a new run that has an ended run's steps up to one of them, and print its id
    Fork(act::Fork),
    /// Count runs and events, and say how long the oldest have waited
    Health(health::Health),
    /// List the events that are set aside, send one again, or delete it
    Events(health::Events),
}

impl Command {
    pub(super) fn run(self) -> Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let is_about_run = |error: &Error| !matches!(error.kind(), ErrorKind::Journal | ErrorKind::Invalid);
        match runtime.block_on(self.act()) {
            Err(error) if error.is::<NoRun>() || error.downcast_ref().is_some_and(is_about_run) => {
                output::error(error);
                Ok(ExitCode::FAILURE)
            }
            done => done.map(|()| ExitCode::SUCCESS),
        }
    }

    async fn act(self) -> Result<()> {
        match self {
            Self::List(args) => args.run().await,
            Self::Show(args) => args.run().await,
            Self::Export(args) => args.run().await,
            Self::Signal(args) => args.run().await,
            Self::Cancel(target) => Ok(target.open().await?.cancel().await?),
            Self::Terminate(target) => Ok(target.open().await?.terminate().await?),
            Self::Resume(args) => args.run().await,
            Self::RetryUndos(target) => Ok(target.open().await?.retry_undos().await?),
            Self::Fork(args) => args.run().await,
            Self::Health(args) => args.run().await,
            Self::Events(args) => args.run().await,
        }
    }
}
