//! Checks a run's lifecycle in every order of two workers' moves, lease expiries, a crash, a cancellation, a
//! termination and deliveries. The journal is the real one in memory. The workers follow the engine's protocol, for a
//! flow that books (with an undo), pays, and emits an event.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use stateright::{Checker, HasDiscoveries, Model, Property};
use tower_replay::run::RunId;
use tower_replay_durable::journal::{
    Claim, Control, Event, Journal, JournalError, MemoryJournal, NewRun, Pick, RunRow, Status, StepRow, Then, Write,
};

const RUN: RunId = RunId(1);
const LEASE: Duration = Duration::from_secs(1);

/// The commands, by their step numbers. `CANCELLED` is the step at which the saga sees its cancellation.
const BOOK: usize = 0;
const PAY: usize = 1;
const UNDO: usize = 2;
const CANCELLED: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
enum Step {
    #[default]
    Unasked,
    Begun,
    Succeeded,
    Broke,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
struct Holder {
    epoch: u64,
    writes: u64,
    steps: [Step; 4],
    is_cancelled: bool,
}

#[derive(Clone, Debug, Default)]
struct State {
    journal: Arc<MemoryJournal>,
    workers: [Option<Holder>; 2],
    facts: Facts,
}

/// What has happened, for the properties to judge and to bound the search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
struct Facts {
    expiries: u8,
    has_crashed: bool,
    was_cancelled: bool,
    /// How often each command has really run.
    calls: [u8; 3],
    deliveries: u8,
    first_ending: Option<Status>,
    /// An earlier holder was fenced out.
    was_fenced: bool,
    /// A command was let start though the journal had its answer, or an answer in the journal was replaced.
    was_repeated: bool,
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.journal, self.workers, self.facts).hash(hasher);
    }
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        let hash = |state: &Self| {
            let mut hasher = DefaultHasher::new();
            state.hash(&mut hasher);
            hasher.finish()
        };
        hash(self) == hash(other)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Claim(usize),
    /// The worker makes its next write. If that is a payment's answer, the flag says whether it broke.
    Move(usize, bool),
    Crash(usize),
    Expire,
    Cancel,
    Terminate,
    /// The event is delivered, and the flag says whether that gets noted.
    Deliver(bool),
}

fn ready<T>(call: impl Future<Output = Result<T, JournalError>>) -> T {
    call.now_or_never().expect("the journal in memory never waits").unwrap()
}

fn claim(journal: &MemoryJournal) -> Option<RunRow> {
    let claim = |pick| Claim {
        queue: String::new(),
        flows: vec![String::new()],
        except: vec![],
        limit: 1,
        lease: LEASE,
        pick,
        running_at_most: None,
    };
    [Pick::Due, Pick::Suspect].into_iter().find_map(|pick| ready(journal.claim(&claim(pick))).pop())
}

impl State {
    fn row(&self) -> RunRow {
        ready(self.journal.run(RUN)).unwrap()
    }

    fn steps(&self) -> [Step; 4] {
        let mut steps = [Step::Unasked; 4];
        for row in ready(self.journal.steps(RUN)) {
            let answered = |answer: String| if answer == "broke" { Step::Broke } else { Step::Succeeded };
            steps[row.step as usize] = row.answer.map_or(Step::Begun, answered);
        }
        steps
    }

    fn outbox(&self) -> usize {
        ready(self.journal.fork(LEASE).take_events(9, LEASE)).len()
    }

