//! The ways to replay a recording.

use std::fmt;

use super::accept;
use super::error::ReplayError;
use super::options::Options;
use super::replayed::Replayed;
use super::runtime::watchdog::supervise;
use super::subject::Subject;
use super::trials::{Trials, other_build};
use crate::fault::Fault;
use crate::run::{Answer, Step};
use crate::schedule::Divergence;

/// A way to replay: [`Strict`], [`AfterChange`] or [`Explore`].
pub trait ReplayMode {
    /// What a replay of a flow that gives `T` results in.
    type Ending<T>;

    #[doc(hidden)]
    fn go<T: Send + 'static>(options: Options, subject: Subject<T>) -> Result<Self::Ending<T>, ReplayError>;
}

/// A [`ReplayMode`] in which the test can answer commands.
#[diagnostic::on_unimplemented(message = "a strict replay takes no answers", note = "call `.after_change()` first")]
pub trait Amendable: ReplayMode {}

/// Everything must be as recorded. See [`Replay::of`](super::Replay::of).
#[derive(Clone, Debug)]
pub enum Strict {}

/// Commands are lined up by name. See [`Replay::after_change`](super::Replay::after_change).
#[derive(Clone, Debug)]
pub enum AfterChange {}

/// Each command breaks in turn. See [`Replay::explore`](super::Replay::explore).
#[derive(Clone, Debug)]
pub enum Explore {}

impl Amendable for AfterChange {}
impl Amendable for Explore {}

impl ReplayMode for Strict {
    type Ending<T> = Replayed<T>;

    fn go<T: Send + 'static>(options: Options, mut subject: Subject<T>) -> Result<Replayed<T>, ReplayError> {
        if let Some(warning) = other_build(&options) {
            eprintln!("warning: {warning}");
        }
        let narrate = options.narrate;
        let replayed =
            supervise(options.patience, move |heartbeat| accept::replay(&options, &mut subject, heartbeat))??;
        if narrate {
            println!("{replayed}");
        }
        Ok(replayed)
    }
}

impl ReplayMode for AfterChange {
    type Ending<T> = Replayed<T>;

    fn go<T: Send + 'static>(options: Options, subject: Subject<T>) -> Result<Replayed<T>, ReplayError> {
        Strict::go(options, subject)
    }
}

/// How a flow ended when one of its commands broke.
#[non_exhaustive]
pub struct Explored<T> {
    /// The recorded step that was made to break.
    pub broken: Step,
    /// What the flow did then.
    pub replayed: Replayed<T>,
}

impl<T> fmt::Debug for Explored<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "with step {} ({}) breaking: {}", self.broken.path, self.broken.name.escape_debug(), self.replayed)
    }
}

impl ReplayMode for Explore {
    type Ending<T> = Vec<Explored<T>>;

    fn go<T: Send + 'static>(mut options: Options, mut subject: Subject<T>) -> Result<Vec<Explored<T>>, ReplayError> {
        let narrate = options.narrate;
        let cases = supervise(options.patience, move |heartbeat| {
            let fault = options.amendments.as_mut().and_then(|amendments| amendments.fault.take());
            let fault = fault.unwrap_or_else(|| Fault::new("injected failure"));
            let options = accept::load(&options)?;
            let mut trials = Trials::new(&options, &mut subject, heartbeat);
            let mut steps = trials.replay()?.changes.fallible;
            steps.retain(|&step| matches!(options.run.steps[step].answer, Answer::Output(_)));
            let explore = |step: usize| {
                let mut options = options.clone();
                options.amendments.get_or_insert_default().injected = Some((step, fault.clone()));
                let broken = options.run.steps[step].clone();
                match trials.rerun(&options) {
                    Ok(replayed) => Ok(Explored { broken, replayed }),
                    Err(divergence) => Err(divergence.detail(format!(
                        "This is with step {} ({}) breaking.",
                        broken.path,
                        broken.name.escape_debug()
                    ))),
                }
            };
            steps.into_iter().map(explore).collect::<Result<Vec<_>, Divergence>>()
        })??;
        cases.iter().filter(|_| narrate).for_each(|case| println!("{case:?}"));
        Ok(cases)
    }
}
