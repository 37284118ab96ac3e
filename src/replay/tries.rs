//! Tries a replay again where the recording leaves races open, and explains the try that got furthest.

use std::collections::BTreeSet;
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
use crate::schedule::{Divergence, DivergenceKind, Doubts};

const TRIES: u32 = 30;

/// The tries that a [doubt](Doubts) gets. The coin of a `select!` with many branches seldom falls on a given one.
const TRIES_IN_DOUBT: u32 = 100;

/// Accepts only a full match.
pub(super) fn replay<T: 'static>(
    options: &Options,
    subject: &mut Subject<T>,
    heartbeat: &Arc<Heartbeat>,
) -> Result<Replayed<T>, Divergence> {
    // What the flow leaves behind is dropped on this thread, after its try.
    Outside::new(heartbeat, None, &options.outside).watch_thread();
    let (mut furthest, mut is_steady): (Option<Failure>, _) = (None, true);
    let (mut doubts, mut hints): (Option<Doubts>, _) = (None, BTreeSet::new());
    for number in 0..TRIES_IN_DOUBT {
        if number >= TRIES && doubts.is_none() {
            break;
        }
        heartbeat.beat();
        let failure = match attempt(options, subject, Tactics::number(number), heartbeat) {
            Ok((mut replayed, found)) => {
                let doubts = doubts.get_or_insert_with(|| found.clone());
                doubts.compare(&found);
                if doubts.first().is_some() {
                    continue;
                }
                replayed.changes.notes.extend(other_build(options));
                return Ok(replayed);
            }
            Err(failure) => failure,
        };
        let may_vary = failure.may_vary;
        hints.extend(failure.race_hints.iter().copied());
        is_steady &=
            furthest.as_ref().is_none_or(|other| other.divergence.to_string() == failure.divergence.to_string());
        furthest = furthest.filter(|furthest| may_vary && furthest.progress >= failure.progress).or(Some(failure));
        if !may_vary && doubts.is_none() {
            break;
        }
    }
    if let Some(doubt) = doubts.as_ref().and_then(Doubts::first) {
        return Err(doubt.clone());
    }
    let Failure { mut divergence, .. } = furthest.expect("there was a try");
    if let Some((name, is_removed)) = &mut divergence.0.passed_over {
        // Only by going on can a removed command be told from one that has moved.
        let onward = Options { amendments: Some(Amendments::default()), hooks: Hooks::new(), ..options.clone() };
        let onward = attempt(&onward, subject, Tactics::number(1), heartbeat).ok();
        let is_command = options.run.steps.iter().any(|step| step.name == *name && step.kind.is_command());
        *is_removed = onward.filter(|_| is_command).map(|onward| onward.0.changes.skipped.contains(name));
    }
    divergence.0.causes = causes(options, divergence.kind());
    // A changed flow diverges at the same place in every try. Only tries that differ are evidence of a race.
    if !is_steady {
        divergence.0.causes.extend(hints.into_iter().map(str::to_owned));
    }
    Err(divergence)
}

fn causes(options: &Options, kind: DivergenceKind) -> Vec<String> {
    use DivergenceKind::{Arguments, Extra, Missing, Order, Output};
    let mut causes = Vec::from_iter(other_build(options));
    if let ([first, others @ ..], Arguments | Extra | Missing | Order | Output) = (&options.run.redacted[..], kind) {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        causes.push(format!(
            "Redaction replaced secrets ({}{more}). Code that checks, hashes or decodes a secret must be a command.",
            Brief(&first.place)
        ));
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
