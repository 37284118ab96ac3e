use crate::driver::call::Scoped;
use crate::driver::codec::Scope;
use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::run::{Name, StepKind};

/// Gives the steps of `flow` a named subtree of their own.
///
/// ```
/// # use tower_replay::{command, scope};
/// # async fn flow() {
/// let price = scope("pricing", async { command("list_price").run_infallible(|| async { 1200 }).await }).await;
/// # }
/// ```
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn scope<F: Future>(name: impl Into<Name>, flow: F) -> impl Future<Output = F::Output> {
    Scoped::<F, F::Output, Scope>::scoped(Spec::new(StepKind::Scope, name, Role::Harmless), flow)
}
