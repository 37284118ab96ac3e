//! The driver of a recorded run: every step runs, and is appended to the run's buffer.

use std::backtrace::Backtrace;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed, Ordering::Release};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use opentelemetry::trace::{SpanContext, SpanId};
use parking_lot::Mutex;

use super::buffer::{Buffer, Finished, SMALL_ERROR, failure_size, without_words};
use super::buffer_writer::BufferWriter;
use super::lasting_failure::is_failure;
use super::open_runs::{Ending, Holding, OpenRun};
use super::shared::Shared;
use super::steps::ending_size;
use super::validator::LazyRun;
use crate::driver::{Begun, ContextUse, Decision, Driver, DriverInfo, Event, Repeats, StepEnd, StepId, StepRequest};
use crate::export::{Discard, Worth};
use crate::hook::{Hooks, RunInfo};
use crate::run::{Answer, Omission, Outcome, Output, Part, RunId, TraceId, span_id};
use crate::value::Value;

pub(super) struct Live {
    pub(super) shared: Arc<Shared>,
    /// The run's own span. Its sampled flag is the head sampler's decision.
    pub(super) span: SpanContext,
    is_startup: bool,
    /// `None` once the run is over.
    writer: Mutex<Option<BufferWriter>>,
    /// The flow and each spawned task hold the run open.
    holds: AtomicU32,
    polls: AtomicU32,
    hooks: Option<(Hooks, Arc<RunInfo>)>,
}

impl Live {
    /// Opens a run with one hold on it.
    pub(super) fn open(
        shared: Arc<Shared>,
        span: SpanContext,
        buffer: Buffer,
        hooks: Option<(Hooks, Arc<RunInfo>)>,
    ) -> Arc<Self> {
        shared.queue.open();
        Arc::new_cyclic(|this: &Weak<Self>| {
            let key = (!shared.disabled).then(|| shared.open_runs.add(this.clone()));
            let is_startup = buffer.codec.is_startup;
            let writer = Mutex::new(Some(BufferWriter::open(buffer, key, &shared)));
            Self { shared, span, is_startup, writer, holds: AtomicU32::new(1), polls: AtomicU32::new(0), hooks }
        })
    }

    /// Writes to the run, unless it is over.
    #[inline]
    pub(super) fn write<R>(&self, write: impl FnOnce(&mut BufferWriter, &Shared) -> R) -> Option<R> {
        self.writer.lock().as_mut().map(|writer| write(writer, &self.shared))
    }

    /// Sets the outcome, and the status if there is a response.
    pub(super) fn conclude(&self, outcome: Outcome, status: Option<u16>) {
        self.write(|writer, shared| writer.conclude(shared, outcome, status));
    }

    /// Sets the outcome, and the fault or panic that came in place of an output.
    pub(super) fn fail(&self, outcome: Outcome, failure: Output) {
        let size = failure_size(&failure);
        self.write(|writer, shared| {
            writer.conclude(shared, outcome, None);
            if !writer.has_values() {
                writer.buffer.failure = Some(without_words(&failure));
                return;
            }
            let room = match self.error_over_limit(size) {
                Some(reason) => Err(reason),
                None => writer
                    .make_room(shared, size)
                    .or_else(|reason| if size <= SMALL_ERROR { Ok(()) } else { Err(reason) }),
            };
            match room {
                Ok(()) => writer.buffer.failure = Some(failure),
                Err(reason) => writer.buffer.omitted.push(Omission { place: Part::Output, reason }),
            }
        });
    }

    fn error_over_limit(&self, size: usize) -> Option<String> {
        let limit = self.shared.limits.value_bytes;
        (size > limit).then(|| format!("its error is over the limit of {limit} bytes a value"))
    }

    /// The run is over.
    fn close(&self) {
        let Some(mut writer) = self.writer.lock().take() else { return };
        writer.close();
        if let Some((hooks, run)) = &self.hooks {
            let summary = writer.summary();
            hooks.each(|hook| hook.run_ended(run, &summary));
        }
        if let Some(validator) = self.shared.validator.as_ref().filter(|_| writer.has_memory()) {
            let copy = || -> LazyRun {
                let buffer = writer.buffer.clone();
                Box::new(|| buffer.into_run(usize::MAX).0)
            };
            validator.run_ended(writer.buffer.footprint(), Box::new(copy));
        }
        if !writer.is_submitted() {
            self.submit(writer);
        }
    }

