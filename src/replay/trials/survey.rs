//! Finds the places whose values move.
//!
//! A recording does not say why a value was what it was. So a survey runs the flow with every string and number let
//! through: once as the first trial, once with another seed and clock, and if need be with other stand-ins. A value
//! that differs from the recording and does not move is an ordinary difference.

use std::sync::Arc;

use super::bench::Bench;
use crate::replay::attempt::Setup;
use crate::replay::findings::{Sightings, gather};
use crate::replay::pins::Pins;
use crate::replay::sandbox;
use crate::replay::tries::{Effort, Trial};
use crate::replay::values::{Loose, Sort};

/// A short value, such as an initial, may come out the same from other stand-ins by chance.
pub(super) const REDRAWS: usize = 3;

/// Makes places loose, after the trial with this number has found a difference.
///
/// Gives `None` if no further place moves. Otherwise it gives those of its runs that can serve as the first trials.
pub(super) fn learn<T: Send + 'static>(bench: &mut Bench<'_, T>, pins: &Pins, number: usize) -> Option<Vec<Trial<T>>> {
    let survey = |bench: &mut Bench<'_, T>, setup| bench.run(&Setup { is_survey: true, ..setup }, Effort::Full);
    let runs = [0, number.max(1)].map(|number| survey(bench, bench.vary(number, |_| {})));
    let (rules, mut loose, mut has_learnt) = (bench.rules.clone(), Loose::clone(&bench.loose), false);

    let mut still = gather(&rules, runs.iter().map(|run| &run.observed.seen));
    still.retain(|place| place.sort == Sort::Text && !loose.covers(&rules, place.site, &place.sighting()));
    let [first, second] = runs.each_ref().map(|run| Sightings::of(&run.observed.seen));
    let has_real_clock = sandbox::check().is_err();
    still.retain(|place| {
        let moves = first.get(place).zip(second.get(place)).is_some_and(|(first, second)| first != second)
            || pins.get(&place.name).is_some()
            || rules.may_coincide(&place.recorded, &place.actual)
            // Two runs may read the same second from a real clock.
            || has_real_clock && rules.looks_free(&place.sighting());
        has_learnt |= moves && loose.learn(&rules, place.site, &place.sighting());
        !moves && !rules.drops_handed(&place.recorded, &place.actual)
    });
    for _ in 0..REDRAWS {
        let Some(setup) = (!still.is_empty()).then(|| bench.with_other_stand_ins()).flatten() else { break };
        let redrawn = survey(bench, setup).observed.seen;
        let redrawn = Sightings::of(&redrawn);
        still.retain(|place| {
            let moves = redrawn.differing(place).is_some_and(|text| text != place.actual);
            has_learnt |= moves && loose.learn(&rules, place.site, &place.sighting());
            !moves
        });
    }
    has_learnt.then_some(())?;

    let can_serve = |run: &Trial<T>| {
        let mut sightings =
            run.observed.seen.iter().flat_map(|(site, seen)| seen.sightings.iter().map(move |it| (*site, it)));
        run.result.is_ok() && sightings.all(|(site, it)| it.sort != Sort::Text || loose.covers(&rules, site, it))
    };
    // A hook must see the first trial.
    let most = if bench.options.hooks.is_empty() { 1 + usize::from(number <= 1) } else { 0 };
    let reusable = runs.into_iter().take(most).take_while(can_serve).collect();
    bench.loose = Arc::new(loose);
    Some(reusable)
}
