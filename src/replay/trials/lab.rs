//! Experiments on a trial that diverged: change one thing, run the flow again, and see whether it ends differently.

use super::bench::Bench;
use crate::replay::attempt::Setup;
use crate::replay::sandbox::Seeds;
use crate::replay::tries::Effort;

/// How a try ended.
#[derive(Clone, PartialEq)]
pub(super) struct End {
    /// `None` if it matched.
    progress: Option<u64>,
    report: String,
}

impl End {
    pub(super) fn is_elsewhere(&self, other: &Self) -> bool {
        self.progress != other.progress
    }

    /// Whether it has other values at the same step, or the right ones.
    pub(super) fn has_other_values(&self, other: &Self) -> bool {
        self != other && (self.progress.is_none() || self.progress >= other.progress)
    }
}

pub(super) struct Lab<'a, 'b, T> {
    pub(super) bench: &'a mut Bench<'b, T>,
    /// Those of the trial that diverged.
    seeds: Seeds,
    /// Whether that trial's tries all ended alike.
    is_steady: bool,
    control: Option<Option<End>>,
}

impl<'a, 'b, T: Send + 'static> Lab<'a, 'b, T> {
    pub(super) fn new(bench: &'a mut Bench<'b, T>, seeds: Seeds, is_steady: bool) -> Self {
        Self { bench, seeds, is_steady, control: None }
    }

    /// The trial that diverged, with one thing changed.
    pub(super) fn with(&self, change: impl FnOnce(&mut Setup)) -> Setup {
        self.bench.vary(0, |setup| {
            setup.seeds = self.seeds;
            change(setup);
        })
    }

    /// How the flow ends with nothing changed, if it always ends alike.
    pub(super) fn control(&mut self) -> Option<End> {
        if self.control.is_none() {
            self.control = Some(if self.is_steady { self.repeated(&self.with(|_| {})) } else { None });
        }
        self.control.clone().flatten()
    }

    fn end(&mut self, setup: &Setup) -> End {
        let trial = self.bench.run(setup, Effort::Once);
        let report = trial.result.err().map(|divergence| divergence.to_string());
        End { progress: report.as_ref().map(|_| trial.progress), report: report.unwrap_or_default() }
    }

    /// How a setup ends, if it does so every time.
    fn repeated(&mut self, setup: &Setup) -> Option<End> {
        Some(self.end(setup)).filter(|end| (0..2).all(|_| self.end(setup) == *end))
    }

    /// Whether `setup` always ends in one way, and the control always in another.
    pub(super) fn differs(&mut self, setup: &Setup, is_other: fn(&End, &End) -> bool) -> bool {
        self.control().is_some_and(|control| {
            is_other(&self.end(setup), &control) && self.repeated(setup).is_some_and(|end| is_other(&end, &control))
        })
    }

    /// Whether `setup` ends as the control does.
    pub(super) fn is_same(&mut self, setup: &Setup) -> bool {
        self.control().is_some_and(|control| self.end(setup) == control)
    }

    /// Like [`differs`](Self::differs), where the flow's values are noisy: `setup` always ends in one way, and the flow
    /// never ends so without it.
    pub(super) fn differs_beyond_noise(&mut self, setup: &Setup, is_other: fn(&End, &End) -> bool) -> bool {
        let plain = self.with(|_| {});
        self.repeated(setup).is_some_and(|end| (0..5).all(|_| is_other(&end, &self.end(&plain))))
    }
}
