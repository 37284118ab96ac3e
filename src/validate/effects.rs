//! Effects twice: compares a command's two answers.

use super::report::{Problem, Report};
use crate::driver::Repeated;
use crate::fault::Fault;
use crate::redact::Redaction;
use crate::run::{Answer, Moment, Step, StepKind};
use crate::value::{Difference, Value};

/// The report, unless the answers are the same.
pub(super) fn compare(repeated: Repeated, redaction: &Redaction) -> Option<Report> {
    if matches!((&repeated.first, &repeated.second), (Answer::Output(a), Answer::Output(b)) if a.diff(b).is_empty()) {
        return None;
    }
    let (name, location) = (repeated.name.clone(), Some(repeated.location));
    let problem = match redacted(repeated, redaction) {
        [_, Answer::Fault(fault) | Answer::Veto(fault)] => Problem::RepeatFailed(fault),
        [_, Answer::Panic(message)] => Problem::RepeatFailed(Fault::new(format!("it panicked: {message}"))),
        [Answer::Output(first), Answer::Output(second)] => Problem::RepeatDiffered(differences(first, second)),
        _ => Problem::RepeatDiffered(Vec::new()),
    };
    Some(Report { name, location, problem })
}

/// Redaction may have withheld both values, and with them the place where they differ.
fn differences(first: Value, second: Value) -> Vec<Difference> {
    Some(first.diff(&second)).filter(|found| !found.is_empty()).unwrap_or_else(|| {
        vec![Difference { at: String::new(), recorded: Some(first), actual: Some(second), reordered: false }]
    })
}

/// The two answers, redacted as a recording would have them: by the command's name, arguments and marks.
fn redacted(repeated: Repeated, redaction: &Redaction) -> [Answer; 2] {
    let Repeated { name, args, marks, first, second, .. } = repeated;
    let step = |answer| Step {
        answer,
        args: args.clone(),
        marks,
        ..Step::new(0, StepKind::Command, name.clone(), Moment::default())
    };
    let mut steps = [first, second].map(step);
    redaction.apply_to_steps(&mut steps);
    steps.map(|step| step.answer)
}
