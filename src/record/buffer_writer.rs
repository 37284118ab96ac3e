//! A buffer while it is being written: numbers its events, and holds it to the limits.

use tokio::time::Instant;

use super::buffer::Buffer;
use super::shared::Shared;
use crate::driver::{StepId, StepRequest, current_poll};
use crate::run::{Moment, Omission, Part};

/// The least that is taken from the memory budget at a time. It covers most runs whole.
const CHUNK: usize = 6 << 10;

pub(super) struct BufferWriter {
    pub(super) buffer: Buffer,
    /// Bytes taken from the recorder's memory budget.
    pub(super) reserved: usize,
    pub(super) status: Option<u16>,
    pub(super) interrupted: bool,
    pub(super) saw_failure: bool,
    pub(super) failure_not_stored: bool,
    pub(super) undo_failed: bool,
    started: Instant,
    events: u32,
    steps: u32,
    /// Whether a limit has ended the recording of steps.
    stopped: bool,
}

impl BufferWriter {
    pub(super) fn new(mut buffer: Buffer, started: Instant, shared: &Shared) -> Self {
        let reserve = |bytes| (!shared.disabled && shared.queue.reserve(bytes)).then_some(bytes);
        // Pages that an earlier run made larger must not cost this one its place in a budget that is nearly spent.
        let reserved = reserve(CHUNK.max(buffer.footprint() + CHUNK / 4)).or_else(|| {
            buffer.pages = Default::default();
            reserve(CHUNK)
        });
        let reserved = reserved.unwrap_or(0);
        Self {
            buffer,
            reserved,
            status: None,
            interrupted: false,
            saw_failure: false,
            failure_not_stored: false,
            undo_failed: false,
            started,
            events: 0,
            steps: 0,
            stopped: reserved == 0,
        }
    }

    /// Whether the budget had room for the run at all.
    pub(super) fn has_memory(&self) -> bool {
        self.reserved > 0
    }

    /// Makes room for `bytes` more, or names the limit that forbids it.
    #[inline]
    pub(super) fn make_room(&mut self, shared: &Shared, bytes: usize) -> Result<(), String> {
        let limits = &shared.limits;
        if self.buffer.size() + bytes > limits.run_bytes {
            return Err(format!("the run is over the limit of {} bytes", limits.run_bytes));
        }
        let needed = self.buffer.footprint() + bytes;
        if needed > self.reserved {
            let more = (needed - self.reserved).max(CHUNK);
            if !(self.has_memory() && shared.queue.reserve(more)) {
                return Err(format!("the recorder is at its limit of {} bytes over all runs", limits.total_bytes));
            }
            self.reserved += more;
        }
        Ok(())
    }

    /// Gives the budget back what the run has freed.
    pub(super) fn trim(&mut self, shared: &Shared) {
        let spare = self.reserved.saturating_sub(self.buffer.footprint().max(CHUNK));
        if spare > 0 {
            shared.queue.release(spare);
            self.reserved -= spare;
        }
    }

    /// Whether steps are still recorded, with room for `bytes` more.
    #[inline]
    pub(super) fn admit(&mut self, shared: &Shared, bytes: usize) -> bool {
        if !self.stopped
            && let Err(reason) = self.make_room(shared, bytes)
        {
            self.stop(reason);
        }
        !self.stopped
    }

    /// The moment of an event that stores `bytes`, unless steps are no longer recorded.
    #[inline]
    pub(super) fn event(&mut self, shared: &Shared, bytes: usize) -> Option<Moment> {
        if !self.admit(shared, bytes) {
            return None;
        }
        let moment = self.moment();
        if moment.at > shared.limits.run_time {
            self.stop(format!("the run is over the limit of {:?}", shared.limits.run_time));
            return None;
        }
        Some(moment)
    }

    #[inline]
    fn moment(&mut self) -> Moment {
        self.events += 1;
        Moment { order: self.events - 1, poll: current_poll(), at: self.started.elapsed() }
    }

    /// Numbers a step, and says whether it was recorded.
    #[inline]
    pub(super) fn begin(&mut self, request: &StepRequest<'_>, shared: &Shared) -> (StepId, bool) {
        let step = StepId(self.steps);
        self.steps = self.steps.wrapping_add(1);
        if !self.stopped && self.buffer.pages.steps.len() >= shared.limits.run_steps {
            self.stop(format!("the run is over the limit of {} steps", shared.limits.run_steps));
        }
        let moment = self.event(shared, request.args.len());
        (step, moment.map(|moment| self.buffer.pages.steps.begin(request, moment)).is_some())
    }

    /// The caller is dropping the flow.
    pub(super) fn cut(&mut self) {
        self.interrupted = self.stopped || self.buffer.pages.steps.has_command_in_flight();
        self.buffer.cut = Some(self.moment());
    }

    #[cold]
    fn stop(&mut self, reason: String) {
        self.stopped = true;
        self.end_steps(Some(&reason));
        self.buffer.omitted.push(Omission { place: Part::LaterSteps, reason });
    }

    fn end_steps(&mut self, omitted: Option<&str>) {
        let (events, at) = (&mut self.events, self.started.elapsed());
        self.buffer.pages.steps.end_all(omitted, || {
            *events += 1;
            Moment { order: *events - 1, poll: 0, at }
        });
        self.buffer.duration = at;
    }

    pub(super) fn close(&mut self) {
        self.end_steps(None);
    }

    /// Where the failure was not stored, nothing tells whether it was retried, so it counts.
    pub(super) fn has_lasting_failure(&self) -> bool {
        self.saw_failure && (self.stopped || self.failure_not_stored || self.buffer.pages.steps.has_lasting_failure())
    }
}
