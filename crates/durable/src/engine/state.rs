//! What is known of a run while its flow is in memory.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::panic::Location;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tower_replay::driver::{Role, StepId, StepRequest};
use tower_replay::resume::{Answering, ContextLog, Schedule};
use tower_replay::run::{Answer, Builtin, ContextEntry, Name, Path, Site};
use tower_replay::{Divergence, DivergenceKind};

use super::inbox::Inbox;
use super::leads::Races;
use super::setup::Conclusion;
use crate::history::{Entry, Log, StoredRequest};

pub(super) struct State {
    pub(super) log: Log,
    /// `None` once the flow is live.
    pub(super) catch_up: Option<Box<CatchUp>>,
    /// The steps that the flow has asked for, by their [`StepId`].
    pub(super) slots: Vec<StepState>,
    pub(super) inbox: Inbox,
    /// The timers that are running, by their deadlines.
    pub(super) timers: BTreeSet<(Duration, StepId)>,
    /// The last [ticket](Log::ticket) whose changes the journal has stored.
    pub(super) durable: u64,
    /// The steps that wait for a later write, each with its ticket.
    pub(super) ticketed: VecDeque<(u64, StepId)>,
    pub(super) counts: Counts,
    pub(super) races: Races,
    /// The commands that were in flight when the run was taken over, until they end, and whether any command has.
    pub(super) inherited: BTreeSet<StepId>,
    pub(super) has_advanced: bool,
    /// For each name and fingerprint of arguments in a retried block, the place in the log of the first such call.
    pub(super) first_calls: HashMap<(Name, u64), usize>,
    /// The arguments of the calls of `changed` that the journal lacks, because the run is older than they are.
    pub(super) old_sides: HashSet<Vec<u8>>,
    pub(super) carried: Carried,
    /// For each task that undoes a saga: the number of the undo that it is at, and the position of that undo's first
    /// step.
    pub(super) undos: HashMap<StepId, (u32, Option<u32>)>,
    /// The messages of the panics that the journal has, which run their course. Any other parks the run.
    pub(super) known_panics: HashSet<String>,
    /// The run was parked while a panic unwound, so its report lacks the message.
    pub(super) awaits_panic: bool,
    /// The step of this crate's own whose closure is about to be called.
    pub(super) starting: Option<StepId>,
    pub(super) spawned: Vec<BoxFuture<'static, ()>>,
    pub(super) leftovers: Leftovers,
    pub(super) context: ContextLog,
    pub(super) undo_failed: bool,
    /// What the flow gave, or the message of its panic.
    pub(super) conclusion: Option<Result<Conclusion, String>>,
    /// No more commands may start.
    pub(super) is_draining: bool,
    /// The flow may do nothing more, and nothing that it does is noted, except the answers of commands in flight.
    pub(super) is_frozen: bool,
    /// Its code has been [stopped for good](super::aside) in the middle of a poll.
    pub(super) is_stranded: bool,
    /// Why it is frozen, if it must be parked.
    pub(super) parking: Option<Divergence>,
}

/// The keys and answers that keep steps from running again when the flow [asks for them a second time](super::carried).
#[derive(Default)]
pub(super) struct Carried {
    /// By their addresses.
    pub(super) steps: HashMap<String, Entry>,
    /// The undos that had failed, until they have ended again.
    pub(super) failed: BTreeSet<(String, u32)>,
    pub(super) succeeded: BTreeSet<(String, u32)>,
}

pub(super) struct CatchUp {
    pub(super) schedule: Schedule,
    /// The steps that ended or were dropped though the journal has them open. They are noted once the flow is live.
    pub(super) ended: Vec<(StepId, Answer)>,
    /// The command that the flow asked for last.
    pub(super) last_command: Option<(Name, &'static Location<'static>)>,
    pub(super) failed: Option<Failed>,
    /// The message of a panic in flow code, and how many steps the flow had asked for by then.
    pub(super) panic: Option<(String, usize)>,
    /// The journal has work of `spawn_blocking`.
    pub(super) has_threads: bool,
    /// This pass only looks for the error of an inner saga that now fails. It never goes live.
    pub(super) is_probe: bool,
}

/// How a flow failed while it caught up.
pub(super) struct Failed {
    pub(super) headline: String,
    /// It panicked, and each further try would only print that panic again.
    pub(super) is_final: bool,
}

pub(super) struct StepState {
    /// Its place in the log. The schedule knows it while the flow catches up.
    pub(super) entry: Option<usize>,
    pub(super) phase: Phase,
    pub(super) waker: Option<Waker>,
}

/// Numbers are the [tickets](Log::ticket) that a step waits for.
pub(super) enum Phase {
    /// The schedule has no step for it yet.
    Unmatched(Box<StoredRequest>, Option<StepId>),
    /// The schedule is in charge of it.
    Matched,
    Held(u64),
    Running,
    Sleeping,
    Answered(u64),
    Over,
}

/// How many steps there are of each sort that decides what may be done with the run.
#[derive(Default)]
pub(super) struct Counts {
    /// Steps that need the flow in memory: commands from request to end, and work that no resume would redo as it was.
    pub(super) busy: usize,
    /// Of those, the commands whose code is running.
    pub(super) running: usize,
    /// Of those, the ones that only wait for a signal or a child.
    pub(super) listening: usize,
    /// Timers other than those of timeouts, which say nothing of what the flow waits for.
    pub(super) sleeping: usize,
    /// Synchronous steps under way, which between polls means on a blocking thread.
    pub(super) synchronous: usize,
    /// The streams of `source` that are open, and would be lost if the flow left memory.
    pub(super) sources: usize,
}

