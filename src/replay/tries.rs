//! Tries a replay again where the recording leaves races open, and explains the try that got furthest.

use std::sync::Arc;

use super::attempt::{Failure, Tactics, attempt};
use super::by_name::chooser::Amendments;
use super::options::Options;
use super::replayed::Replayed;
use super::runtime::outside::Outside;
use super::runtime::watchdog::Heartbeat;
use super::subject::Subject;
use crate::hook::Hooks;
use crate::run::narration::Brief;
use crate::schedule::{Divergence, DivergenceKind, Schedule, TieBreak};

const TRIES: u32 = 30;

/// Accepts only a full match.
pub(super) fn replay<T: 'static>(
    options: &Options,
    subject: &mut Subject<T>,
    heartbeat: &Arc<Heartbeat>,
) -> Result<Replayed<T>, Divergence> {
    // What the flow leaves behind is dropped on this thread, after its try.
    Outside::new(heartbeat, None, &options.outside).watch_thread();
    let (mut furthest, mut is_steady): (Option<Failure>, _) = (None, true);
    for number in 0..TRIES {
        heartbeat.beat();
        let failure = match attempt(options, subject, Tactics::number(number), heartbeat) {
            Ok(mut replayed) => {
                replayed.changes.notes.extend(other_build(options));
                return Ok(replayed);
            }
            Err(failure) => failure,
        };
        let may_vary = failure.may_vary;
        is_steady &=
            furthest.as_ref().is_none_or(|other| other.divergence.to_string() == failure.divergence.to_string());
        furthest = furthest.filter(|furthest| may_vary && furthest.progress >= failure.progress).or(Some(failure));
        if !may_vary {
            break;
        }
    }
    let Failure { mut divergence, may_vary, .. } = furthest.expect("there was a try");
    if let Some((name, is_removed)) = &mut divergence.0.passed_over {
        // Only by going on can a removed command be told from one that has moved.
        let onward = Options { amendments: Some(Amendments::default()), hooks: Hooks::new(), ..options.clone() };
        let onward = attempt(&onward, subject, Tactics::number(1), heartbeat).ok();
        let is_command = options.run.steps.iter().any(|step| step.name == *name && step.kind.is_command());
        *is_removed = onward.filter(|_| is_command).map(|onward| onward.changes.skipped.contains(name));
    }
    divergence.0.causes = causes(options, divergence.kind(), may_vary.then_some(is_steady));
    Err(divergence)
}

/// `is_steady` says whether all tries ended alike, if they were all made.
fn causes(options: &Options, kind: DivergenceKind, is_steady: Option<bool>) -> Vec<String> {
    use DivergenceKind::{Arguments, Extra, Missing, Order, Output};
    let mut causes = Vec::from_iter(other_build(options));
    if let ([first, others @ ..], Arguments | Extra | Missing | Order | Output) = (&options.run.redacted[..], kind) {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        causes.push(format!(
            "Redaction replaced secrets ({}{more}). Code that checks, hashes or decodes a secret must be a command.",
            Brief(&first.place)
        ));
    }
    let is_steady = is_steady.filter(|_| Schedule::new(options.run.clone(), TieBreak::default()).has_races());
    if is_steady == Some(true) {
        causes.push(format!(
            "All {TRIES} tries ended here. If the code is unchanged, look for a race on tokio's timers, tasks or channels."
        ));
    } else if is_steady == Some(false) {
        causes.extend([
            format!("The run had races, and none of {TRIES} tries matched. These races are not recorded:"),
            "- tokio's timers against commands: use `tower_replay::sleep` and `tower_replay::timeout`".to_owned(),
            "- `select!` between identical calls, or against something that is no command: add `biased;`".to_owned(),
            "- shared state whose order depends on spawned tasks or on channels".to_owned(),
        ]);
    }
    causes
}

/// The warning, if the recording is not of the build that the test names.
pub(super) fn other_build(options: &Options) -> Option<String> {
    let expected = options.build.as_deref()?;
    match options.run.build.as_deref() {
        Some(build) if build == expected => None,
        Some(build) => Some(format!("The recording is of build {}, and this is build {expected}.", Brief(build))),
        None => Some(format!("The recording names no build, and this is build {expected}.")),
    }
}
