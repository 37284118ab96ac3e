//! The [`Driver`] of a durable run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use opentelemetry::trace::SpanContext;
use tower_replay::driver::{
    Begun, ContextUse, Decision, Driver, DriverInfo, Event, Role, StepEnd, StepId, StepRequest,
};
use tower_replay::resume::Answering;
use tower_replay::resume::span_id;
use tower_replay::run::{Answer, StepKind, Suffix, printable};
use tower_replay::{DivergenceKind, Value};

use super::aside;
use super::journalled::{Journalled, RUN};
use super::live::AMEND;
use super::state::{Phase, State, is_builtin};

/// The number of a step that came after the flow was frozen.
const UNHEARD: StepId = StepId(u32::MAX);

impl Journalled {
    fn unreadable_answer(&self, step: StepId, why: &str) {
        let state = &mut *self.state.lock();
        let step = state.entry(step).map(|entry| state.log.entries[entry].request.describe()).unwrap_or_default();
        let headline = format!("{step} has an answer that does not read as its type\n  {}", printable(why));
        state.park(DivergenceKind::Unreadable, headline, AMEND);
        self.nudge();
    }

    fn nudge(&self) {
        if !RUN.try_with(|polled| polled.id == self.id).unwrap_or(false) {
            self.nudged.notify_one();
        }
    }

    /// Asks about a step that waits. A frozen flow gets no further.
    fn poll<T>(&self, ask: impl FnOnce(&mut State) -> Poll<T>) -> Poll<T> {
        let state = &mut *self.state.lock();
        if state.is_frozen { Poll::Pending } else { ask(state) }
    }

    fn finish(&self, step: StepId, ending: StepEnd<'_>, instant: bool, withdrawn: bool) -> Poll<()> {
        let probe = if let StepEnd::Output(output) = &ending { output.probe } else { None };
        let (answer, state) = (ending.into_answer(), &mut *self.state.lock());
        let is_probe = state.catch_up.as_ref().is_some_and(|catch_up| catch_up.is_probe);
        match (state.entry(step).map(|entry| &state.log.entries[entry].request), &answer) {
            (Some(request), _) if request.detail => {}
            (Some(request), Answer::Panic(message)) if request.kind.is_command() => {
                _ = state.known_panics.insert(message.clone())
            }
            (Some(_), Answer::Panic(message)) => state.note_panic(message),
            (Some(_), Answer::Dropped) => state.note_unwinding(),
            _ => {}
        }
        let poll = match (step, state.is_frozen && state.catch_up.is_some()) {
            (UNHEARD, _) | (_, true) => Poll::Pending,
            _ => state.end_again(step, &answer, withdrawn).unwrap_or_else(|| state.end(step, answer, probe, instant)),
        };
        self.nudge();
        match (state.is_frozen, is_probe) {
            (true, true) => Poll::Ready(()),
            (true, false) => Poll::Pending,
            (false, _) => poll,
        }
    }
}

/// What makes a request unfit for a durable run, and what to do about it.
fn objection(request: &StepRequest<'_>) -> Option<(DivergenceKind, String, &'static str)> {
    if request.detail {
        None
    } else if request.role == Role::Acquire {
        let what = "is a resource, and a crash would roll back writes that the journal calls finished";
        Some((DivergenceKind::Setup, what.to_owned(), "Make the whole transaction one command, and deploy that."))
    } else {
        let what = format!("has an argument that cannot be stored: {}", printable(&request.args_value()?.omission()?));
        Some((DivergenceKind::Omitted, what, "Fix the argument, and deploy that."))
    }
}

/// A synchronous step is halted by unwinding, which would abort the process if it is unwinding already. Reading the
/// clock or a random value, as a `Drop` may, does no harm.
fn unheard(request: &StepRequest<'_>) -> Begun {
    let may_run = request.kind == StepKind::Sync && (request.role != Role::Effect || std::thread::panicking());
    Begun { step: UNHEARD, decision: if may_run { Decision::Live } else { Decision::Halt }, span: None }
}

