//! A buffer while it is being written: numbers its events, and holds it to the limits.

use std::sync::Weak;

use tokio::time::Instant;

use super::buffer::{Buffer, NO_WORDS, SIDE_FACTOR};
use super::clocks::both_clocks;
use super::open_runs::{Ending, Holding, Key, OpenRun, over_time};
use super::sequel::Sequel;
use super::shared::Shared;
use super::side_bytes::SideBytes;
use super::steps::{Label, ending_size};
use crate::driver::{StepEnd, StepId, StepRequest, current_poll};
use crate::hook::Summary;
use crate::run::{Answer, Moment, Omission, Outcome, Part};
use crate::value::Value;

/// The least that is taken from the memory budget at a time. It covers most runs whole.
const CHUNK: usize = 6 << 10;

/// Messages of less than this are mostly head, so there is no body worth taking from them.
const LEAST_BODIES: usize = 4 << 10;

/// The most failed steps that one sequel shows.
const MOST_LATE_FAILURES: usize = 8;

/// The two byte strings that a run's owner writes, and its [`SideCodec`](super::SideCodec) reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Input,
    Output,
}

pub(super) struct BufferWriter {
    pub(super) buffer: Buffer,
    /// Bytes taken from the recorder's memory budget.
    pub(super) reserved: usize,
    /// Its place among the open runs, until it is over or ended early. A sequel has one once it has gone wrong.
    pub(super) key: Option<Key>,
    /// Set if the run was ended early, and the buffer is its [sequel](Buffer::sequel).
    sequel: Option<Box<Sequel>>,
    pub(super) saw_failure: bool,
    /// A step has failed for good, though the steps that are stored do not show it.
    pub(super) step_failed: bool,
    /// A step has panicked or an undo has failed, which is never how a healthy service works.
    pub(super) is_broken: bool,
    interrupted: bool,
    started: Instant,
    events: u32,
    steps: u32,
    /// Whether a limit has ended the recording of steps.
    stopped: bool,
    /// By [`Side`], whether its body was given up for another run.
    gave_up: [bool; 2],
}

impl BufferWriter {
    pub(super) fn open(mut buffer: Buffer, key: Option<Key>, shared: &Shared) -> Self {
        let roomy = CHUNK.max(buffer.footprint() + CHUNK / 4);
        let reserved = if shared.disabled {
            0
        } else if shared.queue.reserve(roomy, CHUNK) {
            roomy
        } else {
            // Pages that an earlier run made larger must not cost this one its place in a budget that is nearly spent.
            buffer.pages = Default::default();
            if shared.reserve(CHUNK, CHUNK, 0) { CHUNK } else { 0 }
        };
        if reserved == 0 {
            buffer.omitted.push(Omission { place: Part::LaterSteps, reason: shared.no_memory() });
        }
        let (started, now) = both_clocks();
        Self { key, ..Self::new(Buffer { started, ..buffer }, reserved, now) }
    }

    fn new(buffer: Buffer, reserved: usize, started: Instant) -> Self {
        Self {
            buffer,
            reserved,
            key: None,
            sequel: None,
            saw_failure: false,
            step_failed: false,
            is_broken: false,
            interrupted: false,
            started,
            events: 0,
            steps: 0,
            stopped: reserved == 0,
            gave_up: [false; 2],
        }
    }

    /// Whether the budget had room for the run at all.
    pub(super) fn has_memory(&self) -> bool {
        self.reserved > 0
    }

    /// Makes room for `bytes` more, or names the limit that forbids it.
    #[inline]
    pub(super) fn make_room(&mut self, shared: &Shared, bytes: usize) -> Result<(), String> {
        self.make_room_at(shared, bytes, bytes)
    }

    /// The same, for `bytes` that count as `footprint` against the budget.
    #[inline]
    fn make_room_at(&mut self, shared: &Shared, bytes: usize, footprint: usize) -> Result<(), String> {
        if self.buffer.size() + bytes > shared.limits.run_bytes {
            return Err(format!("the run is over the limit of {} bytes", shared.limits.run_bytes));
        }
        let needed = self.buffer.footprint() + footprint;
        if needed > self.reserved {
            if self.sequel.is_some() {
                return Err("the recording had ended".to_owned());
            }
            let more = (needed - self.reserved).max(CHUNK);
            let own_bodies = if self.has_failed() { 0 } else { self.bodies() };
            let most = shared.limits.exportable_bytes();
            if self.buffer.size() + bytes > most {
                return Err(format!("the run is over {most} bytes, which is its part of the limit over all runs"));
            }
            if !(self.has_memory() && shared.reserve(more, needed, own_bodies)) {
                return Err(shared.no_memory());
            }
            self.reserved += more;
        }
        Ok(())
    }

