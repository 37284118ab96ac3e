//! The steps that start another run.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use futures_util::TryFutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::driver::DurableStep;
use tower_replay::resume::durable_command;
use tower_replay::run::RunId;
use tower_replay::{Fault, Retry, SagaError, StoredError, idempotency_key};

use super::builtin::find;
use super::children::Child;
use crate::engine::Current;
use crate::error::{Cause, Error, encode};
use crate::flow::Flow;
use crate::history::{Log, Origin, OwnStep, Verb, derived_id, new_run};
use crate::journal::{Effect, NewRun, Status};
use crate::retry::until_available;
use crate::terms::{Terms, check_held};

/// Starts another run, exactly once, which is cancelled or terminated along with this one. A cancelled run ends only
/// when its children have. A child that an undo starts is part of that undo, and no cancel stops it.
///
/// A child that has completed stands, as a command does. To take it back when this run is undone, give it an undo:
///
/// ```
/// # use tower_replay::{Fault, command, undoable};
/// # use tower_replay_durable::{Flow, child};
/// const SHIP: Flow<u64, String> = Flow::new("ship");
///
/// #[command]
/// async fn recall(parcel: String) -> Result<(), Fault> { Ok(()) }
///
/// async fn order(id: u64) -> Result<String, Fault> {
///     undoable("ship", async move { child(SHIP, &id).await?.result().await }, recall).await
/// }
/// ```
///
/// # Errors
///
/// Outside a durable run.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn child<I: Serialize, T>(
    flow: Flow<I, T>,
    input: &I,
) -> impl Future<Output = Result<Child<T>, Fault>> + use<I, T> {
    launch(flow, input).child()
}

/// Starts another run, exactly once, which has nothing more to do with this one.
///
/// # Errors
///
/// Outside a durable run.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn detach<I: Serialize, T>(flow: Flow<I, T>, input: &I) -> impl Future<Output = Result<RunId, Fault>> + use<I, T> {
    launch(flow, input).detach()
}

/// Sets up a run for the current one to start, with more choices than [`child`] and [`detach`] give.
///
/// ```
/// # use tower_replay::{Fault, Retry};
/// # use tower_replay_durable::{Flow, launch};
/// const SHIP: Flow<u64, String> = Flow::new("ship");
///
/// async fn order(id: u64) -> Result<String, Fault> {
///     launch(SHIP, &id).key(format!("order {id}")).retry(Retry::times(3)).await
/// }
/// ```
pub fn launch<I, T>(flow: Flow<I, T>, input: &I) -> Launch<'_, I, T> {
    Launch { flow, input, terms: Terms::default() }
}

/// A run that a flow is about to start. See [`launch`].
///
/// Each way of starting it does so exactly once. It fails outside a durable run, and if a key is not valid.
#[must_use = "nothing is started until `child`, `retry`, `detach` or `attach` is awaited"]
pub struct Launch<'a, I, T> {
    flow: Flow<I, T>,
    input: &'a I,
    terms: Terms,
}

#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Child,
    Detached,
    Beside(RunId),
}

