//! Tries a replay again where the recording leaves races open, and explains the try that got furthest.

use std::sync::Arc;

use super::attempt::{Tactics, attempt};
use super::options::Options;
use super::replayed::Replayed;
use super::subject::Subject;
use super::watchdog::Pulse;
use crate::run::narration::Brief;
use crate::schedule::{Divergence, DivergenceKind};

const TRIES: u32 = 30;

/// Accepts only a full match.
pub(super) fn replay<T: 'static>(
    options: &Options,
    subject: &mut Subject<T>,
    pulse: &Arc<Pulse>,
) -> Result<Replayed<T>, Divergence> {
    let mut furthest = None;
    let mut tries = 0;
    let failure = loop {
        pulse.beat();
        let failure = match attempt(options, subject, Tactics::number(tries), pulse) {
            Ok(mut replayed) => {
                replayed.changes.notes.extend(other_build(options));
                return Ok(replayed);
            }
            Err(failure) => failure,
        };
        tries += 1;
        let may_vary = failure.may_vary;
        let best =
            furthest.take().filter(|best: &super::attempt::Failure| may_vary && best.progress >= failure.progress);
        let best = best.unwrap_or(failure);
        if !may_vary || tries == TRIES {
            break best;
        }
        furthest = Some(best);
    };
    let mut divergence = failure.divergence;
    use DivergenceKind::{Arguments, Extra, Missing, Order, Output};
    let depends_on_values = matches!(divergence.kind(), Arguments | Extra | Missing | Order | Output);
    let causes = &mut divergence.0.causes;
    causes.extend(other_build(options));
    if let Some(first) = options.run.redacted.first().filter(|_| depends_on_values) {
        let places = match options.run.redacted.len() {
            1 => first.place.to_string(),
            count => format!("{} and {} more", first.place, count - 1),
        };
        causes.push(format!(
            "Redaction replaced secrets ({}). Code that checks, hashes or decodes a secret must be a command.",
            Brief(&places)
        ));
    }
    if tries > 1 && crate::schedule::Schedule::new(options.run.clone(), Default::default()).has_races() {
        causes.extend([
            format!("The run had races, and none of {tries} tries matched. These races are not recorded:"),
            "- tokio's timers against commands: use `tower_replay::sleep` and `tower_replay::timeout`".to_owned(),
            "- `select!` between identical calls, or against something that is no command: add `biased;`".to_owned(),
            "- shared state whose order depends on spawned tasks or on channels".to_owned(),
        ]);
    }
    Err(divergence)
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
