use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::answers::Answers;
use super::by_name::chooser::Amendments;
use super::mode::{AfterChange, Amendable, Explore, Strict};
use super::options::Options;
use super::resolver::Resolver;
use crate::driver::ContextValue;
use crate::fault::StoredError;
use crate::hook::Hook;
use crate::run::{Name, Run, Startup};
use crate::schedule::Asked;
use crate::value::Value;

/// Runs a flow again from its recording. No command is run: each gets its recorded answer, in the recorded order.
///
/// Options come first, and the last call, [`service`](Self::service) or [`job`](Self::job), names the code. That code
/// runs on a runtime of its own, with one thread, a paused clock and no I/O driver, so a replay works from `#[test]`
/// and `#[tokio::test]` alike. Its wall clock reads the recording's time, and its entropy is seeded. It may run several
/// times: where the recording has races, and where the code reads the clock, draws entropy or makes a `HashMap`.
///
/// ```
/// use tower_replay::{Fault, Recorder, Replay, command};
///
/// async fn greet(id: u64) -> Result<String, Fault> {
///     let name = command("fetch_name").arg("id", &id).run(|| async { Ok::<_, Fault>("Ada".to_owned()) }).await?;
///     Ok(format!("Hello, {name}"))
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let recorder = Recorder::in_memory();
/// recorder.run("greet", 7, greet).await?;
/// let run = recorder.runs().await?.remove(0);
///
/// let replayed = Replay::of(&run).job(greet)?;
/// assert_eq!(replayed.output().as_deref(), Ok("Hello, Ada"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a replay does nothing until `service` or `job` is called"]
pub struct Replay<M = Strict> {
    pub(super) options: Options,
    mode: PhantomData<M>,
}

impl Replay {
    /// A strict replay: it fails on a different, extra, missing or reordered command, on different arguments, and on
    /// a different response.
    ///
    /// Only a time within its bracket, a fresh UUID and a [`dummy`](Self::dummy) may differ. A value that the recording
    /// cannot check fails the replay until it is [pinned](Self::pin).
    pub fn of(run: &Run) -> Self {
        Self { options: Options::new(run.clone()), mode: PhantomData }
    }

    /// Lines commands up by name, so that the recording can prove a change to the flow.
    ///
    /// Skipped commands and a different response come back as data on [`Replayed`](super::Replayed). It still fails
    /// on a panic, on a command that nothing answers, and on changed arguments that are not
    /// [allowed](Self::allow_args).
    pub fn after_change(self) -> Replay<AfterChange> {
        self.amended(Amendments::default())
    }

    /// Reruns the flow once for each command that succeeded and can fail, with that command breaking on every attempt.
    ///
    /// The result has an [`Explored`](super::Explored) for each, to check. Commands that only an error path makes need
    /// an [`answer`](Self::answer).
    pub fn explore(self) -> Replay<Explore> {
        self.amended(Amendments { exploring: true, ..Amendments::default() })
    }

    fn amended<M>(self, amendments: Amendments) -> Replay<M> {
        Replay { options: Options { amendments: Some(amendments), ..self.options }, mode: PhantomData }
    }
}

impl<M> Replay<M> {
    /// Answers the commands of the service's builder from this [start-up](crate::Recorder::startup), in place of the
    /// one that was loaded with the recording. Any run that was loaded with a start-up stands for that.
    ///
    /// The builder is not under test. Its commands may come in another order and have other arguments, such as another
    /// URL, but a query needs the recorded SQL. The commands of the tasks that it leaves running are never answered.
    pub fn startup(mut self, run: &Run) -> Self {
        let own = || Startup { trace_id: run.trace_id, id: run.id, run: Some(Arc::new(run.clone())) };
        Arc::make_mut(&mut self.options.run).startup = Some(run.startup.clone().unwrap_or_else(own));
        self
    }

    /// Prints the input, each step with its answer and recorded duration, and the ending.
    pub fn narrate(mut self) -> Self {
        self.options.narrate = true;
        self
    }

    /// Warns if the recording's `service.version` is not `version`, such as `env!("CARGO_PKG_VERSION")`.
    pub fn build(mut self, version: impl Into<String>) -> Self {
        self.options.build = Some(version.into());
        self
    }

    /// Compares the list at this place in any order, because it is a set. Give the place as a report does.
    pub fn unordered(mut self, at: impl Into<String>) -> Self {
        self.options.allowances.unordered.push(at.into());
        self
    }

    /// Declares a value from the test's settings, such as an API key, that stands where the live service had a secret.
    ///
    /// It is accepted only for a value that the flow made and redaction hid, and for one such value throughout. So give
    /// each secret a dummy of its own.
    pub fn dummy(mut self, value: impl ToString) -> Self {
        self.options.allowances.dummies.extend(Some(value.to_string()).filter(|value| !value.is_empty()));
        self
    }

