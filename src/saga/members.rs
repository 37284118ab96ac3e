//! What a saga knows of the work that belongs to it: what is still running, and what there is to undo.

use std::future::{poll_fn, ready};
use std::panic::Location;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::{iter, mem};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::error::UndoError;
use crate::driver::call::Call;
use crate::driver::codec::ResultCodec;
use crate::driver::context_values::Values;
use crate::driver::frame::Frame;
use crate::driver::seam::{Driver, Role, StepEnd, StepId};
use crate::driver::spec::Spec;
use crate::fault::Fault;
use crate::run::{Answer, Builtin, Name, StepKind};
use crate::value::ValueError;

pub(super) struct Members {
    outer: Option<Arc<Members>>,
    driver: Option<Weak<dyn Driver>>,
    detail: bool,
    /// The task of the outermost saga. Work in another task may come just before or just after the saga fails, so
    /// whether it was let in must be recorded.
    home: Option<StepId>,
    /// Set inside a retried block, whose next attempt must not reuse the keys of commands that were undone.
    pub(super) salt: Option<u128>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It is failing, and takes no more members.
    is_closed: bool,
    has_ended: bool,
    running: usize,
    when_idle: Option<Waker>,
    pending: PendingUndos,
}

/// What a saga leaves to the one around it. Numbers are the commands' places in the order of start.
#[derive(Default)]
pub(super) struct PendingUndos {
    pub(super) undos: Vec<(u64, PendingUndo)>,
    pub(super) errors: Vec<(u64, UndoError)>,
}

/// The undo of a command that succeeded.
pub(super) struct PendingUndo {
    pub(super) command: Name,
    /// The context values that the command saw.
    pub(super) values: Values,
    /// In a retried block, it stands for the command's idempotency keys. Two undos with the same take back one effect.
    pub(super) effect: Option<u128>,
    pub(super) undo: BoxFuture<'static, Result<(), Fault>>,
}

/// Kept among the context values, so that code which has no sagas pays nothing for them.
pub(super) struct Current(pub(super) Option<Arc<Members>>);

impl Members {
    /// The members of a saga that begins in the current frame.
    pub(super) fn new(outer: Option<Arc<Self>>) -> Arc<Self> {
        Frame::current(|frame| {
            Arc::new(Self {
                home: outer.as_ref().map_or(frame.task, |outer| outer.home),
                outer,
                driver: frame.driver.as_ref().map(Arc::downgrade),
                detail: frame.detail,
                salt: frame.retry_state.is_some().then(|| frame.key()),
                state: Mutex::default(),
            })
        })
    }

    /// The innermost saga. None reaches into another run, or into a command, whose inside a replay skips.
    pub(super) fn current() -> Option<Arc<Self>> {
        Frame::current(|frame| {
            let members = frame.values.private::<Current>()?.0.as_ref()?;
            let run = members.driver.as_ref().map(|driver| driver.as_ptr().cast::<()>());
            let same_run = run == frame.driver.as_ref().map(|driver| Arc::as_ptr(driver).cast());
            (same_run && members.detail == frame.detail).then(|| members.clone())
        })
    }

    fn and_outer(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |members| members.outer.as_deref())
    }

    /// Lets a command or an inner saga in, unless this saga or one around it is failing.
    pub(super) async fn enlist(self: &Arc<Self>, location: &'static Location<'static>) -> Option<Member> {
        let mut member = None;
        let mut try_to_join = || {
            member = Some(self.join()).filter(|_| self.and_outer().all(|members| !members.state.lock().is_closed));
            member.is_some()
        };
        let is_admitted = if Frame::current(|frame| frame.task == self.home) {
            try_to_join()
        } else {
            let spec = Spec::at(location, StepKind::Timer, Builtin::Enlist.name(), Role::Harmless);
            Call::<_, _, bool, Admission>::new(spec, || ready(try_to_join())).await
        };
        is_admitted.then(|| member.unwrap_or_else(|| self.join()))
    }

    fn join(self: &Arc<Self>) -> Member {
        self.and_outer().for_each(|members| members.state.lock().running += 1);
        Member(self.clone())
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
    }

    /// Waits until no member is running.
    pub(super) async fn idle(&self) {
        poll_fn(|cx| {
            let mut state = self.state.lock();
            state.when_idle = Some(cx.waker().clone());
            if state.running == 0 { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Leaves `pending` with the innermost saga that has not ended. With none left, nothing can ask for an undo.
    pub(super) fn add_undos(&self, mut pending: PendingUndos) {
        for members in self.and_outer() {
            let mut state = members.state.lock();
            if !state.has_ended {
                state.pending.undos.append(&mut pending.undos);
                state.pending.errors.append(&mut pending.errors);
                return;
            }
        }
    }

    /// Takes the pending undos. Whatever comes later goes to the saga around this one.
    pub(super) fn end(&self) -> PendingUndos {
        let mut state = self.state.lock();
        state.has_ended = true;
        mem::take(&mut state.pending)
    }
}

/// A command with an undo, or an inner saga. A failing saga undoes nothing until its members are dropped.
pub(super) struct Member(pub(super) Arc<Members>);

impl Drop for Member {
    fn drop(&mut self) {
        for members in self.0.and_outer() {
            let mut state = members.state.lock();
            state.running -= 1;
            let waker = if state.running == 0 { state.when_idle.take() } else { None };
            drop(state);
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

/// The step that lets a member in, or fails.
enum Admission {}

impl ResultCodec<bool> for Admission {
    fn ending<'a>(is_admitted: &bool, _: &'a mut Vec<u8>, _: usize) -> StepEnd<'a> {
        StepEnd::Other(if *is_admitted { Answer::Done } else { Answer::Failed })
    }

    fn restore(answer: Answer) -> Result<bool, ValueError> {
        Ok(answer == Answer::Done)
    }
}
