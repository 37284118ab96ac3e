use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::run::RunId;
use tower_replay::{Recorder, Run, Value};

use crate::ending::Ending;
use crate::error::{Cause, Error, check_name, is_name};
use crate::history::{Log, Origin};
use crate::journal::{Control, Journal, Message, Posted, Receipt, RunRow, Status};
use crate::notify::Notifier;
use crate::once::digest;
use crate::retry::until_available;
use crate::steps::{signal_message, signal_topic};

/// A journal, and what goes with it in this process.
#[derive(Clone)]
pub(crate) struct Store {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) notifier: Arc<Notifier>,
    pub(crate) recorder: Option<Recorder>,
}

/// A signal from outside, with a receipt if it has a key.
pub(crate) struct Signal(pub(crate) Message, pub(crate) Option<Receipt>);

impl Signal {
    pub(crate) fn new<P: Serialize + ?Sized>(name: &str, key: Option<&str>, payload: &P) -> Result<Self, Error> {
        Self::keyed(name, key, signal_message(name, payload)?)
    }

    fn keyed(name: &str, key: Option<&str>, message: Message) -> Result<Self, Error> {
        let receipt = key.map(|key| check_name("a signal's key", key)).transpose()?.map(|key| Receipt {
            key: digest(&[name.as_bytes(), key.as_bytes()]),
            fingerprint: Value::from_encoded(&*message.payload).fingerprint().to_string(),
        });
        Ok(Self(message, receipt))
    }
}

/// A run whose flow gives a `T`. It works from any process that has the journal, and dropping it changes nothing.
///
/// Every method fails if the journal does, or has no such run.
pub struct Handle<T> {
    pub(crate) store: Store,
    id: RunId,
    output: PhantomData<fn() -> T>,
}

impl<T> Handle<T> {
    pub(crate) fn new(store: Store, id: RunId) -> Self {
        Self { store, id, output: PhantomData }
    }

    /// The run's id, which is also that of its span until it continues as new or its undos are retried.
    pub fn id(&self) -> RunId {
        self.id
    }

    /// Where the run stands.
    pub async fn status(&self) -> Result<Status, Error> {
        Ok(self.row().await?.status)
    }

    /// The run's [data](crate::data).
    pub async fn data(&self) -> Result<BTreeMap<String, Value>, Error> {
        let data = self.store.journal.data(self.row().await?.owner, None).await?;
        // The first revision of the journal has entries of its own, whose names are too long to be a flow's.
        let entries = data.into_iter().filter(|(name, _)| is_name(name));
        Ok(entries.map(|(name, datum)| (name, Value::from_encoded(datum.value))).collect())
    }

    /// The run so far, with its real values.
    pub async fn recording(&self) -> Result<Run, Error> {
        let (row, origin, log) = self.history().await?;
        Ok(log.recording(&row, &origin))
    }

    /// Sends a signal, which is kept until the flow [receives](crate::receive) it. Fails if the run has ended.
    pub fn signal<P>(&self, name: &str, payload: &P) -> impl Future<Output = Result<(), Error>> + use<'_, T, P>
    where
        P: Serialize + ?Sized,
    {
        let signal = Signal::new(name, None, payload);
        async { self.send(signal?).await }
    }

    /// Like [`signal`](Self::signal), but sends nothing if the run has had a signal with this name and `key`, even if
    /// it has ended since. So a request that is retried delivers it once. Fails if that signal had another payload.
    pub fn signal_once<P>(
        &self,
        name: &str,
        key: &str,
        payload: &P,
    ) -> impl Future<Output = Result<(), Error>> + use<'_, T, P>
    where
        P: Serialize + ?Sized,
    {
        let signal = Signal::new(name, Some(key), payload);
        async { self.send(signal?).await }
    }

    /// Like [`signal`](Self::signal), or with a key [`signal_once`](Self::signal_once), for a tool that has the payload
    /// encoded and does not know its type.
    pub async fn signal_value(&self, name: &str, key: Option<&str>, payload: &Value) -> Result<(), Error> {
        self.send(Signal::keyed(name, key, Message::new(signal_topic(name)?, payload.as_str().to_owned()))?).await
    }

