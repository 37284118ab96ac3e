//! Sees to it that the arguments of a command which was dropped in its first poll are judged like any others.
//!
//! Such a command may be the loser of a `select!`, which a try asks for only if the coin falls that way. So a trial
//! goes on trying until it has seen each one that has a loose place. The others must be equal, or the try has a doubt.

use super::attempt::Setup;
use super::values::{Seen, Site};
use crate::run::{Answer, Step};
use crate::schedule::details;

/// After this many tries, a trial merges what several of them saw, and stops waiting for one that asks for every loser.
const PATIENT_TRIES: u32 = 8;

#[derive(Default)]
pub(super) struct Losers {
    sites: Vec<Site>,
    seen: Seen,
}

impl Losers {
    pub(super) fn of(Setup { rules, loose, is_survey, options, .. }: &Setup) -> Self {
        let is_loser = |step: &Step| {
            step.answer == Answer::Dropped
                && step.begin.poll == step.end.poll
                && step.kind.is_command()
                && step.args.is_some()
                && (*is_survey || loose.has_command(&step.name))
        };
        // A flow in which a command was made to break takes another way.
        let is_broken = options.amendments.as_ref().is_some_and(|amendments| amendments.injected.is_some());
        if is_broken || !rules.run.steps.iter().any(is_loser) {
            return Self::default();
        }
        let steps = rules.run.steps.iter().zip(details(&rules.run.steps)).enumerate();
        let losers = steps.filter(|(_, (step, is_detail))| is_loser(step) && !is_detail);
        Self { sites: losers.map(|(index, _)| Site::Step(index)).collect(), seen: Seen::new() }
    }

    /// Fills the gaps in what the matching try with this number has `seen` from earlier ones. Gives whether that will
    /// do.
    pub(super) fn complete(&mut self, seen: &mut Seen, number: u32) -> bool {
        let has_all = |seen: &Seen| self.sites.iter().all(|site| seen.contains_key(site));
        let is_whole = has_all(seen);
        self.seen.extend(self.sites.iter().filter_map(|site| Some((*site, seen.get(site)?.clone()))));
        seen.extend(self.seen.clone());
        is_whole || number >= PATIENT_TRIES && has_all(seen)
    }
}
