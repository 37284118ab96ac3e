use std::fmt;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::Fault;
use tower_replay::run::RunId;

use super::builtin::{builtin, find, wait_for};
use crate::ending::Ending;
use crate::engine::Current;
use crate::error::{Cause, Error};
use crate::journal::{Effect, Message};

/// [Cancels](crate::Handle::cancel) another run, exactly once, and does not wait for it. A run that has ended ignores
/// it.
///
/// # Errors
///
/// If there is no such run, or outside a durable run.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn cancel(run: RunId) -> impl Future<Output = Result<(), Fault>> {
    builtin("cancel").arg("run", &run).run(move || async move {
        let step = Current::step()?;
        find(&step, run).await?.ok_or(Error::from(Cause::NotFound(run)))?;
        step.finish_with([Effect::Cancel(run)]);
        Ok(())
    })
}

/// A run that the current one has [started](crate::child). Dropping this lets it go on.
pub struct Child<T> {
    id: RunId,
    flow: &'static str,
    output: PhantomData<fn() -> T>,
}

impl<T> Child<T> {
    pub(super) fn new(id: RunId, flow: &'static str) -> Self {
        Self { id, flow, output: PhantomData }
    }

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
            Current::step()?.ending(topic, read).await.into_result()
        })
    }
}

impl<T> fmt::Debug for Child<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("id", &self.id).field("flow", &self.flow).finish()
    }
}
