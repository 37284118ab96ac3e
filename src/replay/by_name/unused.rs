//! The recorded steps that matching by name has not given out yet.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::replay::compare::Comparer;
use crate::run::{Name, Run, StepKind};
use crate::schedule::{Asked, details};
use crate::value::{Difference, Value};

/// Whether it is a timer, and its name.
type Named = (bool, Name);

pub(crate) struct Unused {
    run: Arc<Run>,
    comparer: Comparer,
    by_name: HashMap<Named, BTreeSet<usize>>,
    by_args: HashMap<(Named, u64), BTreeSet<usize>>,
    /// The last step given out for each name and arguments.
    last: HashMap<Named, HashMap<u64, usize>>,
}

fn key(kind: StepKind, name: &Name, args: Option<&Value>) -> (Named, u64) {
    ((kind == StepKind::Timer, name.clone()), args.map_or(0, Value::fingerprint))
}

impl Unused {
    pub(crate) fn new(run: Arc<Run>, comparer: Comparer) -> Self {
        let mut unused =
            Self { run, comparer, by_name: HashMap::default(), by_args: HashMap::default(), last: HashMap::default() };
        for (index, is_detail) in details(&unused.run.steps).into_iter().enumerate() {
            let kind = unused.run.steps[index].kind;
            if !is_detail && (kind.is_command() || kind == StepKind::Timer) {
                unused.give_back(index);
            }
        }
        unused
    }

    fn key_of(&self, index: usize) -> (Named, u64) {
        let step = &self.run.steps[index];
        key(step.kind, &step.name, step.args.as_ref())
    }

    pub(crate) fn give_back(&mut self, index: usize) {
        let key = self.key_of(index);
        self.by_name.entry(key.0.clone()).or_default().insert(index);
        self.by_args.entry(key).or_default().insert(index);
    }

    pub(crate) fn take(&mut self, index: usize) {
        let key = self.key_of(index);
        self.by_name.entry(key.0.clone()).or_default().remove(&index);
        self.by_args.entry(key.clone()).or_default().remove(&index);
        self.last.entry(key.0).or_default().insert(key.1, index);
    }

    /// The first with this name and these arguments.
    pub(crate) fn same_call(&self, asked: &Asked) -> Option<usize> {
        let key = key(asked.kind, &asked.name, asked.args.as_ref());
        self.by_args.get(&key).and_then(BTreeSet::first).copied().or_else(|| {
            let named = self.by_name.get(&key.0).filter(|_| !self.comparer.is_exact())?;
            named.iter().copied().find(|&index| self.differences(index, asked).is_empty())
        })
    }

    /// The first with this name.
    pub(crate) fn same_name(&self, asked: &Asked) -> Option<usize> {
        self.by_name.get(&(asked.kind == StepKind::Timer, asked.name.clone()))?.first().copied()
    }

    /// The last one given out with this name and these arguments.
    pub(crate) fn repeated(&self, asked: &Asked) -> Option<usize> {
        let key = key(asked.kind, &asked.name, asked.args.as_ref());
        let named = self.last.get(&key.0)?;
        named.get(&key.1).copied().or_else(|| {
            let steps: BTreeSet<_> = (!self.comparer.is_exact()).then(|| named.values().copied().collect())?;
            steps.into_iter().rfind(|&index| self.differences(index, asked).is_empty())
        })
    }

    pub(crate) fn differences(&self, index: usize, asked: &Asked) -> Vec<Difference> {
        let (step, none) = (&self.run.steps[index], Value::from_encoded("{}"));
        self.comparer.args(step, step.args.as_ref().unwrap_or(&none), asked.args.as_ref().unwrap_or(&none))
    }

    pub(crate) fn first_command(&self) -> Option<usize> {
        self.by_name.iter().filter(|((is_timer, _), _)| !is_timer).filter_map(|(_, steps)| steps.first()).min().copied()
    }

    /// The commands, in their recorded order.
    pub(crate) fn commands(&self) -> BTreeSet<usize> {
        self.by_name.iter().filter(|((is_timer, _), _)| !is_timer).flat_map(|(_, steps)| steps).copied().collect()
    }
}
