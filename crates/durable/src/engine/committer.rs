//! Group commit: the writes that come in while one transaction is under way all go in the next.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use crate::journal::{Flags, Journal, JournalError, Write};
use crate::retry::until_available;

const MAX_WRITES: usize = 512;

/// The run's flags, or `None` if its lease is lost.
pub(super) type Written = Result<Option<Flags>, JournalError>;

#[derive(Clone)]
pub(crate) struct Committer(mpsc::UnboundedSender<(Write, oneshot::Sender<Written>)>);

impl Committer {
    /// Gives the task to run, which ends with the last handle. Its queue needs no bound, since each run has at most one
    /// write in it.
    pub(crate) fn new(journal: Arc<dyn Journal>) -> (Self, impl Future<Output = ()> + Send) {
        let (sender, mut queue) = mpsc::unbounded_channel::<(Write, oneshot::Sender<Written>)>();
        let task = async move {
            let mut batch = Vec::new();
            while queue.recv_many(&mut batch, MAX_WRITES).await > 0 {
                let (writes, replies): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                if let Ok(flags) = until_available(|| journal.write(&writes)).await {
                    replies.into_iter().zip(flags).for_each(|(reply, flags)| _ = reply.send(Ok(flags)));
                    continue;
                }
                // A write that is refused must not take the others with it.
                for (write, reply) in writes.chunks(1).zip(replies) {
                    _ = reply
                        .send(until_available(|| journal.write(write)).await.map(|mut flags| flags.pop().flatten()));
                }
            }
        };
        (Self(sender), task)
    }

    /// Waits for as long as the journal is unavailable.
    pub(super) async fn write(&self, write: Write) -> Written {
        let (reply, written) = oneshot::channel();
        _ = self.0.send((write, reply));
        written.await.unwrap_or(Ok(None))
    }
}
