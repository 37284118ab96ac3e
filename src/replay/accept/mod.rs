//! Accepting an intended change, so that the recording goes on testing the code after it.
//!
//! The recording is never rewritten. Its file of pins says which commands were removed and which places have another
//! value now, and a replay starts from that [`baseline`].
//!
//! To find out what there is to accept, a failed replay is [assessed](assess): one try lets every difference through
//! and collects them, and a strict replay must then pass with them as its baseline. So nothing is ever proposed that
//! leaves a place unchecked, or that holds in one hash order only.

mod assess;
mod baseline;
mod changes;
mod secrets;

use std::env;
use std::io::Write;
use std::sync::Arc;

use self::assess::{Assessment, Assessor};
pub(super) use self::baseline::load;
use super::error::{Cause, Failure, ReplayError};
use super::options::Options;
use super::pins::is_asked_to;
use super::replayed::Replayed;
use super::runtime::watchdog::Heartbeat;
use super::subject::Subject;
use super::trials::Trials;
use crate::review::{Pending, Remedy, is_ci, pins_of};
use crate::run::printable;
use crate::schedule::{Divergence, DivergenceKind};

/// Replays the recording with what was accepted for it. If that fails, it accepts more where it is asked to.
pub(super) fn replay<T: Send + 'static>(
    options: &Options,
    subject: &mut Subject<T>,
    heartbeat: &Arc<Heartbeat>,
) -> Result<Replayed<T>, ReplayError> {
    check_variable()?;
    let (baseline, is_asked) = (load(options)?, is_asked_to("accept"));
    let can_be_accepted = options.amendments.is_none() && options.run.source.is_some();
    if !(can_be_accepted && (is_asked || options.folder.is_some())) {
        let replayed = Trials::new(&baseline, subject, heartbeat).replay();
        return Ok(replayed.map_err(|divergence| {
            let divergence = noting_accepted(divergence, &baseline);
            if can_be_accepted && is_about_values(&divergence) {
                divergence.also_advise("To compare with the new values from now on: TOWER_REPLAY=accept cargo test")
            } else {
                divergence
            }
        })?);
    }

    let mut assessor = Assessor { options, saved: baseline.saved.pinned.as_ref(), subject, heartbeat };
    let folder = options.folder.as_ref();
    let known = folder
        .filter(|known| !known.is_empty())
        .and_then(|known| assessor.glance().filter(|assessment| known.has(&assessment.cause)));
    let Assessment { divergence, cause, remedy } = match known {
        Some(assessment) => assessment,
        None => match Trials::new(&baseline, assessor.subject, heartbeat).replay() {
            Ok(replayed) => return Ok(replayed),
            Err(divergence) => assessor.explain(noting_accepted(divergence, &baseline)),
        },
    };
    folder.inspect(|known| known.add(&cause));

    let pending = remedy.and_then(|remedy| Pending::new(&options.run, remedy));
    let divergence = match &pending {
        Some(pending @ Pending { remedy: Remedy::Accept(_), .. }) if is_asked && !is_ci() => {
            accept(pending.clone(), folder.is_none())?;
            return Ok(Trials::new(&load(options)?, subject, heartbeat).replay()?);
        }
        Some(Pending { remedy: Remedy::Accept(_), .. }) if is_asked => {
            divergence.also_advise("Nothing was written, because `CI` is set.")
        }
        Some(Pending { remedy: Remedy::Record { .. }, .. })
            if is_asked && divergence.kind() != DivergenceKind::Unchecked =>
        {
            divergence.also_advise("This cannot be accepted, since the recording has no answers for it.")
        }
        None if is_asked && is_about_values(&divergence) => {
            divergence.also_advise("This cannot be accepted, since the replay fails with the new values too.")
        }
        _ => divergence,
    };
    Err(ReplayError(Cause::Divergence(Box::new(Failure { divergence, cause, pending }))))
}

/// A mistyped `TOWER_REPLAY` would otherwise do nothing, and say nothing.
fn check_variable() -> Result<(), Divergence> {
    let unknown = env::var_os("TOWER_REPLAY").filter(|value| !["", "pin", "accept"].iter().any(|known| value == known));
    let Some(value) = unknown else { return Ok(()) };
    let headline = format!("the variable TOWER_REPLAY is {value:?}");
    Err(Divergence::new(DivergenceKind::Setup, headline).advise("Set it to `pin` or `accept`, or unset it."))
}

/// A report labels the expected value as "recorded", also where the recording has another.
fn noting_accepted(divergence: Divergence, baseline: &Options) -> Divergence {
    let accepted = || baseline.saved.pinned.iter().flat_map(|saved| saved.accepted.keys());
    if divergence.differences().iter().any(|it| accepted().any(|place| place.ends_with(&it.at))) {
        divergence.detail("Where a change was accepted, \"recorded\" is the accepted value, from the file of pins.")
    } else {
        divergence
    }
}

/// Whether it is an ordinary difference. One about pins has advice of its own.
fn is_about_values(divergence: &Divergence) -> bool {
    matches!(divergence.kind(), DivergenceKind::Arguments | DivergenceKind::Output) && !divergence.has_own_advice()
}

/// Writes all the changes, and says which they were.
fn accept(mut pending: Pending, shows_values: bool) -> Result<(), Divergence> {
    let path = printable(&pins_of(&pending.recording).to_string_lossy()).into_owned();
    let Remedy::Accept(proposal) = &pending.remedy else { return Ok(()) };
    let text = format!("accepted in {path}: {}\n", changes::describe(&proposal.changes, shows_values));
    pending.accept(|_| true).map_err(|error| {
        Divergence::new(DivergenceKind::Setup, format!("{path} cannot be written: {}", printable(&error.to_string())))
    })?;
    // `eprintln!` would be captured, since the test passes.
    _ = std::io::stderr().write_all(text.as_bytes());
    Ok(())
}
