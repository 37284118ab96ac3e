use std::fmt;
use std::marker::PhantomData;

use futures_util::TryFutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::Fault;
use tower_replay::run::RunId;

use super::builtin::{builtin, wait_for};
use crate::ending::Ending;
use crate::engine::{Current, START, STARTS};
use crate::error::{Cause, encode};
use crate::flow::Flow;
use crate::history::new_run;
use crate::journal::{Effect, Message, NewRun};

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
    start(flow, input, true).map_ok(move |id| Child { id, flow: flow.name, output: PhantomData })
}

/// Starts another run, exactly once, which has nothing more to do with this one.
///
/// # Errors
///
/// Outside a durable run.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn detach<I: Serialize, T>(flow: Flow<I, T>, input: &I) -> impl Future<Output = Result<RunId, Fault>> + use<I, T> {
    start(flow, input, false)
}

#[track_caller]
fn start<I: Serialize, T>(
    flow: Flow<I, T>,
    input: &I,
    is_child: bool,
) -> impl Future<Output = Result<RunId, Fault>> + use<I, T> {
    let (verb, text) = (if is_child { START } else { "detach " }, encode("the run's input", input));
    builtin(format!("{verb}{}", flow.name)).metadata(STARTS, "").arg("input", input).run(move || async move {
        let step = Current::step()?;
        let run =
            new_run(flow, text?, Some(step.origin()), is_child && step.is_in_undo(), |value| step.secrets_in(value))?;
        let (id, parent) = (run.id, is_child.then(|| step.id()));
        step.finish_with([Effect::Start(NewRun { parent, ..run })]);
        Ok(id)
    })
}

/// A run that the current one has [started](child). Dropping this lets it go on.
pub struct Child<T> {
    id: RunId,
    flow: &'static str,
    output: PhantomData<fn() -> T>,
}

impl<T> Child<T> {
    /// The child's id, to [`send`](crate::send) to.
    pub fn id(&self) -> RunId {
        self.id
    }
}

impl<T: Serialize + DeserializeOwned> Child<T> {
    /// Waits for the child to end, and gives its output. An output that is no `T` parks the run.
    ///
    /// # Errors
    ///
    /// If it does not complete. See [`Ending::into_result`].
    #[track_caller]
    #[must_use = "futures do nothing unless awaited"]
    pub fn result(self) -> impl Future<Output = Result<T, Fault>> {
        let topic = Message::child_topic(self.id);
        let wait = wait_for(format!("await {}", self.flow), topic.clone());
        wait.arg("run", &self.id).run(move || async move {
            let read = |message: &Message| {
                let ending = message.read_ending().map(|(status, result)| Ending::read(status, result)).transpose()?;
                Ok(ending.flatten().ok_or(Cause::Unreadable("the child's ending", "it is damaged".to_owned()))?)
            };
            let advice = "Deploy code that reads it, or give the step its output with `Handle::resume_with`.";
            Current::step()?.receive(topic, read, advice).await.into_result()
        })
    }
}

impl<T> fmt::Debug for Child<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("id", &self.id).field("flow", &self.flow).finish()
    }
}