    /// One side's bytes, and whether there is room for `bytes` more of them.
    #[inline]
    pub(super) fn side(&mut self, shared: &Shared, side: Side, bytes: usize) -> (&mut SideBytes, Result<(), String>) {
        let stored = if side == Side::Input { &mut self.buffer.pages.input } else { &mut self.buffer.pages.output };
        stored.borrow_for(bytes, shared.queue.pool());
        let growth = bytes.saturating_sub(stored.footprint() - stored.len());
        let room = if self.gave_up[side as usize] {
            Err(shared.no_memory())
        } else {
            self.make_room_at(shared, bytes, SIDE_FACTOR * growth)
        };
        (if side == Side::Input { &mut self.buffer.pages.input } else { &mut self.buffer.pages.output }, room)
    }

    fn bodies(&self) -> usize {
        self.buffer.pages.input.len() + self.buffer.pages.output.len()
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.buffer.outcome, Outcome::Failure | Outcome::Panic)
    }

    pub(super) fn holding(&self) -> Option<Holding> {
        (self.has_memory() && !self.has_failed()).then(|| Holding {
            bodies: Some(self.bodies()).filter(|bytes| *bytes >= LEAST_BODIES).unwrap_or(0),
            age: self.started.elapsed(),
            is_answered: self.buffer.outcome == Outcome::Ok,
            saw_failure: self.saw_failure,
        })
    }

    pub(super) fn give_up_bodies(&mut self, shared: &Shared, why: &str) {
        let Buffer { pages, codec, .. } = &mut self.buffer;
        for (side, gave_up) in [&mut pages.input, &mut pages.output].into_iter().zip(&mut self.gave_up) {
            if let Some(rest) = (side.len() >= LEAST_BODIES / 2).then(|| (codec.without_body)(side, why)).flatten() {
                (*side, *gave_up) = (rest, true);
            }
        }
        self.trim(shared);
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
            self.stop(over_time(shared.limits.run_time));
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
        if let Some(sequel) = &mut self.sequel {
            sequel.remember(step, Label::new(request, self.started.elapsed()));
        }
        if !self.stopped && self.buffer.pages.steps.len() >= shared.limits.run_steps {
            self.stop(format!("the run is over the limit of {} steps", shared.limits.run_steps));
        }
        let moment = self.event(shared, request.args.len());
        (step, moment.map(|moment| self.buffer.pages.steps.begin(request, moment)).is_some())
    }

    /// Ends a step. `is_failure` is about its real answer, of which `ending` may be only an omission.
    #[inline]
    pub(super) fn end(&mut self, shared: &Shared, step: StepId, ending: StepEnd<'_>, instant: bool, is_failure: bool) {
        self.saw_failure |= is_failure;
        if let Some(moment) = self.event(shared, ending_size(&ending)) {
            self.buffer.pages.steps.end(step.0 as usize, ending, instant, moment, shared.queue.pool());
        } else if let Some(sequel) = &mut self.sequel {
            let label = sequel.forget(step);
            if is_failure {
                self.add_late_failure(shared, label, ending);
                self.reopen(shared);
            }
        }
    }

    #[cold]
    fn add_late_failure(&mut self, shared: &Shared, label: Option<Label>, ending: StepEnd<'_>) {
        let Some(label) = label.filter(|_| self.buffer.pages.steps.len() < MOST_LATE_FAILURES) else { return };
        let ending = StepEnd::Other(match ending {
            StepEnd::Other(Answer::Fault(fault)) => Answer::Fault(fault.reworded(NO_WORDS)),
            StepEnd::Other(Answer::Panic(_)) => Answer::Panic(NO_WORDS.to_owned()),
            _ => Answer::Output(Value::omitted("its error is large, and the recording had ended")),
        });
        let moments = [self.moment(), self.moment()];
        self.buffer.pages.steps.add_ended(label, ending, moments, shared.queue.pool());
    }

    /// If this is a sequel, makes it a run that will soon be exported: something has gone wrong in it.
    pub(super) fn reopen(&mut self, shared: &Shared) {
        if let (Some(sequel), None) = (&self.sequel, self.key) {
            shared.queue.open();
            let key = shared.open_runs.add(sequel.run.clone());
            shared.open_runs.note_failure(key);
            self.key = Some(key);
        }
    }

    /// Sets the outcome, and the status if there is a response.
    #[inline]
    pub(super) fn conclude(&mut self, shared: &Shared, outcome: Outcome, status: Option<u16>) {
        let is_news = outcome != self.buffer.outcome;
        (self.buffer.outcome, self.buffer.status) = (outcome, status.or(self.buffer.status));
        if is_news && self.has_failed() {
            self.reopen(shared);
        }
        self.start_grace_if_failed(shared);
    }

    /// Has the run ended early after a grace period, if it has failed, or has answered and [is
    /// broken](Self::is_broken). One that is still working on its answer is left to finish, so that it can be replayed.
    #[inline]
    pub(super) fn start_grace_if_failed(&self, shared: &Shared) {
        if self.has_failed() || (self.is_broken && self.buffer.outcome == Outcome::Ok) {
            self.key.into_iter().for_each(|key| shared.open_runs.note_failure(key));
        }
    }

    /// Whether the buffer holds the run's input, and so what redaction needs to know of the secrets in it.
    pub(super) fn has_values(&self) -> bool {
        self.has_memory() && self.sequel.is_none()
    }

    /// Whether the run was ended early, and nothing has gone wrong since.
    pub(super) fn is_submitted(&self) -> bool {
        self.sequel.is_some() && self.key.is_none()
    }

    /// The caller is dropping the flow.
    pub(super) fn cut(&mut self, shared: &Shared) {
        let in_command = match &self.sequel {
            Some(sequel) => sequel.has_command_in_flight(),
            None => self.stopped || self.buffer.pages.steps.has_command_in_flight(),
        };
        if in_command && !std::mem::replace(&mut self.interrupted, true) {
            self.reopen(shared);
        }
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

    /// Closes the run as far as it has got, and gives it. This writer goes on with its sequel.
    pub(super) fn end_early(&mut self, why: &str, ending: Ending, run: Weak<dyn OpenRun>) -> Self {
        let steps = &self.buffer.pages.steps;
        let mut sequel = self.sequel.take().unwrap_or_else(|| Box::new(Sequel::new(run)));
        steps.in_flight().for_each(|(step, label)| sequel.remember(step, label));
        let is_unanswered = self.buffer.outcome == Outcome::Cancelled && self.buffer.status.is_none();
        self.interrupted |= ending == Ending::OutOfTime && is_unanswered && steps.has_command_in_flight();
        // Once steps are no longer recorded, any failure counts as lasting. So those seen so far are judged now, while
        // the steps still show whether they were retried.
        let has_failed_step = self.summary().step_failed;
        (self.step_failed, self.saw_failure) = (has_failed_step, false);
        if self.stopped {
            self.buffer.omitted.push(Omission { place: "its end".into(), reason: why.to_owned() });
            self.close();
        } else {
            let going = self.buffer.pages.steps.list_in_flight();
            self.stop(if going.is_empty() { why.to_owned() } else { format!("{why}; still going: {going}") });
        }
        let sequel = Self {
            sequel: Some(sequel),
            // Hooks know the steps in flight by their numbers, so none is given out again.
            steps: self.steps,
            step_failed: self.step_failed,
            interrupted: self.interrupted,
            ..Self::new(self.buffer.sequel(why), 0, self.started)
        };
        std::mem::replace(self, sequel)
    }

    #[inline]
    pub(super) fn summary(&self) -> Summary<'_> {
        let Buffer { flow, outcome, status, duration, pages, .. } = &self.buffer;
        // Where steps are no longer recorded, nothing tells whether a failure was retried, so it counts.
        let step_failed = self.step_failed || (self.saw_failure && (self.stopped || pages.steps.has_lasting_failure()));
        Summary {
            flow,
            outcome: *outcome,
            status: *status,
            duration: *duration,
            step_failed,
            interrupted: self.interrupted,
        }
    }
}