/// Whether it is one of this crate's own steps. Inside a command it is only detail, and gives an error.
pub(super) fn is_builtin(request: &StepRequest<'_>) -> bool {
    request.durable.is_some() && !request.detail
}

impl State {
    pub(super) fn new(log: Log, schedule: Option<Schedule>, inbox: Inbox, context: Vec<ContextEntry>) -> Self {
        let panics = log.entries.iter().filter(|entry| entry.request.kind.is_command() && !entry.request.detail);
        let message =
            |entry: &Entry| if let Some(Answer::Panic(message)) = &entry.answer { Some(message.clone()) } else { None };
        let has_threads = log.entries.iter().any(|entry| entry.request.is(Builtin::SpawnBlocking));
        Self {
            known_panics: panics.filter_map(message).collect(),
            awaits_panic: false,
            races: Races::default(),
            inherited: BTreeSet::new(),
            has_advanced: false,
            first_calls: HashMap::new(),
            old_sides: HashSet::new(),
            carried: Carried::default(),
            undos: HashMap::new(),
            is_stranded: false,
            log,
            catch_up: schedule.map(|schedule| {
                Box::new(CatchUp {
                    schedule,
                    ended: Vec::new(),
                    last_command: None,
                    failed: None,
                    panic: None,
                    has_threads,
                    is_probe: false,
                })
            }),
            slots: Vec::new(),
            inbox,
            timers: BTreeSet::new(),
            durable: 0,
            ticketed: VecDeque::new(),
            counts: Counts::default(),
            starting: None,
            spawned: Vec::new(),
            leftovers: Leftovers::default(),
            context: context.into(),
            undo_failed: false,
            conclusion: None,
            is_draining: false,
            is_frozen: false,
            parking: None,
        }
    }

    pub(super) fn slot(&mut self, step: StepId) -> Option<&mut StepState> {
        self.slots.get_mut(step.0 as usize)
    }

    /// The step's place in the log.
    pub(super) fn entry(&self, step: StepId) -> Option<usize> {
        let slot = self.slots.get(step.0 as usize)?;
        self.catch_up.as_ref().map_or(slot.entry, |catch_up| catch_up.schedule.recorded(step))
    }

    /// What a request asks for, as yet with no parent.
    pub(super) fn request(&self, request: &StepRequest<'_>) -> StoredRequest {
        let outer = request.parent.and_then(|parent| match &self.slots.get(parent.0 as usize)?.phase {
            Phase::Unmatched(request, _) => Some(&request.path),
            _ => Some(&self.log.entries[self.entry(parent)?].request.path),
        });
        let Site { line, column } = request.location.into();
        let undo = request.parent.and_then(|task| self.undos.get(&task)).zip(request.place.position);
        StoredRequest {
            kind: request.kind,
            name: request.name.clone(),
            path: request.path(outer.cloned().map(Path::from).as_ref()).as_str().to_owned(),
            place: request.place,
            parent: None,
            args: (!request.args.is_empty()).then(|| String::from_utf8_lossy(request.args).into_owned()),
            site: (line, column),
            marks: request.marks,
            wait: if let (Role::Wait(wait), false) = (request.role, request.detail) { Some(wait) } else { None },
            detail: request.detail,
            builtin: is_builtin(request),
            undo: undo.map(|(&(number, first), at)| (number, at.saturating_sub(first.unwrap_or(at)))),
            key: None,
        }
    }

    pub(super) fn add_slot(&mut self, phase: Phase) -> StepId {
        self.slots.push(StepState { entry: None, phase, waker: None });
        StepId(self.slots.len() as u32 - 1)
    }

    /// Leaves a step pending, to be woken by [`wake`](Self::wake).
    pub(super) fn pend<T>(&mut self, step: StepId, cx: &Context<'_>) -> Poll<T> {
        if let Some(slot) = self.slot(step) {
            slot.waker = Some(cx.waker().clone());
        }
        Poll::Pending
    }

    pub(super) fn wake(&mut self, step: StepId) {
        self.slot(step).and_then(|slot| slot.waker.take()).into_iter().for_each(Waker::wake);
    }

    /// Stops the flow where it is. The run is parked once its commands in flight have finished.
    pub(super) fn park(&mut self, kind: DivergenceKind, headline: String, advice: &str) {
        if !std::mem::replace(&mut self.is_frozen, true) {
            self.parking = Some(Divergence::new(kind, headline).advise(advice));
        }
    }
}

/// The tasks that the run has beside its own, and the wait for them to end.
#[derive(Default)]
pub(super) struct Leftovers {
    pub(super) tasks: usize,
    pub(super) waker: Option<Waker>,
}

impl Leftovers {
    pub(super) fn add(&mut self) {
        self.tasks += 1;
    }

    pub(super) fn remove(&mut self) {
        self.tasks -= 1;
        self.waker.take_if(|_| self.tasks == 0).into_iter().for_each(Waker::wake);
    }
}
