//! Keeps fresh UUIDs and hidden values one to one with the recorded ones.

use foldhash::HashMap;
use uuid::Uuid;

use super::marks::Mark;
use super::rules::Rules;
use super::seen::Sort;
use super::template::{Hole, Template};
use super::verdict::Samples;

/// Which value now stands for which recorded one, across the places of a run.
#[derive(Default)]
pub(crate) struct Pairs {
    forward: HashMap<Recorded, String>,
    backward: HashMap<String, Recorded>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Recorded {
    Hidden(usize),
    Id(Uuid),
}

impl Pairs {
    /// Gives `false` if the place breaks a pair that an earlier one made.
    pub(crate) fn add(&mut self, rules: &Rules, samples: &Samples<'_>) -> bool {
        let template = Template::of(samples.recorded, &rules.hidden);
        let fillings = (samples.sort == Sort::Text).then(|| template.fill(samples.texts[0], &rules.dummies)).flatten();
        template.holes().zip(fillings.unwrap_or_default()).filter(|((_, was), now)| was != now).all(
            |((hole, _), now)| {
                let was = match hole {
                    Hole::Hidden(number) => Recorded::Hidden(number),
                    Hole::Mark(Mark::Uuid(id)) => Recorded::Id(id),
                    Hole::Mark(Mark::Time(_)) => return true,
                };
                let id = Uuid::try_parse(&now).ok();
                // A test's settings may well have one value for two secrets, and then its pins check both.
                let is_free = id.is_some() || rules.dummies.iter().any(|dummy| dummy.eq_ignore_ascii_case(&now));
                let now = id.map_or_else(|| now.to_lowercase(), |id| id.to_string());
                *self.forward.entry(was).or_insert_with(|| now.clone()) == now
                    && (!is_free || *self.backward.entry(now).or_insert(was) == was)
            },
        )
    }
}

/// Whether the last of these places reuses UUIDs of the earlier ones, but not the same ones for each seed, as when the
/// flow sorts by them. A plain bug would pick the same wrong one each time.
pub(crate) fn follows_draws(rules: &Rules, places: &[Samples<'_>]) -> bool {
    let Some((last, earlier)) = places.split_last() else { return false };
    let ids = |samples: &Samples<'_>, trial: usize| {
        let template = Template::of(samples.recorded, &rules.hidden);
        let parts = template.holes().zip(template.fill(samples.texts[trial], &rules.dummies).unwrap_or_default());
        Vec::from_iter(parts.filter_map(|((_, was), now)| Uuid::try_parse(&now).ok().zip(Uuid::try_parse(was).ok())))
    };
    let origins = |trial: usize| {
        let first: HashMap<_, _> = earlier.iter().rev().flat_map(|samples| ids(samples, trial)).collect();
        ids(last, trial).iter().map(|(now, _)| first.get(now).copied()).collect::<Option<Vec<_>>>()
    };
    let origins = (0..last.texts.len()).map(origins).collect::<Option<Vec<_>>>();
    origins.is_some_and(|origins| origins.iter().any(|other| *other != origins[0]))
}