impl<I: Serialize, T> Launch<'_, I, T> {
    /// Gives the run a key, by which it can be [found](crate::Durable::find).
    ///
    /// A child fails with the code `KeyReused` if another run has the key, unless that is a child which was undone,
    /// of this run or of one that has ended. For other runs, keys work as in [`Durable::start`](crate::Durable::start).
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.terms.key = Some(key.into());
        self
    }

    /// See [`Start::concurrency`](crate::Start::concurrency).
    pub fn concurrency(mut self, key: impl Into<String>, runs: u32) -> Self {
        self.terms.concurrency = Some((key.into(), runs));
        self
    }

    /// See [`Start::deadline`](crate::Start::deadline).
    pub fn deadline(mut self, within: Duration) -> Self {
        self.terms.deadline = Some(within);
        self
    }

    /// Starts it as a [`child`].
    #[track_caller]
    #[must_use = "futures do nothing unless awaited"]
    pub fn child(self) -> impl Future<Output = Result<Child<T>, Fault>> + use<I, T> {
        let flow = self.flow.name;
        self.start(Relation::Child).map_ok(move |id| Child::new(id, flow))
    }

    /// Starts it as a child and gives its [result](Child::result). If it is `Compensated`, another child takes its
    /// place and its key, as `policy` says. One that is cancelled, is terminated or fails an undo is not tried again.
    ///
    /// The commands that a child has not undone keep their idempotency keys in the next.
    #[must_use = "futures do nothing unless awaited"]
    pub async fn retry(self, policy: Retry<Fault>) -> Result<T, Fault>
    where
        T: Serialize + DeserializeOwned,
    {
        let is_final = |fault: &Fault| {
            let is_stopped =
                matches!(fault.code().and_then(Status::from_word), Some(Status::Cancelled | Status::Terminated));
            is_stopped || !SagaError::<Fault>::from_fault(fault.clone()).undo_errors().is_empty()
        };
        // The outer error is retried, and the inner one is not.
        let attempt = || async {
            match (Self { terms: self.terms.clone(), ..self }).child().await {
                Ok(child) => match child.result().await {
                    Err(fault) if !is_final(&fault) => Err(fault),
                    result => Ok(result),
                },
                Err(fault) => Ok(Err(fault)),
            }
        };
        policy.run(attempt).await?
    }

    /// Starts it as [`detach`] does.
    #[track_caller]
    #[must_use = "futures do nothing unless awaited"]
    pub fn detach(self) -> impl Future<Output = Result<RunId, Fault>> + use<I, T> {
        self.start(Relation::Detached)
    }

    /// Starts it as a [side flow](crate::Handle::attach) of `run`. Fails with the code `Ended` or `NotFound` if that
    /// has ended or is not there.
    #[track_caller]
    #[must_use = "futures do nothing unless awaited"]
    pub fn attach(self, run: RunId) -> impl Future<Output = Result<RunId, Fault>> + use<I, T> {
        self.start(Relation::Beside(run))
    }

    #[track_caller]
    fn start(self, relation: Relation) -> impl Future<Output = Result<RunId, Fault>> + use<I, T> {
        let Self { flow, input, terms } = self;
        let name = match relation {
            Relation::Child => OwnStep(Verb::StartChild, flow.name).to_string(),
            Relation::Detached => format!("detach {}", flow.name),
            Relation::Beside(_) => format!("attach {}", flow.name),
        };
        let mut command = durable_command(name, DurableStep::Start);
        if let Relation::Beside(run) = relation {
            command = command.arg("to_run", &run);
        }
        if let Some(key) = &terms.key {
            command = command.arg("run", key);
        }
        let text = encode("the run's input", input);
        command.arg("input", input).run(move || async move {
            let step = Current::step()?;
            // An earlier attempt's run stands, unless it is a child that has left nothing behind.
            let earlier = step.earlier();
            let is_undone = |id| matches!(step.ending_of(id), Some(Status::Compensated | Status::Cancelled));
            if let Some(id) = earlier.filter(|&id| relation != Relation::Child || !is_undone(id)) {
                return Ok(id);
            }
            let is_undo = relation == Relation::Child && step.is_in_undo();
            let secrets_in = |values: &[&String]| {
                let texts = values.iter().copied().chain(terms.keys());
                Vec::from_iter(BTreeSet::from_iter(texts.flat_map(|text| step.secrets_in(text))))
            };
            let run = new_run(flow, text?, Some(step.origin()), is_undo, secrets_in)?;
            let run = terms.apply(run, is_undo)?;
            let run = match relation {
                Relation::Child => NewRun { parent: Some(step.id()), ..in_place_of(&step, earlier, run).await? },
                Relation::Detached => run,
                Relation::Beside(other) => NewRun { parent: Some(other), shares_data: true, ..run },
            };
            if run.key.is_some() || run.shares_data {
                return Ok(try_start(step, run, relation, earlier).await?);
            }
            let id = run.id;
            step.finish_with([Effect::Start(run)]);
            Ok(id)
        })
    }
}

/// Gives a child the idempotency keys of the one whose place it takes: that of an `earlier` attempt, or else one from
/// before this run's undos were retried or this run took another's place.
async fn in_place_of(step: &Current, earlier: Option<RunId>, child: NewRun) -> Result<NewRun, Error> {
    let from_before = || step.origin().redo.as_ref()?.replaced.get(&idempotency_key()).copied();
    let Some(id) = earlier.or_else(from_before) else { return Ok(child) };
    let Some(row) = find(step, id).await? else { return Ok(child) };
    let (origin, steps) = (Origin::read(&row.origin)?, until_available(|| step.journal().steps(id)).await?);
    let keys = Log::read(&origin, &steps, &[])?.keys_for_successor(&origin);
    Ok(NewRun { origin: Origin::read(&child.origin)?.succeeding(keys).text(), ..child })
}

/// Starts a run that the journal may refuse, in place of the child `replaced`.
async fn try_start(step: Current, run: NewRun, relation: Relation, replaced: Option<RunId>) -> Result<RunId, Error> {
    // After a crash the step must find the same reply, and know the run in it for its own.
    let topic = format!(
        "start {} {} {}",
        idempotency_key(),
        step.origin().recorded_as(step.id()),
        replaced.unwrap_or(RunId(0))
    );
    let run = NewRun { id: derived_id(&topic), ..run };
    let reply = step.ask(Effect::TryStart { run: run.clone(), reply: topic.clone() }, topic).await;
    match (reply.parse(), run.parent) {
        (Ok(id), _) if id == run.id => Ok(id),
        (Ok(held), _) if relation == Relation::Child => {
            Err(Cause::KeyReused(held, "and a child needs a key of its own").into())
        }
        (Ok(id), _) => {
            find(&step, id).await?.map_or(Ok(()), |held| check_held(&run, id, held.parent, &held.input)).map(|()| id)
        }
        (Err(_), parent) => {
            let parent = parent.unwrap_or(step.id());
            Err(find(&step, parent).await?.map_or(Cause::NotFound(parent), |_| Cause::Ended(parent)).into())
        }
    }
}

impl<I, T> fmt::Debug for Launch<'_, I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("flow", &self.flow).finish_non_exhaustive()
    }
}
