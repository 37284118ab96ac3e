//! The evidence that a try diverged through a race which no recording holds.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::divergence::Divergence;
use super::divergence_kind::DivergenceKind;
use super::events::Kind;
use super::state::{Schedule, Waiter};
use crate::run::{Output, Step, StepKind};
use crate::value::Difference;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Race {
    Timer,
    Batch,
    Coin,
    Tasks,
}

impl Race {
    pub(crate) fn hint(self) -> &'static str {
        match self {
            Self::Timer => {
                "A timer of tokio's, such as an `interval`, a `sleep` or a `timeout`, raced a command, and its ticks are \
                 not recorded. Use `tower_replay::sleep` and `tower_replay::timeout`."
            }
            Self::Batch => {
                "How many items `recv_many`, `try_recv` or `ready_chunks` takes at once is not recorded. Batch with a \
                 `Pipeline`, or read each batch in a command."
            }
            Self::Coin => {
                "A command was dropped in the poll that made it. If that is a `select!`, its coin is not recorded: add \
                 `biased;`."
            }
            Self::Tasks => {
                "The run has tasks, and the order in which they reach shared state or a channel is not recorded."
            }
        }
    }
}

/// What one try shows of races.
#[derive(Default)]
pub(crate) struct Races {
    /// The sorts of race that the flow has. They count as the cause only if its tries end differently.
    pub(crate) possible: BTreeSet<Race>,
    /// The race that the divergence itself points to, as one command too many points to a timer.
    pub(crate) evident: Option<Race>,
    /// The step that finished live, and that a timer of tokio's made the flow drop.
    pub(crate) lost_to_timer: Option<usize>,
}

impl Schedule {
    pub(crate) fn races(&self, divergence: &Divergence) -> Races {
        let steps = || self.run.steps.iter().zip(&self.slots).filter(|(_, slot)| slot.span.begin.is_some());
        let mut finishes = self.events.iter().filter(|event| event.kind == Kind::Finish);
        let mut polls = HashSet::default();
        let has_batch = finishes.any(|event| !self.run.steps[event.step].kind.is_scope() && !polls.insert(event.poll));
        let has_ticked = self.leniency.timer_came_first || self.waiters.iter().any(|waiter| waiter.follows_timers);
        let possible = [
            (has_ticked, Race::Timer),
            (has_batch, Race::Batch),
            (!self.leniency.dropped.is_empty() || steps().any(|(_, slot)| slot.span.optional), Race::Coin),
            (steps().any(|(step, _)| step.kind == StepKind::Task), Race::Tasks),
        ];
        let evident = match divergence.kind() {
            DivergenceKind::Arguments | DivergenceKind::Output => {
                (self.has_races && self.is_cut_elsewhere(divergence.differences())).then_some(Race::Batch)
            }
            DivergenceKind::Extra | DivergenceKind::Missing | DivergenceKind::Order | DivergenceKind::Race => {
                (self.leniency.lost_to_timer.is_some() || self.is_about_a_tick()).then_some(Race::Timer)
            }
            // The flow waits for the command of a tick, and so does not poll the work whose answer is due.
            DivergenceKind::Stuck => (self.in_flight().count() > 1
                && self.in_flight().any(|waiter| waiter.follows_timers))
            .then_some(Race::Timer),
            _ => None,
        };
        let possible = possible.into_iter().filter_map(|(is_there, race)| is_there.then_some(race)).collect();
        Races { possible, evident, lost_to_timer: self.leniency.lost_to_timer }
    }

    /// The step that the flow has yet to get to.
    pub(crate) fn due_step(&self) -> Option<&Step> {
        self.events.get(self.cursor).filter(|event| event.kind != Kind::Cut).map(|event| &self.run.steps[event.step])
    }

    fn unmatched(&self) -> impl Iterator<Item = &Waiter> {
        self.waiters.iter().filter(|waiter| waiter.holds.is_none() && !waiter.gone)
    }

    fn in_flight(&self) -> impl Iterator<Item = &Waiter> {
        self.waiters.iter().filter(|waiter| waiter.holds.is_some() && !waiter.gone && waiter.asked.kind.is_command())
    }

    /// Whether the command that is too many, or too few, is one that a timer sets off beside other work.
    fn is_about_a_tick(&self) -> bool {
        let on_ticks = self.waiters.iter().filter(|waiter| waiter.follows_timers);
        let on_ticks: HashSet<_> = on_ticks.map(|waiter| &waiter.asked.name).collect();
        let mut names = self.unmatched().map(|waiter| &waiter.asked.name).chain(self.due_step().map(|step| &step.name));
        names.any(|name| on_ticks.contains(name)) && self.has_timer_beside_work()
    }

    /// Whether a timer woke the flow while it waited for an answer. A plain sleep between two commands races nothing.
    fn has_timer_beside_work(&self) -> bool {
        let mut waits_until = 0;
        self.leniency.timer_came_first
            || self.leniency.timer_dropped_one
            || self.waiters.iter().enumerate().any(|(id, waiter)| {
                let is_beside = waiter.follows_timers && id < waits_until;
                let was_instant = waiter.gone && waiter.settled_at == usize::MAX;
                if !waiter.asked.kind.is_scope() && !was_instant {
                    waits_until = waits_until.max(waiter.settled_at);
                }
                is_beside
            })
    }

    /// Whether lists differ as batches do that were cut at other places: one of several is longer or shorter, and the
    /// recording has every item that the replay has.
    fn is_cut_elsewhere(&self, differences: &[Difference]) -> bool {
        let names: HashSet<_> = self.unmatched().map(|waiter| &waiter.asked.name).collect();
        let namesakes = self.run.steps.iter().filter(|step| names.contains(&step.name));
        let mut batches: Vec<_> = namesakes.filter_map(|step| step.args.as_ref()).collect();
        let is_one_of_several = match &self.run.output {
            Output::Value(output) if names.is_empty() => {
                batches.push(output);
                differences.iter().any(Difference::is_in_inner_list)
            }
            _ => batches.len() > 1,
        };
        let items =
            differences.iter().filter_map(|it| it.actual.as_ref()).filter(|item| !item.as_str().starts_with('['));
        is_one_of_several
            && differences.iter().any(Difference::is_unpaired_item)
            && items.take(16).all(|item| batches.iter().any(|batch| batch.as_str().contains(item.as_str())))
    }
}
