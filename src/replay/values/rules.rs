//! What every try at one recording compares by.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::accepted::Accepted;
use super::fresh::are_other_draws;
use super::handed::Handed;
use super::marks::{LONG, Mark, pieces, tokens};
use super::patterns::{ancestors, pattern, within};
use super::seen::{Sighting, Site};
use super::template::{Hole, Template};
use super::timers::{self, Leeway};
use crate::redact::Hidden;
use crate::run::{Name, Output, Run};
use crate::schedule::Keys;

/// What a test lets differ.
#[derive(Clone, Debug, Default)]
pub(crate) struct Allowances {
    pub(crate) dummies: Vec<String>,
    pub(crate) unordered: Vec<String>,
    pub(crate) ignored: Vec<String>,
    pub(crate) accepted: Accepted,
}

#[derive(Debug)]
pub(crate) struct Rules {
    pub(crate) run: Arc<Run>,
    /// The longest first, since one may start with another.
    pub(crate) dummies: Vec<String>,
    /// The same, as the test declares them.
    declared: Vec<String>,
    pub(crate) accepted: Accepted,
    pub(super) hidden: Hidden,
    pub(super) leeways: HashMap<usize, Leeway>,
    /// The names of the outgoing HTTP calls.
    pub(super) calls: HashSet<Name>,
    /// The names that several steps have.
    pub(super) shared_names: HashSet<Name>,
    unordered: HashSet<String>,
    ignored: HashSet<String>,
    keys: OnceLock<Keys>,
    handed: OnceLock<Handed>,
    /// The words of the stand-ins that were handed, and the end of each, in lower case.
    stand_in_words: OnceLock<HashSet<String>>,
    short_stand_ins: OnceLock<HashSet<String>>,
    /// For each step, how many earlier ones have its path.
    repeats: OnceLock<Vec<usize>>,
}

impl Rules {
    pub(crate) fn new(run: Arc<Run>, allowances: &Allowances) -> Self {
        let patterns = |places: &[String]| places.iter().map(|at| pattern(at)).collect();
        let mut dummies = allowances.dummies.clone();
        // A secret that the constructor read has a stand-in of the start-up's, where the run has one of its own.
        let startup = run.startup.iter().filter_map(|startup| startup.run.as_deref());
        let read = startup.flat_map(|startup| &startup.redacted).flat_map(|redacted| &redacted.handed);
        dummies.extend(read.filter(|stand_in| stand_in.len() >= LONG).cloned());
        dummies.sort_by_key(|dummy| std::cmp::Reverse(dummy.len()));
        let mut names = HashSet::default();
        Self {
            dummies,
            declared: allowances.dummies.clone(),
            shared_names: run
                .steps
                .iter()
                .map(|step| &step.name)
                .filter(|name| !names.insert(*name))
                .cloned()
                .collect(),
            accepted: allowances.accepted.clone(),
            hidden: Hidden::of(&run),
            leeways: timers::leeways(&run),
            calls: run.steps.iter().filter(|step| step.marks.http).map(|step| step.name.clone()).collect(),
            unordered: patterns(&allowances.unordered),
            ignored: patterns(&allowances.ignored),
            keys: OnceLock::new(),
            handed: OnceLock::new(),
            stand_in_words: OnceLock::new(),
            short_stand_ins: OnceLock::new(),
            repeats: OnceLock::new(),
            run,
        }
    }

    pub(crate) fn keys(&self) -> &Keys {
        self.keys.get_or_init(|| Keys::of(&self.run))
    }

    pub(super) fn handed(&self) -> &Handed {
        self.handed.get_or_init(|| Handed::of(&self.run))
    }

    /// Whether the recording shows that the flow was handed this token.
    pub(crate) fn was_handed(&self, token: &str) -> bool {
        self.handed().has(token)
    }

    /// Whether `actual` lacks something that the flow was handed and that `recorded` passes on.
    pub(crate) fn drops_handed(&self, recorded: &str, actual: &str) -> bool {
        if !self.handed().is_in(recorded) && self.hidden.is_empty() {
            return false;
        }
        // A constant that happens to equal a secret is hidden, and does not come from that secret.
        let visible = Template::of(recorded, &self.hidden).without(|hole| matches!(hole, Hole::Hidden(_)));
        self.handed().is_dropped(&visible, actual) && self.handed().is_dropped(&visible, &Hidden::unescape(actual))
    }

    /// Whether the recording may have a handed stand-in here only by chance. A secret of a few characters can equal
    /// another value, and both then get the same stand-in.
    pub(crate) fn may_coincide(&self, recorded: &str, actual: &str) -> bool {
        let short = self.short_stand_ins.get_or_init(|| {
            let handed = self.run.redacted.iter().flat_map(|redacted| &redacted.handed);
            handed.filter(|stand_in| stand_in.len() < LONG).map(|stand_in| stand_in.to_lowercase()).collect()
        });
        let has = |text: &str| text.len() < LONG && short.contains(&text.to_lowercase());
        has(recorded) && !has(actual)
    }

