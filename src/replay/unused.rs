//! The recorded steps that no request has taken yet, indexed so that a request finds its own at once.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::values::Comparer;
use crate::run::{Name, Step, StepKind};
use crate::schedule::{Asked, Group, Lookalikes, Pool, details};
use crate::value::{Difference, Value};

/// Steps that look alike nearly always are alike. Trying only a few keeps matching linear where they are not.
const TRIED: usize = 8;

/// The groups that a step is in, from the most telling: two by its arguments, and one by its name alone.
type Groups = [Group; 3];

pub(crate) struct Unused {
    comparer: Comparer,
    /// Whether a request must also be of its step's kind, and in its scope.
    is_strict: bool,
    groups: Vec<Groups>,
    unused: Pool,
    used: Pool,
    commands: BTreeSet<usize>,
}

impl Unused {
    pub(crate) fn new(comparer: Comparer, is_strict: bool) -> Self {
        let (run, (groups, unused, used, commands)) = (comparer.rules.run.clone(), Default::default());
        let mut this = Self { comparer, is_strict, groups, unused, used, commands };
        for (index, (step, is_detail)) in run.steps.iter().zip(details(&run.steps)).enumerate() {
            let is_wanted = !is_detail && (is_strict || step.kind.is_command() || step.kind == StepKind::Timer);
            let groups = is_wanted.then(|| this.groups_of(step.parent, step.kind, &step.name, step.args.as_ref()));
            this.groups.push(groups.unwrap_or_default());
            if is_wanted {
                this.give_back(index);
            }
        }
        this
    }

    fn groups_of(&self, scope: Option<usize>, kind: StepKind, name: &Name, args: Option<&Value>) -> Groups {
        let [close, rough] = self.comparer.likeness(kind, name, args);
        let named = (self.is_strict.then_some((scope, kind)), kind == StepKind::Timer, name);
        [(0, close), (1, rough), (2, 0)].map(|level| Group::of((named, level)))
    }

    fn groups_for(&self, scope: Option<usize>, asked: &Asked) -> Groups {
        self.groups_of(scope, asked.kind, &asked.name, asked.args.as_ref())
    }

    /// The groups in which a request may find its step. With accepted arguments, it may have only its name in common.
    fn likely(&self, scope: Option<usize>, asked: &Asked) -> impl Iterator<Item = Group> + use<> {
        self.groups_for(scope, asked).into_iter().take(if self.comparer.rules.accepted.is_active() { 3 } else { 2 })
    }

    /// The unused steps of a group, in the order in which to try them for `asked`.
    fn candidates(&self, group: Group, asked: &Asked) -> SmallVec<[usize; TRIED]> {
        let mut steps: SmallVec<[usize; TRIED]> = self.unused.from(group, 0).take(TRIED).collect();
        // While changes are collected any arguments pass, so of the steps that share only the name the nearest leads.
        if self.comparer.rules.accepted.is_collecting() && steps.iter().all(|&step| self.groups[step][2] == group) {
            steps.sort_by_cached_key(|&step| Some(self.step(step).args.as_ref()?.diff(asked.args.as_ref()?).len()));
        }
        steps
    }

    fn step(&self, index: usize) -> &Step {
        &self.comparer.rules.run.steps[index]
    }

    pub(crate) fn give_back(&mut self, index: usize) {
        self.comparer.unpair(index);
        self.unused.insert(&self.groups[index], index);
        self.commands.extend(self.step(index).kind.is_command().then_some(index));
    }

    pub(crate) fn take(&mut self, index: usize) {
        self.unused.remove(&self.groups[index], index);
        self.used.insert(&self.groups[index], index);
        self.commands.remove(&index);
    }

    /// Has the comparer judge `asked` as this step.
    pub(crate) fn pair(&self, index: usize, asked: &Asked) {
        self.comparer.pair(index, asked);
    }

    /// The first with this name and these arguments.
    pub(crate) fn same_call(&self, asked: &Asked) -> Option<usize> {
        let mut alike = self.likely(None, asked).flat_map(|group| self.candidates(group, asked));
        alike.find(|&index| self.differences(index, asked).is_empty())
    }

    /// The first with this name. One with the same first argument goes ahead, as that of a query is its SQL.
    pub(crate) fn same_name(&self, asked: &Asked) -> Option<usize> {
        let named = || self.unused.from(self.groups_for(None, asked)[2], 0);
        let first = asked.args.as_ref().and_then(Value::first);
        let begins_alike = |&index: &usize| self.step(index).args.as_ref().and_then(Value::first) == first;
        named().take(TRIED).find(begins_alike).or_else(|| named().next())
    }

    /// The last one given out with this name and these arguments.
    pub(crate) fn repeated(&self, asked: &Asked) -> Option<usize> {
        let mut alike = self.likely(None, asked).flat_map(|group| self.used.from(group, 0).rev().take(TRIED));
        alike.find(|&index| self.differences(index, asked).is_empty())
    }

    /// The commands, in their recorded order.
    pub(crate) fn commands(&self) -> impl Iterator<Item = usize> {
        self.commands.iter().copied()
    }
}

impl Lookalikes for Unused {
    fn claim(&mut self, scope: Option<usize>, asked: &Asked, is_skipped: &dyn Fn(usize) -> bool) -> Option<usize> {
        let index = self.likely(scope, asked).find_map(|group| {
            loop {
                let first = self.unused.first(group);
                let Some(skipped) = first.filter(|&index| is_skipped(index)) else { break };
                self.take(skipped);
            }
            self.candidates(group, asked).into_iter().find(|&index| self.comparer.pair(index, asked))
        })?;
        self.take(index);
        Some(index)
    }

    fn release(&mut self, step: usize) {
        self.give_back(step);
    }

    fn differences(&self, step: usize, asked: &Asked) -> Vec<Difference> {
        self.comparer.differences(step, asked)
    }
}
