//! Watching runs and steps, and vetoing commands.

mod hooked;
mod hooks;

pub(crate) use self::hooked::hooked;
pub(crate) use self::hooks::guarded;
pub use self::hooks::{Hook, Hooks, RunInfo, StageReport, StepInfo, StepOutcome, Summary};
