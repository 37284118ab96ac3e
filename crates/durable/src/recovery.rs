//! What can be done to a run that has ended badly, through its [`Handle`].

use std::collections::HashMap;

use tower_replay::run::RunId;

use crate::engine::children;
use crate::error::{Cause, Error, check_name};
use crate::handle::Handle;
use crate::history::{Origin, write_list};
use crate::journal::{Control, Created, Message, NewRun, Status};

impl<T> Handle<T> {
    /// Queues a `Failed` run to make its failed undos again, and does the same for its children that are `Failed`. The
    /// run then ends anew: as it would have the first time, or as `Failed` if an undo still fails.
    ///
    /// In a failed undo, the commands that broke run again with their idempotency keys, and the others keep their
    /// answers. If none broke, they all run again. An undo that succeeded is not repeated.
    pub async fn retry_undos(&self) -> Result<(), Error> {
        let (mut next, mut reopenings) = (vec![self.id()], Vec::new());
        while let Some(id) = next.pop() {
            let run = Self::new(self.store.clone(), id);
            let (row, origin, log) = run.history().await?;
            if row.status != Status::Failed {
                return Err(Cause::NotFailed(id, row.status).into());
            }
            let messages = self.store.journal.messages(id, 0).await?;
            let (origin, steps) = log.redo(&origin, &messages, row.result.unwrap_or_default())?;
            reopenings.push((id, Control::Reopen { epoch: row.epoch, origin: origin.text(), steps }));
            let children = children(&*self.store.journal, id).await?;
            next.extend(children.into_iter().filter_map(|(id, status)| (status == Status::Failed).then_some(id)));
        }
        // Children go first, so that a parent finds them at work and waits. One that is unchanged was reopened
        // meanwhile.
        for (id, reopen) in reopenings.into_iter().rev() {
            self.store.notifier.changed(self.store.journal.control(id, &reopen).await?);
        }
        Ok(())
    }

    /// Starts a new run with the key `key`, which has this run's steps up to the one at `path` and goes on live from
    /// there, with new idempotency keys. It gets copies of this run's signals with their keys, and of its data without
    /// the changes that this run made from that step on. Calling it again with the same key gives the same fork.
    ///
    /// Fails if this run, or a child that it started before that step, has not ended. It also fails if:
    ///
    /// - A command or a child from before that step has been undone, and the fork would count on it.
    /// - A command before that step has an undo, and this run has completed or another fork has taken that over.
    /// - The step is inside a retried block.
    pub async fn fork(&self, path: &str, key: &str) -> Result<Self, Error> {
        let (journal, key) = (&self.store.journal, Some(check_name("a run's key", key)?.to_owned()));
        let (row, origin, log) = self.history().await?;
        if !row.status.has_ended() {
            return Err(Cause::NotEnded(row.id).into());
        }
        let (messages, data) = (journal.messages(row.id, 0).await?, journal.data(row.owner, None).await?);
        let endings = messages.iter().filter_map(|message| Some((message.topic.clone(), message.read_ending()?.0)));
        let endings: HashMap<_, _> = endings.collect();
        let (fork, children) = log.fork(&row, &origin, path, messages, data)?;
        let mut fork = NewRun { key, ..fork };
        for (child, step) in children {
            let mut status = endings.get(&Message::child_topic(child)).copied();
            if status.is_none() {
                let ending = self.ending_of(child).await?;
                status = ending.read_ending().map(|(status, _)| status);
                fork.contents.messages.push(ending);
            }
            if matches!(status, Some(Status::Cancelled | Status::Failed)) {
                return Err(Cause::Undone(step).into());
            }
        }

        let created = match journal.run(fork.id).await? {
            Some(earlier) if earlier.key != fork.key => return Err(Cause::Forked(earlier.id).into()),
            Some(earlier) => Created::Held(Box::new(earlier)),
            None => journal.create(&fork).await?,
        };
        let id = match created {
            Created::Held(held) if Origin::read(&held.origin)?.fork_of == Some((row.id, path.to_owned())) => held.id,
            Created::Held(held) => {
                return Err(Cause::KeyReused(held.id, "which is no fork of this run from this step").into());
            }
            Created::New | Created::NoParent => fork.id,
        };
        self.store.notifier.changed([]);
        Ok(Self::new(self.store.clone(), id))
    }

    /// The message of a child that ended too late for this run to get it.
    async fn ending_of(&self, child: RunId) -> Result<Message, Error> {
        let (row, _, mut log) = Self::new(self.store.clone(), child).history().await?;
        if !row.status.has_ended() {
            return Err(Cause::ChildNotEnded(child).into());
        }
        let secrets = write_list(&log.secrets_in(row.result.as_deref().unwrap_or_default()));
        Ok(Message::ending(child, row.status, row.result.as_deref(), secrets.as_deref()))
    }
}
