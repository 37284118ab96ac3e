//! Judges what matching trials gave at the loose places.

use super::Trials;
use super::hints::describe;
use super::survey::REDRAWS;
use crate::replay::attempt::Setup;
use crate::replay::findings::{Place, Sightings, gather};
use crate::replay::pins::Pins;
use crate::replay::replayed::Replayed;
use crate::replay::runtime::context;
use crate::replay::runtime::wall_clock::Edge;
use crate::replay::sandbox;
use crate::replay::tries::{Effort, Trial};
use crate::replay::values::verdict::{Cause, Controls, Finding, Judge};
use crate::replay::values::{Pairs, Rules, Seen, Site, Sort, follows_draws};
use crate::schedule::{Divergence, details};

/// How many other hash orders a value must not follow before it may be pinned.
const REHASHES: u64 = 4;

/// How many trials with a racing `Instant` must agree before a value is said to follow it.
const RACES: usize = 3;

pub(super) struct Judged<T> {
    /// The first trial.
    replayed: Replayed<T>,
    pub(super) places: Vec<Place>,
}

impl<T: Send + 'static> Trials<'_, T> {
    /// Whether this trial alone shows that each of its sightings is right.
    pub(super) fn is_plain(&self, trial: &Trial<T>) -> bool {
        self.read(std::slice::from_ref(trial)).1.is_empty()
    }

    fn judge_of(&self, seen: &Seen) -> Judge<'_> {
        let makes_context = seen.iter().any(|(site, it)| matches!(site, Site::Context(_)) && !it.sightings.is_empty());
        Judge { rules: &self.bench.rules, has_clock: sandbox::check().is_ok(), makes_context }
    }

    /// The places, and the indexes of those that cannot be judged without further trials.
    fn read(&self, trials: &[Trial<T>]) -> (Vec<Place>, Vec<usize>) {
        let (rules, judge) = (&self.bench.rules, self.judge_of(&trials[0].observed.seen));
        let mut places = gather(rules, trials.iter().map(|trial| &trial.observed.seen));
        let (mut pairs, mut open) = (Pairs::default(), Vec::new());
        for (index, place) in places.iter_mut().enumerate() {
            let samples = place.samples();
            let finding = match place.sort {
                Sort::Ignored => Some(Finding::Ignored),
                Sort::Overdue => Some(Finding::Free),
                _ if !pairs.add(rules, &samples) => Some(Finding::Differs(Some(Cause::Inconsistent))),
                _ if self.pins.holds(&place.name, &place.actual) && place.sort.can_be_pinned() => Some(Finding::Pinned),
                _ => judge.free(&samples),
            };
            match finding {
                Some(finding) => place.finding = finding,
                None => open.push(index),
            }
        }
        // A report gives the cause of its first difference only.
        if let Some(index) =
            places.iter().position(|place| place.finding == Finding::Differs(Some(Cause::Inconsistent)))
            && follows_draws(rules, &Vec::from_iter(places[..=index].iter().map(Place::samples)))
        {
            places[index].finding = Finding::Differs(Some(Cause::IdOrder));
            open.push(index);
        }
        (places, open)
    }

    pub(super) fn judge(&mut self, mut trials: Vec<Trial<T>>) -> Judged<T> {
        let (mut places, open) = self.read(&trials);
        let Trial { result, observed, .. } = trials.swap_remove(0);
        if !open.is_empty() {
            let (bench, usage) = (&mut self.bench, observed.usage);
            let rehashed = |hash| bench.vary(0, |setup| setup.seeds.hash = hash);
            let setups: [Vec<Setup>; 6] = [
                vec![bench.vary(0, |_| {})],
                (1..=REHASHES).filter(|_| sandbox::check().is_ok()).map(rehashed).collect(),
                (0..REDRAWS).filter_map(|_| bench.with_other_stand_ins()).collect(),
                Vec::from_iter(usage.clock.then(|| bench.vary(0, |setup| setup.edge = Edge::Earlier))),
                Vec::from_iter(usage.clock.then(|| bench.vary(0, |setup| setup.edge = bench.edges[1]))),
                (0..RACES).filter(|_| usage.instant).map(|_| bench.vary(0, |it| it.is_instant_racing = true)).collect(),
            ];
            let seen =
                setups.map(|setups| Vec::from_iter(setups.iter().map(|it| bench.run(it, Effort::Full).observed.seen)));
            let [again, rehashed, redrawn, earlier, later, raced] =
                seen.each_ref().map(|seen| Vec::from_iter(seen.iter().map(Sightings::of)));
            let judge = self.judge_of(&observed.seen);
            for index in open {
                let place = &places[index];
                let controls = Controls {
                    unchanged: again[0].get(place).unwrap_or(&place.actual),
                    other_clock: later.first().and_then(|trial| trial.get(place)),
                    other_instants: raced.iter().filter_map(|trial| trial.get(place)).collect(),
                    other_hashes: rehashed.iter().filter_map(|trial| trial.get(place)).collect(),
                    other_stand_ins: redrawn.iter().filter_map(|trial| trial.differing(place)).collect(),
                };
                let finding = match judge.examine(&place.samples(), &controls) {
                    _ if place.finding == Finding::Differs(Some(Cause::IdOrder)) => {
                        let is_hashed = controls.other_hashes.iter().any(|other| *other != place.actual);
                        let is_hashed = is_hashed && controls.unchanged == place.actual;
                        Finding::Differs(Some(if is_hashed { Cause::HashOrder } else { Cause::IdOrder }))
                    }
                    Finding::Unchecked(_, Some(shape)) if self.pins.holds(&place.name, &shape) => Finding::Pinned,
                    finding => finding,
                };
                let earlier = earlier.iter().filter_map(|trial| trial.differing(place));
                let others: Vec<_> = controls.other_stand_ins.into_iter().chain(earlier).map(str::to_owned).collect();
                places[index].finding = finding;
                places[index].others.extend(others);
            }
        }
        let mut replayed = result.unwrap_or_else(|_| unreachable!("only matching trials are judged"));
        if let Some(amendments) = &self.bench.options.amendments {
            // After a change, the test looks at the ending and at the arguments that it has allowed to differ.
            places.retain(|place| {
                let name =
                    if let Site::Step(step) = place.site { Some(&self.bench.rules.run.steps[step].name) } else { None };
                match name {
                    _ if place.finding.passes() => return true,
                    Some(name) if !amendments.allowed.contains(name) => return true,
                    Some(name) => replayed.changes.args.push((name.clone(), vec![place.difference()])),
                    None => replayed.differences.push(place.difference()),
                }
                false
            });
        }
        Judged { replayed, places }
    }
}