    /// The worker's next write: a step that it begins or has run, or else the closing.
    fn step(&mut self, index: usize, breaks: bool, is_fenced: bool) -> Option<()> {
        let mut holder = self.workers[index]?;
        let steps = holder.steps;
        let ending = match steps {
            [_, Step::Broke, ..] => Status::Compensated,
            [.., Step::Succeeded] => Status::Cancelled,
            _ => Status::Completed,
        };
        let next = match steps.iter().position(|step| *step == Step::Begun) {
            Some(running) => Some((running, if breaks { Step::Broke } else { Step::Succeeded })),
            None if ending != Status::Completed => {
                (steps[BOOK] == Step::Succeeded && steps[UNDO] == Step::Unasked).then_some((UNDO, Step::Begun))
            }
            None => [BOOK, PAY]
                .into_iter()
                .find(|&step| steps[step] == Step::Unasked)
                .map(|step| if holder.is_cancelled { (CANCELLED, Step::Succeeded) } else { (step, Step::Begun) }),
        };
        if breaks && next != Some((PAY, Step::Broke)) {
            return None;
        }
        let row = |(step, state): (usize, Step)| {
            let answer = (state != Step::Begun).then(|| if state == Step::Broke { "broke" } else { "ok" }.to_owned());
            StepRow { step: step as u32, request: None, answer, events: String::new() }
        };
        let event = Event { id: "paid".to_owned(), run: RUN, name: String::new(), payload: String::new() };
        let events = if ending == Status::Completed { vec![event] } else { Vec::new() };
        let then = next.map_or(
            Then::Close { status: ending, result: String::new(), events, secrets: None, unless_cancelled: false },
            |_| Then::Continue,
        );
        let (epoch, number) = (holder.epoch, holder.writes + 1);
        let steps = next.map(row).into_iter().collect();
        let mut write = Write {
            run: RUN,
            epoch,
            number,
            provisional: false,
            is_sound: true,
            lease: LEASE,
            steps,
            effects: Vec::new(),
            then,
        };
        if !is_fenced {
            // The journal is told whatever makes it take the write.
            let current = self.row().epoch;
            let holders = self.workers.iter().flatten().filter(|holder| holder.epoch == current);
            (write.epoch, write.number) = (current, holders.map(|holder| holder.writes).max().unwrap_or(0) + 1);
        }

        let before = self.steps();
        // The call was made whether or not its answer gets written.
        if let Some((step @ ..CANCELLED, Step::Succeeded | Step::Broke)) = next {
            self.facts.calls[step] += 1;
        }
        let flags = ready(self.journal.write(std::slice::from_ref(&write)))[0];
        self.facts.was_fenced |= flags.is_none() && !self.row().status.has_ended();
        if let (Some(flags), Some((step, state))) = (flags, next) {
            self.facts.was_repeated |= matches!(before[step], Step::Succeeded | Step::Broke);
            (holder.steps[step], holder.is_cancelled) = (state, flags.cancelled);
            self.workers[index] = Some(holder);
            let writers = self.workers.iter_mut().flatten().filter(|holder| holder.epoch == write.epoch);
            writers.for_each(|holder| holder.writes = write.number);
        } else {
            self.workers[index] = None;
        }
        Some(())
    }
}

struct Lifecycle {
    is_fenced: bool,
}

impl Model for Lifecycle {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let (journal, text) = (MemoryJournal::stopped(), String::new);
        let (flow, queue, input, origin) = (text(), text(), text(), text());
        ready(journal.create(&NewRun {
            id: RUN,
            flow,
            queue,
            key: None,
            input,
            origin,
            parent: None,
            shares_data: false,
            limit: None,
            deadline: None,
            contents: Default::default(),
        }));
        vec![State { journal: Arc::new(journal), ..State::default() }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let Facts { expiries, has_crashed, was_cancelled, first_ending, .. } = state.facts;
        for (index, worker) in state.workers.iter().enumerate() {
            match worker {
                None => actions.push(Action::Claim(index)),
                Some(_) => actions.extend([Action::Move(index, false), Action::Move(index, true)]),
            }
            actions.extend((worker.is_some() && !has_crashed).then_some(Action::Crash(index)));
        }
        // A worker stalls at most once. Time always goes on when nobody holds the run.
        let is_stuck = state.workers == [None; 2]
            && first_ending.is_none()
            && claim(&state.journal.fork(Duration::ZERO)).is_none();
        actions.extend((expiries == 0 || is_stuck).then_some(Action::Expire));
        actions.extend((first_ending.is_none() && !was_cancelled).then_some(Action::Cancel));
        actions.extend(first_ending.map_or([Action::Terminate; 2], |_| [true, false].map(Action::Deliver)));
        actions.dedup();
    }

