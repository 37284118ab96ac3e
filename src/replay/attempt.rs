//! One try at a replay, from its thread to its verdict.

use std::sync::Arc;

use http::StatusCode;

use super::by_name::matcher::NameMatcher;
use super::matcher::Matcher;
use super::options::Options;
use super::perform::{Tactics, perform};
use super::replayed::Replayed;
use super::runtime::context::ContextValues;
use super::runtime::driver::{ReplayDriver, State};
use super::runtime::instants::Instants;
use super::runtime::player::Stop;
use super::runtime::wall_clock::{Edge, WallClock};
use super::runtime::watchdog::{Heartbeat, on_new_thread, stalled};
use super::sandbox::{Seeds, World};
use super::subject::{EndSlot, FlowEnd, Subject};
use super::unused::Unused;
use super::values::{Comparer, Given, Loose, Rules, Seen, Site};
use crate::run::narration::Brief;
use crate::run::{Difference, Omission, Output, Part, Run};
use crate::schedule::{Detour, Divergence, DivergenceKind, Doubts, Races, Schedule, TieBreak};

/// A try that diverged.
pub(super) struct Failure {
    pub(super) divergence: Divergence,
    pub(super) progress: u64,
    /// Whether another try could match.
    pub(super) may_vary: bool,
    pub(super) races: Races,
}

/// All that the tries of one trial have in common.
pub(super) struct Setup {
    pub(super) options: Options,
    pub(super) rules: Arc<Rules>,
    pub(super) loose: Arc<Loose>,
    pub(super) seeds: Seeds,
    pub(super) edge: Edge,
    /// Whether std's `Instant` races, to show what follows it.
    pub(super) is_instant_racing: bool,
    pub(super) is_survey: bool,
    /// Whether to look for a timer of tokio's that must be late for the flow to match.
    pub(super) checks_timers: bool,
}

/// What a try showed, whether or not it matched.
#[derive(Default)]
pub(super) struct Observed {
    pub(super) seen: Seen,
    pub(super) usage: Usage,
    pub(super) status: Option<StatusCode>,
}

/// What the code drew on that is no command. Without the sandbox, none of it can be seen.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub(super) clock: bool,
    pub(super) entropy: bool,
    pub(super) hash_maps: bool,
    pub(super) instant: bool,
}

pub(super) type Attempted<T> = (Result<(Replayed<T>, Doubts), Failure>, Observed);

/// Makes the try on a new thread, since hash keys and random generators are seeded only once for each thread.
pub(super) fn attempt<T: Send + 'static>(
    setup: &Setup,
    subject: &mut Subject<T>,
    tactics: Tactics,
    heartbeat: &Arc<Heartbeat>,
) -> Attempted<T> {
    // A test's resolvers need not be `Sync`, so the thread gets options of its own.
    let (options, seeds, edge) = (setup.options.clone(), setup.seeds, setup.edge);
    let comparer = Comparer::new(setup.rules.clone(), setup.loose.clone(), setup.is_survey);
    let instants = Instants::new(setup.is_instant_racing);
    let attempted = on_new_thread(move || {
        let world = (!options.is_unrecorded()).then(|| World::enter(seeds, options.run.started).ok()).flatten();
        let clock = world.as_ref().map(|world| WallClock::new(world.clock(), options.run.clone(), edge));
        let matcher = matcher(&options, &comparer, tactics.tie_break);
        let context = ContextValues::new(comparer.clone(), options.context.clone(), options.amendments.is_none());
        let driver =
            Arc::new(ReplayDriver::new(comparer.clone(), matcher, context, clock, instants, heartbeat.clone()));
        let (slot, mut probes) = (EndSlot::default(), None);
        let stop = perform(&options, subject, tactics, &driver, &slot, &mut probes);
        let drawn = world.map(|world| (world.clock_reads() > 0, world.has_drawn()));
        let usage = drawn.map(|(clock, entropy)| Usage {
            clock,
            entropy,
            instant: driver.instants.were_read(),
            hash_maps: probes.is_some_and(|(before, after)| before.has_maps_until(after)),
        });
        let ending = slot.take();
        let status = if let Output::Response(response) = &ending.output { Some(response.status) } else { None };
        let mut other_context = driver.context.lock().finish();
        other_context.retain(|_| cut_short(&options.run).is_none());
        let differences = (stop == Stop::Ended).then(|| {
            let differences = (subject.compare)(&comparer, &options.run, &ending.output);
            comparer.unaccepted(Site::Ending, differences, || Given::Ending(ending.output.clone()))
        });
        if let Some((step, undone)) =
            comparer.undone_step().filter(|_| stop == Stop::Ended && options.amendments.is_none())
        {
            let step = &options.run.steps[step];
            driver.fail(Divergence::other_arguments(&step.path, &step.name, None).with(undone));
        }
        if let (Stop::Ended, Some(omission)) = (stop, cut_short(&options.run))
            && let Some(going) = driver.state(|state| state.matcher.schedule()?.still_going())
        {
            comparer.omitted(Site::Ending, "outlived_by", &omission.reason, going);
        }
        let result = driver
            .state(|state| conclude(&options, state, stop, ending, differences.unwrap_or_default(), other_context));
        (result, Observed { seen: comparer.take_seen(), usage: usage.unwrap_or_default(), status })
    });
    attempted.unwrap_or_else(|divergence| {
        (Err(Failure { divergence, progress: 0, may_vary: false, races: Races::default() }), Observed::default())
    })
}

