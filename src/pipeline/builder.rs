//! Puts a pipeline together.

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;

use futures_util::{Stream, StreamExt, stream};

use super::batch::Batched;
use super::body::{BatchOutput, One, Optional};
use super::engine::outputs;
use super::intake::Intake;
use super::link::{Link, Sift};
use super::pair::{Pair, WithItem};
use super::stage::{Batches, Stage};
use super::then::Then;
use super::worker::{Each, Worker};
use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::fault::StoredError;
use crate::run::{Name, StepKind};

/// Items of type `T` on their way through stages that can fail with `E`. The type `L` is inferred.
///
/// All stages work side by side on the current task, so they may borrow. A stage's closure is flow code, and each item
/// gets a clone of it.
///
/// When a stage fails, no more items are read and no more commands start. Commands in flight finish unless they are
/// [`cancellable`](crate::Command::cancellable), and then the pipeline gives the first error. When the source fails,
/// the items read before go through to the end first.
#[must_use = "a pipeline does nothing until `run`, `reduce`, `collect` or `into_stream` is called"]
pub struct Pipeline<T, E, L> {
    link: L,
    settings: Settings,
    types: PhantomData<fn() -> Result<T, E>>,
}

struct Settings {
    spec: Spec,
    cap: usize,
    stages: u32,
}

impl Settings {
    fn number(&mut self, stage: &mut Stage) {
        stage.position = self.stages;
        self.stages += 1;
    }

    fn around<T, E, L>(self, link: L) -> Pipeline<T, E, L> {
        Pipeline { link, settings: self, types: PhantomData }
    }
}

impl<T, E> Pipeline<T, E, ()> {
    /// Starts from a stream, which is flow code: whatever it takes from outside must come from a
    /// [`source`](crate::Command::source) or from other commands.
    #[track_caller]
    pub fn new<S: Stream<Item = Result<T, E>>>(items: S) -> Pipeline<T, E, impl Link<Item = T, Error = E>> {
        let spec = Spec::new(StepKind::Scope, "pipeline", Role::Harmless);
        Settings { spec, cap: 1024, stages: 0 }.around(Intake::<S, T, E>::new(items))
    }

    /// Starts from items that the flow already has.
    #[track_caller]
    pub fn iter<I: Iterator<Item = T>>(
        items: impl IntoIterator<IntoIter = I>,
    ) -> Pipeline<T, E, impl Link<Item = T, Error = E>> {
        Self::new(stream::iter(items.into_iter().map(|item| Ok(item))))
    }
}

impl<T, E, L: Link<Item = T, Error = E>> Pipeline<T, E, L> {
    /// Names its span. The default is `pipeline`.
    pub fn name(mut self, name: impl Into<Name>) -> Self {
        self.settings.spec.name = name.into();
        self
    }

    /// Reads no further while `cap` items are anywhere in the pipeline. The default is 1,024.
    ///
    /// No item is lost. A batch that cannot fill under the cap starts with the items that it has.
    ///
    /// # Panics
    ///
    /// If `cap` is 0.
    #[track_caller]
    pub fn max_in_flight(mut self, cap: usize) -> Self {
        assert!(cap > 0, "a pipeline's cap must be 1 or more, or no item could ever come in");
        self.settings.cap = cap;
        self
    }

    /// Replaces each item with the result of `work`.
    #[track_caller]
    pub fn stage<U, F, Fut>(
        mut self,
        stage: impl Into<Stage>,
        work: F,
    ) -> Pipeline<U, E, Then<L, impl Worker<T, E, Out = U>, U>>
    where
        F: FnOnce(T) -> Fut + Clone,
        Fut: Future<Output = Result<U, E>>,
    {
        let mut stage = stage.into();
        self.settings.number(&mut stage);
        self.settings.around(Then::new(self.link, Each::<F, T, Fut, _, U, E>::new(stage, One, work)))
    }

    /// Like [`stage`](Self::stage), but leaves out the items for which `work` gives `None`.
    #[track_caller]
    pub fn filter_stage<U, F, Fut>(
        mut self,
        stage: impl Into<Stage>,
        work: F,
    ) -> Pipeline<U, E, impl Link<Item = U, Error = E>>
    where
        F: FnOnce(T) -> Fut + Clone,
        Fut: Future<Output = Result<Option<U>, E>>,
    {
        let mut stage = stage.into();
        self.settings.number(&mut stage);
        let upstream = Then::new(self.link, Each::<F, T, Fut, _, Option<U>, E>::new(stage, Optional, work));
        self.settings.around(Sift { upstream, sift: |kept: Option<U>| kept })
    }

    /// Hands `work` the items in batches, and replaces each item with its [result](BatchOutput).
    ///
    /// If there are more or fewer results than items, the stage fails with an error that says so, made from a
    /// [`Fault`](crate::Fault) whose code is `batch_count`.
    pub fn batch<U, Output, F, Fut>(
        mut self,
        mut batches: Batches,
        work: F,
    ) -> Pipeline<U, E, Then<L, impl Worker<T, E, Out = U>, U>>
    where
        F: FnOnce(Vec<T>) -> Fut + Clone,
        Fut: Future<Output = Result<Output, E>>,
        Output: BatchOutput<Item = U>,
        E: StoredError,
    {
        self.settings.number(&mut batches.stage);
        self.settings.around(Then::new(self.link, Batched::<F, T, Fut, U, E>::new(batches, work)))
    }

    /// Keeps the items for which `keep` holds. It is no stage, and must make no commands.
    pub fn filter(self, mut keep: impl FnMut(&T) -> bool) -> Pipeline<T, E, impl Link<Item = T, Error = E>> {
        self.settings.around(Sift { upstream: self.link, sift: move |item: T| keep(&item).then_some(item) })
    }

