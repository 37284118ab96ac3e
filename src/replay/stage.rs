//! The driver of a replay. It runs no command: its script answers them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::script::Script;
use super::watchdog::Pulse;
use crate::flow::{Begun, Decision, Driver, Encoded, Ending, Request, StepId};
use crate::run::{Answer, ContextEntry, Run, Value, ValueError, printable};
use crate::schedule::{Divergence, DivergenceKind};

pub(super) struct Stage {
    run: Arc<Run>,
    /// The context values that the test replaces.
    replaced: Vec<(&'static str, Value)>,
    pub(super) pulse: Arc<Pulse>,
    polls: AtomicU32,
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) script: Box<dyn Script>,
    /// A divergence that is not the script's.
    pub(super) failure: Option<Divergence>,
    pub(super) spawned: Vec<BoxFuture<'static, ()>>,
    pub(super) notes: Vec<String>,
    /// The replay's runtime, and its paused clock as the run began. `None` before that, and once the try is over.
    pub(super) clock: Option<(Handle, Instant)>,
}

impl State {
    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some() || self.script.has_diverged()
    }
}

impl Stage {
    pub(super) fn new(
        run: Arc<Run>,
        script: Box<dyn Script>,
        replaced: Vec<(&'static str, Value)>,
        pulse: Arc<Pulse>,
    ) -> Self {
        let state = State { script, failure: None, spawned: Vec::new(), notes: Vec::new(), clock: None };
        Self { run, replaced, pulse, polls: AtomicU32::new(0), state: Mutex::new(state) }
    }

    pub(super) fn state<R>(&self, access: impl FnOnce(&mut State) -> R) -> R {
        access(&mut self.state.lock())
    }

    /// Ends the replay with a divergence, unless it has one already.
    pub(super) fn fail(&self, divergence: Divergence) {
        self.state(|state| {
            if !state.has_failed() {
                state.failure = Some(divergence);
            }
        });
        self.pulse.waker.wake();
    }

    /// Calls the script, and moves the clock to where that took it. Gives `None` once the try is over.
    pub(super) fn script<R>(&self, call: impl FnOnce(&mut dyn Script) -> R) -> Option<R> {
        let state = &mut *self.state.lock();
        let (runtime, started) = state.clock.as_ref().filter(|_| state.failure.is_none())?;
        let before = state.script.now();
        let result = call(&mut *state.script);
        if state.script.now() != before {
            let _runtime = runtime.enter();
            // Only the runtime's driver fires timers, and one poll does not get that far.
            tokio::time::advance(state.script.now().saturating_sub(started.elapsed())).now_or_never();
        }
        self.pulse.waker.wake();
        Some(result)
    }

    fn poll<T>(&self, call: impl FnOnce(&mut dyn Script) -> Poll<T>) -> Poll<T> {
        self.script(call).unwrap_or(Poll::Pending)
    }
}

/// The number of a step that the script never heard of.
const UNHEARD: StepId = StepId(u32::MAX);

impl Driver for Stage {
    fn begin(&self, request: &Request<'_>) -> Begun {
        let begun = self.script(|script| script.begin(request));
        let (step, decision) = begun.unwrap_or((UNHEARD, Decision::Halt));
        Begun { step, decision, span: None }
    }

    fn poll_begin(&self, step: StepId, cx: &mut Context<'_>) -> Poll<Decision> {
        self.poll(|script| script.poll_begin(step, cx))
    }

    fn poll_start(&self, step: StepId, cx: &mut Context<'_>) -> Poll<()> {
        self.poll(|script| script.poll_start(step, cx))
    }

    fn poll_answer(&self, step: StepId, cx: &mut Context<'_>) -> Poll<Answer> {
        self.poll(|script| script.poll_answer(step, cx))
    }

    fn end(&self, step: StepId, ending: Ending<'_>, _: bool) -> Poll<()> {
        self.poll(|script| script.end(step, matches!(ending, Ending::Other(Answer::Panic(_)))))
    }

    fn poll_end(&self, step: StepId, cx: &mut Context<'_>) -> Poll<()> {
        self.poll(|script| script.poll_end(step, cx))
    }

    fn dropped(&self, step: StepId) {
        self.script(|script| script.dropped(step, false));
    }

    fn withdrawn(&self, step: StepId) {
        self.script(|script| script.dropped(step, true));
    }

    fn unreadable(&self, step: StepId, error: &ValueError) {
        if let Some(divergence) = self.script(|script| script.unreadable(step, error)) {
            self.fail(divergence);
        }
    }

    fn body_omitted(&self, step: StepId, reason: &str) {
        if let Some(name) = self.script(|script| script.asked(step).name.clone()) {
            let what = format_args!("the response body of `{}`, which the flow reads", printable(&name));
            self.fail(Divergence::omitted(what, reason));
        }
    }

    fn next_poll(&self) -> u32 {
        self.polls.fetch_add(1, Relaxed).wrapping_add(1).max(1)
    }

    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        let mut task = Some(task);
        self.state(|state| state.spawned.extend(task.take_if(|_| state.clock.is_some())));
        self.pulse.waker.wake();
    }

    fn context(&self, name: &'static str, set: Option<Encoded<'_>>) -> Option<Value> {
        if let Some((_, value)) = self.replaced.iter().rfind(|(replaced, _)| *replaced == name) {
            return Some(value.clone());
        }
        let ContextEntry { value, missed, varied, .. } = self.run.context.iter().find(|entry| entry.name == name)?;
        // Where it had no value live, or one of several, the flow's own code knows best.
        if if set.is_some() { *varied } else { *missed } {
            return None;
        }
        if set.is_some_and(|set| !value.diff(&Value::from_encoded(set.text)).is_empty()) {
            let note = format!("the context value `{name}` was restored as recorded, though the code now sets another");
            self.state(|state| state.notes.push(note));
        }
        Some(value.clone())
    }

    fn unreadable_context(&self, name: &'static str, error: &ValueError) {
        let divergence = Divergence::new(
            DivergenceKind::Unreadable,
            format!("the context value `{name}` does not read as its type"),
        );
        self.fail(
            divergence
                .detail(printable(&error.to_string()))
                .advise("Replace it with `.context(value)`, or record again."),
        );
    }

    fn rank(&self, step: StepId) -> u64 {
        self.script(|script| script.rank(step)).unwrap_or_default() as u64
    }

    fn is_replay(&self) -> bool {
        true
    }
}