impl Driver for Journalled {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let builtin = is_builtin(request);
        #[cfg(feature = "validate")]
        if !builtin {
            self.setup.validation.expect_idempotent(request);
        }
        let (objection, state) = (objection(request), &mut *self.state.lock());
        if state.skips_undos(request) {
            return Begun { step: UNHEARD, decision: Decision::Answer(Answer::Done), span: None };
        } else if !request.detail {
            state.note_undo_step(request);
            state.make_way_for(request);
            state.note_unwinding();
        }
        if let Some((kind, what, advice)) = objection {
            let step = state.request(request).describe();
            state.park(kind, format!("{step} {what}\n  at {}", request.location), advice);
            self.nudge();
        } else if request.detail && state.is_frozen {
            // A command in flight is left to finish.
            return Begun { step: UNHEARD, decision: Decision::Live, span: None };
        }
        if state.is_frozen {
            return unheard(request);
        } else if state.keeps_old_side(request) {
            return Begun { step: UNHEARD, decision: Decision::Wait, span: None };
        }
        let (step, decision) = state.begin_again(request).unwrap_or_else(|| {
            let (stored, step) = (state.request(request), state.add_slot(Phase::Over));
            state.open(step, stored, request.parent);
            // A synchronous step cannot wait for the answer that is carried for it.
            let entry = state.entry(step).filter(|_| request.kind == StepKind::Sync).map(|it| &state.log.entries[it]);
            if let Some((answer, probe)) = entry.and_then(|entry| Some((entry.answer.clone()?, entry.probe))) {
                _ = state.end(step, answer.clone(), probe, true);
                return (step, Decision::Answer(answer));
            }
            state.starting = (builtin && request.kind == StepKind::Sync).then_some(step);
            (step, state.decision(step))
        });
        if matches!(decision, Decision::Halt) {
            self.nudge();
            return Begun { step, ..unheard(request) };
        }
        if request.place.suffix == Suffix::Undo && !request.detail {
            state.undos.insert(step, (0, None));
        }
        state.races.note_lead(step, request);
        let span = self.span.as_ref().zip(state.entry(step)).map(|(run, entry)| {
            let id = span_id(self.origin.recorded_as(self.id), entry as u32).into();
            SpanContext::new(run.trace_id(), id, run.trace_flags(), false, run.trace_state().clone())
        });
        Begun { step, decision, span }
    }

    fn poll_begin(&self, step: StepId, cx: &mut Context<'_>) -> Poll<Decision> {
        self.poll(|state| state.poll_begin_again(step, cx).unwrap_or_else(|| Poll::Ready(state.decision(step))))
    }

    fn poll_start(&self, step: StepId, cx: &mut Context<'_>) -> Poll<()> {
        if step == UNHEARD {
            return Poll::Ready(());
        }
        self.poll(|state| match state.schedule().map(|schedule| schedule.poll_start(step, cx)) {
            Some(Poll::Pending) => state.pend(step, cx),
            Some(Poll::Ready(())) => Poll::Ready(()),
            None => state.poll_start(step, cx),
        })
    }

    fn poll_answer(&self, step: StepId, cx: &mut Context<'_>) -> Poll<Answer> {
        self.poll(|state| match state.schedule().map(|schedule| schedule.poll_answer(step, cx)) {
            Some(Poll::Pending) => state.pend(step, cx),
            Some(answer) => answer,
            None => {
                let entry = ready!(state.poll_seen(step, cx));
                Poll::Ready(state.log.entries[entry].answer.clone().unwrap_or(Answer::Dropped))
            }
        })
    }

    fn end(&self, step: StepId, ending: StepEnd<'_>, instant: bool) -> Poll<()> {
        self.finish(step, ending, instant, false)
    }

    fn poll_end(&self, step: StepId, cx: &mut Context<'_>) -> Poll<()> {
        let state = &mut *self.state.lock();
        let is_detail = step == UNHEARD || state.entry(step).is_some_and(|it| state.log.entries[it].request.detail);
        if is_detail || state.is_frozen {
            return if is_detail { Poll::Ready(()) } else { Poll::Pending };
        }
        match state.schedule().map(|schedule| schedule.poll_end(step, cx)) {
            Some(Poll::Pending) => state.pend(step, cx),
            Some(Poll::Ready(())) => Poll::Ready(()),
            None => state.poll_seen(step, cx).map(drop),
        }
    }

    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Dropped { step, withdrawn } => {
                _ = self.finish(step, StepEnd::Other(Answer::Dropped), false, withdrawn);
            }
            Event::Unreadable(step, error) => self.unreadable_answer(step, &error.to_string()),
            Event::BodyOmitted(step, reason) => {
                self.unreadable_answer(step, &format!("its body was left out: {reason}"));
            }
            Event::UnreadableContext(name, error) => {
                let headline = format!(
                    "the context value `{name}` does not read as its type\n  {}",
                    printable(&error.to_string())
                );
                self.state.lock().park(DivergenceKind::Unreadable, headline, "Fix the type, and deploy that.");
                self.nudge();
            }
            Event::Undone { task, failed } => self.state.lock().note_undone(task, failed),
            Event::Panicked(message) => self.state.lock().note_panic(message),
            Event::Halting if aside::IS_NEEDED => {
                self.state.lock().is_stranded = true;
                self.stranded.notify_one();
                self.nudged.notify_one();
                aside::strand()
            }
            Event::SourceOpened => self.state.lock().counts.sources += 1,
            Event::SourceClosed => self.state.lock().counts.sources -= 1,
            Event::SourceLost(step) => {
                let why = "is a source whose stream was lost with its worker, and would give its items again";
                let advice = "Deploy code that reads it with `source_from`, or else cancel and resume the run.";
                self.state.lock().park_at(step, DivergenceKind::Setup, why, advice);
            }
            _ => {}
        }
    }

    fn info(&self) -> DriverInfo {
        DriverInfo {
            run: Some((self.origin.trace, self.origin.recorded_as(self.id))),
            is_resumable: true,
            ..DriverInfo::default()
        }
    }

    fn next_poll(&self) -> u32 {
        self.polls.fetch_add(1, Relaxed).wrapping_add(1).max(1)
    }

    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        let counted = task.map(|()| RUN.with(|run| run.state.lock().leftovers.remove()));
        {
            let state = &mut *self.state.lock();
            state.leftovers.add();
            state.spawned.push(counted.boxed());
        }
        self.nudge();
    }

    fn context(&self, name: &'static str, usage: ContextUse<'_>) -> Option<Value> {
        if let (None, Some(value)) = (usage.value(), self.origin.context.get(name)) {
            return Some(Value::from_encoded(value.as_str()));
        }
        self.state.lock().context.note(name, usage);
        None
    }

    fn key(&self, step: StepId) -> u128 {
        let state = self.state.lock();
        state.entry(step).map_or_else(rand::random, |entry| state.log.key(&self.origin, entry))
    }

    fn first_args(&self, step: StepId, args: &[u8]) -> Option<Value> {
        self.state.lock().first_args(step, &Value::from_encoded(args))
    }

    fn rank(&self, step: StepId) -> u64 {
        self.state.lock().entry(step).map_or(u64::MAX, |entry| entry as u64)
    }

    #[cfg(feature = "validate")]
    fn repeats(&self) -> Option<&dyn tower_replay::driver::Repeats> {
        self.setup.validation.repeats()
    }

    fn is_catching_up(&self) -> bool {
        let state = self.state.lock();
        state.catch_up.is_some() || state.is_frozen
    }
}
