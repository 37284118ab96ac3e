//! Finds all that keeps a recording from passing, and whether accepting it would help.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;

use super::baseline::{step_names, with_changes};
use super::changes::{self, Collected};
use super::secrets;
use crate::hook::Hooks;
use crate::replay::by_name::chooser::Amendments;
use crate::replay::error::cause_of;
use crate::replay::options::Options;
use crate::replay::pins::Pins;
use crate::replay::runtime::wall_clock::Edge;
use crate::replay::runtime::watchdog::Heartbeat;
use crate::replay::subject::Subject;
use crate::replay::trials::Trials;
use crate::replay::tries::{Effort, Trial};
use crate::replay::values::verdict::Finding;
use crate::replay::values::{Rules, Treatment};
use crate::review::{Found, Pinned, Proposal, Remedy};
use crate::run::Answer;
use crate::run::narration::Brief;
use crate::schedule::{Divergence, DivergenceKind, details};

/// Each round finds more places that only looked like a time or a fresh UUID. Few flows need a second.
const ROUNDS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// It stops if no step and no value has changed.
    Glance,
    /// It goes on to the pins.
    Full,
}

pub(super) struct Assessment {
    pub(super) divergence: Divergence,
    /// The first difference, in words that are the same for every recording that has it.
    pub(super) cause: String,
    /// `None` if only a change to the code or to the test can help.
    pub(super) remedy: Option<Remedy>,
}

impl Assessment {
    fn without_changes(divergence: Divergence) -> Self {
        use DivergenceKind::{Extra, Missing, Order, Race, Unreadable};
        let (cause, has_other_steps) = (cause_of(&divergence), divergence.kind() != Unreadable);
        let is_outdated = matches!(divergence.kind(), Extra | Missing | Order | Race | Unreadable);
        let asked = divergence.0.asked.as_ref().filter(|_| divergence.kind() == Extra);
        let lacks = asked.map(|asked| asked.name.to_string());
        let remedy = is_outdated.then(|| Remedy::Record { reason: cause.clone(), has_other_steps, lacks });
        Self { divergence, cause, remedy }
    }

    /// The steps are the same, but only a new recording of them can have the values.
    fn needing_other_values(divergence: Divergence) -> Self {
        let cause = divergence.gist().to_owned();
        let remedy = Some(Remedy::Record { reason: cause.clone(), has_other_steps: false, lacks: None });
        Self { divergence, cause, remedy }
    }

    /// Whether the flow still takes every step, and responds with the recorded status.
    fn changes_only_values(&self) -> bool {
        matches!(&self.remedy, Some(Remedy::Accept(Proposal { changes, pinned }))
            if pinned.removed.is_empty() && changes.iter().all(|change| !change.is_of_status()))
    }

    /// Whether it found an obstacle to accepting, such as a new command, later in the run than the replay's `first`
    /// difference. Otherwise `first` is the better report, since it has the values and the possible causes.
    fn lies_beyond(&self, first: &Divergence) -> bool {
        !matches!(self.remedy, Some(Remedy::Accept(_)))
            && !matches!(self.divergence.kind(), DivergenceKind::Arguments | DivergenceKind::Output)
            && self.divergence.gist() != first.gist()
    }
}

pub(super) struct Assessor<'a, T> {
    /// The test's options, with none of the accepted changes applied to the recording.
    pub(super) options: &'a Options,
    pub(super) saved: Option<&'a Pinned>,
    pub(super) subject: &'a mut Subject<T>,
    pub(super) heartbeat: &'a Arc<Heartbeat>,
}

impl<T: Send + 'static> Assessor<'_, T> {
    /// Assesses a replay that has failed with this report.
    pub(super) fn explain(&mut self, divergence: Divergence) -> Assessment {
        use DivergenceKind::{Arguments, Extra, Missing, Order, Output, Unchecked};
        // A command that was removed may be back.
        let may_be_back = divergence.kind() == Extra && self.saved.is_some_and(|saved| !saved.removed.is_empty());
        let assessment = match divergence.kind() {
            Arguments | Missing | Order | Output => self.assess(Depth::Full),
            _ if may_be_back => self.assess(Depth::Full),
            Unchecked => self.only_pins(),
            _ => None,
        };
        // Accepting a refusal would leave a recording that tests nothing behind the check.
        if let Some(cause) = divergence.0.unmarked_check
            && !assessment.as_ref().is_some_and(Assessment::changes_only_values)
        {
            let advice = "Mark the check, and record again. Its refusal cannot be accepted.";
            return Assessment { divergence: divergence.advise(advice), cause: cause.to_owned(), remedy: None };
        }
        match assessment {
            Some(found) if found.lies_beyond(&divergence) => found,
            Some(found) => Assessment { divergence, ..found },
            None => Assessment::without_changes(divergence),
        }
    }

    /// A quick look at a replay that may well pass. Gives `None` if it sees no change.
    pub(super) fn glance(&mut self) -> Option<Assessment> {
        self.assess(Depth::Glance)
    }

    fn only_pins(&mut self) -> Option<Assessment> {
        let entry = self.saved.cloned().unwrap_or_default();
        self.verify(Collected { entry, changes: Vec::new(), kind: DivergenceKind::Unchecked }).ok().flatten()
    }

