//! The driver of a replay. It runs no command: its matcher answers them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::background::Background;
use super::context::ContextValues;
use super::instants::Instants;
use super::wall_clock::WallClock;
use super::watchdog::Heartbeat;
use crate::driver::{Begun, ContextUse, Decision, Driver, DriverInfo, Event, StepEnd, StepId, StepRequest};
use crate::replay::matcher::Matcher;
use crate::replay::values::Comparer;
use crate::run::{Answer, Moment, Part, Step, StepKind, printable};
use crate::schedule::{Divergence, DivergenceKind};
use crate::value::Value;

pub(crate) struct ReplayDriver {
    comparer: Comparer,
    pub(crate) context: Mutex<ContextValues>,
    /// `None` where the clock cannot be set.
    wall_clock: Option<Arc<WallClock>>,
    pub(crate) instants: Instants,
    pub(crate) heartbeat: Arc<Heartbeat>,
    polls: AtomicU32,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) matcher: Box<dyn Matcher>,
    /// A divergence that is not the matcher's.
    pub(crate) failure: Option<Divergence>,
    pub(crate) spawned: Vec<BoxFuture<'static, ()>>,
    pub(crate) is_building: bool,
    pub(crate) background: Background,
    /// The replay's runtime, and its paused clock as the run began. `None` before that, and once the try is over.
    pub(crate) clock: Option<(Handle, Instant)>,
}

impl State {
    fn fail(&mut self, divergence: Divergence) {
        if !self.has_failed() && !self.background.has_caller() {
            self.failure = Some(divergence);
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some() || self.matcher.has_diverged()
    }
}

impl ReplayDriver {
    pub(crate) fn new(
        comparer: Comparer,
        matcher: Box<dyn Matcher>,
        context: ContextValues,
        wall_clock: Option<WallClock>,
        instants: Instants,
        heartbeat: Arc<Heartbeat>,
    ) -> Self {
        let state = State {
            matcher,
            failure: None,
            spawned: Vec::new(),
            is_building: true,
            background: Background::default(),
            clock: None,
        };
        let (context, wall_clock) = (Mutex::new(context), wall_clock.map(Arc::new));
        Self { comparer, context, wall_clock, instants, heartbeat, polls: AtomicU32::new(0), state: Mutex::new(state) }
    }

    pub(crate) fn state<R>(&self, access: impl FnOnce(&mut State) -> R) -> R {
        access(&mut self.state.lock())
    }

    /// How many polls the run's tasks have had.
    pub(crate) fn polls(&self) -> u32 {
        self.polls.load(Relaxed)
    }

    /// Ends the replay with a divergence, unless it has one already.
    pub(crate) fn fail(&self, divergence: Divergence) {
        self.state(|state| state.fail(divergence));
        self.heartbeat.waker.wake();
    }

    /// The same, for a caller that may be inside the driver. Gives the divergence back if the driver is locked.
    pub(crate) fn try_fail(&self, divergence: Divergence) -> Result<(), Divergence> {
        let Some(mut state) = self.state.try_lock() else { return Err(divergence) };
        state.fail(divergence);
        drop(state);
        self.heartbeat.waker.wake();
        Ok(())
    }

    /// Ends the whole replay with this try's divergence, from a thread that can neither go on nor panic.
    pub(crate) fn abandon(&self) -> ! {
        self.heartbeat.abandon(self.state(|state| match state.failure.clone() {
            Some(failure) => state.matcher.in_context(failure),
            None => state.matcher.divergence(false),
        }))
    }

    /// Calls the matcher, and moves the clock to where that took it. Gives `None` once the try is over.
    pub(crate) fn matcher<R>(&self, call: impl FnOnce(&mut dyn Matcher) -> R) -> Option<R> {
        let state = &mut *self.state.lock();
        let (runtime, started) = state.clock.as_ref().filter(|_| state.failure.is_none())?;
        let before = state.matcher.now();
        let result = call(&mut *state.matcher);
        if state.matcher.now() != before {
            let _runtime = runtime.enter();
            // Only the runtime's driver fires timers, and one poll does not get that far.
            tokio::time::advance(state.matcher.now().saturating_sub(started.elapsed())).now_or_never();
        }
        self.heartbeat.waker.wake();
        Some(result)
    }

    fn poll<T>(&self, call: impl FnOnce(&mut dyn Matcher) -> Poll<T>) -> Poll<T> {
        self.matcher(call).unwrap_or(Poll::Pending)
    }

    /// Moves the wall clock to an event of the recorded step that a request holds.
    fn pass(&self, step: StepId, event: fn(&Step) -> Moment) {
        let Some(clock) = &self.wall_clock else { return };
        if let Some(index) = self.state(|state| state.matcher.recorded(step)) {
            clock.pass(event(&self.comparer.rules.run.steps[index]));
        }
    }