    #[inline]
    fn submit(&self, mut writer: BufferWriter) {
        let (shared, pool) = (&*self.shared, self.shared.queue.pool());
        if let Some(key) = writer.key {
            shared.open_runs.remove(key);
        }
        let mut choice = shared.choose(&writer.summary(), self.span.is_sampled(), || writer.buffer.group());
        if self.is_startup {
            choice = choice.map(|worth| worth.max(Worth::Chosen));
            let Buffer { outcome, cut, link, id, .. } = writer.buffer;
            // A start-up that a limit ended early may still build a service, so it is kept. The run that records the
            // rest of it has a link, and is not.
            if choice.is_ok() && outcome != Outcome::Panic && cut.is_none() && link.is_none() {
                shared.queue.keep_startup(Finished::Buffer(writer.buffer.clone()));
                shared.startup.store(id.0, Release);
            }
        }
        match choice {
            // Even with none of its steps, a failure tells that it happened, and why.
            Ok(worth) if writer.has_memory() || worth > Worth::Success => {
                // What went wrong may wait out a long outage, so it takes as little of the budget as it can.
                if worth > Worth::Success || !pool.is_open() || writer.buffer.pages.is_sparse() {
                    writer.buffer.pages.pack(pool);
                }
                writer.trim(shared);
                let bytes =
                    writer.reserved.max(writer.buffer.footprint() + if writer.has_memory() { 0 } else { SMALL_ERROR });
                shared.queue.submit(Finished::Buffer(writer.buffer), bytes, writer.reserved, worth);
            }
            choice => {
                shared.queue.discard(writer.reserved, choice.map_or_else(|why| why, Discard::Memory));
                writer.buffer.pages.recycle(pool);
            }
        }
    }

    /// Records what unwinding would have.
    #[cold]
    fn die(&self, step: Option<StepId>, message: &str) {
        let unwound = step.and_then(|step| self.write(|writer, _| writer.buffer.pages.steps.enclosing(step.0)));
        for step in unwound.unwrap_or_default() {
            self.finish(StepId(step), StepEnd::Other(Answer::Panic(message.to_owned())), false);
        }
        self.fail(Outcome::Panic, Output::Panic(message.to_owned()));
        self.close();
    }

    fn finish(&self, step: StepId, ending: StepEnd<'_>, instant: bool) {
        let is_failure = matches!(&ending, StepEnd::Other(answer) if is_failure(answer));
        let is_panic = matches!(&ending, StepEnd::Other(Answer::Panic(_)));
        let over_limit =
            if let StepEnd::Other(_) = ending { self.error_over_limit(ending_size(&ending)) } else { None };
        self.write(|writer, shared| {
            writer.step_failed |= is_failure && over_limit.is_some();
            let ending = over_limit.map_or(ending, |reason| StepEnd::Other(Answer::Output(Value::omitted(&reason))));
            writer.end(shared, step, ending, instant, is_failure);
            if is_panic {
                writer.is_broken = true;
                writer.start_grace_if_failed(shared);
            }
        });
    }
}

