//! One try's comparisons.

mod changes;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::echo::Echoes;
use super::faults::essence;
use super::loose::{Likeness, Loose, Looseness, SENT_BODY};
use super::multipart::with_fixed_boundary;
use super::packed::with_unpacked_body;
use super::patterns::ancestors;
use super::rules::Rules;
use super::seen::{Compared, Gap, Given, Seen, Sighting, Site, Sort, digest};
use crate::fault::Fault;
use crate::run::{Answer, StepKind};
use crate::schedule::Asked;
use crate::value::{Difference, Leniency, Value, diff, outline};

/// Clones share what has been seen.
#[derive(Clone)]
pub(crate) struct Comparer {
    pub(crate) rules: Arc<Rules>,
    loose: Arc<Loose>,
    /// A survey lets every string and number through, to find out which places should be loose.
    is_survey: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    seen: Seen,
    echoes: Echoes,
    /// The messages of the errors that the flow could not be given as it had them live.
    reshaped: HashSet<String>,
    /// See [`Comparer::before_timer`].
    measured: Option<Duration>,
}

impl Comparer {
    pub(crate) fn new(rules: Arc<Rules>, loose: Arc<Loose>, is_survey: bool) -> Self {
        Self { rules, loose, is_survey, state: Arc::default() }
    }

    /// Whether every request must simply equal its step.
    pub(crate) fn is_exact(&self) -> bool {
        let Rules { leeways, calls, accepted, .. } = &*self.rules;
        !self.is_survey
            && !accepted.is_active()
            && !self.rules.has_patterns()
            && self.loose.is_empty()
            && leeways.is_empty()
            && calls.is_empty()
    }

    /// Two hashes that a request shares with the steps that it may be, the more telling one first.
    pub(crate) fn likeness(&self, kind: StepKind, name: &str, args: Option<&Value>) -> [u64; 2] {
        // The name alone finds a step that no other shares it with.
        let args = args.filter(|_| self.rules.shared_names.contains(name));
        let Some(args) = args.map(|args| self.comparable(name, args)) else { return [0; 2] };
        let places = self.loose.of_command(name);
        let hash = |skipped| outline(&args, &mut Likeness { rules: &self.rules, places, skipped });
        let close = hash(Looseness::Masked);
        if self.is_survey || kind == StepKind::Timer {
            [close, 0]
        } else {
            [close, if places.is_some() { hash(Looseness::Blurred) } else { close }]
        }
    }

