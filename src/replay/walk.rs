//! Steps through a flow from a test, one command at a time.

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use serde::Serialize;

use super::answers::{Answers, output_of};
use super::error::ReplayError;
use super::replayed::Replayed;
use super::runtime::watchdog::{self, Heartbeat, PATIENCE};
use super::trials::Trials;
use super::unrecorded::unrecorded;
use crate::fault::StoredError;
use crate::run::Answer;
use crate::schedule::{Asked, Divergence, DivergenceKind};

/// Takes a flow's commands one by one, for the test to look at and answer. No command is run.
///
/// Each attempt of a retry is a command of its own, and the branches of a parallel come in the order of their items.
/// Timers do not wait, and `now`, `random` and `uuid` answer themselves.
///
/// ```
/// use tower_replay::{Fault, ReplayError, Walk, command};
///
/// async fn double(id: u64) -> Result<u64, Fault> {
///     let count: u64 = command("count").arg("id", &id).retries(1).run(|| async { Ok::<_, Fault>(0) }).await?;
///     Ok(2 * count)
/// }
///
/// let mut walk = Walk::new(|| double(7));
/// let first = walk.next()?;
/// assert_eq!((&*first.name, first.arg::<u64>("id")), ("count", 7));
/// first.fail(Fault::new("timed out"));
/// walk.next()?.answer(21);
/// assert_eq!(walk.finish()?, Ok(42));
/// # Ok::<(), ReplayError>(())
/// ```
pub struct Walk<T> {
    messages: Receiver<Message<T>>,
    heartbeat: Arc<Heartbeat>,
}

enum Message<T> {
    Asked(Prompt),
    Ended(Result<Replayed<T>, Divergence>),
}

/// A command that a [`Walk`] has come to. It derefs to what was [`Asked`], and the flow waits until it is answered.
#[derive(Debug)]
#[must_use = "the flow fails if its command is not answered"]
pub struct Prompt {
    asked: Asked,
    reply: SyncSender<Answer>,
}

impl<T: Send + 'static> Walk<T> {
    /// Starts the flow.
    pub fn new<Fut: Future<Output = T> + 'static>(flow: impl FnOnce() -> Fut + Send + 'static) -> Self {
        let (send, messages): (Sender<Message<T>>, _) = mpsc::channel();
        let (heartbeat, prompts, ends) = (Arc::new(Heartbeat::default()), send.clone(), send.clone());
        let ask = move |asked: &Asked| {
            let (reply, answer) = mpsc::sync_channel(1);
            asked.role.needs_answer().then_some(())?;
            prompts.send(Message::Asked(Prompt { asked: asked.clone(), reply })).ok()?;
            answer.recv().ok()
        };
        let ((options, mut subject), shared) = (unrecorded(Answers::new().resolver(ask), flow), heartbeat.clone());
        let mut replay = move || Trials::new(&options, &mut subject, &shared).replay();
        if let Err(divergence) = watchdog::start(move || _ = ends.send(Message::Ended(replay()))) {
            _ = send.send(Message::Ended(Err(divergence)));
        }
        Self { messages, heartbeat }
    }

    /// Runs the flow up to its next command. Answer the one before first.
    ///
    /// # Errors
    ///
    /// If the flow ends instead, panics, is stuck, or could not read its last answer.
    #[expect(clippy::should_implement_trait, reason = "running out of commands is an error, not the end of a loop")]
    pub fn next(&mut self) -> Result<Prompt, ReplayError> {
        match self.heartbeat.receive(&self.messages, PATIENCE)? {
            Message::Asked(prompt) => Ok(prompt),
            Message::Ended(ended) => {
                let headline = format!("the flow ended and asks for no more commands, after {:?}", ended?.commands());
                Err(Divergence::new(DivergenceKind::Missing, headline)
                    .advise("Call `finish` to get its output.")
                    .into())
            }
        }
    }

    /// Runs the flow to its end, and gives its output.
    ///
    /// # Errors
    ///
    /// If the flow asks for another command instead, panics, is stuck, or could not read its last answer.
    pub fn finish(self) -> Result<T, ReplayError> {
        match self.heartbeat.receive(&self.messages, PATIENCE)? {
            Message::Ended(ended) => Ok(ended?.into_output()),
            Message::Asked(Prompt { asked, .. }) => {
                let headline = format_args!("the flow has not ended: it asks for `{asked}`");
                Err(Divergence::at(DivergenceKind::Extra, &asked, headline)
                    .advise("Take it with `next`, and answer it.")
                    .into())
            }
        }
    }
}

impl<T> Drop for Walk<T> {
    fn drop(&mut self) {
        self.heartbeat.stop();
    }
}

impl<T> fmt::Debug for Walk<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Walk").finish_non_exhaustive()
    }
}

impl Prompt {
    /// Gives the command this output.
    pub fn answer(self, output: impl Serialize) {
        _ = self.reply.send(output_of(&output));
    }

    /// Makes the command break with this error.
    pub fn fail(self, error: impl StoredError) {
        _ = self.reply.send(Answer::Fault(error.to_fault()));
    }
}

impl std::ops::Deref for Prompt {
    type Target = Asked;

    fn deref(&self) -> &Asked {
        &self.asked
    }
}
