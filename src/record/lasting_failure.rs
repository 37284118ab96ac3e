use foldhash::HashMap;

use crate::run::{Answer, Place, Suffix};

/// Whether a step panicked, or a command broke unexpectedly and neither it nor a block around it was tried again.
///
/// `steps` gives each step's parent, place and answer, in the order in which they began.
pub(super) fn has_lasting_failure<'a>(
    mut steps: impl Iterator<Item = (Option<usize>, Place, Option<&'a Answer>)> + Clone,
) -> bool {
    let mut last_attempts = HashMap::default();
    for (parent, place, _) in steps.clone() {
        if let Suffix::Attempt(number) = place.suffix {
            last_attempts.insert((parent, place.position), number);
        }
    }
    let mut retried = Vec::new();
    steps.any(|(parent, place, answer)| {
        let last = last_attempts.get(&(parent, place.position));
        let itself = matches!(place.suffix, Suffix::Attempt(number) if Some(&number) != last);
        let is_retried = itself || parent.is_some_and(|parent| retried[parent]);
        retried.push(is_retried);
        answer.is_some_and(|answer| is_failure(answer) && (!is_retried || matches!(answer, Answer::Panic(_))))
    })
}

#[inline]
pub(super) fn is_failure(answer: &Answer) -> bool {
    match answer {
        Answer::Fault(fault) => !fault.is_expected(),
        other => matches!(other, Answer::Panic(_)),
    }
}
