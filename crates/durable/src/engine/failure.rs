//! What becomes of a flow that panics, or that is resumed and fails where its journal goes on.
//!
//! A panic in flow code is a fault of the code, so it parks the run before anything is undone. A command's panic is
//! that command's answer: the journal has it, and it runs its course as an error does.

use tower_replay::driver::{StepId, StepRequest};
use tower_replay::resume::Diagnosing;
use tower_replay::run::{Answer, Builtin, StepKind, printable};
use tower_replay::{Divergence, DivergenceKind};

use super::state::{Failed, Phase, State};
use crate::history::{Entry, StoredRequest};

const FIX: &str = "Nothing was undone or repeated. Deploy a fix, or else terminate the run.";

impl State {
    /// Flow code has panicked, or has passed on a command's panic.
    pub(super) fn note_panic(&mut self, message: &str) {
        // A synchronous step that diverges is halted by unwinding.
        if self.known_panics.contains(message) || self.schedule().is_some_and(|schedule| schedule.has_diverged()) {
            return;
        }
        let (asked, is_final) = (self.slots.len(), self.catch_up.is_some() && self.is_in_sequence());
        self.note_failure("the flow now panics here", Some(message), is_final);
        match &mut self.catch_up {
            Some(catch_up) => _ = catch_up.panic.get_or_insert((message.to_owned(), asked)),
            None => self.park_for_panic(message),
        }
    }

    /// Freezes a live flow as soon as a panic unwinds through it, so that the journal gets none of the drops and undos
    /// which fixed code would not make.
    pub(super) fn note_unwinding(&mut self) {
        if std::thread::panicking() && self.catch_up.is_none() && !self.is_frozen && self.known_panics.is_empty() {
            self.park(DivergenceKind::Output, "the flow panicked".to_owned(), FIX);
            self.awaits_panic = true;
        }
    }

    fn park_for_panic(&mut self, message: &str) {
        self.is_frozen &= !std::mem::take(&mut self.awaits_panic);
        self.park(DivergenceKind::Output, format!("the flow panicked: {}", printable(message)), FIX);
    }

    /// Whether a flow that has used up its journal may go on. After a panic it may only if the journal has acted on
    /// that panic already, as workers of the first revision did.
    pub(super) fn may_go_live(&mut self) -> bool {
        let Some(catch_up) = &mut self.catch_up else { return false };
        self.is_frozen |= catch_up.is_probe;
        if let Some((message, asked)) = catch_up.panic.take() {
            let is_undo = |entry: usize| self.log.entries[entry].request.is(Builtin::Undo);
            let has_it = |entry: &Entry| matches!(&entry.answer, Some(Answer::Panic(known)) if *known == message);
            if self.matches().skip(asked).flatten().any(is_undo) || self.log.entries.iter().any(has_it) {
                self.known_panics.insert(message);
            } else {
                self.park_for_panic(&message);
            }
        }
        !self.is_frozen
    }

    /// Keeps the headline for a flow that has failed while it caught up, in case it then diverges.
    pub(super) fn note_failure(&mut self, what: &str, message: Option<&str>, is_final: bool) {
        let Some(catch_up) = &mut self.catch_up else { return };
        let place = match &catch_up.last_command {
            Some((name, location)) => format!("after `{}`, which is at {location}", printable(name)),
            None => "before its first command".to_owned(),
        };
        let message = message.map(|message| format!(": {}", printable(message))).unwrap_or_default();
        catch_up.failed =
            Some(Failed { headline: format!("{what}, where its journal goes on{message}\n  {place}"), is_final });
    }

    /// Whether the flow waits to undo an inner saga, which the journal does not do.
    pub(super) fn waits_for_inner_undo(&self) -> bool {
        self.slots.iter().any(|slot| {
            matches!(&slot.phase, Phase::Unmatched(request, saga) if request.is(Builtin::Undo) && *saga != Some(StepId(0)))
        })
    }

    /// Whether a probe skips this request's undos, which it does for an inner saga that the journal does not undo.
    ///
    /// A saga gives its error only after its undos, and has no way to show it sooner. Once they are skipped, the flow
    /// is frozen but its scopes may end, so that the error can reach the flow's body, whose errors have a message.
    pub(super) fn skips_undos(&mut self, request: &StepRequest<'_>) -> bool {
        let is_probe = self.catch_up.as_ref().is_some_and(|catch_up| catch_up.is_probe);
        if !is_probe || Builtin::of(request.kind, request.name) != Some(Builtin::Undo) {
            return false;
        }
        let Some(saga) = request.parent.and_then(|saga| self.entry(saga)) else { return false };
        if self.log.entries.iter().any(|entry| entry.request.parent == Some(saga) && entry.request.is(Builtin::Undo)) {
            return false;
        }
        if !std::mem::replace(&mut self.is_frozen, true) {
            let what = format!("the saga `{}` now fails here", printable(&self.log.entries[saga].request.name));
            self.note_failure(&what, None, true);
        }
        true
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
