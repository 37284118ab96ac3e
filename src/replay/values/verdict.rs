//! Judges one place by what several trials gave there.

use std::time::{Duration, SystemTime};

use super::fresh::{is_fresh, shape};
use super::marks::{self, Mark};
use super::rules::Rules;
use super::seen::{Gap, Sort};
use super::template::{Hole, Template};

/// One place as the trials saw it.
pub(crate) struct Samples<'a> {
    pub(crate) sort: Sort,
    pub(crate) recorded: &'a str,
    /// What each trial gave. Each has a seed of its own, and they take turns at the two ends of the clock's bracket.
    pub(crate) texts: Vec<&'a str>,
}

/// What further trials gave at a place, each with one thing changed from the first.
pub(crate) struct Controls<'a> {
    pub(crate) unchanged: &'a str,
    /// With the clock of the second trial, if the flow reads the clock.
    pub(crate) other_clock: Option<&'a str>,
    /// With std's `Instant` racing, if the flow reads it.
    pub(crate) other_instants: Vec<&'a str>,
    pub(crate) other_hashes: Vec<&'a str>,
    pub(crate) other_stand_ins: Vec<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    Ignored,
    /// It equals its pin.
    Pinned,
    /// It differs only in dummies.
    Dummy,
    /// It differs only in times, fresh UUIDs and dummies.
    Free,
    /// The recording cannot check it. A pin would hold this, if any can hold it.
    Unchecked(Why, Option<String>),
    Differs(Option<Cause>),
}

impl Finding {
    pub(crate) fn passes(&self) -> bool {
        matches!(self, Self::Ignored | Self::Pinned | Self::Dummy | Self::Free)
    }
}

/// Why the recording cannot check a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Why {
    Hidden,
    Gap(Gap),
    /// It follows the seed or the clock.
    Chance,
    /// It follows the stand-ins.
    Derived,
    /// It is a time, and the clock could not be set.
    RealClock,
}

/// What is known about a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    HashOrder,
    /// Two trials with the same seed and clock gave different values.
    Unsteady,
    /// It was equal to a value elsewhere and no longer is, or the other way round.
    Inconsistent,
    /// It has one of the flow's fresh ids, and which one changes with the seed.
    IdOrder,
    /// It follows std's `Instant`.
    Instant,
}

/// What the first trial shows of a place, in rising order of doubt.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reading {
    Dummy,
    Free,
    RealClock,
    Hidden,
    /// It differs, and only its controls can tell why.
    Other,
    Wrong,
}

/// Whether the part of `first` that differs from `recorded` is another in `other`, which had other stand-ins. Text that
/// only quotes a stand-in beside an ordinary change is not computed from a secret.
fn moves(recorded: &str, first: &str, other: &str) -> bool {
    let [recorded, first, other] = [recorded, first, other].map(str::as_bytes);
    let start = recorded.iter().zip(first).take_while(|(was, now)| was == now).count();
    let after = recorded[start..].iter().rev().zip(first[start..].iter().rev()).take_while(|(was, now)| was == now);
    let changed = start..first.len() - after.count();
    first.len() != other.len() || first[changed.clone()] != other[changed]
}

/// Judges places for one replay.
pub(crate) struct Judge<'a> {
    pub(crate) rules: &'a Rules,
    /// Whether the trials had the recording's time.
    pub(crate) has_clock: bool,
    /// Whether the flow sets a context value that differs from the recorded one.
    pub(crate) makes_context: bool,
}