    /// Says what the replay must give at a place that the recording cannot check. The report has the line to add.
    ///
    /// This is for a run that is held in memory. `TOWER_REPLAY=pin cargo test` writes the pins of a loaded run to a
    /// file beside it.
    pub fn pin(mut self, place: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.pins.insert(place.into(), value.into());
        self
    }

    /// Does not compare this place, or anything inside it. Give the place as for [`unordered`](Self::unordered).
    ///
    /// It is the last resort, for a value that neither repeats nor can be read in a command.
    pub fn ignore(mut self, at: impl Into<String>) -> Self {
        self.options.allowances.ignored.push(at.into());
        self
    }

    /// Leaves this command unanswered where it is made outside the run, as by a background task, rather than failing.
    pub fn allow_outside(mut self, name: impl Into<Name>) -> Self {
        self.options.outside.push(name.into());
        self
    }

    /// Lets the code create, change and delete files in this folder, such as its logs or `std::env::temp_dir()`.
    ///
    /// It really does so, once for each try.
    pub fn allow_writes(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.permits.folders.push(folder.into());
        self
    }

    /// Lets the code change any file, start programs and use `std::net`, for real.
    ///
    /// Commands are still never run, and tokio still has no I/O driver.
    pub fn allow_side_effects(mut self) -> Self {
        self.options.permits.everything = true;
        self
    }

    /// Replaces a context value, wherever the flow reads it.
    pub fn context<T: ContextValue>(mut self, value: T) -> Self {
        let value = Value::of(&value).unwrap_or_else(|error| Value::omitted(&error.to_string()));
        self.options.context.push((T::NAME, value));
        self
    }

    /// Shows the replay to a hook. It sees each try as a run, and cannot veto.
    pub fn watch(mut self, hook: impl Hook) -> Self {
        self.options.hooks = self.options.hooks.with(hook);
        self
    }

    /// Sets how long the flow may go without a step, in real time, before it counts as stuck. The default is 20
    /// seconds. Under a debugger on Linux there is no limit.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.options.patience = patience;
        self
    }
}

/// For [`after_change`](Replay::after_change) and [`explore`](Replay::explore).
impl<M> Replay<M> {
    /// Answers only those calls of a command that the recording lacks, such as one more turn of a loop. Every other
    /// call keeps its recorded answer. Several answers under one name are given in turn, and the last one repeats.
    ///
    /// A call that stands in place of a recorded one is not new, and fails the replay for its changed arguments.
    pub fn answer_new(mut self, name: impl Into<Name>, output: impl Serialize) -> Self
    where
        M: Amendable,
    {
        let answers = &mut self.options.amendments.get_or_insert_default().for_new_calls;
        *answers = std::mem::take(answers).answer(name, output);
        self
    }

    /// Answers a command, as [`Answers::answer`] does. After a change this overrides **every** recorded answer under
    /// that name, unlike [`answer_new`](Self::answer_new). While exploring it only fills in for the recording.
    pub fn answer(self, name: impl Into<Name>, output: impl Serialize) -> Self
    where
        M: Amendable,
    {
        self.with_answers(|answers| answers.answer(name, output))
    }

    /// Makes a command break, as [`Answers::fail`] does.
    pub fn fail(self, name: impl Into<Name>, error: impl StoredError) -> Self
    where
        M: Amendable,
    {
        self.with_answers(|answers| answers.fail(name, error))
    }

    /// Answers a command from its arguments, as [`Answers::answer_with`] does.
    pub fn answer_with<T: Serialize, E: StoredError>(
        self,
        name: impl Into<Name>,
        make: impl Fn(&Asked) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self
    where
        M: Amendable,
    {
        self.with_answers(|answers| answers.answer_with(name, make))
    }

    /// Asks `resolver`, which may be another run, about the commands that the recording does not answer.
    pub fn resolver(self, resolver: impl Resolver + Clone) -> Self
    where
        M: Amendable,
    {
        self.with_answers(|answers| answers.resolver(resolver))
    }

    /// Gives this command its recorded answer even if its arguments have changed.
    pub fn allow_args(mut self, name: impl Into<Name>) -> Self
    where
        M: Amendable,
    {
        self.options.amendments.get_or_insert_default().allowed.push(name.into());
        self
    }

    fn with_answers(mut self, change: impl FnOnce(Answers) -> Answers) -> Self {
        let answers = &mut self.options.amendments.get_or_insert_default().answers;
        *answers = change(std::mem::take(answers));
        self
    }
}

impl Replay<Explore> {
    /// Sets the error that commands break with. The default is a fault that says `injected failure`.
    pub fn fault(mut self, error: impl StoredError) -> Self {
        self.options.amendments.get_or_insert_default().fault = Some(error.to_fault());
        self
    }
}
