//! Explains a trial that diverged. A hint is given only on evidence, which mostly means changing one thing, running the
//! flow again, and seeing it diverge differently.

use http::StatusCode;

use super::bench::Bench;
use super::lab::{End, Lab};
use super::markers;
use crate::replay::attempt::{Observed, Setup};
use crate::replay::by_name::chooser::Amendments;
use crate::replay::failures::is_about_values;
use crate::replay::options::Options;
use crate::replay::runtime::wall_clock::Edge;
use crate::replay::sandbox::{self, Absent, Seeds};
use crate::replay::tries::{Effort, Trial};
use crate::replay::values::verdict::Cause;
use crate::run::narration::Brief;
use crate::run::{Output, Run};
use crate::schedule::{Divergence, DivergenceKind};

/// How many other seeds are tried.
const VARIATIONS: u64 = 6;

const CHANCE: &str = "The flow takes other steps with other random numbers. Draw them with `random()`.";

const ELAPSED: &str = "The value is the time between two readings of the wall clock, which in a replay moves only at a \
    step. Read the clock with `now()`, or replay with `.ignore(place)`.";

const MADE_ONCE: &str = "The value is another random id or time, and follows neither the replay's seed nor its clock. If \
    it is made once for the process, as in a `static`, read it with `capture(..)`.";

pub(super) fn describe(cause: Cause) -> String {
    match cause {
        Cause::HashOrder => {
            "The flow follows the order of a `HashMap` or a `HashSet`, which is another in each process. Sort the items, \
             or use a `BTreeMap`."
        }
        Cause::Unsteady => {
            "The value changes from one replay to the next, as shared state does. Read it with `capture(..)` or \
             `random()`, or replay with `.ignore(place)`."
        }
        Cause::Inconsistent => {
            "An id or a secret must be the same wherever the recording has the same one, and differ where it has another."
        }
        Cause::IdOrder => {
            "Which of the flow's fresh ids stands here depends on how they came out, as it does if they are sorted. Draw \
             them with `uuid()`."
        }
        Cause::Instant => {
            "The flow follows std's `Instant`, which measures the replay and not the recording. Read a duration with \
             `capture(..)`, or replay with `.ignore(place)`. For a deadline, use tokio's `Instant`."
        }
    }
    .to_owned()
}

pub(super) fn explain<T: Send + 'static>(bench: &mut Bench<'_, T>, trial: Trial<T>) -> Divergence {
    let may_be_a_branch = trial.may_be_a_branch();
    let Trial { result, observed, is_steady, has_races, seeds, .. } = trial;
    let mut divergence = result.expect_err("only a trial that diverged is explained");
    if let Some(passed_over) = &mut divergence.0.passed_over {
        let name = &passed_over.name;
        // Only by going on can a removed command be told from one that has moved.
        let onward = bench.vary(0, |setup| setup.options.amendments = Some(Amendments::default()));
        let onward = bench.run(&onward, Effort::Once).result.ok();
        let is_command = bench.options.run.steps.iter().any(|step| step.name == *name && step.kind.is_command());
        passed_over.is_removed = onward.filter(|_| is_command).map(|onward| onward.changes.skipped.contains(name));
    }
    if !may_be_a_branch {
        return divergence;
    }
    let marker = markers::missing(&bench.options.run, &divergence, observed.status);
    if let Some((marker, check)) = marker.filter(|_| !has_races) {
        divergence.0.unmarked_check = check;
        return divergence.explained_by([marker]);
    }
    // Only a first trial that has matched leads to one with other seeds.
    let first = bench.vary(0, |_| {});
    let has_skipped = matches!(divergence.kind(), DivergenceKind::Missing | DivergenceKind::Order);
    if has_skipped && seeds.entropy != first.seeds.entropy && bench.run(&first, Effort::Full).may_be_a_branch() {
        return divergence.caused_by([markers::kept_state()]);
    }
    let (mut lab, absent) = (Lab::new(bench, seeds, is_steady), sandbox::check().err());
    let cause = absent.is_none().then(|| chance(&mut lab, &divergence, &observed, seeds)).flatten();
    let cause = cause.or_else(|| time(&mut lab, &divergence, &observed)).or_else(|| {
        let redrawn = Setup { seeds, ..lab.bench.with_other_stand_ins()? };
        let run = lab.bench.options.run.clone();
        (is_turned_away(&run, observed.status) || lab.differs(&redrawn, End::is_elsewhere)).then(|| redaction(&run))
    });
    // Validation never has the sandbox, so there its absence is worth a hint only if the flow does not repeat itself.
    let absent = absent.filter(|&absent| absent != Absent::Validation || lab.control().is_none());
    divergence.explained_by(cause).caused_by(absent.map(|absent| absent.to_string()))
}

/// The hint, if the divergence follows the order of a map or the random numbers.
fn chance<T: Send + 'static>(
    lab: &mut Lab<'_, '_, T>,
    divergence: &Divergence,
    observed: &Observed,
    seeds: Seeds,
) -> Option<String> {
    // A map that the builder made is not noticed, so commands in another order are reason enough to look.
    let has_maps = observed.usage.hash_maps || divergence.kind() == DivergenceKind::Order;
    let mut hashes = (0..=VARIATIONS).filter(|&hash| has_maps && hash != seeds.hash);
    let mut entropies = (0..=VARIATIONS).filter(|&entropy| observed.usage.entropy && entropy != seeds.entropy);
    if hashes.any(|hash| lab.differs(&lab.with(|setup| setup.seeds.hash = hash), End::ne)) {
        return Some(describe(Cause::HashOrder));
    }
    let is_random =
        entropies.any(|entropy| lab.differs(&lab.with(|setup| setup.seeds.entropy = entropy), End::is_elsewhere));
    is_random.then(|| CHANCE.to_owned())
}

/// The hint, if the divergence follows a time that the flow measures, or one that no replay can set.
fn time<T: Send + 'static>(lab: &mut Lab<'_, '_, T>, divergence: &Divergence, observed: &Observed) -> Option<String> {
    let (usage, is_value) = (observed.usage, is_about_values(divergence));
    let is_other = if is_value { End::has_other_values } else { End::is_elsewhere };
    if usage.instant && lab.differs_beyond_noise(&lab.with(|setup| setup.is_instant_racing = true), is_other) {
        return Some(describe(Cause::Instant));
    }
    let at = |lab: &Lab<'_, '_, T>, edge| lab.with(|setup| setup.edge = edge);
    if is_value && usage.clock && lab.differs(&at(lab, Edge::Racing), is_other) {
        // A time of day moves with the clock, and the time between two readings does not.
        return lab.is_same(&at(lab, Edge::Earlier)).then(|| ELAPSED.to_owned());
    }
    let mut pairs = divergence.differences().iter().filter_map(|it| it.recorded.as_ref().zip(it.actual.as_ref()));
    let is_drawn = pairs.any(|(recorded, actual)| lab.bench.rules.are_other_draws(recorded.as_str(), actual.as_str()));
    (is_drawn && lab.is_same(&at(lab, Edge::LongBefore))).then(|| MADE_ONCE.to_owned())
}

/// Whether the replay refuses credentials that were good live, and that no command checks.
fn is_turned_away(run: &Run, status: Option<StatusCode>) -> bool {
    let was = if let Output::Response(response) = &run.output { Some(response.status) } else { None };
    matches!(status, Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
        && status != was
        && !markers::is_credential_checked(run)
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
