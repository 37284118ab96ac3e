//! A step from the moment that its driver hears of it. Awaited and synchronous steps share this.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::branch::{Branch, InFlight};
use super::codec::ResultCodec;
use super::frame::{Ambient, Frame};
use super::retry_state::{RetryState, derive_key};
use super::seam::{Decision, Driver, Event, StepEnd, StepId, StepRequest};
use super::spec::{Relation, Spec};
use crate::fault::row_detail::without_row_details;
use crate::run::{Answer, Place, StepKind, Suffix};

pub(crate) struct OpenStep {
    pub(crate) ambient: Ambient,
    branch: Option<Arc<Branch>>,
    retry_state: Option<Arc<RetryState>>,
    in_flight: Option<InFlight>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Asked,
    Granted,
    Settled,
}

impl OpenStep {
    /// Opens the step under the current frame.
    #[inline]
    pub(crate) fn begin(spec: &Spec, fallible: bool) -> (Self, Decision) {
        let (mut frame, place) = Frame::current(|outer| {
            let next = || Place { position: Some(outer.take_position()), suffix: Suffix::None };
            let place = spec.place.unwrap_or_else(next);
            let key = outer.detail.then(|| derive_key(outer.key(), distinction(place)));
            (Frame { next: 0, key, ..outer.clone() }, place)
        });
        let (mut decision, mut span) = (Decision::Live, None);
        if let Some(driver) = &frame.driver {
            let begun = driver.begin(&StepRequest {
                kind: spec.kind,
                name: &spec.name,
                args: spec.args.text(),
                parent: if let Relation::Join(task) = spec.relation { Some(task) } else { frame.step },
                task: frame.task,
                place,
                location: spec.location,
                marks: spec.marks,
                role: spec.role,
                fallible,
                idempotent: spec.idempotent,
                detail: frame.detail,
                metadata: &spec.metadata,
                durable: spec.durable.as_deref(),
            });
            (frame.step, decision, span) = (Some(begun.step), begun.decision, begun.span);
        }
        match &spec.relation {
            Relation::Branch(branch) => frame.branch = Some(branch.clone()),
            Relation::Block(retry_state) => frame.retry_state = Some(retry_state.clone()),
            _ => {}
        }
        if spec.kind == StepKind::Task {
            (frame.task, frame.branch) = (frame.step, None);
        }
        let (branch, retry_state) = if spec.kind.is_scope() {
            (frame.branch.clone(), None)
        } else {
            frame.detail = true;
            (frame.branch.take(), frame.retry_state.take())
        };
        (
            Self { ambient: Ambient::new(frame, span), branch, retry_state, in_flight: None, state: State::Asked },
            decision,
        )
    }

    /// The driver and its number for this step, unless this is outside any run.
    #[inline]
    pub(crate) fn driven(&self) -> Option<(&dyn Driver, StepId)> {
        self.ambient.frame.driver.as_deref().zip(self.ambient.frame.step)
    }

    #[inline]
    pub(crate) fn is_stopping(&self) -> bool {
        self.branch.as_deref().is_some_and(Branch::is_stopping)
    }

    /// The branch that it is in.
    pub(crate) fn branch(&self) -> Option<&Arc<Branch>> {
        self.branch.as_ref()
    }

