//! Sets up and runs single trials.

use std::sync::Arc;

use crate::hook::Hooks;
use crate::redact::redrawn;
use crate::replay::attempt::Setup;
use crate::replay::options::Options;
use crate::replay::runtime::wall_clock::Edge;
use crate::replay::runtime::watchdog::Heartbeat;
use crate::replay::sandbox::Seeds;
use crate::replay::subject::Subject;
use crate::replay::tries::{Effort, Trial, settle};
use crate::replay::values::{Loose, Rules, Treatment};

pub(super) struct Bench<'a, T> {
    pub(super) options: &'a Options,
    pub(super) rules: Arc<Rules>,
    pub(super) loose: Arc<Loose>,
    /// Where the even trials and the odd ones hold the clock.
    pub(super) edges: [Edge; 2],
    /// See [`Setup::checks_timers`].
    pub(super) checks_timers: bool,
    subject: &'a mut Subject<T>,
    heartbeat: &'a Arc<Heartbeat>,
}

impl<'a, T: Send + 'static> Bench<'a, T> {
    pub(super) const EDGES: [Edge; 2] = [Edge::Early, Edge::Late];

    pub(super) fn new(options: &'a Options, subject: &'a mut Subject<T>, heartbeat: &'a Arc<Heartbeat>) -> Self {
        let rules = Arc::new(Rules::new(options.run.clone(), &options.allowances));
        Self {
            options,
            loose: Arc::new(Loose::of(&rules)),
            rules,
            edges: Self::EDGES,
            checks_timers: false,
            subject,
            heartbeat,
        }
    }

    /// The trial with this number. Pins hold what number 0 gives, so its seeds must never change.
    ///
    /// Number 1 has the same hash order, so that a survey pairs requests and steps alike in both.
    pub(super) fn setup(&self, number: usize) -> Setup {
        let hooks = if number == 0 { self.options.hooks.clone() } else { Hooks::new() };
        Setup {
            options: Options { hooks, ..self.options.clone() },
            rules: self.rules.clone(),
            loose: self.loose.clone(),
            seeds: Seeds { entropy: number as u64, hash: number.saturating_sub(1) as u64 },
            edge: self.edges[number % 2],
            is_instant_racing: false,
            is_survey: false,
            checks_timers: self.checks_timers && number == 0,
        }
    }

    /// A variation on a trial, which the test's hooks do not see.
    pub(super) fn vary(&self, number: usize, change: impl FnOnce(&mut Setup)) -> Setup {
        let mut setup = self.setup(number);
        setup.options.hooks = Hooks::new();
        change(&mut setup);
        setup
    }

    /// The first trial with other stand-ins, if the recording has any.
    pub(super) fn with_other_stand_ins(&self) -> Option<Setup> {
        let run = Arc::new((!self.options.run.redacted.is_empty()).then(|| redrawn(&self.options.run))?);
        let mut allowances = self.options.allowances.clone();
        allowances.accepted.treatment = Treatment::Skip;
        let rules = Arc::new(Rules::new(run.clone(), &allowances));
        Some(self.vary(0, |setup| (setup.options.run, setup.rules) = (run, rules)))
    }

    pub(super) fn run(&mut self, setup: &Setup, effort: Effort) -> Trial<T> {
        settle(setup, self.subject, effort, self.heartbeat)
    }
}
