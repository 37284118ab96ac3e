//! Adds hooks to any driver.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Hooks, RunInfo, StageReport, StepInfo, StepOutcome};
use crate::driver::{
    Begun, ContextUse, Decision, Driver, DriverInfo, Event, Repeats, Role, StepEnd, StepId, StepRequest,
};
use crate::run::{Answer, StepKind};
use crate::value::Value;

/// `driver`, with its steps shown to `hooks`.
pub(crate) fn hooked(driver: Arc<dyn Driver>, hooks: &Hooks, run: Arc<RunInfo>) -> Arc<dyn Driver> {
    if !driver.is_catching_up() {
        hooks.each(|hook| hook.run_started(&run));
    }
    Arc::new(Hooked { inner: driver, hooks: hooks.clone(), run, open: Mutex::default() })
}

struct Hooked {
    inner: Arc<dyn Driver>,
    hooks: Hooks,
    run: Arc<RunInfo>,
    open: Mutex<HashMap<StepId, WatchedStep>>,
}

struct WatchedStep {
    info: Arc<StepInfo>,
    can_veto: bool,
    /// `None` until the driver lets it begin.
    started: Option<Instant>,
    /// Set if it is a pipeline's stage.
    items_in: Option<usize>,
    items_out: usize,
}

impl Hooked {
    fn decided(&self, step: StepId, decision: Decision) -> Decision {
        let is_repeat = self.inner.is_catching_up();
        if matches!(decision, Decision::Wait | Decision::Halt) || (is_repeat && !matches!(decision, Decision::Hold)) {
            return decision;
        }
        let start = |open: &mut WatchedStep| {
            open.started = Some(Instant::now());
            (open.info.clone(), open.can_veto, open.items_in)
        };
        let Some((info, can_veto, items_in)) = self.open.lock().get_mut(&step).map(start) else { return decision };
        self.hooks.each(|hook| hook.step_started(&info));
        if let Some(items_in) = items_in {
            self.hooks.each(|hook| hook.stage_started(&info, items_in));
        }
        let runs = can_veto && !is_repeat && matches!(decision, Decision::Live | Decision::Hold);
        if let Some(fault) = runs.then(|| self.hooks.first(|hook| hook.veto(&info))).flatten() {
            _ = self.end(step, StepEnd::Other(Answer::Veto(fault.clone())), true);
            return Decision::Answer(Answer::Veto(fault));
        }
        if let Decision::Answer(answer) = &decision {
            self.ended(step, outcome(answer));
        }
        decision
    }

    fn ended(&self, step: StepId, outcome: StepOutcome<'_>) {
        let open = self.open.lock().remove(&step);
        if let Some(WatchedStep { info, started: Some(started), items_in, items_out, .. }) = open {
            let duration = started.elapsed();
            if let Some(items_in) = items_in {
                let report = StageReport { items_in, items_out, duration, outcome };
                self.hooks.each(|hook| hook.stage_ended(&info, &report));
            }
            self.hooks.each(|hook| hook.step_ended(&info, outcome, duration));
        }
    }
}

fn outcome(answer: &Answer) -> StepOutcome<'_> {
    match answer {
        Answer::Output(_) | Answer::Done => StepOutcome::Ok,
        Answer::Fault(fault) => StepOutcome::Broke(fault),
        Answer::Veto(fault) => StepOutcome::Vetoed(fault),
        Answer::Failed => StepOutcome::Failed,
        Answer::Panic(_) => StepOutcome::Panicked,
        Answer::Dropped => StepOutcome::Dropped,
    }
}

#[deny(clippy::missing_trait_methods, reason = "a provided method would not reach the inner driver")]
impl Driver for Hooked {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let begun = self.inner.begin(request);
        // A join's task has usually ended, and has been reported already.
        if request.kind == StepKind::Join {
            return begun;
        }
        let mut open = self.open.lock();
        let parent = request.parent.and_then(|parent| open.get(&parent));
        let info = Arc::new(StepInfo {
            run: self.run.clone(),
            name: request.name.clone(),
            path: request.path(parent.map(|parent| &parent.info.path)),
            kind: request.kind,
            args: request.args_value(),
            metadata: request.metadata.to_vec(),
        });
        let items_in = if let Role::Stage(items) = request.role { Some(items) } else { None };
        open.insert(
            begun.step,
            WatchedStep { info, can_veto: request.fallible, started: None, items_in, items_out: 0 },
        );
        drop(open);
        Begun { decision: self.decided(begun.step, begun.decision), ..begun }
    }

    fn poll_begin(&self, step: StepId, cx: &mut Context<'_>) -> Poll<Decision> {
        self.inner.poll_begin(step, cx).map(|decision| self.decided(step, decision))
    }

    fn poll_start(&self, step: StepId, cx: &mut Context<'_>) -> Poll<()> {
        self.inner.poll_start(step, cx)
    }

    fn poll_answer(&self, step: StepId, cx: &mut Context<'_>) -> Poll<Answer> {
        let answer = ready!(self.inner.poll_answer(step, cx));
        self.ended(step, outcome(&answer));
        Poll::Ready(answer)
    }

    fn end(&self, step: StepId, ending: StepEnd<'_>, instant: bool) -> Poll<()> {
        self.ended(step, if let StepEnd::Other(answer) = &ending { outcome(answer) } else { StepOutcome::Ok });
        self.inner.end(step, ending, instant)
    }

    fn poll_end(&self, step: StepId, cx: &mut Context<'_>) -> Poll<()> {
        self.inner.poll_end(step, cx)
    }

    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Dropped { step, .. } => self.ended(step, StepOutcome::Dropped),
            Event::Emitted(step, items) => _ = self.open.lock().entry(step).and_modify(|open| open.items_out = items),
            _ => {}
        }
        self.inner.notify(event);
    }

    fn info(&self) -> DriverInfo {
        self.inner.info()
    }

    fn next_poll(&self) -> u32 {
        self.inner.next_poll()
    }

    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        self.inner.clone().spawn(task);
    }

    fn context(&self, name: &'static str, usage: ContextUse<'_>) -> Option<Value> {
        self.inner.context(name, usage)
    }

    fn key(&self, step: StepId) -> u128 {
        self.inner.key(step)
    }

    fn first_args(&self, step: StepId, args: &[u8]) -> Option<Value> {
        self.inner.first_args(step, args)
    }

    fn rank(&self, step: StepId) -> u64 {
        self.inner.rank(step)
    }

    fn repeats(&self) -> Option<&dyn Repeats> {
        self.inner.repeats()
    }

    fn is_catching_up(&self) -> bool {
        self.inner.is_catching_up()
    }
}
