//! Lines commands up with answers by name, whatever the shape of the flow.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::answers::{Answers, output_of};
use super::compare::Comparer;
use super::script::{Changes, Script};
use super::unused::Unused;
use crate::flow::{Decision, Request, Role, StepId, detached};
use crate::run::narration::Brief;
use crate::run::{Answer, Difference, Fault, Moment, Name, Run, Step, StepKind, ValueError};
use crate::schedule::{Asked, Divergence, DivergenceKind, Next};

/// What the test adds to the recording.
#[derive(Clone, Debug, Default)]
pub(super) struct Amendments {
    pub(super) answers: Answers,
    /// The commands whose arguments may differ.
    pub(super) allowed: Vec<Name>,
    /// Set while exploring: the recording answers ahead of the test.
    pub(super) exploring: bool,
    /// Set if there is no recording for a report to name.
    pub(super) unrecorded: bool,
    /// What commands break with while exploring.
    pub(super) fault: Option<Fault>,
    /// The recorded step that breaks, on every attempt.
    pub(super) injected: Option<(usize, Fault)>,
}

pub(super) struct Lineup {
    run: Arc<Run>,
    unused: Unused,
    amendments: Amendments,
    entries: Vec<Entry>,
    /// The entries whose answers are held back, by the recorded order of those answers.
    due: BTreeSet<(u32, usize)>,
    changed_args: Vec<(Name, Vec<Difference>)>,
    /// The entries of the sagas' recorded cancellations, each with its task.
    cancellations: Vec<(usize, Option<StepId>)>,
    /// The paused clock at the first step.
    started: Option<Instant>,
    now: Duration,
    /// When the last of the timers that really run is up.
    last_timer: Duration,
    progress: u64,
    is_cut: bool,
    divergence: Option<Divergence>,
}

struct Entry {
    asked: Asked,
    recorded: Option<usize>,
    /// `Dropped` if there is none.
    answer: Answer,
    state: State,
}

enum State {
    Held(Option<Waker>),
    Released,
    /// It was answered, or runs by itself.
    Taken,
    Dropped,
}

enum Source {
    /// The recorded step's own answer.
    Recorded(usize),
    /// Another answer, perhaps in place of a recorded step's.
    Other(Answer, Option<usize>),
    Live,
}

impl Lineup {
    pub(super) fn new(run: Arc<Run>, comparer: Comparer, amendments: Amendments) -> Self {
        Self {
            unused: Unused::new(run.clone(), comparer),
            run,
            amendments,
            entries: Vec::new(),
            due: BTreeSet::new(),
            changed_args: Vec::new(),
            cancellations: Vec::new(),
            started: None,
            now: Duration::ZERO,
            last_timer: Duration::ZERO,
            progress: 0,
            is_cut: false,
            divergence: None,
        }
    }

    fn timer(&mut self, asked: &Asked, wait: Duration) -> Source {
        let recorded = self.unused.same_call(asked).inspect(|&step| self.unused.take(step));
        recorded.filter(|&step| self.run.steps[step].answer == Answer::Done).map(Source::Recorded).unwrap_or_else(
            || {
                // It runs on the paused clock, so it fires only when no answer is left to give.
                self.last_timer = self.last_timer.max(self.now + wait.min(Duration::from_secs(1 << 30)));
                Source::Live
            },
        )
    }

    fn command(&mut self, asked: &Asked) -> Result<Source, Divergence> {
        let Amendments { answers, allowed, exploring, injected, .. } = &mut self.amendments;
        let (same_call, same_name) = (self.unused.same_call(asked), self.unused.same_name(asked));
        let repeated = (*exploring && same_call.is_none()).then(|| self.unused.repeated(asked)).flatten();
        if let Some((step, fault)) = injected.as_ref().filter(|(step, _)| same_call.or(repeated) == Some(*step)) {
            return Ok(Source::Other(Answer::Fault(fault.clone()), Some(*step)));
        }
        if let Some(answer) = (!*exploring).then(|| detached(|| answers.by_name(asked))).flatten() {
            return Ok(Source::Other(answer, same_call.or(same_name)));
        }
        if let Some(step) = same_call.filter(|&step| !*exploring || self.run.steps[step].answer != Answer::Dropped) {
            return Ok(Source::Recorded(step));
        }
        let from_test =
            detached(|| exploring.then(|| answers.by_name(asked)).flatten().or_else(|| answers.by_fallback(asked)));
        match (from_test, same_call.or(repeated), same_name, asked.role) {
            (Some(answer), ..) => Ok(Source::Other(answer, same_call)),
            (None, Some(step), ..) => Ok(Source::Recorded(step)),
            (None, None, Some(step), _) => {
                let differences = self.unused.differences(step, asked);
                if !allowed.contains(&asked.name) {
                    let advice = format!(
                        "If the change is meant, add `.allow_args({0:?})`. If this is a new call, add `.answer({0:?}, value)`.",
                        asked.name
                    );
                    return Err(Divergence::arguments(asked, differences).advise(advice));
                }
                self.changed_args.push((asked.name.clone(), differences));
                Ok(Source::Recorded(step))
            }
            (None, None, None, Role::Clock) => Ok(Source::Other(output_of(&(self.run.started + self.now)), None)),
            (None, None, None, Role::Harmless) => Ok(Source::Live),
            (None, None, None, _) => Err(unanswered(asked)),
        }
    }

