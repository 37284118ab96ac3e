//! Finds the earliest request, or recorded step, that has a given scope, name and arguments.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::run::{Run, Site, StepKind};
use crate::value::Value;

/// What a request and a recorded step must have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    name: u64,
    args: u64,
}

impl Key {
    pub(super) fn new(kind: StepKind, name: &str, args: Option<&Value>) -> Self {
        Self { name: hash((kind, name)), args: args.map_or(0, Value::fingerprint) }
    }

    pub(super) fn without_args(self) -> Self {
        Self { args: 0, ..self }
    }

    /// The group of those in `scope` with this name.
    pub(super) fn named(self, scope: Option<usize>) -> Group {
        Group::of((scope, self.name))
    }

    /// The group of those that also have these arguments and, if it is given, this site.
    pub(super) fn exact(self, scope: Option<usize>, site: Option<Site>) -> Group {
        Group::of((scope, self, site))
    }

    pub(super) fn at(self, site: Site) -> Group {
        Group::of((self.name, site))
    }
}

/// The keys of a run's steps. Hashing their arguments is the dearest part of a schedule, so its tries share them.
#[derive(Debug)]
pub(crate) struct Keys(pub(super) Vec<Key>);

impl Keys {
    pub(crate) fn of(run: &Run) -> Self {
        Self(run.steps.iter().map(|step| Key::new(step.kind, &step.name, step.args.as_ref())).collect())
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// A hash of what its members have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Group(u64);

impl Group {
    pub(crate) fn of(common: impl std::hash::Hash) -> Self {
        Self(hash(common))
    }
}

/// Numbers in groups, each group in ascending order.
#[derive(Debug, Default)]
pub(crate) struct Pool(BTreeSet<(Group, usize)>);

impl Pool {
    pub(crate) fn insert(&mut self, groups: &[Group], member: usize) {
        self.0.extend(groups.iter().map(|&group| (group, member)));
    }

    pub(crate) fn remove(&mut self, groups: &[Group], member: usize) {
        for &group in groups {
            self.0.remove(&(group, member));
        }
    }

    pub(crate) fn from(&self, group: Group, least: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.0.range((group, least)..=(group, usize::MAX)).map(|&(_, member)| member)
    }

    pub(crate) fn first(&self, group: Group) -> Option<usize> {
        self.from(group, 0).next()
    }
}
