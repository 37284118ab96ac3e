//! How this crate's own steps reach the run that they are in.

use std::future::{pending, poll_fn};
use std::sync::Arc;

use tower_replay::driver::StepId;
use tower_replay::run::{RunId, printable};
use tower_replay::{DivergenceKind, Fault};

use super::journalled::{Journalled, RUN};
use crate::error::Error;
use crate::history::{Origin, read_list};
use crate::journal::{Effect, Journal, Message};

/// A [builtin](super::BUILTIN) step that is running.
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

    /// Writes an effect that sends a message on `topic`, unless the message is there from before a crash. Gives its
    /// payload.
    pub(crate) async fn ask(self, effect: Effect, topic: String) -> String {
        {
            let state = &mut *self.run.state.lock();
            if state.inbox.oldest(&topic).is_none() {
                state.log.add_effect(effect);
                state.log.ticket();
            }
        }
        Wait { current: &self, topic, is_long: false }.message().await.payload
    }

    /// Takes the next message on `topic` and reads it, or else parks the run and leaves the message. The run may leave
    /// memory meanwhile.
    pub(crate) async fn receive<T>(
        self,
        topic: String,
        read: impl FnOnce(&Message) -> Result<T, Error>,
        advice: &str,
    ) -> T {
        self.run.state.lock().counts.listening += 1;
        let message = Wait { current: &self, topic, is_long: true }.message().await;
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
    is_long: bool,
}

impl Wait<'_> {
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
