//! Tells a change in the code from a race, where one try cannot.
//!
//! A schedule lets a few differences through, because unchanged code can cause them. `select!` tosses a coin for the
//! branch that it polls first, so a replay may ask for a command that lost live before it was ever asked for. But a
//! new `delete` beside a failing guard in `try_join!` looks just the same.
//!
//! What differs is how they behave over several tries. A race comes out differently sooner or later, and a change
//! is there every time. So each such difference is a [`Doubt`], which is cleared once two matching tries disagree on
//! how often it happened. One that is never cleared is the replay's divergence.
//!
//! What a branch does beside its steps, such as setting a context value, is in doubt in the same way. There the
//! schedule itself may keep the flow out of a branch, or lead it into one. So such a doubt also falls if every try took
//! the same [`Detour`].

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::divergence::Divergence;
use super::divergence_kind::DivergenceKind;
use super::events::Kind;
use super::leniency::Covers;
use super::matching::Diagnosing;
use super::pool::Key;
use super::state::{Schedule, Waiter};
use crate::driver::Role;
use crate::run::narration::{Brief, Signature};
use crate::run::{Answer, Site, Step, StepKind};

/// A poll that began this many steps may have used up the task's budget in tokio, which then holds back locks and
/// channels until a later poll.
const CROWDED_POLL: usize = 16;

/// How late a busy machine may be with a timer.
pub(crate) const TIMER_LATENESS: Duration = Duration::from_millis(100);

