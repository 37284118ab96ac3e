//! Runs a saga's undos.

use std::any::Any;
use std::cmp::Reverse;
use std::panic::{AssertUnwindSafe, Location};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::FutureExt;
use tokio::runtime::Handle;

use super::error::UndoError;
use super::members::{Current, Member, Members, PendingUndo, PendingUndos};
use super::task::{finish, in_turn};
use crate::driver::call::Scoped;
use crate::driver::codec::{TryScope, Unit};
use crate::driver::frame::Frame;
use crate::driver::open_step::panic_message;
use crate::driver::retry_state::RetryState;
use crate::driver::seam::{Event, Role};
use crate::driver::spec::Spec;
use crate::fault::Fault;
use crate::flow::spawn::{JoinHandle, launch};
use crate::run::{Builtin, Name, Place, StepKind, Suffix};

/// A saga that has begun. Dropping it starts its undos, so it must be dropped within the saga's own frame.
pub(super) struct Unfinished {
    saga: Option<SagaState>,
    location: &'static Location<'static>,
    /// The saga may be dropped on a thread that has no runtime.
    runtime: Option<Handle>,
}

/// What a saga holds until it has ended, undos included.
struct SagaState {
    name: Name,
    members: Arc<Members>,
    _in_outer: Option<Member>,
}

impl Drop for SagaState {
    fn drop(&mut self) {
        let PendingUndos { undos, .. } = self.members.end();
        if !undos.is_empty() && Frame::current(|frame| frame.driver.is_none()) {
            tracing::error!(saga = %self.name, undos = undos.len(), "the runtime stopped before a saga was undone");
        }
    }
}

impl Unfinished {
    pub(super) fn new(spec: &Spec, members: Arc<Members>, in_outer: Option<Member>) -> Self {
        let saga = SagaState { name: spec.name.clone(), members, _in_outer: in_outer };
        Self { saga: Some(saga), location: spec.location, runtime: Handle::try_current().ok() }
    }

    /// Leaves the undos to the saga around this one, if there is one.
    pub(super) fn complete(mut self) {
        if let Some(saga) = self.saga.take() {
            saga.members.add_undos(saga.members.end());
        }
    }

    /// Runs the undos, and gives the errors of those that failed.
    pub(super) async fn unwind(mut self) -> Vec<UndoError> {
        match self.start() {
            Some(task) => finish(task, self.location).await.err().unwrap_or_default(),
            None => Vec::new(),
        }
    }

    /// With no runtime there can have been no task, and so there is nothing to undo.
    fn start(&mut self) -> Option<JoinHandle<Result<(), Vec<UndoError>>>> {
        let saga = self.saga.take()?;
        saga.members.close();
        let runtime = self.runtime.take().or_else(|| Handle::try_current().ok())?;
        let _runtime = runtime.enter();
        let mut task = Scoped::<_, _, TryScope>::scoped(
            part(self.location, StepKind::Task, Builtin::Undo.name(), Suffix::Undo),
            undo_all(saga, self.location),
        );
        task.begin();
        // A driver that only wants to see the saga's error answers the task, and nothing is undone.
        (!task.progress().is_answered()).then(|| launch(task, self.location))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.start();
    }
}

/// Tells the driver of a panic that a saga has caught, and gives its message.
pub(super) fn report_panic(payload: &(dyn Any + Send)) -> String {
    let message = panic_message(payload);
    if let Some(driver) = Frame::current(|frame| frame.flow_driver().cloned()) {
        driver.notify(Event::Panicked(&message));
    }
    message
}

fn part(location: &'static Location<'static>, kind: StepKind, name: &'static str, suffix: Suffix) -> Spec {
    Spec { place: Some(Place { position: None, suffix }), ..Spec::at(location, kind, name, Role::Harmless) }
}

/// The effects that several attempts of a retried block made under the same keys. The other side applied each once, so
/// its undos share their keys too, as attempts do.
fn repeated_effects(undos: &[(u64, PendingUndo)]) -> HashMap<u128, Arc<RetryState>> {
    let (mut seen, effects) = (HashSet::default(), undos.iter().filter_map(|(_, undo)| undo.effect));
    effects.filter(|effect| !seen.insert(*effect)).map(|effect| (effect, RetryState::new(None))).collect()
}

async fn undo_all(saga: SagaState, location: &'static Location<'static>) -> Result<(), Vec<UndoError>> {
    // Undos belong to no attempt of a block around the saga: they may run beside the next one.
    let _retry_state = Frame::current(|frame| frame.retry_state.take());
    let settle = part(location, StepKind::Timer, Builtin::Settle.name(), Suffix::Wait(0));
    Scoped::<_, (), Unit>::scoped(settle, in_turn(saga.members.idle())).await;

    let PendingUndos { mut undos, mut errors } = saga.members.end();
    undos.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
    let repeats = repeated_effects(&undos);
    for (rank, PendingUndo { command, values, effect, undo }) in undos {
        let keys = effect.and_then(|effect| repeats.get(&effect).inspect(|keys| keys.begin_attempt(effect)).cloned());
        Frame::current(|frame| frame.retry_state = keys);
        let _earlier = Frame::current(|frame| std::mem::replace(&mut frame.values, values.with_private(Current(None))));
        let panicked = |payload: Box<_>| Err(Fault::new(format!("the undo panicked: {}", report_panic(&*payload))));
        let result = AssertUnwindSafe(undo).catch_unwind().await.unwrap_or_else(panicked);
        let driven = Frame::current(|frame| frame.driver.clone().zip(frame.step));
        driven.iter().for_each(|(driver, task)| driver.notify(Event::Undone { task: *task, failed: result.is_err() }));
        if let Err(fault) = result {
            if !driven.is_some_and(|(driver, _)| driver.info().is_replay) {
                // The fault stays out of the log, which nothing redacts.
                tracing::error!(saga = %saga.name, %command, "an undo failed");
            }
            errors.push((rank, UndoError { command, fault }));
        }
    }
    if errors.is_empty() {
        return Ok(());
    }
    saga.members.add_undos(PendingUndos { undos: Vec::new(), errors: errors.clone() });
    errors.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
    Err(errors.into_iter().map(|(_, error)| error).collect())
}
