//! Explains a trial that diverged. A hint is given only on evidence, which mostly means changing one thing, running the
//! flow again, and seeing it diverge differently.

use http::StatusCode;

use super::bench::Bench;
use super::markers;
use crate::replay::attempt::Setup;
use crate::replay::by_name::chooser::Amendments;
use crate::replay::options::Options;
use crate::replay::sandbox::{self, Absent, Seeds};
use crate::replay::tries::{Effort, Trial};
use crate::replay::values::verdict::Cause;
use crate::run::narration::Brief;
use crate::run::{Output, Run};
use crate::schedule::{Divergence, DivergenceKind};

/// How many other seeds are tried.
const VARIATIONS: u64 = 6;

const CHANCE: &str = "The flow takes other steps with other random numbers. Draw them with `random()`.";

pub(super) fn describe(cause: Cause) -> String {
    match cause {
        Cause::HashOrder => {
            "The flow follows the order of a `HashMap` or a `HashSet`, which is another in each process. Sort the items, \
             or use a `BTreeMap`."
        }
        Cause::Unsteady => {
            "The value changes from one replay to the next, as shared state or an `Instant` does. Read it with \
             `capture(..)` or `random()`, or replay with `.ignore(place)`. For a deadline, use tokio's `Instant`."
        }
        Cause::Inconsistent => {
            "An id or a secret must be the same wherever the recording has the same one, and differ where it has another. \
             Fresh ids come in another order if they are sorted or kept in a `HashSet`: draw those with `uuid()`."
        }
    }
    .to_owned()
}

pub(super) fn explain<T: Send + 'static>(bench: &mut Bench<'_, T>, trial: Trial<T>) -> Divergence {
    let may_be_a_branch = trial.may_be_a_branch();
    let Trial { result, observed, is_steady, seeds, .. } = trial;
    let mut divergence = result.expect_err("only a trial that diverged is explained");
    if let Some((name, is_removed)) = &mut divergence.0.passed_over {
        // Only by going on can a removed command be told from one that has moved.
        let onward = bench.vary(0, |setup| setup.options.amendments = Some(Amendments::default()));
        let onward = bench.run(&onward, Effort::Once).result.ok();
        let is_command = bench.options.run.steps.iter().any(|step| step.name == *name && step.kind.is_command());
        *is_removed = onward.filter(|_| is_command).map(|onward| onward.changes.skipped.contains(name));
    }
    if !may_be_a_branch {
        return divergence;
    }
    if let Some(marker) = markers::missing(&bench.options.run, &divergence, observed.status) {
        return divergence.caused_by([marker]);
    }
    // Only a first trial that has matched leads to one with other seeds.
    let first = bench.vary(0, |_| {});
    let has_skipped = matches!(divergence.kind(), DivergenceKind::Missing | DivergenceKind::Order);
    if has_skipped && seeds.entropy != first.seeds.entropy && bench.run(&first, Effort::Full).may_be_a_branch() {
        return divergence.caused_by([markers::kept_state()]);
    }
    let mut lab = Lab { bench, seeds, control: None, is_steady };
    let (usage, absent) = (observed.usage, sandbox::check().err());
    // A map that the builder made is not noticed, so commands in another order are reason enough to look.
    let has_maps = absent.is_none() && (usage.hash_maps || divergence.kind() == DivergenceKind::Order);
    let mut hashes = (0..=VARIATIONS).filter(|&hash| has_maps && hash != seeds.hash);
    let mut entropies = (0..=VARIATIONS).filter(|&entropy| usage.entropy && entropy != seeds.entropy);
    let goes_elsewhere = |one: &End, other: &End| one.0 != other.0;
    let cause = if hashes.any(|hash| lab.differs(&lab.with(Seeds { hash, ..seeds }), End::ne)) {
        Some(describe(Cause::HashOrder))
    } else if entropies.any(|entropy| lab.differs(&lab.with(Seeds { entropy, ..seeds }), goes_elsewhere)) {
        Some(CHANCE.to_owned())
    } else {
        let redrawn = lab.bench.with_other_stand_ins();
        let acts_on_secret = redrawn.is_some_and(|redrawn| {
            is_turned_away(&lab.bench.options.run, observed.status)
                || lab.differs(&Setup { seeds, ..redrawn }, goes_elsewhere)
        });
        acts_on_secret.then(|| redaction(&lab.bench.options.run))
    };
    // Validation never has the sandbox, so there it is news only if the flow does not repeat itself.
    let absent = absent.filter(|&absent| absent != Absent::Validation || lab.control().is_none());
    divergence.caused_by(cause.into_iter().chain(absent.map(|absent| absent.to_string())))
}

/// How far a try got, and its report.
type End = (Option<u64>, String);

struct Lab<'a, 'b, T> {
    bench: &'a mut Bench<'b, T>,
    /// Those of the trial that diverged.
    seeds: Seeds,
    /// Whether that trial's tries all ended alike.
    is_steady: bool,
    control: Option<Option<End>>,
}

impl<T: Send + 'static> Lab<'_, '_, T> {
    fn with(&self, seeds: Seeds) -> Setup {
        self.bench.vary(0, |setup| setup.seeds = seeds)
    }

    /// How the flow ends with nothing changed, if it always ends alike.
    fn control(&mut self) -> Option<End> {
        if self.control.is_none() {
            self.control = Some(if self.is_steady { self.repeated(&self.with(self.seeds)) } else { None });
        }
        self.control.clone().flatten()
    }

    fn end(&mut self, setup: &Setup) -> End {
        let trial = self.bench.run(setup, Effort::Once);
        trial.result.map_or_else(|divergence| (Some(trial.progress), divergence.to_string()), |_| (None, String::new()))
    }

    /// How a setup ends, if it does so every time.
    fn repeated(&mut self, setup: &Setup) -> Option<End> {
        Some(self.end(setup)).filter(|end| (0..2).all(|_| self.end(setup) == *end))
    }

    /// Whether `setup` always ends in one way, and the control always in another.
    fn differs(&mut self, setup: &Setup, is_other: fn(&End, &End) -> bool) -> bool {
        self.control().is_some_and(|control| {
            is_other(&self.end(setup), &control) && self.repeated(setup).is_some_and(|end| is_other(&end, &control))
        })
    }
}

/// Whether the replay refuses credentials that were good live.
fn is_turned_away(run: &Run, status: Option<StatusCode>) -> bool {
    let was = if let Output::Response(response) = &run.output { Some(response.status) } else { None };
    matches!(status, Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) && status != was
}

fn redaction(run: &Run) -> String {
    let first = run.redacted.iter().find(|redacted| !redacted.handed.is_empty()).or(run.redacted.first());
    format!(
        "The flow acts on a secret that redaction replaced, such as that in {}. Code that checks, hashes or decodes a \
         secret must be a command.",
        Brief(first.map_or("", |redacted| &redacted.place))
    )
}

/// The warning, if the recording is not of the build that the test names.
pub(crate) fn other_build(options: &Options) -> Option<String> {
    let expected = options.build.as_deref()?;
    match options.run.build.as_deref() {
        Some(build) if build == expected => None,
        Some(build) => Some(format!("The recording is of build {}, and this is build {expected}.", Brief(build))),
        None => Some(format!("The recording names no build, and this is build {expected}.")),
    }
}
