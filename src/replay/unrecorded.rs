//! Runs a flow on a test's answers, with no recording.

use std::sync::Arc;
use std::task::Poll;
use std::time::SystemTime;

use futures_util::FutureExt;
use parking_lot::Mutex;

use super::answers::Answers;
use super::by_name::chooser::Amendments;
use super::error::ReplayError;
use super::mode::{ReplayMode, Strict};
use super::options::Options;
use super::replayed::Replayed;
use super::resolver::Resolver;
use super::subject::{self, EndSlot, Flow, Subject};
use crate::driver::{
    Begun, Decision, Driver, DriverInfo, Event, StepEnd, StepId, StepRequest, detached, drive, is_under_test,
};
use crate::run::{Input, Outcome, Output, Run, RunId, TraceId};
use crate::schedule::{Asked, Divergence};
use crate::value::{Value, ValueError};

impl Answers {
    /// Runs `flow` on a replay's runtime, with these answers. No command is run, and no timer is waited for.
    ///
    /// To test a service, have the flow call it: `|| routes(Shop::offline()).oneshot(request)`.
    ///
    /// # Errors
    ///
    /// If a command has no answer, an answer is of the wrong type, or the flow panics or is stuck.
    pub fn run<Fut>(self, flow: impl FnOnce() -> Fut + Send + 'static) -> Result<Replayed<Fut::Output>, ReplayError>
    where
        Fut: Future<Output: Send> + 'static,
    {
        let (options, subject) = unrecorded(self, flow);
        Strict::go(options, subject)
    }

    /// Runs `flow` on the caller's own runtime. Commands with no answer **run for real**.
    ///
    /// # Panics
    ///
    /// If an answer is of the wrong type, or if this is called under a replay, which never runs a command.
    pub async fn or_live<Fut: Future>(self, flow: impl FnOnce() -> Fut) -> Fut::Output {
        assert!(!is_under_test(), "`or_live` runs commands for real, so it cannot be used under a replay");
        drive(Arc::new(OrLive(Mutex::new((self, Vec::new())))), None, async { flow().await }).await
    }
}

pub(super) fn unrecorded<Fut>(
    answers: Answers,
    flow: impl FnOnce() -> Fut + Send + 'static,
) -> (Options, Subject<Fut::Output>)
where
    Fut: Future + 'static,
{
    let run = Run::new(TraceId(0), RunId(0), "a test", SystemTime::now(), Input::Value(Value::from_encoded("null")));
    let amendments = Amendments { answers, unrecorded: true, ..Amendments::default() };
    let options = Options { amendments: Some(amendments), ..Options::new(run) };
    let mut flow = Some(flow);
    let build = move |_, slot: EndSlot<Fut::Output>| {
        let flow = flow.take().expect("with no recording there are no races to try again");
        let flow: Flow = Box::pin(async move {
            let value = Some(flow().await);
            slot.replace(subject::FlowEnd { value, output: Output::None, outcome: Outcome::Ok, is_behind: false });
        });
        std::future::ready(Ok(flow)).boxed_local()
    };
    (options, Subject { build: Box::new(build), compare: |_, _, _| Vec::new() })
}

/// The answers, and every step that was asked for.
struct OrLive(Mutex<(Answers, Vec<Asked>)>);

impl Driver for OrLive {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let (answers, steps) = &mut *self.0.lock();
        let asked = Asked::new(request, request.parent.map(|parent| &steps[parent.0 as usize]));
        let answer = request.kind.is_command().then(|| detached(|| answers.resolve(&asked))).flatten();
        steps.push(asked);
        Begun {
            step: StepId(steps.len() as u32 - 1),
            decision: answer.map_or(Decision::Live, Decision::Answer),
            span: None,
        }
    }

    fn end(&self, _: StepId, _: StepEnd<'_>, _: bool) -> Poll<()> {
        Poll::Ready(())
    }

    fn notify(&self, event: Event<'_>) {
        let (step, error) = match event {
            Event::Unreadable(step, error) => (step, error.clone()),
            Event::BodyOmitted(step, reason) => (step, ValueError(format!("its body was left out: {reason}"))),
            _ => return,
        };
        panic!("{}", Divergence::unreadable(&self.0.lock().1[step.0 as usize], &error).advise(""));
    }

    fn info(&self) -> DriverInfo {
        DriverInfo { is_replay: true, ..DriverInfo::default() }
    }

    fn next_poll(&self) -> u32 {
        1
    }
}
