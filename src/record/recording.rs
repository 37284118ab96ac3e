//! A run as its owner holds it: the HTTP layer, or a job.

use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceState};
use pin_project_lite::pin_project;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::buffer::{Buffer, SideCodec};
use super::buffer_writer::Side;
use super::limits::Limits;
use super::live::{Hold, Live};
use super::pages::Pages;
use super::shared::Shared;
use super::side_bytes::SideBytes;
use crate::driver::{Driver, Root, is_driven, panic_message, poll_and_release};
use crate::hook::{Hooks, RunInfo, hooked};
use crate::run::{Name, Outcome, Output, Parent, RunId, TraceId};
use crate::value::Probe;

/// What the owner of a run knows as it begins.
pub(crate) struct Start<'a> {
    /// Called only if a hook or a keep rule will read the name. Otherwise the `codec` must set it.
    pub(crate) flow: &'a dyn Fn() -> Name,
    /// Whether to call `flow` regardless.
    pub(crate) name_is_cheap: bool,
    /// The parent to use if no span is current.
    pub(crate) remote_parent: &'a dyn Fn() -> Option<SpanContext>,
    pub(crate) link: Option<(TraceId, RunId)>,
    pub(crate) codec: &'static SideCodec,
    pub(crate) input_probe: Option<Probe>,
}

/// An open run. It ends when this is dropped and its spawned tasks are done, as cancelled unless told otherwise.
pub(crate) struct Recording {
    root: Root,
    hold: Hold,
}

impl Recording {
    /// Gives `None` where the caller is in a run already, or there is nothing to record for.
    pub(crate) fn start(shared: &Arc<Shared>, hooks: &Hooks, start: Start<'_>) -> Option<Self> {
        if is_driven() || (shared.disabled && hooks.is_empty()) {
            return None;
        }
        // A linked run is one of very many, which no backend could show as one trace. A start-up is sent alone.
        let is_startup = start.codec.is_startup;
        let parent =
            if start.link.is_some() || is_startup { None } else { current_span().or_else(start.remote_parent) };
        let (fresh_trace, id): (u128, u64) = rand::random();
        let trace_id =
            parent.as_ref().map_or(fresh_trace.max(1), |span| u128::from_be_bytes(span.trace_id().to_bytes()));
        let (trace_id, id) = (TraceId(trace_id), RunId(id.max(1)));
        let sampled = is_startup || shared.sampler.samples(trace_id.0, parent.as_ref().map(SpanContext::is_sampled));
        let state = parent.as_ref().map_or(TraceState::NONE, |span| span.trace_state().clone());
        let flags = TraceFlags::default().with_sampled(sampled);
        let span = SpanContext::new(trace_id.0.into(), SpanId::from(id.0), flags, false, state);

        let is_named = start.name_is_cheap || !hooks.is_empty() || shared.keep.0.is_some();
        let flow = if is_named { (start.flow)() } else { Name::Borrowed("") };
        let info = (!hooks.is_empty()).then(|| Arc::new(RunInfo { id, trace_id, flow: flow.clone() }));
        let buffer = Buffer {
            trace_id,
            id,
            parent: parent.map(|span| Parent {
                span_id: u64::from_be_bytes(span.span_id().to_bytes()),
                remote: span.is_remote(),
                trace_state: span.trace_state().header(),
            }),
            link: start.link,
            startup: Some(RunId(shared.startup.load(Acquire))).filter(|id| id.0 != 0 && !is_startup),
            flow,
            // The writer sets it.
            started: SystemTime::UNIX_EPOCH,
            duration: Duration::ZERO,
            outcome: Outcome::Cancelled,
            status: None,
            codec: start.codec,
            input_probe: start.input_probe,
            failure: None,
            cut: None,
            omitted: Vec::new(),
            context: Default::default(),
            pages: Pages::take(shared.queue.pool()),
        };
        let watchers = info.clone().map(|info| (hooks.clone(), info));
        let hold = Hold(Live::open(shared.clone(), span.clone(), buffer, watchers));
        let mut driver: Arc<dyn Driver> = hold.0.clone();
        if let Some(info) = info {
            driver = hooked(driver, hooks, info);
        }
        // A loop that a start-up spawns would keep its span current for good, and pull all its work into one trace.
        Some(Self { root: Root::new(driver, (!shared.disabled && !is_startup).then_some(span)), hold })
    }

