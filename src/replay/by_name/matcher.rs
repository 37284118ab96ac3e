//! Lines commands up with answers by name, whatever the shape of the flow.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::chooser::{Amendments, Chooser, unanswered};
use crate::driver::{Decision, Role, StepId, StepRequest};
use crate::replay::matcher::{Changes, Matcher};
use crate::replay::values::Comparer;
use crate::run::{Answer, Moment, Run, Step, StepKind};
use crate::schedule::{Answering, Asked, Diagnosing, Divergence, DivergenceKind, Next, Pacing, left_in_flight};
use crate::value::ValueError;

pub(crate) struct NameMatcher {
    run: Arc<Run>,
    chooser: Chooser,
    entries: Vec<Entry>,
    /// The entries whose answers are held back, by the recorded order of those answers.
    due: BTreeSet<(u32, usize)>,
    /// The entries of the sagas' recorded cancellations, each with its task.
    cancellations: Vec<(usize, Option<StepId>)>,
    /// The paused clock at the first step.
    started: Option<Instant>,
    now: Duration,
    progress: u64,
    is_cut: bool,
    divergence: Option<Divergence>,
}

struct Entry {
    asked: Asked,
    parent: Option<StepId>,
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

impl NameMatcher {
    pub(crate) fn new(run: Arc<Run>, comparer: Comparer, amendments: Amendments) -> Self {
        Self {
            chooser: Chooser::new(run.clone(), comparer, amendments),
            run,
            entries: Vec::new(),
            due: BTreeSet::new(),
            cancellations: Vec::new(),
            started: None,
            now: Duration::ZERO,
            progress: 0,
            is_cut: false,
            divergence: None,
        }
    }

    /// Whether a saga around the request was cancelled by this point in the recording, and has yet to hear of it.
    fn is_cancelled(&mut self, request: &StepRequest<'_>) -> bool {
        self.cancellations.retain(|&(id, _)| matches!(self.entries[id].state, State::Held(_)));
        let mut in_task =
            self.cancellations.iter().filter(|(_, own)| *own == request.task).map(|&(id, _)| &self.entries[id]);
        matches!(request.kind, StepKind::Command | StepKind::Task)
            && in_task.any(|Entry { parent: saga, recorded, .. }| {
                let cancelled = recorded.map_or(0, |step| self.run.steps[step].end.order);
                self.is_in_body_of(*saga, request)
                    && self
                        .chooser
                        .unused
                        .commands()
                        .next()
                        .is_none_or(|step| self.run.steps[step].begin.order > cancelled)
            })
    }

    /// The saga's own parts, such as the task of its undos, have no position in it.
    fn is_in_body_of(&self, saga: Option<StepId>, request: &StepRequest<'_>) -> bool {
        let mut outward = std::iter::successors(Some((request.parent, request.place)), |(parent, _)| {
            parent.map(|parent| &self.entries[parent.0 as usize]).map(|entry| (entry.parent, entry.asked.place))
        });
        outward.any(|(parent, place)| parent == saga && place.position.is_some())
    }

    fn step(&self, entry: &Entry) -> Step {
        let mut step = match entry.recorded {
            Some(index) => Step { parent: None, ..self.run.steps[index].clone() },
            None => Step::new(0, entry.asked.kind, entry.asked.name.clone(), Moment::default()),
        };
        (step.path, step.place, step.args) = (entry.asked.path.clone(), entry.asked.place, entry.asked.args.clone());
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

impl Answering for NameMatcher {
    fn begin(&mut self, request: &StepRequest<'_>) -> (StepId, Decision) {
        let id = self.entries.len();
        self.now = self.now.max(self.started.get_or_insert_with(Instant::now).elapsed());
        let asked = Asked::new(request, request.parent.map(|parent| &self.entries[parent.0 as usize].asked));
        let is_stopped = self.divergence.is_some() || self.is_cancelled(request);
        let entered = if is_stopped { Ok((None, Decision::Halt)) } else { self.chooser.choose(&asked, self.now) };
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
        self.entries.push(Entry { asked, parent: request.parent, recorded, answer, state });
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
            self.chooser.unused.give_back(index);
        }
    }

    fn asked(&self, step: StepId) -> &Asked {
        &self.entries[step.0 as usize].asked
    }

    fn recorded(&self, step: StepId) -> Option<usize> {
        self.entries[step.0 as usize].recorded
    }
}

impl Pacing for NameMatcher {
    fn next(&mut self) -> Next {
        match (self.due.first(), self.run.cut) {
            (Some(_), _) => Next::Answer(self.now),
            (None, Some(_)) if !self.is_cut && self.waiting().is_some() => Next::Cut(self.now),
            (None, _) => Next::Blocked(self.run.duration.max(self.chooser.last_timer)),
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

    fn now(&self) -> Duration {
        self.now
    }

    fn progress(&self) -> u64 {
        self.progress
    }
}

impl Diagnosing for NameMatcher {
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
        if self.chooser.amendments.unrecorded { divergence.untitled() } else { divergence }
    }
}

impl Matcher for NameMatcher {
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

    fn slack(&self) -> Duration {
        Duration::from_secs(600)
    }

    fn leaves_tasks(&self) -> bool {
        self.waiting().is_none() && left_in_flight(&self.run).is_some()
    }

    fn in_hindsight(&self) -> Option<Divergence> {
        self.chooser.mistaken_for_new().map(|divergence| self.in_context(divergence))
    }

    fn changes(&mut self) -> Changes {
        let skipped = self.chooser.unused.commands().map(|step| &self.run.steps[step]);
        let taken = || self.commands().filter(|entry| matches!(entry.state, State::Taken));
        Changes {
            steps: Some(self.commands().map(|entry| self.step(entry)).collect()),
            skipped: skipped.filter(|step| step.answer != Answer::Dropped).map(|step| step.name.clone()).collect(),
            added: taken().filter(|entry| entry.recorded.is_none()).map(|entry| entry.asked.name.clone()).collect(),
            fallible: taken().filter(|entry| entry.asked.fallible).filter_map(|entry| entry.recorded).collect(),
            args: std::mem::take(&mut self.chooser.changed_args),
            notes: Vec::new(),
        }
    }
}
