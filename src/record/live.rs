//! The driver of a recorded run: every step runs, and is appended to the run's buffer.

use std::backtrace::Backtrace;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use opentelemetry::trace::{SpanContext, SpanId};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::buffer::{Buffer, Finished};
use super::buffer_writer::BufferWriter;
use super::lasting_failure::is_failure;
use super::shared::Shared;
use super::steps::ending_size;
use super::validator::LazyRun;
use crate::driver::{Begun, Decision, Driver, DriverInfo, Encoded, Event, Repeats, StepEnd, StepId, StepRequest};
use crate::export::Discard;
use crate::hook::{Hooks, RunInfo, Summary};
use crate::run::{Answer, RunId, TraceId, span_id};
use crate::value::Value;

pub(super) struct Live {
    pub(super) shared: Arc<Shared>,
    /// The run's own span. Its sampled flag is the head sampler's decision.
    pub(super) span: SpanContext,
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
    ) -> Self {
        shared.queue.open();
        let writer = Mutex::new(Some(BufferWriter::new(buffer, Instant::now(), &shared)));
        Self { shared, span, writer, holds: AtomicU32::new(1), polls: AtomicU32::new(0), hooks }
    }

    /// Writes to the run, unless it is over.
    #[inline]
    pub(super) fn write<R>(&self, write: impl FnOnce(&mut BufferWriter, &Shared) -> R) -> Option<R> {
        self.writer.lock().as_mut().map(|writer| write(writer, &self.shared))
    }

    pub(super) fn release(&self) {
        if self.holds.fetch_sub(1, Relaxed) != 1 {
            return;
        }
        let Some(mut writer) = self.writer.lock().take() else { return };
        writer.close();
        let summary = Summary {
            flow: &writer.buffer.flow,
            outcome: writer.buffer.outcome,
            status: writer.status,
            duration: writer.buffer.duration,
            step_failed: writer.undo_failed || writer.has_lasting_failure(),
            interrupted: writer.interrupted,
        };
        if let Some((hooks, run)) = &self.hooks {
            hooks.each(|hook| hook.run_ended(run, &summary));
        }
        if let Some(validator) = self.shared.validator.as_ref().filter(|_| writer.has_memory()) {
            let copy = || -> LazyRun {
                let buffer = writer.buffer.clone();
                Box::new(|| buffer.into())
            };
            validator.run_ended(writer.buffer.footprint(), Box::new(copy));
        }
        match self.shared.choose(&summary, self.span.is_sampled()) {
            Ok(matters) if writer.has_memory() => {
                writer.buffer.pages.pack();
                writer.trim(&self.shared);
                self.shared.queue.submit(Finished::Buffer(writer.buffer), writer.reserved, matters);
            }
            choice => {
                self.shared.queue.discard(writer.reserved, choice.err().unwrap_or(Discard::Memory));
                writer.buffer.pages.recycle();
            }
        }
    }

    fn finish(&self, step: StepId, ending: StepEnd<'_>, instant: bool) {
        let size = ending_size(&ending);
        let too_large = matches!(ending, StepEnd::Other(_)) && size > self.shared.limits.value_bytes;
        self.write(|writer, shared| {
            writer.saw_failure |= matches!(&ending, StepEnd::Other(answer) if is_failure(answer));
            let ending = if too_large {
                let reason = format!("its error is over the limit of {} bytes a value", shared.limits.value_bytes);
                writer.failure_not_stored = true;
                StepEnd::Other(Answer::Output(Value::omitted(&reason)))
            } else {
                ending
            };
            if let Some(moment) = writer.event(shared, if too_large { 0 } else { size }) {
                writer.buffer.pages.steps.end(step.0 as usize, ending, instant, moment);
            }
        });
    }
}

impl Driver for Live {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let step = self.write(|writer, shared| writer.begin(request, shared));
        // A step with no span leaves the current one in place, so that the user's spans still have a parent.
        let span = step.filter(|(_, recorded)| *recorded).map(|(step, _)| {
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
            Event::UndoFailed => _ = self.write(|writer, _| writer.undo_failed = true),
            _ => {}
        }
    }

    fn info(&self) -> DriverInfo {
        let trace_id = TraceId(u128::from_be_bytes(self.span.trace_id().to_bytes()));
        let run = RunId(u64::from_be_bytes(self.span.span_id().to_bytes()));
        DriverInfo { run: Some((trace_id, run)), value_limit: self.shared.limits.value_bytes, is_replay: false }
    }

    fn next_poll(&self) -> u32 {
        self.polls.fetch_add(1, Relaxed).wrapping_add(1).max(1)
    }

    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        self.holds.fetch_add(1, Relaxed);
        tokio::spawn(Held { task, _hold: Hold(self) });
    }

    fn context(&self, name: &'static str, set: Option<Encoded<'_>>) -> Option<Value> {
        self.write(|writer, shared| {
            if writer.admit(shared, set.map_or(0, |set| set.text.len())) {
                writer.buffer.context.note(name, set);
            }
        });
        None
    }

    fn repeats(&self) -> Option<&dyn Repeats> {
        self.shared.validator.as_deref().map(|validator| validator as _)
    }
}

/// Keeps a run open until it is dropped.
pub(super) struct Hold(pub(super) Arc<Live>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.release();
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