    fn enter(&mut self, asked: &Asked) -> Result<(Option<usize>, Decision), Divergence> {
        let source = match asked.role {
            Role::Wait(wait) => self.timer(asked, wait),
            Role::Cancellation => self.timer(asked, Duration::ZERO),
            _ if asked.kind.is_command() => self.command(asked)?,
            _ => Source::Live,
        };
        let (answer, recorded, is_held) = match source {
            Source::Live => return Ok((None, Decision::Live)),
            Source::Other(answer, recorded) => (answer, recorded, false),
            Source::Recorded(index) => {
                (self.run.steps[index].answer.clone(), Some(index), !self.run.steps[index].instant)
            }
        };
        recorded.inspect(|&step| self.unused.take(step));
        if let Answer::Output(output) = &answer
            && let Some(reason) =
                recorded.map_or_else(|| output.omission(), |step| self.run.steps[step].omission_in(output))
        {
            return Err(Divergence::omitted(format_args!("the answer to `{}`", Brief(&asked.name)), &reason)
                .located(asked.location));
        }
        match (asked.kind, answer) {
            (StepKind::Sync, Answer::Dropped) => Err(unanswered(asked)),
            (_, Answer::Dropped) => Ok((recorded, Decision::Promise)),
            (kind, _) if is_held && kind != StepKind::Sync => Ok((recorded, Decision::Promise)),
            (_, answer) => Ok((recorded, Decision::Answer(answer))),
        }
    }

    /// Whether a saga around the request was cancelled by this point in the recording, and has yet to hear of it.
    fn is_cancelled(&mut self, asked: &Asked, task: Option<StepId>) -> bool {
        self.cancellations.retain(|&(id, _)| matches!(self.entries[id].state, State::Held(_)));
        let mut in_task = self.cancellations.iter().filter(|(_, own)| *own == task).map(|&(id, _)| &self.entries[id]);
        matches!(asked.kind, StepKind::Command | StepKind::Task)
            && in_task.any(|Entry { asked: wait, recorded, .. }| {
                let saga = wait.path.as_str().strip_suffix("w0").unwrap_or_default();
                let cancelled = recorded.map_or(0, |step| self.run.steps[step].end.order);
                asked.path.as_str().strip_prefix(saga).is_some_and(|rest| rest.starts_with('/'))
                    && self.unused.first_command().is_none_or(|step| self.run.steps[step].begin.order > cancelled)
            })
    }

    fn step(&self, entry: &Entry) -> Step {
        let mut step = match entry.recorded {
            Some(index) => Step { parent: None, ..self.run.steps[index].clone() },
            None => Step::new(0, entry.asked.kind, entry.asked.name.clone(), Moment::default()),
        };
        (step.path, step.args) = (entry.asked.path.clone(), entry.asked.args.clone());
        step.answer = if matches!(entry.state, State::Dropped) { Answer::Dropped } else { entry.answer.clone() };
        step
    }

    fn commands(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.asked.kind.is_command())
    }

    fn waiting(&self) -> Option<&Entry> {
        self.commands().find(|entry| matches!(entry.state, State::Held(_)))
    }
}

fn unanswered(asked: &Asked) -> Divergence {
    Divergence::at(DivergenceKind::Unanswered, asked, format_args!("nothing answers `{asked}`"))
}

impl Script for Lineup {
    fn begin(&mut self, request: &Request<'_>) -> (StepId, Decision) {
        let id = self.entries.len();
        self.now = self.now.max(self.started.get_or_insert_with(Instant::now).elapsed());
        let asked = Asked::new(request, request.parent.map(|parent| &self.entries[parent.0 as usize].asked));
        let is_stopped = self.divergence.is_some() || self.is_cancelled(&asked, request.task);
        let entered = if is_stopped { Ok((None, Decision::Halt)) } else { self.enter(&asked) };
        self.cancellations.extend((asked.role == Role::Cancellation).then_some((id, request.task)));
        let (recorded, decision) = entered.unwrap_or_else(|divergence| {
            self.divergence = Some(divergence);
            (None, Decision::Halt)
        });
        let (answer, state) = match (&decision, recorded.map(|step| &self.run.steps[step])) {
            (Decision::Promise, Some(step)) if step.answer != Answer::Dropped => {
                self.due.insert((step.end.order, id));
                (step.answer.clone(), State::Held(None))
            }
            (Decision::Promise, _) => (Answer::Dropped, State::Held(None)),
            (Decision::Answer(answer), _) => (answer.clone(), State::Taken),
            (Decision::Live, _) => (Answer::Done, State::Taken),
            _ => (Answer::Dropped, State::Dropped),
        };
        self.progress += u64::from(asked.kind.is_command());
        self.entries.push(Entry { asked, recorded, answer, state });
        // Answers repeat and timers fire at once, so nothing else would stop a loop that never ends.
        let most = 2 * self.run.steps.len() + 1_000_000;
        if id == most {
            let headline = format_args!("the flow has made {most} steps and has not ended");
            self.divergence = Some(Divergence::at(DivergenceKind::Stuck, &self.entries[id].asked, headline));
        }
        (StepId(id as u32), decision)
    }

