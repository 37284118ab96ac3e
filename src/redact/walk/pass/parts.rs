//! The two walks over a value or a few steps that belong to no run.

use std::time::SystemTime;

#[cfg(feature = "validate")]
use super::call::Call;
use super::piece::{Part, Pass, Piece};
use crate::redact::allowance::Allowance;
use crate::redact::config::Rules;
use crate::redact::stand_in::secret::Side;
#[cfg(feature = "validate")]
use crate::run::Step;
use crate::value::Value;

/// Returns whether anything was replaced.
pub(crate) fn redact_value(value: &mut Value, rules: &Rules) -> bool {
    let piece =
        Piece { step: None, part: Part::Input, what: ["", ""], side: Side::In(0), rule: rules.base(), topic: "" };
    find_and_replace(rules, |pass| pass.value(piece, value, "", None))
}

#[cfg(feature = "validate")]
pub(crate) fn redact_steps(steps: &mut [Step], rules: &Rules) {
    let mut calls: Vec<_> = steps.iter_mut().map(|step| step.marks.http.then(|| Call::take(step))).collect();
    find_and_replace(rules, |pass| {
        steps.iter_mut().zip(&mut calls).for_each(|(step, call)| pass.step(step, call.as_mut(), false, false));
    });
    for (step, call) in steps.iter_mut().zip(calls) {
        call.into_iter().for_each(|call| call.put_back(step));
    }
}

/// Returns whether anything was replaced.
fn find_and_replace(rules: &Rules, mut walk: impl FnMut(&mut Pass<'_>)) -> bool {
    let allowance = Allowance::unlimited();
    let mut pass = Pass::new(rules, &allowance);
    walk(&mut pass);
    // The time only serves to keep the age in a birth date, which matters to a replay alone.
    if pass.begin_replacing(SystemTime::UNIX_EPOCH) {
        walk(&mut pass);
    }
    let (_, redacted) = pass.finish();
    !redacted.is_empty()
}