impl Judge<'_> {
    /// The finding, if it needs no controls.
    pub(crate) fn free(&self, samples: &Samples<'_>) -> Option<Finding> {
        match self.read(samples) {
            Reading::Dummy => Some(Finding::Dummy),
            Reading::Free => Some(Finding::Free),
            _ => None,
        }
    }

    pub(crate) fn examine(&self, samples: &Samples<'_>, controls: &Controls<'_>) -> Finding {
        let first = samples.texts[0];
        let any_other = |texts: &[&str]| texts.iter().any(|text| *text != first);
        let repeats = controls.unchanged == first;
        // A time in a form that is not recognised. A coin may take turns too, but not when only the clock is changed.
        let is_clock = repeats && controls.other_clock.is_some_and(|late| samples.texts.get(1) == Some(&late));
        let is_at_an_end =
            is_clock && follows_clock_alone(&samples.texts) && samples.texts[..2].contains(&samples.recorded);
        // A racing `Instant` is the same in every trial. What changes even then has another cause.
        let is_instant = matches!(controls.other_instants[..], [raced, ref rest @ ..]
            if raced != first && raced != controls.unchanged && rest.iter().all(|other| *other == raced));
        let why = match (samples.sort, self.read(samples)) {
            (Sort::Text, Reading::Other | Reading::Hidden) if is_instant => {
                return Finding::Differs(Some(Cause::Instant));
            }
            (Sort::Text, _) if is_at_an_end => return Finding::Free,
            (Sort::Gap(Gap::Streamed), _) => return Finding::Unchecked(Why::Gap(Gap::Streamed), None),
            (Sort::Gap(gap), _) => Why::Gap(gap),
            (_, Reading::Dummy) => return Finding::Dummy,
            (_, Reading::Free) => return Finding::Free,
            (_, Reading::Wrong) => return Finding::Differs(None),
            (_, Reading::RealClock) => return Finding::Unchecked(Why::RealClock, None),
            (_, Reading::Hidden) => Why::Hidden,
            _ if repeats && controls.other_stand_ins.iter().any(|other| moves(samples.recorded, first, other)) => {
                if self.rules.changes_only_stand_ins(samples.recorded, first) && !any_other(&samples.texts) {
                    return Finding::Differs(None);
                }
                Why::Derived
            }
            _ if !repeats || any_other(&samples.texts) => Why::Chance,
            (_, Reading::Other) => return Finding::Differs(None),
        };
        if repeats && any_other(&controls.other_hashes) {
            return Finding::Differs(Some(Cause::HashOrder));
        } else if why == Why::Chance && !self.is_alike(samples, controls) {
            return Finding::Differs(None);
        }
        let pin = if repeats { Some(first.to_owned()) } else { shape(first, controls.unchanged) };
        match why {
            Why::Chance if pin.is_none() => Finding::Differs(Some(Cause::Unsteady)),
            Why::Gap(_) if !repeats => Finding::Unchecked(why, None),
            _ => Finding::Unchecked(why, pin),
        }
    }

    fn read(&self, samples: &Samples<'_>) -> Reading {
        let Samples { recorded, texts, .. } = samples;
        if samples.sort != Sort::Text {
            return Reading::Other;
        } else if self.rules.drops_handed(recorded, texts[0]) {
            return Reading::Wrong;
        } else if self.rules.may_coincide(recorded, texts[0]) && !self.rules.hidden.is_in(recorded) {
            return Reading::Hidden;
        }
        let template = Template::of(recorded, &self.rules.hidden);
        let fillings = texts.iter().map(|text| template.fill(text, &self.rules.dummies));
        let Some(fillings) = fillings.collect::<Option<Vec<_>>>() else { return Reading::Other };
        let readings = template.holes().enumerate().map(|(index, (hole, was))| {
            let now: Vec<&str> = fillings.iter().map(|fillings| fillings[index].as_str()).collect();
            self.read_hole(hole, was, &now)
        });
        readings.max().unwrap_or(Reading::Other)
    }

    fn read_hole(&self, hole: Hole, was: &str, now: &[&str]) -> Reading {
        let handed = self.rules.handed();
        match hole {
            _ if now.iter().all(|now| *now == was) => Reading::Dummy,
            Hole::Hidden(_)
                if self.rules.dummies.iter().any(|dummy| now.iter().all(|now| is_dummy(was, now, dummy))) =>
            {
                Reading::Dummy
            }
            // Had the recorded flow passed on what it was handed, the recording would show that.
            Hole::Hidden(_) if handed.has(now[0]) && !handed.has(was) => Reading::Wrong,
            Hole::Hidden(_) if !handed.has(was) && is_fresh(was, now) => Reading::Free,
            Hole::Hidden(_) => Reading::Hidden,
            Hole::Mark(Mark::Uuid(id)) if handed.has_id(id) => Reading::Wrong,
            Hole::Mark(Mark::Uuid(id)) if handed.context_has_id(id) && !self.makes_context => Reading::Wrong,
            Hole::Mark(Mark::Uuid(_)) if is_fresh(was, now) => Reading::Free,
            Hole::Mark(Mark::Uuid(_)) => Reading::Other,
            Hole::Mark(Mark::Time(was)) => {
                let times = now.iter().take(2).filter_map(|now| match marks::leading(now.as_bytes()) {
                    Some((_, Mark::Time(time))) => Some(time),
                    _ => None,
                });
                let run = &self.rules.run;
                match times.collect::<Vec<_>>()[..] {
                    [now, ..] if !self.has_clock => {
                        let age = SystemTime::now().duration_since(run.started).unwrap_or_default();
                        if was <= now && was.is_near(now, age) { Reading::RealClock } else { Reading::Other }
                    }
                    [early, late]
                        if follows_clock_alone(now)
                            && early != late
                            && early.is_near(late, run.duration + Duration::from_secs(1)) =>
                    {
                        let is_between = early <= was && was <= late || late <= was && was <= early;
                        if is_between { Reading::Free } else { Reading::Wrong }
                    }
                    _ => Reading::Other,
                }
            }
        }
    }

    /// Whether the recorded text begins and ends with the words that every trial has there.
    fn is_alike(&self, samples: &Samples<'_>, controls: &Controls<'_>) -> bool {
        // Few trials may agree on a word by chance, and real times are never as recorded.
        if !self.has_clock || samples.texts.len() <= 2 {
            return true;
        }
        let (recorded, hidden) = (samples.recorded, &self.rules.hidden);
        let found = hidden.find(recorded);
        let (head, tail) = match found.first().zip(found.last()) {
            Some(((_, first), (_, last))) => (&recorded[..first.start], &recorded[last.end..]),
            None => (recorded, recorded),
        };
        let agrees = |part, is_from_end: bool| {
            let words = |text| {
                let words = marks::pieces(text).collect::<Vec<_>>();
                if is_from_end { words.into_iter().rev().collect() } else { words }
            };
            let texts: Vec<Vec<_>> =
                samples.texts.iter().chain([&controls.unchanged]).map(|text| words(text)).collect();
            let known = words(part);
            // A hidden part is never as recorded, and the word and the punctuation next to it may belong to it.
            let visible = if found.is_empty() { texts[0].len() } else { known.len().saturating_sub(2) };
            let mut steady = (0..visible).take_while(|&at| texts.iter().all(|text| text.get(at) == texts[0].get(at)));
            hidden.is_in(part) || steady.all(|at| known.get(at) == texts[0].get(at))
        };
        agrees(head, false) && agrees(tail, true)
    }
}

/// Whether `now` is the dummy, perhaps in the one case that the recording has the secret in.
fn is_dummy(was: &str, now: &str, dummy: &str) -> bool {
    now == dummy
        || [str::to_ascii_uppercase, str::to_ascii_lowercase].iter().any(|case| case(was) == was && case(dummy) == now)
}

fn follows_clock_alone(texts: &[&str]) -> bool {
    texts.iter().enumerate().all(|(number, text)| *text == texts[number % 2])
}
