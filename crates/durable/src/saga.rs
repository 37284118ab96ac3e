//! The saga that a flow runs in.

use tower_replay::{CancelHandle, SagaError};

use crate::engine::in_saga;
use crate::flow::Flow;
use crate::next::Next;

impl<I, T> Flow<I, T> {
    /// Runs `body` in the saga that a worker puts around this flow, so that a test can replay a durable run.
    ///
    /// ```no_run
    /// # use tower_replay::{Fault, Replay, Run};
    /// # use tower_replay_durable::Flow;
    /// # const REFUND: Flow<u64, ()> = Flow::new("refund");
    /// # async fn refund(cents: u64) -> Result<(), Fault> { Ok(()) }
    /// let run = Run::load("tests/runs/refund.json")?;
    /// Replay::of(&run).job(|cents| REFUND.saga(refund(cents)))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use = "futures do nothing unless awaited"]
    pub fn saga<E, F>(self, body: F) -> impl Future<Output = Result<T, SagaError<E>>>
    where
        F: Future<Output = Result<T, E>>,
    {
        in_saga(self.name, CancelHandle::new(), body)
    }

    /// Like [`saga`](Self::saga), for one turn of a [continuing flow](crate::WorkerBuilder::continuing_flow).
    #[must_use = "futures do nothing unless awaited"]
    pub fn turn<E, F>(self, body: F) -> impl Future<Output = Result<Next<I, T>, SagaError<E>>>
    where
        F: Future<Output = Result<Next<I, T>, E>>,
    {
        in_saga(self.name, CancelHandle::new(), body)
    }
}