    /// Asks the run and its children to stop: commands in flight finish, and the undos run. The run ends only
    /// when its children have. Fails if it has ended.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.control(Control::Cancel).await.map(drop)
    }

    /// Ends the run and its children at once, with no undos. Fails if it has ended, unless as `Failed`: that is how to
    /// dismiss a run that has been put right by hand.
    pub async fn terminate(&self) -> Result<(), Error> {
        let Some(recorder) = &self.store.recorder else { return self.control(Control::Terminate).await.map(drop) };
        let was_exported = self.status().await? == Status::Failed;
        let terminated = self.control(Control::Terminate).await?;
        for id in terminated.into_iter().filter(|&id| !(was_exported && id == self.id)) {
            match Self::new(self.store.clone(), id).history().await {
                Ok((row, origin, log)) => {
                    recorder
                        .submit(log.recording(&row, &origin), recorder.samples(origin.trace, origin.parent_sampled()));
                }
                Err(error) => tracing::warn!(run = %id, kind = ?error.kind(), "a terminated run was not exported"),
            }
        }
        Ok(())
    }

    /// The run as it is [listed](crate::Durable::list), with its times and real values.
    pub async fn row(&self) -> Result<RunRow, Error> {
        Ok(self.store.journal.run(self.id).await?.ok_or(Cause::NotFound(self.id))?)
    }

    pub(crate) async fn history(&self) -> Result<(RunRow, Origin, Log), Error> {
        let journal = &self.store.journal;
        let mut before = self.row().await?;
        loop {
            let (steps, messages) = (journal.steps(self.id).await?, journal.messages(self.id, 0).await?);
            // A run gets another origin when its steps are replaced, as when it continues as new.
            let after = self.row().await?;
            if after.origin == before.origin {
                let origin = Origin::read(&before.origin)?;
                let log = Log::read(&origin, &steps, &messages)?;
                return Ok((before, origin, log));
            }
            before = after;
        }
    }

    pub(crate) async fn send(&self, Signal(message, receipt): Signal) -> Result<(), Error> {
        let Some(receipt) = receipt else { return self.control(Control::Post(message)).await.map(drop) };
        match self.store.journal.post_once(self.id, &message, &receipt).await? {
            Posted::New => self.store.notifier.changed([self.id]),
            Posted::Held(fingerprint) if fingerprint == receipt.fingerprint => {}
            Posted::Held(_) => return Err(Cause::SignalKeyReused(self.id).into()),
            Posted::NoRun => return Err(self.why_unchanged().await),
        }
        Ok(())
    }

    pub(crate) async fn control(&self, control: Control) -> Result<Vec<RunId>, Error> {
        let changed = self.store.journal.control(self.id, &control).await?;
        self.store.notifier.changed(changed.iter().copied());
        if changed.is_empty() { Err(self.why_unchanged().await) } else { Ok(changed) }
    }

    pub(crate) async fn why_unchanged(&self) -> Error {
        match self.status().await {
            Ok(status) if status.has_ended() => Cause::Ended(self.id).into(),
            Ok(_) => Cause::NotParked(self.id).into(),
            Err(error) => error,
        }
    }
}

impl<T: DeserializeOwned> Handle<T> {
    /// Waits for the run to end, and for the journal while that is unavailable. Fails with its report if the run is
    /// [parked](crate::ErrorKind::Parked).
    pub async fn ending(&self) -> Result<Ending<T>, Error> {
        let (mut channel, mut pause) = (self.store.notifier.listen(self.id), Duration::from_millis(20));
        loop {
            let row = until_available(|| self.store.journal.run(self.id)).await?;
            if let Some(ending) = Self::read(row.ok_or(Cause::NotFound(self.id))?)? {
                return Ok(ending);
            }
            _ = tokio::time::timeout(pause, channel.changed()).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    /// Like [`ending`](Self::ending), but gives `None` rather than wait.
    pub async fn try_ending(&self) -> Result<Option<Ending<T>>, Error> {
        Self::read(self.row().await?)
    }

    fn read(row: RunRow) -> Result<Option<Ending<T>>, Error> {
        match (row.status, row.result.unwrap_or_default()) {
            (Status::Parked, report) => Err(Cause::Parked(row.id, report).into()),
            (status, result) => Ending::read(status, &result),
        }
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self::new(self.store.clone(), self.id)
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.id).finish()
    }
}