    fn next_state(&self, last: &State, action: Action) -> Option<State> {
        let journal = Arc::new(last.journal.fork(if action == Action::Expire { LEASE } else { Duration::ZERO }));
        let mut state = State { journal: journal.clone(), ..*last };
        match action {
            Action::Claim(index) => {
                let RunRow { epoch, flags, .. } = claim(&journal)?;
                state.workers[index] =
                    Some(Holder { epoch, writes: 0, steps: state.steps(), is_cancelled: flags.cancelled });
            }
            Action::Move(index, breaks) => state.step(index, breaks, self.is_fenced)?,
            Action::Crash(index) => (state.workers[index], state.facts.has_crashed) = (None, true),
            Action::Expire => state.facts.expiries += 1,
            Action::Cancel => state.facts.was_cancelled = !ready(journal.control(RUN, &Control::Cancel)).is_empty(),
            Action::Terminate => drop(ready(journal.control(RUN, &Control::Terminate))),
            Action::Deliver(is_noted) => {
                let event = ready(journal.take_events(1, LEASE)).pop()?;
                ready(journal.remove_events(&Vec::from_iter(is_noted.then_some(event.id))));
                state.facts.deliveries += 1;
            }
        }
        let status = state.row().status;
        state.facts.first_ending = state.facts.first_ending.or(status.has_ended().then_some(status));
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        fn ended(state: &State, status: Status) -> bool {
            state.facts.first_ending == Some(status)
        }
        vec![
            Property::always("no finished command is repeated", |_, state: &State| !state.facts.was_repeated),
            Property::always("a run ends once", |_, state: &State| {
                state.facts.first_ending.is_none_or(|ending| ending == state.row().status)
            }),
            Property::always("a completed run is whole and was not undone", |_, state: &State| {
                !ended(state, Status::Completed) || matches!(state.facts.calls, [(1..), (1..), 0])
            }),
            Property::always("an undone run leaves nothing booked", |_, state: &State| {
                let is_undone = ended(state, Status::Cancelled) || ended(state, Status::Compensated);
                !is_undone || state.facts.calls[BOOK] == 0 || state.facts.calls[UNDO] > 0
            }),
            Property::always("the event exists if and only if the run completed", |_, state: &State| {
                ended(state, Status::Completed) == (state.facts.deliveries > 0 || state.outbox() > 0)
            }),
            Property::eventually("the run ends", |_, state: &State| state.facts.first_ending.is_some()),
            Property::sometimes("a stalled worker is fenced out", |_, state: &State| state.facts.was_fenced),
            Property::sometimes("an event is delivered twice", |_, state: &State| state.facts.deliveries == 2),
            Property::sometimes("an undo in flight runs again", |_, state: &State| state.facts.calls[UNDO] == 2),
            Property::sometimes("a cancelled run is undone", |_, state: &State| {
                ended(state, Status::Cancelled) && state.facts.calls[UNDO] > 0
            }),
        ]
    }
}

#[test]
fn the_lifecycle_holds_in_every_order() {
    let checker = Lifecycle { is_fenced: true }.checker().spawn_dfs().join();
    checker.assert_properties();
    println!("{} states", checker.unique_state_count());
}

#[test]
fn without_the_fence_the_check_fails() {
    let broken = ["no finished command is repeated", "a completed run is whole and was not undone"];
    let checker =
        Lifecycle { is_fenced: false }.checker().finish_when(HasDiscoveries::AllOf(broken.into())).spawn_bfs().join();
    for property in broken {
        checker.assert_any_discovery(property);
    }
}