    fn poll_begin(&mut self, _: StepId, _: &Context<'_>) -> Poll<Decision> {
        Poll::Pending
    }

    fn poll_start(&mut self, _: StepId, _: &Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    fn poll_answer(&mut self, step: StepId, cx: &Context<'_>) -> Poll<Answer> {
        let entry = &mut self.entries[step.0 as usize];
        if let State::Held(waker) = &mut entry.state {
            *waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        entry.state = State::Taken;
        Poll::Ready(entry.answer.clone())
    }

    fn end(&mut self, _: StepId, _: bool) -> Poll<()> {
        Poll::Ready(())
    }

    fn poll_end(&mut self, _: StepId, _: &Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    fn dropped(&mut self, step: StepId, _: bool) {
        let entry = &mut self.entries[step.0 as usize];
        entry.state = State::Dropped;
        // A `select!` loser may have taken the answer of a later request.
        if let Some(index) = entry.recorded.take_if(|_| entry.answer != Answer::Dropped) {
            self.due.remove(&(self.run.steps[index].end.order, step.0 as usize));
            self.unused.give_back(index);
        }
    }

    fn asked(&self, step: StepId) -> &Asked {
        &self.entries[step.0 as usize].asked
    }

    fn unreadable(&self, step: StepId, error: &ValueError) -> Divergence {
        let Entry { asked, recorded, answer, .. } = &self.entries[step.0 as usize];
        let divergence = Divergence::unreadable(asked, error);
        if recorded.is_some_and(|step| self.run.steps[step].answer == *answer) {
            return divergence;
        }
        divergence.advise(
            "The answer is the test's own. Give the command's output, with no `Ok` around it, or use `.fail(name, fault)`.",
        )
    }

    fn next(&mut self) -> Next {
        match (self.due.first(), self.run.cut) {
            (Some(_), _) => Next::Answer(self.now),
            (None, Some(_)) if !self.is_cut && self.waiting().is_some() => Next::Cut(self.now),
            (None, _) => Next::Blocked(self.run.duration.max(self.last_timer)),
        }
    }

    fn release(&mut self) {
        let Some((_, id)) = self.due.pop_first() else { return };
        let entry = &mut self.entries[id];
        self.now = entry.recorded.map_or(self.now, |step| self.now.max(self.run.steps[step].end.at));
        self.progress += 1;
        if let State::Held(Some(waker)) = std::mem::replace(&mut entry.state, State::Released) {
            waker.wake();
        }
    }

    fn cut(&mut self) {
        self.is_cut = true;
    }

    fn before_timers(&mut self) {}

    fn now(&self) -> Duration {
        self.now
    }

    fn progress(&self) -> u64 {
        self.progress
    }

    fn slack(&self) -> Duration {
        Duration::from_secs(600)
    }

    fn has_diverged(&self) -> bool {
        self.divergence.is_some()
    }

    fn may_end(&self) -> bool {
        true
    }

    fn may_vary(&self) -> bool {
        false
    }

    fn divergence(&self, _: bool) -> Divergence {
        let waiting = || {
            Some(unanswered(&self.waiting()?.asked).detail("It was dropped in the recording, before it had an answer."))
        };
        let stuck =
            || Divergence::new(DivergenceKind::Stuck, "the flow has every answer that it asked for, and does not end");
        self.in_context(self.divergence.clone().or_else(waiting).unwrap_or_else(stuck))
    }

    fn in_context(&self, divergence: Divergence) -> Divergence {
        let matched: Vec<_> =
            self.commands().filter(|entry| matches!(entry.state, State::Taken)).map(|entry| self.step(entry)).collect();
        let divergence = divergence.within(&self.run, &matched.iter().collect::<Vec<_>>(), &[]);
        if self.amendments.unrecorded { divergence.untitled() } else { divergence }
    }

    fn changes(&mut self) -> Changes {
        let skipped = self.unused.commands().into_iter().map(|step| &self.run.steps[step]);
        let taken = || self.commands().filter(|entry| matches!(entry.state, State::Taken));
        Changes {
            steps: Some(self.commands().map(|entry| self.step(entry)).collect()),
            skipped: skipped.filter(|step| step.answer != Answer::Dropped).map(|step| step.name.clone()).collect(),
            added: taken().filter(|entry| entry.recorded.is_none()).map(|entry| entry.asked.name.clone()).collect(),
            fallible: taken().filter(|entry| entry.asked.fallible).filter_map(|entry| entry.recorded).collect(),
            args: std::mem::take(&mut self.changed_args),
            notes: Vec::new(),
        }
    }
}
