//! The marker by which one flow's code serves runs from before a change and after it.

use crate::driver::open_step::OpenStep;
use crate::driver::seam::{Decision, Role};
use crate::driver::spec::Spec;
use crate::run::{Builtin, Place, StepKind, Suffix};

/// Whether this run takes the new side of the change called `name`. It is `false` only for a run that went past this
/// point under code without the call, when that run is resumed or replayed. Such a run then gets `false` from every
/// later call with the same name.
///
/// Once no such run is left, remove the call and the old side.
///
/// ```
/// # use tower_replay::resume::changed;
/// # use tower_replay::{Fault, command};
/// # async fn flow() -> Result<(), Fault> {
/// if changed("fraud check") {
///     command("check_fraud").run(|| async { Ok::<_, Fault>(()) }).await?;
/// }
/// # Ok(()) }
/// ```
#[track_caller]
pub fn changed(name: &str) -> bool {
    // The step is dropped as it begins. A schedule lets code leave out such a step, and lets code ask for one that the
    // recording does not have, which is told to wait. It takes no position, so no other step's path moves.
    let mut spec = Spec::new(StepKind::Timer, Builtin::Change.name(), Role::Harmless);
    spec.args.push("name", name);
    spec.place = Some(Place { position: None, suffix: Suffix::Wait(1) });
    !matches!(OpenStep::begin(&spec, false).1, Decision::Wait | Decision::Halt)
}