    /// Whether `actual` only adds to `recorded`, or changes nothing in it but stand-ins that the flow was handed. Then
    /// the recording has nothing there that was computed from a real secret, and can check the place.
    pub(crate) fn changes_only_stand_ins(&self, recorded: &str, actual: &str) -> bool {
        /// A card's stand-in keeps this many digits at its end. A shorter word may be in a stand-in by chance.
        const END: usize = 4;
        let words = |text| pieces(text).step_by(2).filter(|word| !word.is_empty());
        let known = self.stand_in_words.get_or_init(|| {
            let handed = self.run.redacted.iter().flat_map(|redacted| &redacted.handed);
            let words = handed.flat_map(|stand_in| pieces(stand_in).step_by(2)).filter(|word| word.len() >= END);
            words.flat_map(|word| [word, &word[word.len() - END..]]).map(str::to_ascii_lowercase).collect()
        });
        let kept: HashSet<&str> = words(actual).collect();
        let mut lost = words(recorded).filter(|word| !kept.contains(word)).peekable();
        match lost.peek() {
            Some(_) => lost.all(|word| known.contains(&word.to_ascii_lowercase())),
            None => words(actual).count() > words(recorded).count(),
        }
    }

    /// Whether the two differ only in random UUIDs and times, none of which the flow was handed.
    pub(crate) fn are_other_draws(&self, recorded: &str, actual: &str) -> bool {
        are_other_draws(recorded, actual, self.run.started + self.run.duration)
            && !tokens(recorded).chain(tokens(actual)).any(|token| self.was_handed(token))
    }

    /// What `actual` has where `recorded` has a hidden value, if the rest of the two is alike.
    pub(crate) fn hidden_parts(&self, recorded: &str, actual: &str) -> Vec<String> {
        let template = Template::of(recorded, &self.hidden);
        let parts = template.holes().zip(template.fill(actual, &self.dummies).unwrap_or_default());
        parts.filter(|((hole, was), now)| matches!(hole, Hole::Hidden(_)) && was != now).map(|(_, now)| now).collect()
    }

    /// The dummies among those parts, numbered from 1 as the test declares them.
    pub(crate) fn dummies_in(&self, recorded: &str, actual: &str) -> Vec<usize> {
        let number = |part: &String| Some(1 + self.declared.iter().position(|dummy| dummy.eq_ignore_ascii_case(part))?);
        self.hidden_parts(recorded, actual).iter().filter_map(number).collect()
    }

    /// Whether the test has named any place.
    pub(super) fn has_patterns(&self) -> bool {
        !(self.unordered.is_empty() && self.ignored.is_empty())
    }

    pub(super) fn is_unordered(&self, at: &str) -> bool {
        !self.unordered.is_empty() && self.unordered.contains(&pattern(at))
    }

    /// Whether the test ignores `at`, or a place that holds it, in every value.
    pub(super) fn is_ignored_everywhere(&self, at: &str) -> bool {
        !self.ignored.is_empty() && ancestors(&pattern(at)).any(|at| self.ignored.contains(at))
    }

    pub(super) fn is_ignored(&self, site: Site, at: &str) -> bool {
        self.is_ignored_everywhere(at) || !self.ignored.is_empty() && self.is_ignored_everywhere(&self.place(site, at))
    }

    /// The places in one site that the test ignores by their full names.
    pub(super) fn ignored_in(&self, site: Site) -> impl Iterator<Item = &str> {
        let root = if self.ignored.is_empty() { String::new() } else { self.place(site, "") };
        self.ignored.iter().filter_map(move |place| {
            place.strip_prefix(&root).and_then(|rest| rest.strip_prefix('.').or(rest.is_empty().then_some(rest)))
        })
    }

    /// The full name of a place, as reports and pins have it: `step 2 args.to`, `response.body`.
    pub(crate) fn place(&self, site: Site, at: &str) -> String {
        let root = match site {
            Site::Context(index) => format!("context {}", self.run.context[index].name),
            Site::Step(index) => format!("{} args", self.step(index)),
            Site::Timer(index) => format!("{} timer", self.step(index)),
            Site::Ending if matches!(self.run.output, Output::Response(_)) => "response".to_owned(),
            Site::Ending => "output".to_owned(),
        };
        within(&root, at)
    }

    fn step(&self, index: usize) -> String {
        match self.repeats()[index] {
            0 => format!("step {}", self.run.steps[index].path),
            earlier => format!("step {}#{}", self.run.steps[index].path, earlier + 1),
        }
    }

    fn repeats(&self) -> &[usize] {
        self.repeats.get_or_init(|| {
            let mut counts = HashMap::<&str, usize>::default();
            let count = |path| *counts.entry(path).and_modify(|count| *count += 1).or_default();
            self.run.steps.iter().map(|step| step.path.as_str()).map(count).collect()
        })
    }

    /// Whether the two texts differ only in times, UUIDs and hidden parts.
    pub(crate) fn looks_free(&self, sighting: &Sighting) -> bool {
        self.blur(&sighting.recorded) == self.blur(&sighting.actual)
    }

    /// `text` without what may differ freely, to tell which recorded call a request is.
    pub(super) fn blur(&self, text: &str) -> String {
        let text = self.dummies.iter().fold(text.to_owned(), |text, dummy| text.replace(dummy, "?"));
        Template::of(&text, &self.hidden).without(|hole| match hole {
            Hole::Mark(Mark::Uuid(id)) => !self.handed().has_id(id),
            Hole::Mark(Mark::Time(_)) | Hole::Hidden(_) => true,
        })
    }
}
