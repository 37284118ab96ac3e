//! Chooses each command's answer when matching by name: the test's, the recording's, or none.

use std::sync::Arc;
use std::time::Duration;

use crate::driver::{Decision, Role, detached};
use crate::fault::Fault;
use crate::replay::answers::{Answers, output_of};
use crate::replay::unused::Unused;
use crate::replay::values::Comparer;
use crate::run::narration::Brief;
use crate::run::{Answer, Name, Run, StepKind};
use crate::schedule::{Asked, Divergence, DivergenceKind, Lookalikes};
use crate::value::Difference;

/// What the test adds to the recording.
#[derive(Clone, Debug, Default)]
pub(crate) struct Amendments {
    pub(crate) answers: Answers,
    /// These never override the recording.
    pub(crate) for_new_calls: Answers,
    /// The commands whose arguments may differ.
    pub(crate) allowed: Vec<Name>,
    /// Set while exploring: the recording answers ahead of the test.
    pub(crate) exploring: bool,
    /// Set if there is no recording for a report to name.
    pub(crate) unrecorded: bool,
    /// What commands break with while exploring.
    pub(crate) fault: Option<Fault>,
    /// The recorded step that breaks, on every attempt.
    pub(crate) injected: Option<(usize, Fault)>,
}

pub(crate) struct Chooser {
    run: Arc<Run>,
    pub(crate) amendments: Amendments,
    pub(crate) unused: Unused,
    pub(crate) changed_args: Vec<(Name, Vec<Difference>)>,
    /// The calls that `answer_new` has answered.
    new_calls: Vec<Asked>,
    /// When the last of the timers that really run is up.
    pub(crate) last_timer: Duration,
}

enum Source {
    /// The recorded step's own answer.
    Recorded(usize),
    /// Another answer, perhaps in place of a recorded step's.
    Other(Answer, Option<usize>),
    Live,
}

impl Chooser {
    pub(crate) fn new(run: Arc<Run>, comparer: Comparer, amendments: Amendments) -> Self {
        let unused = Unused::new(comparer, false);
        Self { run, amendments, unused, changed_args: Vec::new(), new_calls: Vec::new(), last_timer: Duration::ZERO }
    }

    fn timer(&mut self, asked: &Asked, now: Duration, wait: Duration) -> Source {
        let recorded = self.unused.same_call(asked).inspect(|&step| self.unused.take(step));
        recorded.filter(|&step| self.run.steps[step].answer == Answer::Done).map(Source::Recorded).unwrap_or_else(
            || {
                // It runs on the paused clock, so it fires only when no answer is left to give.
                self.last_timer = self.last_timer.max(now + wait.min(Duration::from_secs(1 << 30)));
                Source::Live
            },
        )
    }