    /// Replaces each item with what `change` makes of it. It is no stage, and must make no commands.
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Pipeline<U, E, impl Link<Item = U, Error = E>> {
        self.settings.around(Sift { upstream: self.link, sift: move |item: T| Some(change(item)) })
    }

    /// Runs the pipeline, and gives the number of items that came out.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run(self) -> impl Future<Output = Result<u64, E>> {
        self.reduce(0, |count, _| count + 1)
    }

    /// Runs the pipeline, and gives all the items that came out.
    #[must_use = "futures do nothing unless awaited"]
    pub fn collect(self) -> impl Future<Output = Result<Vec<T>, E>> {
        self.reduce(Vec::new(), |mut items, item| {
            items.push(item);
            items
        })
    }

    /// Runs the pipeline, and folds the items that come out into one value.
    ///
    /// # Errors
    ///
    /// The first error of a stage, or else the source's.
    pub async fn reduce<A>(self, seed: A, mut fold: impl FnMut(A, T) -> A) -> Result<A, E> {
        let mut so_far = Some(seed);
        let sift = |item: T| {
            so_far = so_far.take().map(|value| fold(value, item));
            None::<Infallible>
        };
        let last = Sift { upstream: self.link, sift };
        outputs::<_, Infallible, E>(self.settings.spec, self.settings.cap, last).next().await.transpose()?;
        Ok(so_far.expect("each fold gives the value back"))
    }

    /// The items that come out, and last of all the error if there is one.
    ///
    /// As with any stream, the stages only work while it is polled, and dropping it drops their commands. Slow work on
    /// the items belongs in one more stage.
    #[must_use = "streams do nothing unless polled"]
    pub fn into_stream(self) -> impl Stream<Item = Result<T, E>> + Unpin {
        outputs::<L, T, E>(self.settings.spec, self.settings.cap, self.link)
    }
}

/// What can follow [`stage`](Self::stage) and [`batch`](Self::batch).
impl<T, E, L, W> Pipeline<T, E, Then<L, W, T>> {
    /// Adds a stage that works on a clone of the same item as the last one, at the same time. Gives both results.
    ///
    /// Each has its own limit. The results keep their order unless one of the stages is
    /// [`unordered`](Stage::unordered).
    ///
    /// ```
    /// use tower_replay::Fault;
    /// use tower_replay::pipeline::{Pipeline, Stage};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Fault> {
    /// let products = Pipeline::<_, Fault, _>::iter(["mug", "kettle"])
    ///     .stage(Stage::new("price").limit(20), |name| async move { Ok(name.len() * 100) })
    ///     .beside(Stage::new("stock").limit(5), |name| async move { Ok(name == "mug") })
    ///     .with_item()
    ///     .collect()
    ///     .await?;
    /// assert_eq!(products, [("mug", (300, true)), ("kettle", (600, false))]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "an alias cannot hold `impl Trait`")]
    pub fn beside<In, U, F, Fut>(
        mut self,
        stage: impl Into<Stage>,
        work: F,
    ) -> Pipeline<(T, U), E, Then<L, impl Worker<In, E, Out = (T, U)>, (T, U)>>
    where
        L: Link<Item = In, Error = E>,
        W: Worker<In, E, Out = T>,
        In: Clone,
        F: FnOnce(In) -> Fut + Clone,
        Fut: Future<Output = Result<U, E>>,
    {
        let mut stage = stage.into();
        self.settings.number(&mut stage);
        let both = Pair::<W, _, T, U>::new(self.link.worker, Each::<F, In, Fut, _, U, E>::new(stage, One, work));
        self.settings.around(Then::new(self.link.upstream, both))
    }

    /// Like [`beside`](Self::beside), for a stage that works in [batches](Self::batch).
    #[expect(clippy::type_complexity, reason = "an alias cannot hold `impl Trait`")]
    pub fn batch_beside<In, U, Output, F, Fut>(
        mut self,
        mut batches: Batches,
        work: F,
    ) -> Pipeline<(T, U), E, Then<L, impl Worker<In, E, Out = (T, U)>, (T, U)>>
    where
        L: Link<Item = In, Error = E>,
        W: Worker<In, E, Out = T>,
        In: Clone,
        F: FnOnce(Vec<In>) -> Fut + Clone,
        Fut: Future<Output = Result<Output, E>>,
        Output: BatchOutput<Item = U>,
        E: StoredError,
    {
        self.settings.number(&mut batches.stage);
        let both = Pair::<W, _, T, U>::new(self.link.worker, Batched::<F, In, Fut, U, E>::new(batches, work));
        self.settings.around(Then::new(self.link.upstream, both))
    }

    /// Gives each result of the last stage together with the item that it was made from.
    #[expect(clippy::type_complexity, reason = "an alias cannot hold `impl Trait`")]
    pub fn with_item<In>(self) -> Pipeline<(In, T), E, Then<L, impl Worker<In, E, Out = (In, T)>, (In, T)>>
    where
        L: Link<Item = In, Error = E>,
        W: Worker<In, E, Out = T>,
        In: Clone,
    {
        self.settings.around(Then::new(self.link.upstream, WithItem::<W, In>::new(self.link.worker)))
    }
}

impl<T, E, L> fmt::Debug for Pipeline<T, E, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { spec, cap, stages } = &self.settings;
        f.debug_struct("Pipeline").field("name", &spec.name).field("stages", stages).field("cap", cap).finish()
    }
}
