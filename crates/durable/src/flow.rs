use std::fmt;
use std::marker::PhantomData;

use crate::error::is_name;

pub(crate) const DEFAULT_QUEUE: &str = "default";

/// The name of a durable flow that takes an `I` and gives a `T`. A [worker](crate::WorkerBuilder::flow) supplies the
/// code, so whoever only starts runs needs none.
///
/// ```
/// use tower_replay_durable::Flow;
///
/// const RESIZE: Flow<String, u64> = Flow::new("resize").on_queue("images");
/// ```
#[must_use]
pub struct Flow<I, T> {
    pub(crate) name: &'static str,
    pub(crate) queue: &'static str,
    types: PhantomData<fn(I) -> T>,
}

impl<I, T> Flow<I, T> {
    /// A flow whose runs go to the queue `default`.
    ///
    /// # Panics
    ///
    /// If `name` is empty, is over 512 bytes or has a NUL.
    #[track_caller]
    pub const fn new(name: &'static str) -> Self {
        assert!(is_name(name), "a flow's name must have from 1 to 512 bytes, and no NUL");
        Self { name, queue: DEFAULT_QUEUE, types: PhantomData }
    }

    /// The same flow, whose runs go only to workers on [this queue](crate::WorkerBuilder::queue).
    ///
    /// # Panics
    ///
    /// If `queue` is empty, is over 512 bytes or has a NUL.
    #[track_caller]
    pub const fn on_queue(self, queue: &'static str) -> Self {
        assert!(is_name(queue), "a queue's name must have from 1 to 512 bytes, and no NUL");
        Self { queue, ..self }
    }

    /// Its name.
    pub const fn name(self) -> &'static str {
        self.name
    }
}

impl<I, T> Clone for Flow<I, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, T> Copy for Flow<I, T> {}

impl<I, T> fmt::Debug for Flow<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").field("name", &self.name).field("queue", &self.queue).finish()
    }
}
