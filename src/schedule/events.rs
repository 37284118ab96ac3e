//! A recording's steps as one order of events.

use std::time::Duration;

use foldhash::HashMap;

use crate::run::{Answer, Moment, Run, Step, StepKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The flow asked for a step. This is the only event of one that was ready at once.
    Begin,
    Start,
    Finish,
    Drop,
    /// The caller dropped the flow. It has no step.
    Cut,
}

#[derive(Debug)]
pub(super) struct Event {
    pub(super) kind: Kind,
    pub(super) step: usize,
    pub(super) at: Duration,
    pub(super) poll: u32,
    /// The next event of the same poll.
    pub(super) then: Option<usize>,
    /// The first event from this one on in the same poll that a replay must repeat.
    pub(super) required: Option<usize>,
    pub(super) done: bool,
}

/// Where a step's events are.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub(super) begin: Option<usize>,
    pub(super) end: Option<usize>,
    /// It began and was dropped in one poll, as a `select!` loser is, so a replay may never ask for it.
    pub(super) optional: bool,
}

/// Whether each step is inside a command, where it is only detail for the trace.
pub(crate) fn details(steps: &[Step]) -> Vec<bool> {
    let mut details = Vec::with_capacity(steps.len());
    for step in steps {
        details.push(step.parent.is_some_and(|parent| details[parent] || !steps[parent].kind.is_scope()));
    }
    details
}

pub(super) fn is_instant(step: &Step) -> bool {
    step.kind == StepKind::Sync || (step.instant && !step.kind.is_scope())
}

/// Lays out the events of `run`. A step for which `is_open` holds has no end.
pub(super) fn order(run: &Run, is_open: &dyn Fn(usize) -> bool) -> (Vec<Event>, Vec<Span>) {
    let mut spans = vec![Span::default(); run.steps.len()];
    let mut moments: Vec<(Moment, Kind, usize)> = run.cut.iter().map(|&cut| (cut, Kind::Cut, 0)).collect();
    let mut holds_required = vec![false; run.steps.len()];
    for ((index, step), is_detail) in run.steps.iter().enumerate().zip(details(&run.steps)).rev() {
        if is_detail {
            continue;
        }
        let (is_open, is_dropped) = (is_open(index), step.answer == Answer::Dropped);
        if is_instant(step) && !is_open {
            moments.push((Moment { at: step.end.at, ..step.begin }, Kind::Begin, index));
        } else {
            moments.push((step.begin, Kind::Begin, index));
            moments.extend(step.start.map(|start| (start, Kind::Start, index)));
            moments.extend((!is_open).then_some((step.end, if is_dropped { Kind::Drop } else { Kind::Finish }, index)));
        }
        let in_one_poll = step.begin.poll == step.end.poll && step.end.poll != 0;
        spans[index].optional = !is_open && is_dropped && in_one_poll && !holds_required[index];
        if let Some(parent) = step.parent {
            holds_required[parent] |= !spans[index].optional;
        }
    }
    moments.sort_unstable_by_key(|(moment, ..)| moment.order);

    let event =
        |(Moment { at, poll, .. }, kind, step)| Event { kind, step, at, poll, then: None, required: None, done: false };
    let mut events: Vec<Event> = moments.into_iter().map(event).collect();
    let mut later = HashMap::default();
    for index in (0..events.len()).rev() {
        let Event { kind, step, poll, .. } = events[index];
        let then = later.insert(poll, index).filter(|_| poll != 0);
        let is_optional = kind != Kind::Cut && spans[step].optional;
        let required = if is_optional { then.and_then(|then: usize| events[then].required) } else { Some(index) };
        (events[index].then, events[index].required) = (then, required);
        match kind {
            Kind::Begin => spans[step].begin = Some(index),
            Kind::Finish | Kind::Drop => spans[step].end = Some(index),
            Kind::Start | Kind::Cut => {}
        }
    }
    (events, spans)
}

/// Whether steps overlapped or were dropped, so that the flow had races to decide.
pub(super) fn has_races(steps: &[Step], events: &[Event]) -> bool {
    let mut in_flight = Vec::new();
    events.iter().any(|event| match event.kind {
        Kind::Begin => {
            let step = &steps[event.step];
            let overlaps = in_flight.last().copied() != step.parent;
            if !is_instant(step) {
                in_flight.push(event.step);
            }
            overlaps
        }
        Kind::Finish => in_flight.pop() != Some(event.step),
        Kind::Start | Kind::Drop | Kind::Cut => true,
    })
}
