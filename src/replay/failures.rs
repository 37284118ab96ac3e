//! What the tries of a trial that diverged have to say together.

use std::collections::BTreeSet;

use super::attempt::{Failure, Observed};
use crate::schedule::{Divergence, DivergenceKind, Race};
use crate::value::Difference;

pub(super) fn is_about_values(divergence: &Divergence) -> bool {
    matches!(divergence.kind(), DivergenceKind::Arguments | DivergenceKind::Output)
}

#[derive(Default)]
pub(super) struct Failures {
    furthest: Option<(Failure, Observed)>,
    /// Whether two tries ended differently.
    pub(super) vary: bool,
    /// What the first try that gave a wrong value had wrong.
    differences: Option<Vec<Difference>>,
    /// Whether another had something else wrong. A changed value is the same in every try that gets to it.
    values_vary: bool,
    possible: BTreeSet<Race>,
    evident: BTreeSet<Race>,
}

impl Failures {
    /// Takes in the evidence of a try.
    pub(super) fn note(&mut self, Failure { divergence, races, .. }: &Failure) {
        self.vary = self.vary
            || self.furthest.as_ref().is_some_and(|(other, _)| other.divergence.to_string() != divergence.to_string());
        if is_about_values(divergence) {
            let first = self.differences.get_or_insert_with(|| divergence.differences().to_vec());
            self.values_vary |= first != divergence.differences();
        }
        self.possible.extend(&races.possible);
        if self.possible.contains(&Race::Timer) {
            // Beside a timer, answers bunch up whether or not anything takes them in batches.
            self.possible.remove(&Race::Batch);
        }
        self.evident.extend(races.evident);
    }

    /// Keeps it for the report if it `is_final`, or got further than the others.
    pub(super) fn keep(&mut self, failure: Failure, observed: Observed, is_final: bool) {
        let earlier = self.furthest.take().filter(|(other, _)| !is_final && other.progress >= failure.progress);
        self.furthest = earlier.or(Some((failure, observed)));
    }

    /// The try to report, and the races that are to blame for it.
    pub(super) fn blame(self) -> (Failure, Observed, BTreeSet<Race>) {
        let (failure, observed) = self.furthest.expect("there was a try");
        let races = match (failure.races.evident, is_about_values(&failure.divergence)) {
            (Some(race), _) => BTreeSet::from([race]),
            (None, true) if !self.values_vary => BTreeSet::new(),
            (None, _) if self.vary && self.evident.is_empty() => self.possible,
            (None, _) => self.evident,
        };
        (failure, observed, races)
    }
}
