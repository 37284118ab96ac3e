//! Runs the code of one try on a runtime of its own.

use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

use super::options::Options;
use super::runtime::confinement::{Confinement, LAST_CALL, network_use};
use super::runtime::driver::ReplayDriver;
use super::runtime::hash_maps::Probe;
use super::runtime::leftovers::{Leftovers, next_id, settle};
use super::runtime::player::{Player, Stop};
use super::runtime::startup::StartupDriver;
use super::runtime::timer_rule::TimerRule;
use super::runtime::watchdog::stalled;
use super::subject::{EndSlot, Flow, FlowEnd, Subject};
use crate::driver::{Driver, drive, panic_message};
use crate::hook::{RunInfo, Summary, hooked};
use crate::run::narration::Brief;
use crate::run::{Outcome, Output, Startup};
use crate::schedule::{Divergence, DivergenceKind, Tasks, TieBreak};

/// How a try settles what the recording leaves open.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tactics {
    pub(super) tie_break: TieBreak,
    timers: TimerRule,
    /// Only the first try waits for other threads.
    is_first: bool,
}

impl Tactics {
    /// The first is the plainest, and the rest rotate through the others.
    pub(super) fn number(number: u32) -> Self {
        Self { tie_break: TieBreak::number(number), timers: TimerRule::of_try(number), is_first: number == 0 }
    }

    /// The same, with no timer of tokio's ever late.
    pub(super) fn punctual(self) -> Self {
        Self { timers: TimerRule::punctual(), ..self }
    }
}

/// Builds and plays the flow on a fresh runtime, and takes it all down again.
pub(super) fn perform<T: 'static>(
    options: &Options,
    subject: &mut Subject<T>,
    tactics: Tactics,
    driver: &Arc<ReplayDriver>,
    slot: &EndSlot<T>,
    probes: &mut Option<(Probe, Probe)>,
) -> Stop {
    let confinement = Confinement::begin(driver, &options.outside, &options.permits);
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).on_thread_start(confinement.on_thread_start());
    let runtime = builder.build().expect("a runtime with no I/O driver has nothing that can fail");
    let played = panic::catch_unwind(AssertUnwindSafe(|| {
        let _runtime = runtime.enter();
        let builder = async { (subject.build)(options.run.clone(), slot.clone()).await };
        let flow = match &options.run.startup {
            Some(startup) => start_up(&runtime, driver, startup, builder),
            None => build(&runtime, driver, builder),
        }?;
        driver.state(|state| state.is_building = false);
        confinement.flow_begins();
        let before = Probe::new();
        let stop = play(&runtime, options, tactics, driver, flow, slot.clone());
        *probes = Some((before, Probe::new()));
        Ok(stop)
    }));
    let stop = played
        .unwrap_or_else(|payload| {
            let message = panic_message(&*payload);
            let panicked = || {
                Divergence::new(DivergenceKind::Setup, format!("the builder, or a drop, panicked: {}", Brief(&message)))
            };
            Err(network_use(&message).unwrap_or_else(panicked))
        })
        .unwrap_or_else(|divergence| {
            driver.fail(divergence);
            Stop::Unbuilt
        });
    if stop == Stop::Ended {
        confinement.flow_ended();
    }
    // Blocking work that is nearly done may yet make a stray command. Work that never ends is not waited for.
    runtime.shutdown_timeout(LAST_CALL);
    confinement.end(options.patience / 10);
    stop
}

/// Builds with the answers of a start-up, and sets the tasks aside that the builder has started.
fn start_up(
    runtime: &Runtime,
    driver: &Arc<ReplayDriver>,
    startup: &Startup,
    builder: impl Future<Output = Result<Flow, Divergence>>,
) -> Result<Flow, Divergence> {
    let answers = Arc::new(StartupDriver::new(driver.clone(), startup.clone())?);
    driver.state(|state| state.background.is_starting = true);
    let flow = build(runtime, driver, drive(answers, None, builder))?;
    let set_aside = || {
        let before = Some(next_id(runtime));
        driver.state(|state| state.background.before = before);
    };
    // A loop's first turn is often due at once, and may start further tasks.
    set_aside();
    settle(runtime);
    set_aside();
    driver.state(|state| (state.background.is_starting, state.background.waiting) = (false, None));
    settle(runtime);
    Ok(flow)
}

fn build(
    runtime: &Runtime,
    driver: &ReplayDriver,
    builder: impl Future<Output = Result<Flow, Divergence>>,
) -> Result<Flow, Divergence> {
    let mut builder = pin!(builder);
    runtime.block_on(poll_fn(|cx| {
        driver.heartbeat.waker.register(cx.waker());
        if driver.heartbeat.is_stopped() || driver.state(|state| state.has_failed()) {
            return Poll::Ready(Err(stalled().detail("It has not got past its builder.")));
        }
        builder.poll_unpin(cx)
    }))
}

fn play<T: 'static>(
    runtime: &Runtime,
    options: &Options,
    tactics: Tactics,
    driver: &Arc<ReplayDriver>,
    flow: Flow,
    slot: EndSlot<T>,
) -> Stop {
    tactics.timers.shift_clock(runtime);
    let (run, started) = (&options.run, Instant::now());
    driver.state(|state| state.clock = Some((runtime.handle().clone(), started)));
    let info = (!options.hooks.is_empty())
        .then(|| Arc::new(RunInfo { id: run.id, trace_id: run.trace_id, flow: run.flow.clone() }));
    let outermost: Arc<dyn Driver> = match &info {
        Some(info) => hooked(driver.clone(), &options.hooks, info.clone()),
        None => driver.clone(),
    };
    let (watched, ending) = (driver.clone(), slot.clone());
    let flow = AssertUnwindSafe(drive(outermost, None, flow)).catch_unwind().map(move |result| {
        let Err(payload) = result else { return };
        let message = panic_message(&*payload);
        network_use(&message).into_iter().for_each(|divergence| watched.fail(divergence));
        ending.replace(FlowEnd { output: Output::Panic(message), outcome: Outcome::Panic, ..FlowEnd::default() });
    });
    let is_behind = &|| slot.borrow().is_behind;
    let (duration, timers, idle) = (run.duration, tactics.timers, Duration::ZERO);
    let grace = if tactics.is_first { options.patience / 10 } else { Duration::ZERO };
    let mut player = Player { runtime, driver, tasks: Tasks::new(), started, duration, timers, idle, is_behind, grace };
    let leftovers = Leftovers::from_now(runtime);
    let stop = player.play(flow.boxed_local());
    let duration = started.elapsed();
    if stop == Stop::Ended {
        leftovers.run(runtime, driver);
    }
    let unstarted = driver.state(|state| {
        state.clock = None;
        std::mem::take(&mut state.spawned)
    });
    // A command in a `Drop` is halted with a panic, which must not hide why the flow was stopped.
    let is_over = stop == Stop::Ended && player.tasks.is_empty();
    if let (Err(payload), true) = (panic::catch_unwind(AssertUnwindSafe(|| drop((player, unstarted)))), is_over) {
        panic::resume_unwind(payload);
    }
    if let Some(info) = info {
        let ending = slot.borrow();
        let status =
            if let Output::Response(response) = &ending.output { Some(response.status.as_u16()) } else { None };
        let outcome = ending.outcome;
        let summary = Summary { flow: &run.flow, outcome, status, duration, step_failed: false, interrupted: false };
        options.hooks.each(|hook| hook.run_ended(&info, &summary));
    }
    stop
}