    fn comparable<'a>(&self, name: &str, args: &'a Value) -> Cow<'a, Value> {
        let fixed = self
            .rules
            .calls
            .contains(name)
            .then(|| with_fixed_boundary(args).or_else(|| with_unpacked_body(args)))
            .flatten();
        fixed.map_or(Cow::Borrowed(args), Cow::Owned)
    }

    /// The flow is about to ask for a timer. If it has just read std's `Instant`, it has `measured` at most this much.
    pub(crate) fn before_timer(&self, measured: Option<Duration>) {
        self.state.lock().measured = measured;
    }

    /// Whether the test ignores all of a site.
    pub(crate) fn ignores(&self, site: Site) -> bool {
        self.rules.is_ignored(site, "")
    }

    /// What keeps `asked` from being this step. It writes nothing down.
    pub(crate) fn differences(&self, step: usize, asked: &Asked) -> Vec<Difference> {
        self.request(step, asked).0
    }

    /// Takes `asked` for this step, if nothing keeps it from being that.
    pub(crate) fn pair(&self, index: usize, asked: &Asked) -> bool {
        let (differences, compared) = self.request(index, asked);
        if differences.is_empty() {
            self.unpair(index);
            self.write_down(Site::Step(index), compared);
        }
        differences.is_empty()
    }

    pub(crate) fn unpair(&self, step: usize) {
        self.state.lock().seen.remove(&Site::Step(step));
    }

    fn request(&self, index: usize, asked: &Asked) -> (Vec<Difference>, Compared) {
        let (differences, sightings) = self.args(index, asked);
        let mut compared = Compared { sightings, location: Some(asked.location), ..Compared::default() };
        (self.sort_out(Site::Step(index), differences, &mut compared, || Given::Args(asked.clone())), compared)
    }

    fn args(&self, index: usize, asked: &Asked) -> (Vec<Difference>, Vec<Sighting>) {
        let (step, none) = (&self.rules.run.steps[index], Value::from_encoded("{}"));
        let [recorded, actual] =
            [&step.args, &asked.args].map(|args| self.comparable(&step.name, args.as_ref().unwrap_or(&none)));
        let (mut differences, mut sightings) = self.run(Site::Step(index), |rules| diff(&recorded, &actual, rules));
        if let Some(reason) = step.marks.http.then(|| recorded.omission()).flatten() {
            let is_body = |at: &str| ancestors(at).any(|at| SENT_BODY.contains(&at));
            differences.retain(|difference| !is_body(&difference.at));
            sightings.retain(|sighting| !is_body(&sighting.at));
            let body = actual.get("request").and_then(|request| request.get("body")).unwrap_or(none.clone());
            let (gap, now) = match body.omission() {
                Some(reason) => (Gap::Streamed, left_out(&reason)),
                None => (Gap::Omitted, digest(body.as_str().as_bytes())),
            };
            sightings.push(self.gap(Site::Step(index), SENT_BODY[0], gap, left_out(&reason), now));
        }
        (differences, sightings)
    }

    /// Compares a context value, or a part of the ending.
    pub(crate) fn compare(
        &self,
        site: Site,
        compare: impl FnOnce(&mut dyn Leniency) -> Vec<Difference>,
    ) -> Vec<Difference> {
        let (differences, sightings) = self.run(site, compare);
        self.write_down(site, Compared { sightings, ..Compared::default() });
        differences
    }

    /// Writes down a place that the recording leaves out for this reason, with what the replay has there.
    pub(crate) fn omitted(&self, site: Site, at: &str, reason: &str, actual: String) {
        self.unrecorded(site, at, Gap::Omitted, left_out(reason), actual);
    }

    pub(crate) fn unrecorded(&self, site: Site, at: &str, gap: Gap, recorded: String, actual: String) {
        let sightings = vec![self.gap(site, at, gap, recorded, actual)];
        self.write_down(site, Compared { sightings, ..Compared::default() });
    }

    fn gap(&self, site: Site, at: &str, gap: Gap, recorded: String, actual: String) -> Sighting {
        let sort = if self.rules.is_ignored(site, at) { Sort::Ignored } else { Sort::Gap(gap) };
        Sighting { at: at.to_owned(), recorded, actual, sort }
    }

    fn run(
        &self,
        site: Site,
        compare: impl FnOnce(&mut dyn Leniency) -> Vec<Difference>,
    ) -> (Vec<Difference>, Vec<Sighting>) {
        let mut lenience = Lenience { comparer: self, site, sightings: Vec::new(), is_in_accepted: false };
        let mut differences = compare(&mut lenience);
        differences.retain(|difference| !self.rules.is_ignored(site, &difference.at));
        (differences, lenience.sightings)
    }

    fn write_down(&self, site: Site, new: Compared) {
        let State { seen, echoes, .. } = &mut *self.state.lock();
        let echoed =
            new.sightings.iter().filter(|sighting| site != Site::Ending && !matches!(sighting.sort, Sort::Gap(_)));
        echoed.for_each(|sighting| echoes.learn(&self.rules, sighting));
        let changed = new.changes.iter().filter(|_| site != Site::Ending).filter_map(changes::as_sighting);
        changed.for_each(|sighting| echoes.learn(&self.rules, &sighting));
        let compared = seen.entry(site).or_default();
        (compared.changes, compared.given) = (new.changes, new.given);
        compared.location = new.location;
        compared.sightings.extend(new.sightings);
    }

    /// `answer` with this try's ids in place of the recorded ones that they stand for.
    pub(crate) fn echo(&self, answer: Answer) -> Answer {
        self.state.lock().echoes.apply(&self.rules, answer)
    }

    /// The flow was answered with `given`, and its error type made `rebuilt` of that.
    pub(crate) fn rebuilt(&self, given: &Fault, rebuilt: &Fault) {
        if essence(given, true) != essence(rebuilt, true) {
            self.state.lock().reshaped.insert(rebuilt.message().to_owned());
        }
    }

    /// Whether `fault` holds an error that came back as another variant, so that only its messages and codes count.
    pub(super) fn is_reshaped(&self, fault: &Fault) -> bool {
        fault.messages().any(|message| self.state.lock().reshaped.contains(message))
    }

    pub(crate) fn take_seen(&self) -> Seen {
        std::mem::take(&mut self.state.lock().seen)
    }
}

fn left_out(reason: &str) -> String {
    format!("left out: {reason}")
}

/// What one comparison lets through.
struct Lenience<'a> {
    comparer: &'a Comparer,
    site: Site,
    sightings: Vec<Sighting>,
    /// Whether it compares with an accepted value, and not with the recorded one.
    is_in_accepted: bool,
}

impl Leniency for Lenience<'_> {
    fn same(&mut self, at: &str, recorded: &str, actual: &str) -> bool {
        let Comparer { rules, loose, is_survey, state } = self.comparer;
        let leeway = if let Site::Step(step) = self.site { rules.leeways.get(&step) } else { None };
        let longer = || Some(actual.parse::<f64>().ok()? - recorded.parse::<f64>().ok()?);
        if recorded == actual
            || leeway.is_some_and(|leeway| longer().is_some_and(|it| leeway.allows(it, state.lock().measured)))
        {
            return true;
        }
        let sort = if rules.is_ignored(self.site, at) { Sort::Ignored } else { Sort::Text };
        let sighting = Sighting { at: at.to_owned(), recorded: recorded.to_owned(), actual: actual.to_owned(), sort };
        let is_loose = || *is_survey || loose.get(rules, self.site, at).is_some() || rules.hidden.is_in(recorded);
        let decided = || changes::lets_through(rules, self.site, &sighting).filter(|_| !self.is_in_accepted);
        let passes = sort == Sort::Ignored || decided().unwrap_or_else(is_loose);
        self.sightings.extend(passes.then_some(sighting));
        passes
    }

    fn unordered(&self, at: &str) -> bool {
        self.comparer.rules.is_unordered(at)
    }

    fn passed(&self) -> usize {
        self.sightings.len()
    }

    fn take_back(&mut self, passed: usize) {
        self.sightings.truncate(passed);
    }
}
