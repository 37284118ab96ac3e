//! Ends a run whose flow has ended.

use std::collections::HashSet;

use tower_replay::run::{Builtin, RunId, printable};
use tower_replay::{Fault, SagaError, StoredError, UndoError, Value};

use super::execution::Execution;
use super::lease::News;
use super::player::Player;
use super::setup::{Code, Concluded};
use super::state::State;
use crate::error::Error;
use crate::history::{Entry, Take, panic_fault, read_list, write_list};
use crate::journal::{Flags, Journal, Message, Query, Status, Then};
use crate::retry::until_available;

impl Execution {
    /// Closes the run or begins its next turn, or leaves it waiting for its children.
    ///
    /// If `may_revoke`, a run that a cancel would undo is closed only if none came first. Otherwise nothing is written,
    /// and this gives the synchronous steps that the journal lacks, which must not run a second time.
    pub(super) async fn close(
        &mut self,
        mut player: Player,
        code: &Code,
        may_revoke: bool,
    ) -> Result<Option<Vec<(String, Entry)>>, Error> {
        if self.lease.is_writing() {
            let Some(news) = self.lease.reply().await? else { return Ok(None) };
            player.hear(news);
        }
        self.lease.is_sound = true;
        let (conclusion, undo_failed) = {
            let state = &mut *player.state();
            (state.conclusion.take().expect("the flow's own task has ended"), state.undo_failed)
        };
        let mut next_input = None;
        let (mut status, mut result) = match conclusion {
            Ok(Ok(Concluded::Ended(status, result))) => (status, result),
            // The turn is exported as a run that has completed.
            Ok(Ok(Concluded::Continued { input, output })) => {
                next_input = Some(input);
                (Status::Completed, output)
            }
            Ok(Err(error)) => {
                let park = self.setup.park(printable(&error.to_string()).into_owned());
                return self.leave(Some(player), park).await.map(|_| None);
            }
            Err(message) => {
                let status = if undo_failed { Status::Failed } else { Status::Compensated };
                (status, panic_fault(message).to_value().as_str().to_owned())
            }
        };
        // The flow has gone another way than before, and never came to an undo that it was to retry.
        if let Some(redo) = player.run.origin.redo.as_ref().filter(|_| !player.state().carried.failed.is_empty()) {
            player.state().log.keep_conclusion(status, result);
            (status, result, next_input) = (Status::Failed, redo.fault.clone(), None);
        }
        let unless_cancelled = may_revoke
            && status == Status::Completed
            && !player.run.origin.is_undo
            && (player.run.is_revocable || player.state().cancel_undoes_a_child());
        let carried = if unless_cancelled { player.state().log.unwritten_sync() } else { Vec::new() };

        if player.is_cancelled && !unless_cancelled && next_input.is_none() {
            let (journal, mail) = (self.setup.journal.clone(), player.state().inbox.len());
            let Some(endings) = self.lease.during(last_messages(&*journal, self.row.id, mail)).await else {
                return Ok(None);
            };
            let Some((messages, failed)) = endings? else {
                // Each child's ending is a message, which queues the run to look again.
                let wait = Then::Wait { seen: Flags { cancelled: true, mail }, at_most: None };
                return self.leave(Some(player), wait).await.map(|_| None);
            };
            player.hear(News { cancelled: true, messages });
            (status, result) = player.state().ending_after_cancel(status, result, failed);
        }

        let run = player.run.clone();
        (self.row.status, self.row.result) = (status, Some(result.clone()));
        let then = match next_input {
            Some(input) => self.next_turn(&player, input, unless_cancelled),
            None => {
                let log = &mut player.state().log;
                let events = if status == Status::Completed { log.events(run.id, &run.origin) } else { vec![] };
                // The run that a side flow is attached to never sees its result.
                let is_awaited = self.row.parent.is_some() && self.row.owner == self.row.id;
                let secrets = is_awaited.then(|| write_list(&log.secrets_in(&result))).flatten();
                Then::Close { status, result, events, secrets, unless_cancelled }
            }
        };
        if self.leave(Some(player), then).await? {
            run.export(&self.row, code);
        } else if unless_cancelled {
            // The write was refused for a cancel, unless the lease is lost.
            self.lease.write(Take::default(), None);
            if self.lease.reply().await?.is_some() {
                (self.row.status, self.row.result) = (Status::Running, None);
                self.row.flags = Flags { cancelled: true, mail: run.state.lock().inbox.len() };
                return Ok(Some(carried));
            }
        }
        Ok(None)
    }
}

