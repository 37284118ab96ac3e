use tower_replay::driver::DurableStep;
use tower_replay::resume::durable_command;
use tower_replay::run::{Name, RunId};
use tower_replay::{Command, Fault};

use crate::engine::Current;
use crate::error::Error;
use crate::history::{OwnStep, Verb};
use crate::journal::RunRow;
use crate::retry::until_available;

#[track_caller]
pub(super) fn builtin(name: impl Into<Name>) -> Command {
    durable_command(name, DurableStep::Other)
}

#[track_caller]
pub(super) fn own_step(verb: Verb, subject: &str) -> Command {
    builtin(OwnStep(verb, subject).to_string())
}

/// A wait for the message with this topic.
#[track_caller]
pub(super) fn wait_for(name: impl Into<Name>, topic: String) -> Command {
    durable_command(name, DurableStep::Receive(topic))
}

pub(super) async fn find(step: &Current, run: RunId) -> Result<Option<RunRow>, Error> {
    Ok(until_available(|| step.journal().run(run)).await?)
}

/// The id of the current run, for others to [`send`](crate::send) to.
///
/// # Errors
///
/// Outside a durable run.
#[track_caller]
pub fn run_id() -> Result<RunId, Fault> {
    builtin("run_id").run_sync(|| Current::step().map(|step| step.id()))
}