    /// Runs some of the flow's code, as one poll. A panic becomes the run's outcome, and is passed on.
    #[inline]
    pub(crate) fn enter<R>(&mut self, body: impl FnOnce() -> R) -> R {
        panic::catch_unwind(AssertUnwindSafe(|| self.root.enter(body))).unwrap_or_else(|payload| {
            self.fail(Outcome::Panic, Output::Panic(panic_message(&*payload)));
            panic::resume_unwind(payload)
        })
    }

    /// Notes that the caller left, unless the flow has panicked, and has `drop_flow` drop the flow within the run.
    pub(crate) fn cut(&mut self, drop_flow: impl FnOnce()) {
        let live = &self.hold.0;
        self.root.enter(|| {
            live.write(|writer, shared| (writer.buffer.outcome != Outcome::Panic).then(|| writer.cut(shared)));
            drop_flow();
        });
    }

    /// Sets the outcome, and the status if there is a response.
    pub(crate) fn conclude(&self, outcome: Outcome, status: Option<u16>) {
        self.hold.0.conclude(outcome, status);
    }

    /// Sets the outcome, and the fault or panic that the [`SideCodec`] will find as the run's output.
    pub(crate) fn fail(&self, outcome: Outcome, failure: Output) {
        self.hold.0.fail(outcome, failure);
    }

    /// A handle for writing to the run from elsewhere, such as a request body. It does not hold the run open.
    pub(crate) fn tap(&self) -> Tap {
        Tap(self.hold.0.clone())
    }

    /// See [`Tap::write`].
    #[inline]
    pub(crate) fn write(&self, side: Side, bytes: usize, write: impl FnOnce(&mut SideBytes, Result<(), String>)) {
        write_side(&self.hold.0, side, bytes, write);
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.hold.0.shared.limits
    }

    /// The run's own span.
    pub(crate) fn span(&self) -> &SpanContext {
        &self.hold.0.span
    }
}

pub(crate) struct Tap(Arc<Live>);

impl Tap {
    /// Lets `write` change one side's bytes, telling it whether the limits have room for `bytes` more or why not.
    /// It is not called if the run is over.
    #[inline]
    pub(crate) fn write(&self, side: Side, bytes: usize, write: impl FnOnce(&mut SideBytes, Result<(), String>)) {
        write_side(&self.0, side, bytes, write);
    }

    /// Gives the memory budget back what a write has freed.
    pub(crate) fn trim(&self) {
        self.0.write(|writer, shared| writer.trim(shared));
    }
}

#[inline]
fn write_side(live: &Live, side: Side, bytes: usize, write: impl FnOnce(&mut SideBytes, Result<(), String>)) {
    live.write(|writer, shared| {
        let (stored, room) = writer.side(shared, side, bytes);
        write(stored, room);
    });
}

/// The current OpenTelemetry span, or else the one behind the current `tracing` span.
pub fn current_span() -> Option<SpanContext> {
    let valid =
        |context: &opentelemetry::Context| Some(context.span().span_context()).filter(|span| span.is_valid()).cloned();
    opentelemetry::Context::map_current(valid).or_else(|| {
        let span = tracing::Span::current();
        if span.is_none() { None } else { valid(&span.context()) }
    })
}

pin_project! {
    /// Polls a future within a run, and gives the run back with the output. Dropping it first cuts the run.
    pub(crate) struct Recorded<F> {
        #[pin]
        flow: Option<F>,
        recording: Option<Recording>,
    }

    impl<F> PinnedDrop for Recorded<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(recording) = this.recording {
                recording.cut(|| this.flow.set(None));
            }
        }
    }
}

impl<F> Recorded<F> {
    /// With no recording, the future is simply polled.
    pub(crate) fn new(flow: F, recording: Option<Recording>) -> Self {
        Self { flow: Some(flow), recording }
    }

    /// Adds the context values that were set around the future after the run began. Call it before the first poll.
    #[inline]
    pub(crate) fn inherit_values(self: Pin<&mut Self>) {
        if let Some(recording) = self.project().recording {
            recording.root.inherit_values();
        }
    }
}

impl<F: Future> Future for Recorded<F> {
    type Output = (F::Output, Option<Recording>);

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let output = ready!(match this.recording {
            Some(recording) => recording.enter(|| poll_and_release(this.flow, cx)),
            None => poll_and_release(this.flow, cx),
        });
        Poll::Ready((output, this.recording.take()))
    }
}