impl Driver for Live {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let step = self.write(|writer, shared| writer.begin(request, shared));
        // A step with no span leaves the current one in place, so that the user's spans still have a parent.
        let span = step.filter(|(_, recorded)| *recorded && !self.is_startup).map(|(step, _)| {
            let run = RunId(u64::from_be_bytes(self.span.span_id().to_bytes()));
            let id = SpanId::from(span_id(run, step.0));
            SpanContext::new(self.span.trace_id(), id, self.span.trace_flags(), false, self.span.trace_state().clone())
        });
        Begun { step: step.map_or(StepId(u32::MAX), |(step, _)| step), decision: Decision::Live, span }
    }

    fn poll_start(&self, step: StepId, _: &mut Context<'_>) -> Poll<()> {
        self.write(|writer, shared| {
            writer.event(shared, 0).map(|moment| writer.buffer.pages.steps.start(step.0 as usize, moment))
        });
        Poll::Ready(())
    }

    fn end(&self, step: StepId, mut ending: StepEnd<'_>, instant: bool) -> Poll<()> {
        if let (StepEnd::Other(Answer::Fault(fault)), true) = (&mut ending, self.shared.backtraces) {
            fault.0.backtrace = Some(Backtrace::force_capture().to_string());
        }
        self.finish(step, ending, instant);
        Poll::Ready(())
    }

    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Dropped { step, .. } => self.finish(step, StepEnd::Other(Answer::Dropped), false),
            Event::Undone { failed: true, .. } => {
                self.write(|writer, shared| {
                    (writer.step_failed, writer.is_broken) = (true, true);
                    writer.reopen(shared);
                    writer.start_grace_if_failed(shared);
                });
            }
            Event::Dying { step, message } => self.die(step, message),
            _ => {}
        }
    }

    fn info(&self) -> DriverInfo {
        let trace_id = TraceId(u128::from_be_bytes(self.span.trace_id().to_bytes()));
        let run = RunId(u64::from_be_bytes(self.span.span_id().to_bytes()));
        let (value_limit, is_startup) = (self.shared.limits.value_bytes, self.is_startup);
        DriverInfo { run: Some((trace_id, run)), value_limit, is_startup, ..DriverInfo::default() }
    }

    fn next_poll(&self) -> u32 {
        self.polls.fetch_add(1, Relaxed).wrapping_add(1).max(1)
    }

    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        if self.is_startup {
            return drop(tokio::spawn(task));
        }
        self.holds.fetch_add(1, Relaxed);
        tokio::spawn(Held { task, _hold: Hold(self) });
    }

    fn context(&self, name: &'static str, usage: ContextUse<'_>) -> Option<Value> {
        self.write(|writer, shared| {
            if writer.admit(shared, usage.value().map_or(0, |set| set.text.len())) {
                writer.buffer.context.note(name, usage);
            }
        });
        None
    }

    fn repeats(&self) -> Option<&dyn Repeats> {
        self.shared.validator.as_deref().filter(|_| !self.is_startup).map(|validator| validator as _)
    }
}

impl OpenRun for Live {
    fn holding(&self) -> Option<Holding> {
        self.writer.try_lock()?.as_ref()?.holding()
    }

    fn give_up_spare_memory(&self) {
        if let Some(Some(writer)) = self.writer.try_lock().as_deref_mut() {
            writer.buffer.pages.shrink(self.shared.queue.pool());
            writer.trim(&self.shared);
        }
    }

    fn give_up_bodies(&self, why: &str) -> usize {
        let mut writer = self.writer.try_lock();
        let Some(writer) = writer.as_mut().and_then(|it| it.as_mut()).filter(|it| !it.has_failed()) else { return 0 };
        let before = writer.reserved;
        writer.give_up_bodies(&self.shared, why);
        before - writer.reserved
    }

    fn end_early(self: Arc<Self>, why: &str, ending: Ending, patience: Duration) -> usize {
        let (lock, run) = (self.writer.try_lock_for(patience), Arc::downgrade(&self));
        let ended =
            lock.and_then(|mut lock| Some(lock.as_mut().filter(|it| !it.is_submitted())?.end_early(why, ending, run)));
        let Some(ended) = ended else { return 0 };
        let held = ended.reserved;
        self.submit(ended);
        held
    }
}

/// Keeps a run open until it is dropped.
pub(super) struct Hold(pub(super) Arc<Live>);

impl Drop for Hold {
    fn drop(&mut self) {
        if self.0.holds.fetch_sub(1, Relaxed) == 1 {
            self.0.close();
        }
    }
}

/// A task, which is dropped before its hold so that the run sees its steps end.
struct Held {
    task: BoxFuture<'static, ()>,
    _hold: Hold,
}

impl Future for Held {
    type Output = ();

    fn poll(mut self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.task.as_mut().poll(cx)
    }
}