/// The run's messages after the first `skip` and the topics of its children that are `Failed`, or `None` if it has a
/// child or a side flow that has not ended.
async fn last_messages(
    journal: &dyn Journal,
    run: RunId,
    skip: u64,
) -> Result<Option<(Vec<Message>, HashSet<String>)>, Error> {
    let children = children(journal, run).await?;
    if children.iter().any(|(_, status)| !status.has_ended()) {
        return Ok(None);
    }
    let failed = children.into_iter().filter(|(_, status)| *status == Status::Failed);
    let failed = failed.map(|(id, _)| Message::child_topic(id)).collect();
    Ok(Some((until_available(|| journal.messages(run, skip)).await?, failed)))
}

/// A run's children and side flows.
pub(crate) async fn children(journal: &dyn Journal, run: RunId) -> Result<Vec<(RunId, Status)>, Error> {
    let (mut query, mut children) = (Query::new().parent(run).limit(1000), Vec::new());
    loop {
        let page = until_available(|| journal.list(&query)).await?;
        children.extend(page.iter().map(|child| (child.id, child.status)));
        match page.last() {
            Some(last) if page.len() == query.limit => query = query.after(last),
            _ => return Ok(children),
        }
    }
}

impl State {
    /// The ending of a cancelled run: the flow's own, unless a child has failed an undo. A failure that the flow saw
    /// before it was cancelled was the flow's to deal with. `failed` leaves out the children whose undos have been
    /// retried since.
    fn ending_after_cancel(&mut self, status: Status, result: String, mut failed: HashSet<String>) -> (Status, String) {
        let cancel = self.log.entries.iter().find(|entry| entry.request.is(Builtin::Cancellation));
        let cancelled_at = cancel.and_then(|entry| entry.events.end).map_or(u32::MAX, |end| end.0);
        let is_before =
            |entry: &&Entry| !entry.events.dropped && entry.events.end.is_some_and(|end| end.0 < cancelled_at);
        let seen: HashSet<_> = self.log.entries.iter().filter(is_before).filter_map(|entry| entry.message).collect();
        let read = |fault: &str| Fault::from_value(&Value::from_encoded(fault)).unwrap_or_else(Fault::of);

        let mut failures = Vec::new();
        for (message, _) in
            (0..self.inbox.len()).filter(|number| !seen.contains(number)).filter_map(|it| self.inbox.get(it))
        {
            if let Some((Status::Failed, fault)) = message.read_ending()
                && failed.remove(&message.topic)
            {
                self.log.secrets.hand(read_list(message.secrets.as_deref()));
                failures.push(UndoError::new(message.topic.clone(), read(fault)));
            }
        }
        // A wait for a child inside `undoable` is not dropped, so the flow gets the child's cancellation as an error.
        let is_cancel = |fault: &Fault| fault.code() == Some(Status::Cancelled.as_str());
        let passes_on_cancel = status == Status::Compensated && read(&result).source_fault().is_some_and(is_cancel);
        if failures.is_empty() && !passes_on_cancel {
            return (status, result);
        }
        let own = if status == Status::Completed || passes_on_cancel {
            SagaError::Cancelled
        } else {
            SagaError::<Fault>::from_fault(read(&result))
        };
        self.log.keep_conclusion(status, result);
        if failures.is_empty() {
            return (Status::Cancelled, own.to_fault().to_value().as_str().to_owned());
        }
        let undo_errors = own.undo_errors().iter().cloned().chain(failures).collect();
        let failed = SagaError::Failed { error: own.error().cloned(), undo_errors };
        (Status::Failed, failed.to_fault().to_value().as_str().to_owned())
    }
}
