//! Starting a run from outside a flow.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use tower_replay::run::RunId;

use crate::client::Durable;
use crate::error::{Error, encode};
use crate::flow::Flow;
use crate::handle::{Handle, Signal, Store};
use crate::history::new_run;
use crate::journal::{Created, NewRun};
use crate::terms::{Terms, check_held};

impl Durable {
    /// Queues a run of `flow`, unless that flow has a run with this key already. Either way it gives the run.
    ///
    /// The run joins the current trace, and keeps the [context values](tower_replay::with_context) that are set.
    ///
    /// # Errors
    ///
    /// If the key was used with another input, or is empty, over 512 bytes or has a NUL. Also if the input cannot be
    /// stored, or the journal fails; then it is safe to call again.
    pub fn start<I: Serialize, T>(
        &self,
        flow: Flow<I, T>,
        key: &str,
        input: &I,
    ) -> impl Future<Output = Result<Handle<T>, Error>> + use<I, T> {
        self.prepare(flow, key, input).start()
    }

    /// Sets up a run as [`start`](Self::start) would, to start it with limits, with a signal or in a transaction.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower_replay_durable::{Durable, Flow};
    /// const CART: Flow<u64, ()> = Flow::new("cart");
    ///
    /// # async fn add(durable: Durable) -> Result<(), tower_replay_durable::Error> {
    /// let cart = durable.prepare(CART, "cart 7", &7).deadline(Duration::from_secs(3600));
    /// cart.start_with_signal_once("add", "request 1", "a book").await?;
    /// # Ok(()) }
    /// ```
    pub fn prepare<'a, I, T>(&'a self, flow: Flow<I, T>, key: &str, input: &'a I) -> Start<'a, I, T> {
        Start::new(&self.store, flow, key, input)
    }
}

impl<T> Handle<T> {
    /// Starts a side flow, which shares this run's [data](crate::data) and is cancelled or terminated with it. Keys
    /// work as in [`Durable::start`](crate::Durable::start). Fails if this run has ended.
    pub fn attach<I: Serialize, U>(
        &self,
        flow: Flow<I, U>,
        key: &str,
        input: &I,
    ) -> impl Future<Output = Result<Handle<U>, Error>> + use<T, I, U> {
        Start::new(&self.store, flow, key, input).create(Some(self.id()), None)
    }
}

/// A run that is about to be started. See [`Durable::prepare`].
///
/// If the flow has a run with the key already, that run keeps its own limits. Each way of starting fails as
/// [`Durable::start`] does.
#[must_use = "nothing is started until one of the `start` methods is awaited"]
pub struct Start<'a, I, T> {
    pub(crate) store: &'a Store,
    pub(crate) flow: Flow<I, T>,
    pub(crate) input: &'a I,
    pub(crate) terms: Terms,
}

impl<'a, I, T> Start<'a, I, T> {
    fn new(store: &'a Store, flow: Flow<I, T>, key: &str, input: &'a I) -> Self {
        Self { store, flow, input, terms: Terms { key: Some(key.to_owned()), ..Terms::default() } }
    }

    /// Keeps the run queued while `runs` others with this key have begun and not ended, on any worker and of any flow.
    /// Runs take their turns in the order in which they were started.
    pub fn concurrency(mut self, key: impl Into<String>, runs: u32) -> Self {
        self.terms.concurrency = Some((key.into(), runs));
        self
    }

    /// [Cancels](Handle::cancel) the run unless it has ended within this time of being started.
    pub fn deadline(mut self, within: Duration) -> Self {
        self.terms.deadline = Some(within);
        self
    }
}

impl<I: Serialize, T> Start<'_, I, T> {
    /// Queues the run, or finds the one that has its key.
    pub fn start(self) -> impl Future<Output = Result<Handle<T>, Error>> + use<I, T> {
        self.create(None, None)
    }

    /// Queues the run with a [signal](Handle::signal) in one write, or else signals the one that has its key. Fails if
    /// that has ended.
    pub fn start_with_signal<P>(
        self,
        name: &str,
        payload: &P,
    ) -> impl Future<Output = Result<Handle<T>, Error>> + use<I, T, P>
    where
        P: Serialize + ?Sized,
    {
        self.create(None, Some(Signal::new(name, None, payload)))
    }

    /// Like [`start_with_signal`](Self::start_with_signal), with a signal that is [sent once](Handle::signal_once).
    pub fn start_with_signal_once<P>(
        self,
        name: &str,
        key: &str,
        payload: &P,
    ) -> impl Future<Output = Result<Handle<T>, Error>> + use<I, T, P>
    where
        P: Serialize + ?Sized,
    {
        self.create(None, Some(Signal::new(name, Some(key), payload)))
    }

    /// Gives a function that makes the run, under the span and with the context values that are set when it is called.
    pub(crate) fn into_run(self) -> impl FnOnce() -> Result<NewRun, Error> + use<I, T> {
        let Self { flow, terms, input, .. } = self;
        let input = encode("the run's input", input);
        move || terms.apply(new_run(flow, input?, None, false, |_| Vec::new())?, false)
    }

    /// With `beside`, it is a side flow of that run.
    fn create(
        self,
        beside: Option<RunId>,
        signal: Option<Result<Signal, Error>>,
    ) -> impl Future<Output = Result<Handle<T>, Error>> + use<I, T> {
        let (store, run) = (self.store.clone(), self.into_run());
        async move {
            let (mut new, signal) =
                (NewRun { parent: beside, shares_data: beside.is_some(), ..run()? }, signal.transpose()?);
            if let Some(Signal(message, receipt)) = &signal {
                (new.contents.messages, new.contents.receipt) = (vec![message.clone()], receipt.clone());
            }
            match store.journal.create(&new).await? {
                Created::New => {
                    store.notifier.changed([]);
                    Ok(Handle::new(store, new.id))
                }
                Created::Held(held) => {
                    check_held(&new, held.id, held.parent, &held.input)?;
                    let handle = Handle::new(store, held.id);
                    if let Some(signal) = signal {
                        handle.send(signal).await?;
                    }
                    Ok(handle)
                }
                Created::NoParent => Err(Handle::<()>::new(store, beside.unwrap_or(new.id)).why_unchanged().await),
            }
        }
    }
}

impl<I, T> fmt::Debug for Start<'_, I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Start").field("flow", &self.flow).finish_non_exhaustive()
    }
}
