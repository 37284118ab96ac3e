use serde::Serialize;
use tower_replay::Fault;

use super::builtin::own_step;
use crate::engine::Current;
use crate::error::check_name;
use crate::history::Verb;

/// Emits an event, which is [delivered](crate::WorkerBuilder::deliver) at least once after the run has completed.
///
/// It is never delivered if the run ends in any other way, or if a saga around this call is undone.
///
/// # Errors
///
/// If the name is not valid, or outside a durable run.
#[track_caller]
pub fn emit<T: Serialize + ?Sized>(name: &str, payload: &T) -> Result<(), Fault> {
    own_step(Verb::Emit, name).arg(name, payload).run_sync(|| {
        Current::step()?.earlier::<()>();
        check_name("an event's name", name)?;
        Ok(())
    })
}