    fn decided(&self, step: StepId, decision: Decision) -> Decision {
        match decision {
            Decision::Answer(answer) => return Decision::Answer(self.answered(step, answer)),
            Decision::Wait | Decision::Halt => {}
            _ => self.pass(step, |step| step.begin),
        }
        decision
    }

    fn answered(&self, step: StepId, answer: Answer) -> Answer {
        self.pass(step, |step| step.end);
        self.comparer.echo(answer)
    }
}

/// The number of a step that the matcher never heard of.
const UNHEARD: StepId = StepId(u32::MAX);

impl Driver for ReplayDriver {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        if request.kind == StepKind::Timer {
            self.comparer.before_timer(self.instants.measured());
        }
        let begun = self.matcher(|matcher| matcher.begin(request));
        let (step, decision) = begun.unwrap_or((UNHEARD, Decision::Halt));
        // A synchronous command with no answer panics, which in the `Drop` of another panic aborts the process.
        if request.kind == StepKind::Sync && matches!(decision, Decision::Halt) && std::thread::panicking() {
            self.abandon();
        }
        Begun { step, decision: self.decided(step, decision), span: None }
    }

    fn poll_begin(&self, step: StepId, cx: &mut Context<'_>) -> Poll<Decision> {
        self.poll(|matcher| matcher.poll_begin(step, cx)).map(|decision| self.decided(step, decision))
    }

    fn poll_start(&self, step: StepId, cx: &mut Context<'_>) -> Poll<()> {
        self.poll(|matcher| matcher.poll_start(step, cx))
            .map(|()| self.pass(step, |step| step.start.unwrap_or(step.begin)))
    }

    fn poll_answer(&self, step: StepId, cx: &mut Context<'_>) -> Poll<Answer> {
        self.poll(|matcher| matcher.poll_answer(step, cx)).map(|answer| self.answered(step, answer))
    }

    fn end(&self, step: StepId, ending: StepEnd<'_>, _: bool) -> Poll<()> {
        self.poll(|matcher| matcher.end(step, matches!(ending, StepEnd::Other(Answer::Panic(_)))))
            .map(|()| self.pass(step, |step| step.end))
    }

    fn poll_end(&self, step: StepId, cx: &mut Context<'_>) -> Poll<()> {
        self.poll(|matcher| matcher.poll_end(step, cx)).map(|()| self.pass(step, |step| step.end))
    }

    fn notify(&self, event: Event<'_>) {
        let divergence = match event {
            Event::Dropped { step, withdrawn } => {
                self.matcher(|matcher| matcher.dropped(step, withdrawn));
                None
            }
            Event::Rebuilt { given, rebuilt } => return self.comparer.rebuilt(given, rebuilt),
            Event::Unreadable(step, error) => self.matcher(|matcher| {
                let (place, divergence) =
                    (Part::reading_of(&matcher.asked(step).path), matcher.unreadable(step, error));
                match self.comparer.rules.run.omitted.iter().find(|omission| omission.place == place) {
                    Some(omission) => divergence
                        .advise(format!("It did not when it was recorded either: {}.", printable(&omission.reason))),
                    None => divergence,
                }
            }),
            Event::BodyOmitted(step, reason) => self.matcher(|matcher| {
                let name = printable(&matcher.asked(step).name);
                Divergence::omitted(format_args!("the response body of `{name}`, which the flow reads"), reason)
            }),
            Event::UnreadableContext(name, error) => {
                let headline = format!("the context value `{name}` does not read as its type");
                let divergence = Divergence::new(DivergenceKind::Unreadable, headline);
                let advice = "Replace it with `.context(value)`, or record again.";
                Some(divergence.detail(printable(&error.to_string())).advise(advice))
            }
            _ => None,
        };
        divergence.into_iter().for_each(|divergence| self.fail(divergence));
    }

    fn info(&self) -> DriverInfo {
        DriverInfo { is_replay: true, ..DriverInfo::default() }
    }

    fn next_poll(&self) -> u32 {
        self.polls.fetch_add(1, Relaxed).wrapping_add(1).max(1)
    }

    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        let mut task = Some(match &self.wall_clock {
            Some(clock) => clock.clone().follow(task),
            None => task,
        });
        self.state(|state| state.spawned.extend(task.take_if(|_| state.clock.is_some())));
        self.heartbeat.waker.wake();
    }

    fn context(&self, name: &'static str, usage: ContextUse<'_>) -> Option<Value> {
        let value = self.context.lock().get(name, usage.value().map(|set| set.text));
        value.map_err(|divergence| self.fail(divergence)).ok()?
    }

    /// Only a command's closure can read its key, and none runs. A random one would count as the flow's own draw.
    fn key(&self, step: StepId) -> u128 {
        step.0.into()
    }

    fn rank(&self, step: StepId) -> u64 {
        self.matcher(|matcher| matcher.rank(step)).unwrap_or_default() as u64
    }
}
