//! Replays a recording as often as it takes to judge it.
//!
//! A *trial* is a replay with a chosen seed, hash order and end of the clock's bracket. Within it,
//! [tries](super::tries) settle the races. Most recordings need one trial: every value is equal, and the flow drew
//! nothing by chance.
//!
//! 1. If a value differs, a [survey](survey) finds the places whose values move, and makes them loose.
//! 2. If the flow drew entropy or made a hash map, more trials follow, and each must take the same steps. No seed is
//!    ever searched for a match, or a branch that became random would pass.
//! 3. What the trials gave at the loose places is [judged](judging), and what cannot be checked must equal its pin.

mod bench;
mod hints;
mod judging;
mod lab;
mod markers;
mod survey;

use std::sync::Arc;

use self::bench::Bench;
pub(super) use self::hints::other_build;
use self::judging::Judged;
use super::attempt::Setup;
use super::findings::Place;
use super::options::Options;
use super::pins::Pins;
use super::replayed::Replayed;
use super::runtime::outside::Outside;
use super::runtime::wall_clock::Edge;
use super::runtime::watchdog::Heartbeat;
use super::subject::Subject;
use super::tries::{Effort, Trial};
use super::values::Loose;
use crate::schedule::Divergence;

/// How many trials a flow gets that draws entropy or makes a hash map.
const TRIALS: usize = 6;

/// Each survey makes more places loose. Only a flow that goes astray in a survey needs a second one.
const SURVEYS: usize = 16;

pub(super) struct Trials<'a, T> {
    bench: Bench<'a, T>,
    pins: Pins,
    surveys_left: usize,
    /// Whether a survey took over from a try that had races left to settle.
    skipped_races: bool,
}

impl<'a, T: Send + 'static> Trials<'a, T> {
    pub(super) fn new(options: &'a Options, subject: &'a mut Subject<T>, heartbeat: &'a Arc<Heartbeat>) -> Self {
        // What the flow leaves behind is dropped on this thread, after its try.
        Outside::new(heartbeat, None, &options.outside).watch_thread();
        let (mut bench, pins) = (Bench::new(options, subject, heartbeat), Pins::new(options));
        bench.checks_timers = pins.lists_free_places();
        Self { bench, pins, surveys_left: SURVEYS, skipped_races: false }
    }

    /// Accepts only a full match.
    pub(super) fn replay(&mut self) -> Result<Replayed<T>, Divergence> {
        if self.bench.options.is_unrecorded() {
            return self.rerun(self.bench.options);
        }
        let concluded = match self.judged() {
            Ok(judged) => judged.conclude(&self.bench.rules, &self.pins),
            Err(failed) => Err(hints::explain(&mut self.bench, *failed)),
        };
        let warning = other_build(self.bench.options);
        match concluded {
            Ok(mut replayed) => {
                replayed.changes.notes.extend(warning);
                Ok(replayed)
            }
            Err(divergence) => Err(divergence.caused_by(warning)),
        }
    }

    /// Every place where a trial differed, if all took the recorded steps. No failure is looked into.
    pub(super) fn places(&mut self) -> Result<Vec<Place>, Divergence> {
        let judged = self.judged().map_err(|failed| failed.result.expect_err("this trial diverged"))?;
        Ok(judged.places)
    }

    /// A variation on the trial with this number, which is not judged.
    pub(super) fn trial(&mut self, number: usize, change: impl FnOnce(&mut Setup), effort: Effort) -> Trial<T> {
        let setup = self.bench.vary(number, change);
        self.bench.run(&setup, effort)
    }

    fn judged(&mut self) -> Result<Judged<T>, Box<Trial<T>>> {
        let mut judged = self.run_trials().map(|trials| self.judge(trials));
        if self.skipped_races && !judged.as_ref().is_ok_and(|judged| judged.passes(&self.pins)) {
            // A value may have moved only because a race came out differently, and then a later try has it right.
            let learnt = (self.bench.loose.clone(), self.bench.edges);
            (self.bench.loose, self.surveys_left) = (Arc::new(Loose::of(&self.bench.rules)), 0);
            self.bench.edges = Bench::<T>::EDGES;
            match self.run_trials().map(|trials| self.judge(trials)) {
                Ok(plain) if plain.passes(&self.pins) => judged = Ok(plain),
                Err(plain) if plain.follows_races() && judged.as_ref().is_ok_and(Judged::differs) => {
                    judged = Err(plain)
                }
                _ => (self.bench.loose, self.bench.edges) = learnt,
            }
        }
        judged
    }

    /// Runs the flow once more with other answers, letting differ what the replay found may differ.
    pub(super) fn rerun(&mut self, options: &Options) -> Result<Replayed<T>, Divergence> {
        let mut setup = self.bench.setup(0);
        setup.options = options.clone();
        self.bench.run(&setup, Effort::Full).result
    }

    /// Runs as many trials as the flow needs. The error is a trial that did not match.
    fn run_trials(&mut self) -> Result<Vec<Trial<T>>, Box<Trial<T>>> {
        let (mut trials, mut first_failure) = (Vec::new(), None);
        while self.needs_more(&trials) {
            let setup = self.bench.setup(trials.len());
            let mut trial =
                self.bench.run(&setup, if self.surveys_left > 0 { Effort::UntilValues } else { Effort::Full });
            if self.surveys_left > 0 && trial.differs_in_values() {
                self.surveys_left -= 1;
                if let Some(reusable) = survey::learn(&mut self.bench, &self.pins, trials.len()) {
                    (trials, self.skipped_races) = (reusable, self.skipped_races || trial.has_tries_left);
                    continue;
                } else if trial.has_tries_left {
                    trial = self.bench.run(&setup, Effort::Full);
                }
            }
            if trial.result.is_ok() {
                trials.push(trial);
            } else if trial.observed.usage.clock && trial.may_be_a_branch() && first_failure.is_none() {
                // The flow may branch on a time that lies inside the bracket. Then only one end takes the recorded way.
                self.bench.edges = [if setup.edge == Edge::Early { Edge::Late } else { Edge::Early }; 2];
                (trials, first_failure) = (Vec::new(), Some(trial));
            } else {
                self.bench.edges = Bench::<T>::EDGES;
                return Err(Box::new(first_failure.unwrap_or(trial)));
            }
        }
        Ok(trials)
    }

    fn needs_more(&self, trials: &[Trial<T>]) -> bool {
        let Some(first) = trials.first() else { return true };
        let usage = first.observed.usage;
        // After a change, the test checks the steps. More seeds would only call its resolvers again.
        let varies = (usage.entropy || usage.hash_maps) && self.bench.options.amendments.is_none();
        match trials.len() {
            TRIALS.. => false,
            _ if varies => true,
            1 => !self.is_plain(first),
            _ => usage.entropy,
        }
    }
}
