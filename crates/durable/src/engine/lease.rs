//! A worker's hold on one run, through which all of that run's writes go, one at a time.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;
use tower_replay::run::RunId;

use super::committer::{Committer, Written};
use super::setup::Setup;
use crate::history::Take;
use crate::journal::{Effect, Journal, JournalError, Message, RunRow, Then, Write};
use crate::retry::until_available;

/// What came back from a write.
pub(super) struct News {
    pub(super) cancelled: bool,
    /// The messages that the run did not have.
    pub(super) messages: Vec<Message>,
}

/// `None` if the lease is lost.
pub(super) type Reply = Result<Option<News>, JournalError>;

/// Reads no further than the flags have counted. A later message may be a child's answer to a cancel that those flags
/// do not show yet.
pub(super) async fn read_messages(
    journal: &dyn Journal,
    run: RunId,
    numbers: Range<u64>,
) -> Result<Vec<Message>, JournalError> {
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    let mut messages = until_available(|| journal.messages(run, numbers.start)).await?;
    messages.truncate((numbers.end - numbers.start) as usize);
    Ok(messages)
}

pub(super) struct Lease {
    setup: Arc<Setup>,
    committer: Committer,
    run: RunId,
    epoch: u64,
    writes: u64,
    renewed: Instant,
    /// See [`Write::is_sound`].
    pub(super) is_sound: bool,
    /// The number of the first write that said so.
    first_sound: Option<u64>,
    in_flight: Option<BoxFuture<'static, Reply>>,
}

impl Lease {
    pub(super) fn new(setup: Arc<Setup>, committer: Committer, row: &RunRow) -> Self {
        Self {
            setup,
            committer,
            run: row.id,
            epoch: row.epoch,
            writes: 0,
            renewed: Instant::now(),
            is_sound: false,
            first_sound: None,
            in_flight: None,
        }
    }

    /// When to write even if there is nothing to say, to renew the lease and hear the news.
    pub(super) fn heartbeat(&self) -> Instant {
        self.renewed + (self.setup.lease / 3).min(Duration::from_secs(1))
    }

    /// Whether the journal knows that the run [is sound](Write::is_sound).
    pub(super) fn is_cleared(&self) -> bool {
        self.first_sound.is_some_and(|first| first < self.writes || !self.is_writing())
    }

    pub(super) fn is_writing(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Begins a write for a run that has `mail` messages, or with `None` wants none.
    pub(super) fn write(&mut self, take: Take, mail: Option<u64>) {
        let (written, journal, run) = (self.send(take, Then::Continue), self.setup.journal.clone(), self.run);
        let reply = async move {
            let Some(flags) = written.await? else { return Ok(None) };
            let messages = match mail.filter(|&mail| flags.mail > mail) {
                Some(mail) => read_messages(&*journal, run, mail..flags.mail).await?,
                None => Vec::new(),
            };
            Ok(Some(News { cancelled: flags.cancelled, messages }))
        };
        self.in_flight = Some(reply.boxed());
    }

    /// Waits for the write in flight, or for ever if there is none. It may be dropped and called again.
    pub(super) async fn reply(&mut self) -> Reply {
        let Some(write) = &mut self.in_flight else { return std::future::pending().await };
        let reply = write.await;
        self.in_flight = None;
        reply
    }

    /// Keeps the lease while `work` is done. Gives `None` if it is lost.
    ///
    /// `work` goes on during a renewal, since it may hold the connection that the renewal waits for.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        let done = loop {
            let (heartbeat, is_writing) = (self.heartbeat(), self.is_writing());
            tokio::select! {
                done = &mut work => break done,
                reply = self.reply() => drop(reply.ok()??),
                () = tokio::time::sleep_until(heartbeat), if !is_writing => self.write(Take::default(), None),
            }
        };
        if self.is_writing() {
            self.reply().await.ok()??;
        }
        Some(done)
    }

    /// Makes the last write, which gives up the lease. Says whether it was still held.
    pub(super) async fn end(&mut self, take: Take, then: Then) -> Result<bool, JournalError> {
        if self.is_writing() && self.reply().await?.is_none() {
            return Ok(false);
        }
        Ok(self.send(Take { provisional: false, ..take }, then).await?.is_some())
    }

    fn send(&mut self, take: Take, then: Then) -> impl Future<Output = Written> + use<> {
        (self.writes, self.renewed) = (self.writes + 1, Instant::now());
        let Take { steps, effects, provisional } = take;
        let touched = |effect: &Effect| match effect {
            Effect::Post(run, _) | Effect::Cancel(run) => Some(*run),
            Effect::Start(new) | Effect::TryStart { run: new, .. } => Some(new.id),
            Effect::Set { .. } | Effect::Increment { .. } => None,
        };
        let touched: Vec<_> = effects.iter().filter_map(touched).collect();
        let Self { run, epoch, writes: number, is_sound, .. } = *self;
        self.first_sound = self.first_sound.or(is_sound.then_some(number));
        let write = Write { run, epoch, number, provisional, is_sound, lease: self.setup.lease, steps, effects, then };
        let (committer, notifier) = (self.committer.clone(), self.setup.notifier.clone());
        async move {
            let written = committer.write(write).await;
            if !touched.is_empty() {
                notifier.changed(touched);
            }
            written
        }
    }
}
