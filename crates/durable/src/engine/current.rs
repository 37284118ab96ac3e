//! How this crate's own steps reach the run that they are in.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::Poll;

use serde::de::DeserializeOwned;
use tower_replay::driver::StepId;
use tower_replay::run::{RunId, printable};
use tower_replay::{DivergenceKind, Fault, idempotency_key};

use super::journalled::{Journalled, RUN};
use super::live::AMEND;
use crate::error::Error;
use crate::history::{Origin, read_list};
use crate::journal::{Effect, Journal, Message, Status};

/// One of this crate's own steps, while it is running.
pub(crate) struct Current {
    run: Arc<Journalled>,
    step: StepId,
}

impl Current {
    /// Call it first thing in the step's closure.
    pub(crate) fn step() -> Result<Self, Fault> {
        let step = RUN.try_with(|run| Some(Self { step: run.state.lock().starting.take()?, run: run.clone() }));
        let misplaced = || Fault::new("this step needs a durable run, and belongs in its flow, not inside a command");
        step.ok().flatten().ok_or_else(misplaced)
    }

    pub(crate) fn id(&self) -> RunId {
        self.run.id
    }

    /// The step's number in the journal. Unlike its idempotency key, no other attempt has the same.
    pub(crate) fn number(&self) -> usize {
        self.run.state.lock().entry(self.step).unwrap_or_default()
    }

    /// Marks the step as one whose effect happens once, and gives its output if an earlier attempt of a block has made
    /// it.
    pub(crate) fn earlier<T: DeserializeOwned>(&self) -> Option<T> {
        let (key, state) = (idempotency_key(), &mut *self.run.state.lock());
        let entry = state.entry(self.step)?;
        state.log.entries[entry].once = Some(key);
        state.log.output_with(key)?.to().ok()
    }

    /// Whether the run has a message on `topic`, read or not.
    pub(crate) fn has_heard(&self, topic: &str) -> bool {
        self.run.state.lock().inbox.last(topic).is_some()
    }

    /// How a child has ended, if the run has heard.
    pub(crate) fn ending_of(&self, child: RunId) -> Option<Status> {
        let inbox = &self.run.state.lock().inbox;
        Some(inbox.get(inbox.last(&Message::child_topic(child))?)?.0.read_ending()?.0)
    }

    pub(crate) fn owner(&self) -> RunId {
        self.run.owner
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.run.origin
    }

    /// Whether the step is part of an undo, in this run or in one that it does an undo's work for.
    pub(crate) fn is_in_undo(&self) -> bool {
        let state = self.run.state.lock();
        self.run.origin.is_undo || state.entry(self.step).is_some_and(|entry| state.is_in_undo(entry))
    }

    pub(crate) fn journal(&self) -> &dyn Journal {
        &*self.run.setup.journal
    }

    /// The marked secrets in an encoded value that is about to leave the run.
    pub(crate) fn secrets_in(&self, value: &str) -> Vec<String> {
        self.run.state.lock().log.secrets_in(value)
    }

    /// The step's answer holds these secrets, which another run has marked.
    pub(crate) fn keep_secrets(&self, secrets: Vec<String>) {
        let state = &mut *self.run.state.lock();
        if let Some(entry) = state.entry(self.step) {
            state.log.entries[entry].secrets = secrets;
        }
    }

    /// Parks the run because the step cannot read what it got. The step stays open, to run again under other code.
    pub(crate) async fn park<T>(self, error: Error, advice: &str) -> T {
        let why = format!("got a value that does not read as its type\n  {}", printable(&error.to_string()));
        self.run.state.lock().park_at(self.step, DivergenceKind::Unreadable, &why, advice);
        pending().await
    }

    /// The step must end without waiting again, so that its effects and its answer are in one write.
    pub(crate) fn finish_with(self, effects: impl IntoIterator<Item = Effect>) {
        let state = &mut *self.run.state.lock();
        effects.into_iter().for_each(|effect| state.log.add_effect(effect));
    }

    /// Writes an effect that sends a message on `topic`, unless the message is there from before a crash or from an
    /// earlier attempt. Gives its payload.
    pub(crate) async fn ask(&self, effect: Effect, topic: String) -> String {
        {
            let state = &mut *self.run.state.lock();
            if !state.inbox.reread(&topic) {
                state.log.add_effect(effect);
                state.log.ticket();
            }
        }
        Wait::new(self, topic, false).message().await.payload
    }

    /// Takes the next signal on `topic` and [reads](Self::read) it. Gives `None` if a cancel ends the wait.
    pub(crate) async fn signal<T>(self, topic: String, read: impl FnOnce(&Message) -> Result<T, Error>) -> Option<T> {
        let message = Wait::new(&self, topic, true).unless_cancelled().await?;
        Some(self.read(message, read, "Deploy code that reads it, or drop it with `Handle::drop_signal`.").await)
    }

    /// Waits for a child's ending on `topic`, which an earlier attempt may have seen too, and [reads](Self::read) it.
    pub(crate) async fn ending<T>(self, topic: String, read: impl FnOnce(&Message) -> Result<T, Error>) -> T {
        self.run.state.lock().inbox.reread(&topic);
        let message = Wait::new(&self, topic, true).message().await;
        self.read(message, read, AMEND).await
    }

    /// Reads a message, or else parks the run and leaves the message.
    async fn read<T>(self, message: Message, read: impl FnOnce(&Message) -> Result<T, Error>, advice: &str) -> T {
        self.keep_secrets(read_list(message.secrets.as_deref()));
        let error = match read(&message) {
            Ok(value) => return value,
            Err(error) => error,
        };
        self.park(error, advice).await
    }
}

struct Wait<'a> {
    current: &'a Current,
    topic: String,
    /// The run may leave memory meanwhile.
    is_long: bool,
}

impl<'a> Wait<'a> {
    fn new(current: &'a Current, topic: String, is_long: bool) -> Self {
        current.run.state.lock().counts.listening += usize::from(is_long);
        Self { current, topic, is_long }
    }

    async fn unless_cancelled(self) -> Option<Message> {
        let Current { run, step } = self.current;
        poll_fn(|cx| {
            let state = &mut *run.state.lock();
            match state.poll_message(*step, &self.topic, cx) {
                Poll::Pending if state.entry(*step).is_some_and(|wait| state.cancel_ends_wait(wait)) => {
                    Poll::Ready(None)
                }
                poll => poll.map(Some),
            }
        })
        .await
    }

    async fn message(self) -> Message {
        let Current { run, step } = self.current;
        poll_fn(|cx| run.state.lock().poll_message(*step, &self.topic, cx)).await
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let state = &mut *self.current.run.state.lock();
        state.counts.listening -= usize::from(self.is_long);
        state.inbox.leave(&self.topic, self.current.step);
    }
}
