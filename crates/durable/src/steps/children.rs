use std::fmt;
use std::marker::PhantomData;

use futures_util::TryFutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::Fault;
use tower_replay::run::RunId;

use super::builtin::builtin;
use crate::ending::Ending;
use crate::engine::Current;
use crate::error::encode;
use crate::flow::Flow;
use crate::history::{Origin, new_run};
use crate::journal::{Effect, Message, NewRun};

/// Starts another run, exactly once, which is cancelled or terminated along with this one.
///
/// ```
/// # use tower_replay::Fault;
/// # use tower_replay_durable::{Flow, child};
/// const SHIP: Flow<u64, String> = Flow::new("ship");
///
/// async fn order(id: u64) -> Result<String, Fault> {
///     child(SHIP, &id).await?.result().await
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
    let (verb, text) = (if is_child { "start" } else { "detach" }, encode("the run's input", input));
    builtin(format!("{verb} {}", flow.name)).arg("input", input).run(move || async move {
        let step = Current::step()?;
        let run = NewRun { parent: is_child.then(|| step.id()), ..new_run(flow, text?, Some(step.origin()))? };
        let (id, context) = (run.id, Origin::read(&run.origin)?.context);
        let handed = context.values().chain([&run.input]);
        let secrets: Vec<_> = handed.filter_map(|value| step.secrets_for(id, value)).collect();
        step.finish_with([Effect::Start(run)].into_iter().chain(secrets));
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
    /// Waits for the child to end, and gives its output.
    ///
    /// # Errors
    ///
    /// If it does not complete. See [`Ending::into_result`].
    #[track_caller]
    #[must_use = "futures do nothing unless awaited"]
    pub fn result(self) -> impl Future<Output = Result<T, Fault>> {
        builtin(format!("await {}", self.flow)).arg("run", &self.id).cancellable().run(move || async move {
            let payload = Current::step()?.receive(Message::child_topic(self.id)).await;
            let ending = Message::read_ending(&payload).map(|(status, result)| Ending::read(status, result));
            ending.transpose()?.flatten().ok_or_else(|| Fault::new("the child's ending is damaged"))?.into_result()
        })
    }
}

impl<T> fmt::Debug for Child<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("id", &self.id).field("flow", &self.flow).finish()
    }
}
