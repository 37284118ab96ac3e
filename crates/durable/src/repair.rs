//! What can be done to a parked run through its [`Handle`].

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep};
use tower_replay::Value;

use crate::error::{Cause, Error, ErrorKind, encode};
use crate::handle::Handle;
use crate::history::Log;
use crate::journal::{Control, Status};
use crate::steps::signal_topic;

/// Longer than a worker takes to find that it cannot help a parked run.
const TRIAL: Duration = Duration::from_secs(60);

impl<T> Handle<T> {
    /// Queues a parked run, to try again. A run that a worker has picked up by itself counts as resumed.
    pub async fn resume(&self) -> Result<(), Error> {
        match self.control(Control::Resume(Vec::new())).await {
            Err(error) if error.kind() == ErrorKind::Journal || !self.row().await?.was_parked => Err(error),
            _ => Ok(()),
        }
    }

    /// Like [`resume`](Self::resume), but first sets the output of the command at `path`, as the report names it. Use
    /// it where the journal could not store an output, or the flow can no longer read one.
    pub fn resume_with<O>(&self, path: &str, output: &O) -> impl Future<Output = Result<(), Error>> + use<'_, T, O>
    where
        O: Serialize + ?Sized,
    {
        let (path, output) = (path.to_owned(), encode("the output", output));
        async move { self.resume_with_value(&path, &Value::from_encoded(output?)).await }
    }

    /// Like [`resume_with`](Self::resume_with), for a tool that has the output encoded and does not know its type.
    pub async fn resume_with_value(&self, path: &str, output: &Value) -> Result<(), Error> {
        loop {
            let amendment = self.parked_log().await?.amendment(path, output.clone())?;
            if self.repair(Control::Resume(vec![amendment])).await? {
                return Ok(());
            }
        }
    }

    /// Like [`resume`](Self::resume), but first drops the oldest signal of this name that the run has not received. Use
    /// it for a signal that the flow cannot read.
    pub async fn drop_signal(&self, name: &str) -> Result<(), Error> {
        let topic = signal_topic(name)?;
        loop {
            let taken: HashSet<_> = self.parked_log().await?.taken_messages().collect();
            let mut messages = self.store.journal.messages(self.id(), 0).await?.into_iter().zip(0..);
            let oldest = messages.find(|(message, number)| message.topic == topic && !taken.contains(number));
            let (_, number) = oldest.ok_or_else(|| Cause::NoSignal(name.to_owned()))?;
            if self.repair(Control::Discard(number)).await? {
                return Ok(());
            }
        }
    }

    /// The steps of the run, which must be parked. A worker that has just started may be trying it, so this waits for
    /// that worker to park it again.
    async fn parked_log(&self) -> Result<Log, Error> {
        let began = Instant::now();
        loop {
            let row = self.row().await?;
            match row.status {
                Status::Parked => return Ok(self.history().await?.2),
                Status::Running if row.was_parked && began.elapsed() < TRIAL => sleep(Duration::from_millis(20)).await,
                _ => return Err(self.why_unchanged().await),
            }
        }
    }

    /// Says whether the run was still parked.
    async fn repair(&self, control: Control) -> Result<bool, Error> {
        match self.control(control).await {
            Err(error) if error.kind() == ErrorKind::Journal => Err(error),
            result => Ok(result.is_ok()),
        }
    }
}
