//! What is made from a run's log: the library's [`Run`], and its events.

use std::collections::HashSet;
use std::time::Duration;

use tower_replay::run::{Answer, ContextEntry, Input, Moment, Omission, Outcome, Output, Parent, Part, RunId, Suffix};
use tower_replay::{Fault, Run, Value};

use super::entry::{At, Entry};
use super::log::Log;
use super::origin::Origin;
use super::own_step::{OwnStep, Verb};
use crate::journal::{Event, RunRow, Status};

const PANIC: &str = "panic";

/// The result of a run that a panic has ended.
pub(crate) fn panic_fault(message: String) -> Fault {
    Fault::new(message).with_type_name(PANIC)
}

impl Log {
    /// The run so far, with no ending. Steps that are open end as they begin.
    pub(crate) fn unfinished(&self, row: &RunRow, origin: &Origin) -> Run {
        let (id, input) = (origin.recorded_as(row.id), Input::Value(Value::from_encoded(origin.input(row))));
        let mut run = Run::new(origin.trace, id, row.flow.clone(), origin.started, input);
        run.parent = (origin.parent.clone()).map(|parent| Parent {
            span_id: parent.id.0,
            remote: parent.remote,
            trace_state: parent.state,
        });
        let entry = |(name, value): (&String, &String)| {
            let (name, value) = (name.clone().into(), Value::from_encoded(value.as_str()));
            ContextEntry { name, value, missed: false, varied: false, own: false, probe: None }
        };
        run.context = origin.context.iter().map(entry).collect();
        run.steps = self.entries.iter().enumerate().map(|(index, entry)| entry.step(id, index)).collect();
        run
    }

    /// The run as it is exported, with the status and the result that `row` has.
    pub(crate) fn recording(&self, row: &RunRow, origin: &Origin) -> Run {
        let (mut run, At(mut order, _, micros)) = (self.unfinished(row, origin), self.clock);
        run.duration = Duration::from_micros(micros);
        run.secrets = self.secrets.foreign(&self.entries);
        for (step, _) in run.steps.iter_mut().zip(&self.entries).rev().filter(|(_, entry)| entry.is_open()) {
            step.end = Moment { order, poll: 0, at: run.duration };
            order += 1;
        }
        // A replay has no children, so it is compared with what the flow itself gave.
        let (status, result) = match self.entries.first().and_then(|saga| saga.conclusion.as_ref()) {
            Some((status, result)) => (Status::from_word(status).unwrap_or(row.status), Some(result.as_str())),
            None => (row.status, row.result.as_deref()),
        };
        let result = result.filter(|_| status.has_ended()).map(Value::from_encoded);
        (run.outcome, run.output) = match result {
            Some(output) if status == Status::Completed => (Outcome::Ok, Output::Value(output)),
            Some(fault) => match Fault::from_value(&fault).unwrap_or_else(Fault::of) {
                fault if fault.type_name() == PANIC => (Outcome::Panic, Output::Panic(fault.message().to_owned())),
                fault => (Outcome::Failure, Output::Fault(fault)),
            },
            None => {
                let reason = format!("the run is {}", row.status);
                run.omitted.push(Omission { place: Part::LaterSteps, reason });
                (Outcome::Cancelled, Output::None)
            }
        };
        run
    }

    /// The events that were emitted, except inside a saga that was undone. The attempts of a block count as one.
    pub(crate) fn events(&self, run: RunId, origin: &Origin) -> Vec<Event> {
        let is_undo = |entry: &Entry| entry.request.place.suffix == Suffix::Undo;
        let mut is_undone = vec![false; self.entries.len()];
        let sagas = self.entries.iter().filter(|entry| is_undo(entry)).filter_map(|entry| entry.request.parent);
        sagas.for_each(|saga| is_undone[saga] = true);

        let (mut events, mut keys) = (Vec::new(), HashSet::new());
        for (index, entry @ Entry { request, answer, .. }) in self.entries.iter().enumerate() {
            // What an undo emits stands, unless a saga further out is undone too.
            let outer =
                request.parent.and_then(|up| if is_undo(entry) { self.entries[up].request.parent } else { Some(up) });
            is_undone[index] |= outer.is_some_and(|outer| is_undone[outer]);
            if let (Some(OwnStep(Verb::Emit, name)), Some(Answer::Output(_))) = (request.own_step(), answer)
                && !is_undone[index]
                && entry.once.is_none_or(|key| keys.insert(key))
                && let Some(payload) = request.args.as_deref().and_then(|args| Value::from_encoded(args).get(name))
            {
                let id =
                    uuid::Builder::from_random_bytes(self.key(origin, index).to_le_bytes()).into_uuid().to_string();
                events.push(Event { id, run, name: name.to_owned(), payload: payload.as_str().to_owned() });
            }
        }
        events
    }
}
