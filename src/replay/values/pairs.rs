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