impl<T> Judged<T> {
    fn wrong(&self) -> impl Iterator<Item = (&Place, Option<Cause>)> {
        self.places
            .iter()
            .filter_map(|place| if let Finding::Differs(cause) = place.finding { Some((place, cause)) } else { None })
    }

    pub(super) fn differs(&self) -> bool {
        self.wrong().next().is_some()
    }

    pub(super) fn passes(&self, pins: &Pins) -> bool {
        !self.differs() && pins.cover(&self.places)
    }

    pub(super) fn conclude(self, rules: &Rules, pins: &Pins) -> Result<Replayed<T>, Divergence> {
        let Some((first, cause)) = self.wrong().next() else {
            return pins.check(rules, &self.places).map(|()| self.replayed);
        };
        let run = &rules.run;
        let (divergence, matched) = match first.site {
            Site::Context(index) => (context::changed(&run.context[index]), 0),
            Site::Step(index) | Site::Timer(index) => {
                (Divergence::other_arguments(&run.steps[index].path, &run.steps[index].name, first.location), index)
            }
            Site::Ending => (Divergence::ending(run), run.steps.len()),
        };
        let steps = run.steps[..matched].iter().zip(details(&run.steps));
        let matched: Vec<_> =
            steps.filter(|(step, is_detail)| step.kind.is_command() && !is_detail).map(|(step, _)| step).collect();
        let differences =
            self.wrong().filter(|(place, _)| place.site == first.site).map(|(place, _)| place.difference());
        let absent = sandbox::check().err().filter(|_| cause == Some(Cause::Unsteady)).map(|absent| absent.to_string());
        Err(divergence.with(differences.collect()).explained_by(cause.map(describe)).caused_by(absent).within(
            run,
            &matched,
            &[],
        ))
    }
}
