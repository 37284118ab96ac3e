//! Tries a trial again where the recording leaves races open, and keeps the try that got furthest.
//!
//! All tries of a trial have the same seeds, so none can match by drawing better numbers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::attempt::{Failure, Observed, Setup, attempt};
use super::perform::Tactics;
use super::replayed::Replayed;
use super::runtime::watchdog::Heartbeat;
use super::sandbox::Seeds;
use super::subject::Subject;
use crate::schedule::{Divergence, DivergenceKind, Doubts};

const TRIES: u32 = 30;

/// The tries that a [doubt](Doubts) gets. The coin of a `select!` with many branches seldom falls on a given one.
const TRIES_IN_DOUBT: u32 = 100;

/// How long a trial goes on trying.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    Once,
    /// Until a value differs, which a race seldom explains.
    UntilValues,
    Full,
}

/// How a trial ended.
pub(super) struct Trial<T> {
    pub(super) result: Result<Replayed<T>, Divergence>,
    pub(super) observed: Observed,
    pub(super) seeds: Seeds,
    pub(super) progress: u64,
    /// Whether it gave up while another try could still have matched.
    pub(super) has_tries_left: bool,
    /// Whether it saw evidence of a race that is not recorded.
    has_races: bool,
    /// Whether all its tries ended alike.
    pub(super) is_steady: bool,
}

fn is_about_values(divergence: &Divergence) -> bool {
    matches!(divergence.kind(), DivergenceKind::Arguments | DivergenceKind::Output)
}

impl<T> Trial<T> {
    pub(super) fn differs_in_values(&self) -> bool {
        self.result.as_ref().map_or_else(is_about_values, |replayed| {
            !(replayed.differences().is_empty() && replayed.changes.args.is_empty())
        })
    }

    /// Whether its tries ended differently, with a race to explain that, and neither the clock nor chance.
    pub(super) fn follows_races(&self) -> bool {
        self.has_races && !(self.is_steady || self.observed.usage.clock || self.observed.usage.entropy)
    }

    /// Whether it diverged in a way that the flow's own choices could explain.
    pub(super) fn may_be_a_branch(&self) -> bool {
        use DivergenceKind::{Arguments, Extra, Missing, Order, Output, Race, Unanswered};
        let kind = self.result.as_ref().err().map(Divergence::kind);
        matches!(kind, Some(Arguments | Extra | Missing | Order | Output | Race | Unanswered))
    }
}

/// Accepts only a full match.
pub(super) fn settle<T: Send + 'static>(
    setup: &Setup,
    subject: &mut Subject<T>,
    effort: Effort,
    heartbeat: &Arc<Heartbeat>,
) -> Trial<T> {
    let trial = |result, observed| Trial {
        result,
        observed,
        seeds: setup.seeds,
        progress: 0,
        has_tries_left: false,
        has_races: false,
        is_steady: true,
    };
    let (mut furthest, mut is_steady, mut has_tries_left): (Option<(Failure, Observed)>, _, _) = (None, true, false);
    let (mut doubts, mut hints): (Option<(Doubts, Observed)>, _) = (None, BTreeSet::new());
    for number in 0..if effort == Effort::Once { 1 } else { TRIES_IN_DOUBT } {
        if number >= TRIES && doubts.is_none() {
            break;
        }
        heartbeat.beat();
        let (failure, observed) = match attempt(setup, subject, Tactics::number(number), heartbeat) {
            (Ok((replayed, found)), observed) => {
                let mut left = doubts.take().map_or_else(|| found.clone(), |(earlier, _)| earlier);
                left.compare(&found);
                if left.first().is_none() {
                    return trial(Ok(replayed), observed);
                }
                doubts = Some((left, observed));
                continue;
            }
            (Err(failure), observed) => (failure, observed),
        };
        is_steady &=
            furthest.as_ref().is_none_or(|(other, _)| other.divergence.to_string() == failure.divergence.to_string());
        // Tries that give different values are evidence of a race, even if none of them saw one.
        let may_vary = failure.may_vary || !is_steady && is_about_values(&failure.divergence);
        has_tries_left = may_vary && effort == Effort::UntilValues && is_about_values(&failure.divergence);
        let is_last = (!may_vary || has_tries_left) && doubts.is_none();
        hints.extend(failure.race_hints.iter().copied());
        furthest =
            furthest.filter(|(other, _)| !is_last && other.progress >= failure.progress).or(Some((failure, observed)));
        if is_last {
            break;
        }
    }
    if let Some((doubt, observed)) = doubts.and_then(|(doubts, observed)| Some((doubts.first()?.clone(), observed))) {
        return trial(Err(doubt), observed);
    }
    let (Failure { divergence, progress, .. }, observed) = furthest.expect("there was a try");
    // A changed flow diverges at the same place in every try. Only tries that differ are evidence of a race.
    let has_races = !hints.is_empty();
    let divergence = divergence.caused_by(hints.into_iter().filter(|_| !is_steady).map(str::to_owned));
    Trial { progress, has_tries_left, has_races, is_steady, ..trial(Err(divergence), observed) }
}