    /// The step was polled, and is pending.
    #[inline]
    pub(crate) fn wait(&mut self, waker: &Waker) {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.wait(waker);
        }
    }

    /// Puts a task in a branch for as long as it waits to begin, or takes it out again.
    pub(crate) fn set_branch(&mut self, branch: Option<Arc<Branch>>) {
        self.branch = branch;
    }

    /// The step goes ahead, live or answered.
    #[inline]
    pub(crate) fn grant(&mut self, spec: &Spec) {
        self.state = State::Granted;
        if !spec.cancellable {
            self.hold_branch();
        }
        // Later attempts reuse this step's idempotency key. It is drawn even if the step is answered and does not run,
        // so that a resumed run gives those attempts the keys that they had before.
        let frame = &mut self.ambient.frame;
        match (&spec.relation, &self.retry_state) {
            (Relation::Attempt(Some(key)), _) => frame.key = Some(*key),
            (Relation::Block(retry_state), _) => retry_state.begin_attempt(frame.key()),
            (_, Some(retry_state)) if spec.kind.is_command() => {
                let (args, driven) = (spec.args.text(), frame.driver.as_ref().zip(frame.step));
                let first = driven.and_then(|(driver, step)| driver.first_args(step, args));
                let args = first.as_ref().map_or(args, |first| first.as_str().as_bytes());
                frame.key = Some(retry_state.key_for(&spec.name, args));
            }
            (Relation::Attempt(None), _) => _ = frame.key(),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn hold_branch(&mut self) {
        if self.in_flight.is_none() {
            self.in_flight = self.branch.as_ref().map(Branch::hold);
        }
    }

    /// The driver needs to hear no more of the step.
    #[inline]
    pub(crate) fn settle(&mut self) {
        self.state = State::Settled;
        self.in_flight = None;
    }

    /// Runs some of the step's own code. A panic ends the step, and is passed on.
    #[inline]
    pub(crate) fn run<R>(&mut self, first: bool, body: impl FnOnce() -> R) -> R {
        panic::catch_unwind(AssertUnwindSafe(|| self.ambient.enter(body))).unwrap_or_else(|payload| {
            if let Some((driver, step)) = self.driven() {
                _ = driver.end(step, StepEnd::Other(Answer::Panic(panic_message(&*payload))), first);
            }
            self.settle();
            panic::resume_unwind(payload)
        })
    }

    /// Reports the result of a live step.
    #[inline]
    pub(crate) fn end<Out, Codec: ResultCodec<Out>>(&mut self, result: &Out, instant: bool) -> Poll<()> {
        let driven = self.driven();
        if driven.is_none() && self.retry_state.is_none() {
            return Poll::Ready(());
        }
        with_scratch(|text| {
            let ending = Codec::ending(result, text, driven.map_or(0, |(driver, _)| driver.info().value_limit));
            if let StepEnd::Other(answer) = &ending {
                self.note_if_broken(answer);
            }
            driven.map_or(Poll::Ready(()), |(driver, step)| driver.end(step, ending, instant))
        })
    }

    /// Rebuilds the result of an answered step, or gives `None` if the flow must halt.
    pub(crate) fn restore<Out, Codec: ResultCodec<Out>>(&mut self, answer: Answer) -> Option<Out> {
        self.settle();
        if let Answer::Panic(message) = answer {
            panic::resume_unwind(Box::new(message));
        }
        self.note_if_broken(&answer);
        let (driver, step) = self.driven()?;
        let given = if let (Answer::Fault(fault), true) = (&answer, driver.info().is_replay) {
            Some(fault.clone())
        } else {
            None
        };
        let result = Codec::restore(answer).inspect_err(|error| driver.notify(Event::Unreadable(step, error))).ok()?;
        if let Some((given, rebuilt)) = given.and_then(|given| Some((given, Codec::fault(&result)?))) {
            driver.notify(Event::Rebuilt { given: &given, rebuilt: &rebuilt });
        }
        Some(result)
    }

    fn note_if_broken(&self, answer: &Answer) {
        if let (Some(retry_state), Answer::Fault(fault)) = (&self.retry_state, answer) {
            retry_state.note_broken(fault);
        }
    }
}

impl Drop for OpenStep {
    #[inline]
    fn drop(&mut self) {
        if let Some((driver, step)) = self.driven().filter(|_| self.state != State::Settled) {
            driver.notify(Event::Dropped { step, withdrawn: self.state == State::Asked && self.is_stopping() });
        }
    }
}

/// What sets a step's key apart from its siblings'. Attempts share a key, and branches do not.
fn distinction(place: Place) -> u128 {
    let branch = if let Suffix::Branch(number) = place.suffix { u128::from(number) + 1 } else { 0 };
    branch << 64 | place.position.map_or(u64::MAX.into(), u128::from)
}

/// Makes a step that is not awaited.
#[inline]
pub(crate) fn call_sync<Out, Codec: ResultCodec<Out>>(mut spec: Spec, closure: impl FnOnce() -> Out) -> Out {
    spec.kind = StepKind::Sync;
    let (mut open, decision) = OpenStep::begin(&spec, Codec::FALLIBLE);
    open.grant(&spec);
    let result = match decision {
        Decision::Live => {
            let result = open.run(true, closure);
            _ = open.end::<Out, Codec>(&result, true);
            Some(result)
        }
        Decision::Answer(answer) => open.restore::<Out, Codec>(answer),
        Decision::Hold | Decision::Wait | Decision::Promise | Decision::Pledge | Decision::Halt => None,
    };
    open.settle();
    result.unwrap_or_else(|| halt())
}

/// Stops flow code that cannot be left pending. The driver already knows why, so catching this changes nothing.
pub(crate) fn halt() -> ! {
    Frame::current(|frame| frame.driver.clone()).iter().for_each(|driver| driver.notify(Event::Halting));
    panic::resume_unwind(Box::new("the run's driver halted this flow"))
}

/// **Unstable.** The text of a panic.
pub fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    without_row_details(text.unwrap_or("a panic whose payload is not text").to_owned())
}

/// Lends out this thread's buffer, so that the user's `Serialize` impls run outside any driver's lock.
#[inline]
pub(crate) fn with_scratch<R>(body: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    const KEPT_BYTES: usize = 128 << 10;
    thread_local!(static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

    let mut text = SCRATCH.try_with(Cell::take).unwrap_or_default();
    let result = body(&mut text);
    if text.capacity() <= KEPT_BYTES {
        text.clear();
        _ = SCRATCH.try_with(|scratch| scratch.set(text));
    }
    result
}