/// A difference that a try let through, and how often.
#[derive(Clone)]
struct Doubt {
    subject: Subject,
    count: usize,
    divergence: Divergence,
    /// The outcomes of races that could explain this mismatch, and that no try has reproduced yet.
    detours: HashSet<Branch>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Step(Sort, Key, Site),
    /// A difference outside the steps, by its headline.
    Other(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sort {
    Dropped,
    Skipped,
    Moved,
    Beside,
}

/// How a race could bring about a difference outside the steps.
pub(crate) enum Detour {
    /// The flow never got into a branch that it reached live, as into the loser of a `select!`.
    FellBehind,
    /// In this poll of the replay, it got into one that it never reached live.
    RanAhead { poll: u32 },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Branch {
    /// The branch of the recorded step with this index, which nothing asked for.
    Skipped(usize),
    /// The branch of a request which found no step.
    New(Key, Site),
}

/// The doubts that every matching try so far has had.
#[derive(Clone)]
pub(crate) struct Doubts(Vec<Doubt>);

impl Doubts {
    /// Clears those that another matching try does not share.
    pub(crate) fn compare(&mut self, other: &Self) {
        let others: HashMap<_, _> = other.0.iter().map(|doubt| (&doubt.subject, doubt)).collect();
        self.0.retain_mut(|doubt| {
            let shared = others.get(&doubt.subject).filter(|other| other.count == doubt.count);
            shared.inspect(|other| doubt.detours.retain(|branch| other.detours.contains(branch))).is_some()
        });
    }

    pub(crate) fn are_cleared(&self) -> bool {
        self.0.is_empty()
    }

    /// The report on the first doubt that is left and that no [`Detour`] explains.
    pub(crate) fn first(&self) -> Option<&Divergence> {
        self.0.iter().find(|doubt| doubt.detours.is_empty()).map(|doubt| &doubt.divergence)
    }

    pub(crate) const fn none() -> Self {
        Self(Vec::new())
    }
}

impl Schedule {
    /// What this try let through, though it was not as recorded. `others` are the differences outside the steps.
    pub(crate) fn doubts(&self, others: Vec<(Divergence, Detour)>) -> Doubts {
        let (mut doubts, mut places) = (Vec::<Doubt>::new(), HashMap::new());
        let mut add = |(sort, key, site), report: &dyn Fn() -> Divergence| {
            let place = *places.entry((sort, key, site)).or_insert(doubts.len());
            if place == doubts.len() {
                let (subject, divergence) = (Subject::Step(sort, key, site), self.in_context(report()));
                doubts.push(Doubt { subject, count: 0, divergence, detours: HashSet::new() });
            }
            doubts[place].count += 1;
        };
        let id = |sort, waiter: &Waiter| (sort, waiter.key.without_args(), Site::from(waiter.asked.location));
        for waiter in self.new_and_dropped() {
            add(id(Sort::Dropped, waiter), &|| self.changed_and_dropped(waiter).unwrap_or_else(|| dropped(waiter)));
        }
        // In a loop around a `select!`, too many coins must fall right for a given loser to be asked for. So only a
        // command that this try never asked for counts.
        let asked: HashSet<_> = self.waiters.iter().map(|waiter| waiter.key).collect();
        for &index in &self.leniency.skipped {
            let step = &self.run.steps[index];
            if step.kind.is_command() && !asked.contains(&self.slots[index].key) {
                add((Sort::Skipped, self.slots[index].key, step.site), &|| skipped(step));
            }
        }
        for (early, overtaken) in self.moved_ahead() {
            add(id(Sort::Moved, early), &|| moved(early, overtaken));
        }
        for (early, awaited) in self.made_beside().into_iter().chain(self.made_on_another_answer()) {
            add(id(Sort::Beside, early), &|| beside(early, awaited));
        }
        doubts.extend(others.into_iter().map(|(divergence, detour)| Doubt {
            subject: Subject::Other(divergence.headline().to_owned()),
            count: 1,
            divergence: self.in_context(divergence),
            detours: self.branches_of(detour),
        }));
        Doubts(doubts)
    }

    fn branches_of(&self, detour: Detour) -> HashSet<Branch> {
        match detour {
            Detour::FellBehind => self.leniency.skipped.iter().copied().map(Branch::Skipped).collect(),
            Detour::RanAhead { poll } => {
                let new = self.waiters.iter().filter(|waiter| waiter.born.0 == poll && waiter.holds.is_none());
                new.map(|waiter| Branch::New(waiter.key.without_args(), waiter.asked.location.into())).collect()
            }
        }
    }

    fn step_of(&self, waiter: &Waiter) -> Option<&Step> {
        waiter.holds.map(|index| &self.run.steps[index])
    }

    /// The report, if the request is for a step that was dropped at once live too, and only has other arguments.
    fn changed_and_dropped(&self, waiter: &Waiter) -> Option<Divergence> {
        let is_namesake = |&&index: &&usize| self.slots[index].key.without_args() == waiter.key.without_args();
        let differences = self.differences_from(*self.leniency.skipped.iter().find(is_namesake)?, &waiter.asked);
        (!differences.is_empty()).then(|| Divergence::arguments(&waiter.asked, differences))
    }

    /// The requests that had no step and were dropped at once, but for those that the schedule itself brought on.
    fn new_and_dropped(&self) -> impl Iterator<Item = &Waiter> {
        // A pipeline starts a stage's job when it has room, and whether that is polled before the next item goes out
        // depends on the order of wakes.
        let has_effect = |&id: &usize| {
            let asked = &self.waiters[id].asked;
            !matches!(asked.kind, StepKind::Timer | StepKind::Join) && !matches!(asked.role, Role::Stage(_))
        };
        self.unexcused(Covers::Drops, self.leniency.dropped.iter().copied().filter(has_effect))
            .map(|id| &self.waiters[id])
    }

    /// Leaves out the requests that have an [excuse](super::leniency::Excuse) for this sort of doubt.
    fn unexcused(&self, doubt: Covers, requests: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
        let mut requests: BTreeSet<_> = requests.map(|id| (self.waiters[id].task, id)).collect();
        for excuse in self.leniency.excuses.iter().flatten().filter(|excuse| excuse.covers >= doubt) {
            let excused = (excuse.task, excuse.requests.start)..(excuse.task, excuse.requests.end);
            requests.extract_if(excused, |_| true).for_each(drop);
        }
        requests.into_iter().map(|(_, id)| id)
    }

    /// The pairs of a synchronous step and a request straight after it, which the recording has in the opposite order.
    fn moved_ahead(&self) -> Vec<(&Waiter, &Waiter)> {
        let mut moved = Vec::new();
        for stretch in self.waiters.chunk_by(|a, b| (a.stretch, a.task) == (b.stretch, b.task)) {
            let mut latest: Option<(u32, &Waiter)> = None;
            for (waiter, step) in stretch.iter().filter_map(|waiter| Some((waiter, self.step_of(waiter)?))) {
                match latest {
                    Some((order, early)) if step.begin.order < order => moved.push((early, waiter)),
                    _ if step.kind == StepKind::Sync => latest = Some((step.begin.order, waiter)),
                    _ => {}
                }
            }
        }
        moved
    }

    /// Each request that was made in one poll with another, though live it began only when that one had its answer.
    fn made_beside(&self) -> Vec<(&Waiter, &Waiter)> {
        let mut begun = HashMap::<u32, usize>::new();
        self.run.steps.iter().for_each(|step| *begun.entry(step.begin.poll).or_default() += 1);
        let was_awaited = |step: &Step| {
            !step.kind.is_scope()
                && step.answer != Answer::Dropped
                && step.end.poll != step.begin.poll
                && begun[&step.begin.poll] < CROWDED_POLL
        };
        let (mut beside, mut made) = (HashMap::new(), 0);
        for poll in self.waiters.chunk_by(|a, b| a.born.0 == b.born.0) {
            let ids = made..made + poll.len();
            made = ids.end;
            let steps = poll.iter().filter_map(|waiter| Some((waiter, self.step_of(waiter)?)));
            // Two of tokio's timers may fire in one poll here and in two live, with time for a quick step in between.
            let is_telling = |step: &Step| !poll[0].follows_timers || step.duration() > TIMER_LATENESS;
            let in_flight =
                steps.filter(|(waiter, step)| was_awaited(step) && is_telling(step) && waiter.settled_at >= made);
            if let Some((awaited, first)) = in_flight.min_by_key(|(_, step)| step.end.order) {
                let is_later = |&id: &usize| {
                    self.step_of(&self.waiters[id]).is_some_and(|step| step.begin.order > first.end.order)
                };
                beside.extend(ids.filter(is_later).map(|early| (early, awaited)));
            }
        }
        self.unexcused(Covers::Order, beside.keys().copied())
            .map(|early| (&self.waiters[early], beside[&early]))
            .collect()
    }

    /// Each request that came straight after one answer, though live it came after a later one, with the request that
    /// it should have waited for. That is how a step looks that followed a `join!` and has moved into one branch.
    fn made_on_another_answer(&self) -> Vec<(&Waiter, &Waiter)> {
        let (mut events, mut first_answers) = (HashMap::<u32, usize>::new(), HashMap::new());
        for event in &self.events {
            *events.entry(event.poll).or_default() += 1;
            if event.kind == Kind::Finish && self.run.steps[event.step].kind == StepKind::Command {
                first_answers.entry(event.poll).or_insert(event.step);
            }
        }
        let awaited_by = |id: usize| {
            let waiter = &self.waiters[id];
            let (step, before) = (self.step_of(waiter)?, self.step_of(&self.waiters[waiter.continues?])?);
            let &answer = first_answers.get(&step.begin.poll)?;
            let awaited = &self.waiters[self.slots[answer].holder?];
            let is_early = before.end.poll < step.begin.poll
                && self.run.steps[answer].end.order < step.begin.order
                && awaited.settled_at > id;
            (is_early && *events.get(&before.end.poll)? < CROWDED_POLL).then_some(awaited)
        };
        let early = self.unexcused(Covers::Order, (0..self.waiters.len()).filter(|&id| awaited_by(id).is_some()));
        early.filter_map(|id| Some((&self.waiters[id], awaited_by(id)?))).collect()
    }
}

fn dropped(Waiter { asked, .. }: &Waiter) -> Divergence {
    let headline = format_args!("the code asks for `{}`, which the recording does not have here", Brief(&asked.name));
    Divergence::at(DivergenceKind::Extra, asked, headline)
        .detail(format!("+ now       {asked}"))
        .detail("It is dropped at once, but by then a real call has begun.")
}

fn skipped(step: &Step) -> Divergence {
    let headline = format!("the flow goes on without asking for `{}`", Brief(&step.name));
    Divergence::at_step(DivergenceKind::Missing, &step.path, headline)
        .detail(format!("- recorded  {}", Signature(&step.name, step.args.as_ref())))
        .detail("Live it was dropped at once, but by then the call had begun.")
}

fn moved(early: &Waiter, overtaken: &Waiter) -> Divergence {
    let (name, other) = (Brief(&early.asked.name), Brief(&overtaken.asked.name));
    let headline = format_args!("`{name}` now comes before `{other}`, and was recorded after it");
    Divergence::at(DivergenceKind::Order, &early.asked, headline)
}

fn beside(early: &Waiter, awaited: &Waiter) -> Divergence {
    let (name, other) = (Brief(&early.asked.name), Brief(&awaited.asked.name));
    let headline = format_args!("`{name}` no longer waits for `{other}`, and was recorded after its answer");
    Divergence::at(DivergenceKind::Order, &early.asked, headline).advise(
        "If the change is meant, replay with `.after_change()`, or record again.\n\
         If the code is unchanged, something that is no command held it back live, such as a lock: make that wait a command.",
    )
}
