//! How this crate's own steps reach the run that they are in.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tower_replay::Fault;
use tower_replay::driver::StepId;
use tower_replay::run::RunId;

use super::driver::{Journalled, RUN};
use crate::history::{Origin, Secrets};
use crate::journal::{Effect, Journal};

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

    pub(crate) fn journal(&self) -> &dyn Journal {
        &*self.run.setup.journal
    }

    /// Lists the [secrets](Secrets) in an encoded value, if it has any.
    pub(crate) fn secrets_in(&self, value: &str) -> Option<String> {
        self.run.state.lock().log.secrets_in(value)
    }

    /// The effect that tells a run of the secrets in a value that it gets.
    pub(crate) fn secrets_for(&self, run: RunId, value: &str) -> Option<Effect> {
        self.secrets_in(value).map(|list| Effect::Post(run, Secrets::message(list)))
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
            if !state.inbox.has(&topic) {
                state.log.add_effect(effect);
                state.log.ticket();
            }
        }
        Wait { current: self, topic, is_long: false }.payload().await
    }

    /// Takes the next message on `topic`, and gives its payload. The run may leave memory meanwhile.
    pub(crate) async fn receive(self, topic: String) -> String {
        self.run.state.lock().counts.listening += 1;
        Wait { current: self, topic, is_long: true }.payload().await
    }
}

struct Wait {
    current: Current,
    topic: String,
    is_long: bool,
}

impl Wait {
    async fn payload(self) -> String {
        let Current { run, step } = &self.current;
        poll_fn(|cx| {
            let state = &mut *run.state.lock();
            let taken =
                state.entry(*step).and_then(|entry| Some((entry, state.inbox.take(&self.topic, *step, cx.waker())?)));
            let Some((entry, (number, payload))) = taken else { return Poll::Pending };
            state.log.entries[entry].message = Some(number);
            Poll::Ready(payload)
        })
        .await
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let state = &mut *self.current.run.state.lock();
        state.counts.listening -= usize::from(self.is_long);
        state.inbox.leave(&self.topic, self.current.step);
    }
}
