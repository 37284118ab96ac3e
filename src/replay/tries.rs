//! Tries a trial again where the recording leaves races open, and keeps the try that got furthest.
//!
//! All tries of a trial have the same seeds, so none can match by drawing better numbers.

use std::sync::Arc;

use super::attempt::{Attempted, Failure, Observed, Setup, attempt};
use super::failures::{Failures, is_about_values};
use super::losers::Losers;
use super::perform::Tactics;
use super::replayed::Replayed;
use super::runtime::watchdog::Heartbeat;
use super::sandbox::Seeds;
use super::subject::Subject;
use super::values::{Compared, Site};
use crate::schedule::{Divergence, DivergenceKind, Doubts, Race};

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
    /// Whether there is evidence that a race which is not recorded is to blame.
    has_races: bool,
    /// Whether all its tries ended alike.
    pub(super) is_steady: bool,
}

impl<T> Trial<T> {
    pub(super) fn differs_in_values(&self) -> bool {
        self.result.as_ref().map_or_else(is_about_values, |replayed| {
            !(replayed.differences().is_empty() && replayed.changes.args.is_empty())
        })
    }

    /// Whether a race explains its divergence, and neither the clock nor chance could.
    pub(super) fn follows_races(&self) -> bool {
        self.has_races && !(self.observed.usage.clock || self.observed.usage.entropy)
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
    let (mut failures, mut losers, mut has_tries_left) = (Failures::default(), Losers::of(setup), false);
    let (mut matched, mut lost_to_timer): (Option<(Doubts, Replayed<T>, Observed)>, _) = (None, None);
    for number in 0..if effort == Effort::Once { 1 } else { TRIES_IN_DOUBT } {
        if number >= TRIES && matched.is_none() {
            break;
        }
        heartbeat.beat();
        let punctual =
            (number == 0 && setup.checks_timers).then(|| attempt(setup, subject, Tactics::punctual(), heartbeat));
        let first = punctual.and_then(|attempted| unless_timers_mattered(attempted, &mut lost_to_timer));
        match first.unwrap_or_else(|| attempt(setup, subject, Tactics::number(number), heartbeat)) {
            (Ok((replayed, found)), mut observed) => {
                let mut doubts = matched.take().map_or_else(|| found.clone(), |(earlier, ..)| earlier);
                doubts.compare(&found);
                let is_settled = losers.complete(&mut observed.seen, number) && doubts.first().is_none();
                matched = Some((doubts, replayed, observed));
                if is_settled {
                    break;
                }
            }
            (Err(failure), observed) => {
                failures.note(&failure);
                // Tries that give different values are evidence of a race, even if none of them saw one.
                let may_vary = failure.may_vary || failures.vary && is_about_values(&failure.divergence);
                has_tries_left = may_vary && effort == Effort::UntilValues && is_about_values(&failure.divergence);
                let is_final = (!may_vary || has_tries_left) && matched.is_none();
                failures.keep(failure, observed, is_final);
                if is_final {
                    break;
                }
            }
        }
    }
    if let Some((doubts, replayed, mut observed)) = matched {
        observed.seen.extend(lost_to_timer.map(|step| (Site::Timer(step), Compared::overdue())));
        return trial(doubts.first().cloned().map_or(Ok(replayed), Err), observed);
    }
    let is_steady = !failures.vary;
    let (Failure { divergence, progress, .. }, observed, races) = failures.blame();
    let divergence = divergence.caused_by(races.iter().map(|race| race.hint().to_owned()));
    Trial { progress, has_tries_left, has_races: !races.is_empty(), is_steady, ..trial(Err(divergence), observed) }
}

/// A punctual try serves as the first, unless a timer may have made it fail.
///
/// A timeout that was up before its call's answer loses only on a stalled thread, which a recording cannot rule out. So
/// the later tries let it be late, and the step is only noted: pinning tells whether the recorded code needed that too.
fn unless_timers_mattered<T>(attempted: Attempted<T>, lost_to_timer: &mut Option<usize>) -> Option<Attempted<T>> {
    match &attempted.0 {
        Err(Failure { races, .. }) if races.possible.contains(&Race::Timer) => {
            *lost_to_timer = races.lost_to_timer;
            None
        }
        _ => Some(attempted),
    }
}