fn conclude<T>(
    options: &Options,
    state: &mut State,
    stop: Stop,
    ending: FlowEnd<T>,
    differences: Vec<Difference>,
    other_context: Vec<(Divergence, Detour)>,
) -> Result<(Replayed<T>, Doubts), Failure> {
    let divergence = verdict(options, state, stop, &ending, &differences).or_else(|| state.matcher.in_hindsight());
    let Some(divergence) = divergence else {
        let changes = state.matcher.changes();
        let doubts = state.matcher.schedule().map_or(Doubts::none(), |schedule| schedule.doubts(other_context));
        return Ok((Replayed::new(options.run.clone(), ending, changes, differences), doubts));
    };
    use DivergenceKind::{Network, Omitted, OutsideRun, Setup, SideEffect, Stuck};
    let has_waited = divergence.kind() == Stuck || stop == Stop::Overdue && !state.matcher.has_diverged();
    let has_failed_to_start = stop == Stop::Unbuilt && divergence.kind() == Setup;
    let divergence = divergence.caused_by(state.background.cause().filter(|_| has_waited || has_failed_to_start));
    let is_racy = match divergence.kind() {
        Network | OutsideRun | Setup | SideEffect => false,
        Omitted => cut_short(&options.run).is_none(),
        _ => true,
    };
    let may_vary =
        is_racy && state.matcher.may_vary() && !matches!(stop, Stop::Unbuilt | Stop::Spinning | Stop::Stalled);
    let races = state.matcher.schedule().map(|schedule| schedule.races(&divergence)).unwrap_or_default();
    Err(Failure { divergence, progress: state.matcher.progress(), may_vary, races })
}

fn matcher(options: &Options, comparer: &Comparer, tie_break: TieBreak) -> Box<dyn Matcher> {
    if let Some(amendments) = &options.amendments {
        return Box::new(NameMatcher::new(options.run.clone(), comparer.clone(), amendments.clone()));
    }
    let mut schedule = Schedule::for_test(comparer.rules.keys(), options.run.clone(), tie_break);
    if !comparer.is_exact() {
        schedule.match_with(Box::new(Unused::new(comparer.clone(), true)));
    }
    Box::new(schedule)
}

/// The limit that ended the recording of steps, if one did. No try can get past it.
fn cut_short(run: &Run) -> Option<&Omission> {
    run.omitted.iter().find(|omission| omission.place == Part::LaterSteps)
}

fn verdict<T>(
    options: &Options,
    state: &mut State,
    stop: Stop,
    ending: &FlowEnd<T>,
    differences: &[Difference],
) -> Option<Divergence> {
    let matcher = &state.matcher;
    if let Some(failure) = state.failure.take() {
        return Some(matcher.in_context(failure));
    }
    let panic = if let Output::Panic(message) = &ending.output { Some(Brief(message)) } else { None };
    match stop {
        Stop::Stalled => return Some(matcher.in_context(stalled())),
        Stop::Ended if matcher.may_end() && !matcher.has_diverged() => {}
        Stop::Ended | Stop::Overdue | Stop::Spinning | Stop::Failed | Stop::Unbuilt => {
            let divergence = matcher.divergence(stop == Stop::Ended);
            return Some(match (stop, panic) {
                (Stop::Spinning, _) => divergence.detail("It is spinning: it wakes itself and never waits."),
                (Stop::Ended | Stop::Overdue, Some(panic)) => divergence
                    .detail(format!("It panicked: {panic}"))
                    .advise("Fix the panic. Where it happened is printed above."),
                _ => divergence,
            });
        }
    }
    let divergence = match (&options.amendments, panic, cut_short(&options.run).filter(|_| !matcher.leaves_tasks())) {
        (Some(_), panic, _) => {
            Divergence::new(DivergenceKind::Output, format!("the flow panicked: {}", panic?)).advise("")
        }
        (None, _, Some(omission)) => Divergence::steps_omitted(&options.run, &omission.reason),
        (None, ..) if differences.is_empty() => return None,
        (None, ..) => Divergence::ending(&options.run).with(differences.to_vec()),
    };
    Some(matcher.in_context(divergence))
}
