//! Tries a trial again where the recording leaves races open, and keeps the try that got furthest.
//!
//! All tries of a trial have the same seeds, so none can match by drawing better numbers.

use std::sync::Arc;

use super::attempt::{Failure, Observed, Setup, attempt};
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
    pub(super) has_races: bool,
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
        use DivergenceKind::{Arguments, Extra, Late, Missing, Order, Output, Race, Unanswered};
        let kind = self.result.as_ref().err().map(Divergence::kind);
        matches!(kind, Some(Arguments | Extra | Late | Missing | Order | Output | Race | Unanswered))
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
    let mut matched: Option<(Doubts, Replayed<T>, Observed)> = None;
    // The tactics of a matching try that let timers be late, unless a punctual one has matched.
    let mut lenient = None;
    for number in 0..if effort == Effort::Once { 1 } else { TRIES_IN_DOUBT } {
        if number >= TRIES && matched.is_none() {
            break;
        }
        heartbeat.beat();
        let tactics = Tactics::number(number);
        // A punctual try serves as the first, unless a timer may have made it fail.
        let punctual =
            (number == 0 && setup.checks_timers).then(|| attempt(setup, subject, tactics.punctual(), heartbeat));
        let punctual =
            punctual.filter(|(result, _)| !result.as_ref().is_err_and(|it| it.races.possible.contains(&Race::Timer)));
        let is_lenient = setup.checks_timers && punctual.is_none();
        match punctual.unwrap_or_else(|| attempt(setup, subject, tactics, heartbeat)) {
            (Ok((replayed, found)), mut observed) => {
                if matched.is_none() && is_lenient {
                    lenient = Some(tactics);
                }
                let mut doubts = matched.take().map_or_else(|| found.clone(), |(earlier, ..)| earlier);
                doubts.compare(&found);
                let is_trusted = doubts.are_cleared() || number >= TRIES && doubts.first().is_none();
                let is_settled = losers.complete(&mut observed.seen, number) && is_trusted;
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
        let overdue = lenient.and_then(|tactics| lost_to_timer(setup, subject, tactics, heartbeat));
        observed.seen.extend(overdue.map(|step| (Site::Timer(step), Compared::overdue())));
        return trial(doubts.first().cloned().map_or(Ok(replayed), Err), observed);
    }
    let is_steady = !failures.vary;
    let (Failure { divergence, progress, .. }, observed, races) = failures.blame();
    let divergence = divergence.caused_by(races.iter().map(|race| race.hint().to_owned()));
    Trial { progress, has_tries_left, has_races: !races.is_empty(), is_steady, ..trial(Err(divergence), observed) }
}

/// The step that a timer of tokio's makes the flow drop, if no try with these tactics matches once timers are on time.
///
/// A timeout that was up before its call's answer loses only on a stalled thread, which a recording cannot rule out. So
/// the step is only noted: pinning tells whether the recorded code needed a late timer too.
fn lost_to_timer<T: Send + 'static>(
    setup: &Setup,
    subject: &mut Subject<T>,
    tactics: Tactics,
    heartbeat: &Arc<Heartbeat>,
) -> Option<usize> {
    let mut earliest = None;
    // A try may fail at a coin before it gets to the timer.
    for _ in 0..TRIES {
        heartbeat.beat();
        let failure = attempt(setup, subject, tactics.punctual(), heartbeat).0.err()?;
        earliest = earliest.into_iter().chain(failure.races.lost_to_timer).min();
    }
    earliest
}