    fn command(&mut self, asked: &Asked, now: Duration) -> Result<Source, Divergence> {
        let Amendments { answers, for_new_calls, allowed, exploring, unrecorded, injected, .. } = &mut self.amendments;
        let (same_call, same_name) = (self.unused.same_call(asked), self.unused.same_name(asked));
        let repeated = (*exploring && same_call.is_none()).then(|| self.unused.repeated(asked)).flatten();
        if let Some((step, fault)) = injected.as_ref().filter(|(step, _)| same_call.or(repeated) == Some(*step)) {
            return Ok(Source::Other(Answer::Fault(fault.clone()), Some(*step)));
        }
        if let Some(answer) = (!*exploring).then(|| detached(|| answers.by_name(asked))).flatten() {
            return Ok(Source::Other(answer, same_call.or(same_name)));
        }
        if let Some(step) = same_call.filter(|&step| !*exploring || self.run.steps[step].answer != Answer::Dropped) {
            return Ok(Source::Recorded(step));
        }
        // A call whose arguments may differ is not new, as long as the recording has an answer left under its name.
        let is_new = same_name.is_none() || !allowed.contains(&asked.name);
        let from_test = detached(|| {
            let by_name = exploring.then(|| answers.by_name(asked)).flatten();
            let as_new =
                || is_new.then(|| for_new_calls.by_name(asked))?.inspect(|_| self.new_calls.push(asked.clone()));
            by_name.or_else(as_new).or_else(|| answers.by_fallback(asked))
        });
        match (from_test, same_call.or(repeated), same_name, asked.role) {
            (Some(answer), ..) => Ok(Source::Other(answer, same_call)),
            (None, Some(step), ..) => Ok(Source::Recorded(step)),
            (None, None, Some(step), _) => {
                let differences = self.unused.differences(step, asked);
                if !allowed.contains(&asked.name) {
                    let advice = format!(
                        "If the change is meant, add `.allow_args({0:?})`. If this is a new call, add `.answer_new({0:?}, value)`.",
                        asked.name
                    );
                    return Err(Divergence::arguments(asked, differences).advise(advice));
                }
                self.changed_args.push((asked.name.clone(), differences));
                Ok(Source::Recorded(step))
            }
            (None, None, None, Role::Clock) => Ok(Source::Other(output_of(&(self.run.started + now)), None)),
            (None, None, None, Role::Harmless) => Ok(Source::Live),
            (None, None, None, _) if *unrecorded => Err(unanswered(asked)),
            (None, None, None, _) => Err(unanswered(asked).advise(format!(
                "Add `.answer_new({:?}, value)`. It answers only the calls that the recording lacks.",
                asked.name
            ))),
        }
    }

    /// At the flow's end, the report on a call that was taken for new although a recorded one of its name was never
    /// made. That is the recorded call with other arguments.
    pub(crate) fn mistaken_for_new(&self) -> Option<Divergence> {
        // A flow in which a command was made to break may leave out any call.
        self.new_calls.iter().filter(|_| self.amendments.injected.is_none()).find_map(|asked| {
            let step = self.unused.same_name(asked).filter(|&step| self.run.steps[step].answer != Answer::Dropped)?;
            let advice = format!(
                "`.answer_new(..)` is for calls on top of the recorded ones, and this recorded call was never made.\n\
                 If the change is meant, add `.allow_args({:?})`, or answer the call with `.resolver(..)`.",
                asked.name
            );
            Some(Divergence::arguments(asked, self.unused.differences(step, asked)).advise(advice))
        })
    }

    /// What becomes of a step that is asked for at `now`, and the recorded step that it stands for.
    pub(crate) fn choose(&mut self, asked: &Asked, now: Duration) -> Result<(Option<usize>, Decision), Divergence> {
        let source = match asked.role {
            Role::Wait(wait) => self.timer(asked, now, wait),
            Role::Cancellation => self.timer(asked, now, Duration::ZERO),
            _ if asked.kind.is_command() => self.command(asked, now)?,
            _ => Source::Live,
        };
        let (answer, recorded, is_held) = match source {
            Source::Live => return Ok((None, Decision::Live)),
            Source::Other(answer, recorded) => (answer, recorded, false),
            Source::Recorded(index) => {
                self.unused.pair(index, asked);
                (self.run.steps[index].answer.clone(), Some(index), !self.run.steps[index].instant)
            }
        };
        recorded.inspect(|&step| self.unused.take(step));
        if let Answer::Output(output) = &answer
            && let Some(reason) =
                recorded.map_or_else(|| output.omission(), |step| self.run.steps[step].omission_in(output))
        {
            return Err(Divergence::omitted(format_args!("the answer to `{}`", Brief(&asked.name)), &reason)
                .located(asked.location));
        }
        match (asked.kind, answer) {
            (StepKind::Sync, Answer::Dropped) => Err(unanswered(asked)),
            (_, Answer::Dropped) => Ok((recorded, Decision::Promise)),
            (kind, _) if is_held && kind != StepKind::Sync => Ok((recorded, Decision::Promise)),
            (_, answer) => Ok((recorded, Decision::Answer(answer))),
        }
    }
}

pub(crate) fn unanswered(asked: &Asked) -> Divergence {
    Divergence::at(DivergenceKind::Unanswered, asked, format_args!("nothing answers `{asked}`"))
}