    fn assess(&mut self, depth: Depth) -> Option<Assessment> {
        let (mut changed, mut entry) = (BTreeSet::new(), Pinned::default());
        let mut trial = self.collect(&entry, &changed);
        if let Err(divergence) = &trial.result
            && matches!(divergence.kind(), DivergenceKind::Missing | DivergenceKind::Order)
            && let Some(removed) = self.removed_commands()
        {
            entry.removed = removed;
            trial = self.collect(&entry, &changed);
        }
        for _ in 0..ROUNDS {
            let seen = match trial.result {
                Ok(_) => trial.observed.seen,
                Err(divergence) => return Some(Assessment::without_changes(divergence)),
            };
            let options = self.collecting(&entry, &changed);
            let rules = Rules::new(options.run.clone(), &options.allowances);
            let collected = match changes::collect(&rules, &options.allowances.dummies, self.saved, &entry, &seen) {
                Ok(collected) if collected.changes.is_empty() && depth == Depth::Glance => return None,
                Ok(collected) => collected,
                Err(divergence) => return Some(Assessment::needing_other_values(divergence)),
            };
            let with_other_seeds = || {
                let mut trials = Trials::new(&options, self.subject, self.heartbeat);
                trials.trial(1, |_| {}, Effort::Full).observed.seen
            };
            if let Some(place) = secrets::find(&rules, &collected.changes, &seen, with_other_seeds) {
                return Some(Assessment::needing_other_values(secret_at(&rules, &place)));
            }
            let (divergence, wrong) = match self.verify(collected) {
                Ok(assessment) => return assessment,
                Err(objection) => objection,
            };
            if wrong.is_subset(&changed) {
                return divergence.map(Assessment::without_changes);
            }
            changed.extend(wrong);
            trial = self.collect(&entry, &changed);
        }
        None
    }

    fn collecting(&self, entry: &Pinned, changed: &BTreeSet<String>) -> Options {
        let mut options = Options { hooks: Hooks::new(), ..with_changes(self.options, entry) };
        let pinned = self.saved.iter().flat_map(|saved| saved.pins.keys()).chain(options.pins.keys()).cloned();
        options.allowances.accepted.treatment =
            Treatment::Collect { pinned: pinned.collect(), changed: changed.clone() };
        options
    }

    /// Runs the flow with every difference let through.
    fn collect(&mut self, entry: &Pinned, changed: &BTreeSet<String>) -> Trial<T> {
        let options = self.collecting(entry, changed);
        let mut trials = Trials::new(&options, self.subject, self.heartbeat);
        let early = trials.trial(0, |_| {}, Effort::Full);
        // The flow may branch on a time that lies inside its bracket.
        let late = (early.observed.usage.clock && early.may_be_a_branch())
            .then(|| trials.trial(0, |setup| setup.edge = Edge::Late, Effort::Full));
        late.filter(|late| late.result.is_ok()).unwrap_or(early)
    }

    /// The recorded commands that the flow does without, if it gets to its end on the others' answers.
    fn removed_commands(&mut self) -> Option<BTreeMap<String, String>> {
        let amendments = Some(Amendments::default());
        let options = Options { amendments, ..self.collecting(&Pinned::default(), &BTreeSet::new()) };
        let replayed =
            Trials::new(&options, self.subject, self.heartbeat).trial(0, |_| {}, Effort::Once).result.ok()?;
        let made: HashSet<u64> = replayed.run().steps.iter().map(|step| step.span_id).collect();
        let run = &self.options.run;
        let steps = run.steps.iter().zip(details(&run.steps)).zip(step_names(run));
        let removed = steps.filter(|((step, is_detail), _)| {
            step.kind.is_command() && !is_detail && step.answer != Answer::Dropped && !made.contains(&step.span_id)
        });
        let removed: BTreeMap<_, _> = removed.map(|((step, _), place)| (place, step.name.to_string())).collect();
        (!removed.is_empty()).then_some(removed)
    }

    /// Replays strictly with the changes. The error has the places that still differ, and a report if it is news.
    fn verify(&mut self, collected: Collected) -> Result<Option<Assessment>, (Option<Divergence>, BTreeSet<String>)> {
        let Collected { entry, mut changes, kind } = collected;
        let saved = Found { pinned: self.saved.cloned(), orphans: Vec::new() };
        let options = Options { hooks: Hooks::new(), saved, ..with_changes(self.options, &entry) };
        let places = Trials::new(&options, self.subject, self.heartbeat).places().map_err(|divergence| {
            (None, divergence.differences().iter().map(|difference| difference.at.clone()).collect())
        })?;
        let wrong = places.iter().filter(|place| matches!(place.finding, Finding::Differs(_)));
        let wrong: BTreeSet<_> = wrong.map(|place| place.at.clone()).collect();
        if !wrong.is_empty() {
            return Err((None, wrong));
        }
        let rules = Rules::new(options.run.clone(), &options.allowances);
        let (pinned, repinned) =
            Pins::new(&options).revise(&rules, &places).map_err(|refusal| (Some(refusal), wrong))?;
        let listed: HashSet<_> = changes.iter().map(|change| change.place.clone()).collect();
        changes.extend(repinned.into_iter().filter(|change| !listed.contains(&change.place)));
        let Some(cause) = changes.first().map(|change| change.title.clone()) else { return Ok(None) };
        let divergence = changes::report(&options.run, kind, &changes);
        let pinned = Pinned { removed: entry.removed, accepted: entry.accepted, ..pinned };
        Ok(Some(Assessment { divergence, cause, remedy: Some(Remedy::Accept(Proposal { changes, pinned })) }))
    }
}

fn secret_at(rules: &Rules, place: &str) -> Divergence {
    Divergence::new(DivergenceKind::Unchecked, "a changed value looks like a real secret, so it cannot be accepted")
        .detail(format!("It is at {}.", Brief(place)))
        .advise(
            "If it is a secret, or changes with each build, declare it with `.dummy(value)`. Otherwise record again.",
        )
        .within(&rules.run, &[], &[])
}
