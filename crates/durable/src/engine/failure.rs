//! The report on a resumed flow that fails where its journal goes on.

use tower_replay::driver::StepId;
use tower_replay::run::{Builtin, StepKind, printable};
use tower_replay::{Divergence, DivergenceKind};

use super::setup::Failure;
use super::state::{Failed, State};
use crate::history::StoredRequest;

impl State {
    /// The flow's body has given an error or panicked.
    pub(super) fn note_failure(&mut self, Failure { message, is_panic }: Failure) {
        let is_final = is_panic && self.catch_up.is_some() && self.is_in_sequence();
        let Some(catch_up) = &mut self.catch_up else { return };
        // A synchronous step that diverges is halted by unwinding.
        if is_panic && catch_up.schedule.has_diverged() {
            return;
        }
        let verb = if is_panic { "panics" } else { "fails" };
        let place = match &catch_up.last_command {
            Some((name, location)) => format!("after `{}`, which is at {location}", printable(name)),
            None => "before its first command".to_owned(),
        };
        let headline =
            format!("the flow now {verb} here, where its journal goes on: {}\n  {place}", printable(&message));
        catch_up.failed = Some(Failed { headline, is_final });
    }

    /// The report, if the flow has failed and the journal does not have it fail there. It comes with whether another
    /// try would end in the same way.
    pub(super) fn new_failure(&self) -> Option<(Divergence, bool)> {
        let (catch_up, entries) = (self.catch_up.as_ref()?, &self.log.entries);
        let failed = catch_up.failed.as_ref()?;
        let undoes_the_run = |entry: usize| {
            let request = &entries[entry].request;
            let is_outermost = request.parent.is_some_and(|saga| entries[saga].request.parent.is_none());
            is_outermost && request.is(Builtin::Undo)
        };
        let report = || catch_up.schedule.in_context(Divergence::new(DivergenceKind::Missing, &*failed.headline));
        (!self.matches().flatten().any(undoes_the_run)).then(|| (report(), failed.is_final))
    }

    /// The place in the log of each step that the flow has asked for.
    fn matches(&self) -> impl Iterator<Item = Option<usize>> {
        (0..self.slots.len() as u32).map(|step| self.entry(StepId(step)))
    }

    /// Whether the flow's steps so far, and the next in the journal, came one at a time, so that no race led here.
    fn is_in_sequence(&self) -> bool {
        let reached = self.matches().flatten().max().map_or(0, |last| last + 1);
        let (before, after) = self.log.entries.split_at(reached);
        let [before, after] = [before, after].map(|entries| entries.iter().filter(|entry| may_race(&entry.request)));
        let events: Vec<_> = before.chain(after.take(1)).map(|entry| entry.events).collect();
        self.matches().all(|entry| entry.is_some())
            && events.windows(2).all(|pair| pair[0].end.is_some_and(|end| end.0 < pair[1].begin.0))
    }
}

/// The steps that only hold or await others overlap with them in any flow.
fn may_race(request: &StoredRequest) -> bool {
    match request.kind {
        _ if request.detail => false,
        StepKind::Command | StepKind::Sync => true,
        StepKind::Timer => !request.is(Builtin::Cancellation),
        StepKind::Task => !request.is(Builtin::Undoable),
        _ => false,
    }
}
